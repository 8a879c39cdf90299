"""Your own agent, as one function that serves both for real work and for measuring. docs/own-agent.md walks through it.

python examples/own_agent.py [SCAFFOLD]

It is scripted, so that no key is needed: each test of the recalled text stands in for a call to your model.
"""

import random
import re
import sys

from memknack import Episode, Memory

SERVICES = ("billing", "search", "mail", "login", "images", "export", "queue", "reports")
TEAMS = ("amber", "birch", "cedar", "delta", "elm")


def deploy(episode: Episode, seed: int) -> float:
    """Half of the score is for deploying at the first try, and half for telling the team that asked."""
    dice = random.Random(seed)  # all chance comes from the seed, so that two runs can be compared in pairs
    service, team = dice.choice(SERVICES), dice.choice(TEAMS)
    episode.set_task(f"Deploy {service} to staging.")
    episode.record("read the ticket", f"Team {team} asked for this.")
    episode.memory.write("ticket.md", f"Team {team} asked for this.")

    # Only the lessons of earlier runs can tell it in time that the usual port is taken.
    knows_port = "--port 8081" in episode.lessons()
    if not knows_port:
        episode.record(f"deploy {service} --port 8080", "Error: port 8080 is taken")
    episode.record(f"deploy {service} --port 8081", "Deployed.")

    # This question shares no word with the note, so a search misses it. A better scaffold shows it anyway.
    told = re.search(r"Team (\w+)", episode.recall("Whom do I notify?"))
    episode.record(f"notify {told[1] if told else 'everybody'}", "Sent.")
    return 50 * knows_port + 50 * bool(told and told[1] == team)


if __name__ == "__main__":
    with Memory(scaffold=sys.argv[1] if len(sys.argv) > 1 else None) as memory:
        for seed in range(4):
            with memory.episode() as episode:
                episode.finish(score := deploy(episode, seed))
            print(f"Run {episode.id} scored {score}.")
