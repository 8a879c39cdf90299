"""The agent, the dreamer, the watcher and both loops on one small task. Each stage builds on what the last one made.

python examples/together.py

It needs the `train` extra and no key. The agent is scripted, and the rules write, dream, review and teach unless you
name models. Only the watcher that is trained is a model. The task was written to give each part something to win, so
the figures show that the parts fit together, and not what they would gain on your task.
"""

import argparse
import json
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

SERVICES = ("db", "mail", "cache", "auth", "search", "web", "queue", "proxy", "chat", "shop", "maps", "video")
TEAMS = ("amber", "birch", "cedar", "delta", "elm")


async def ship(episode, seed):
    """The agent, with three things to get right. Each regular expression stands in for a call to your model."""
    dice = random.Random(seed)
    versions = {service: f"v{dice.randrange(10, 100)}" for service in dice.sample(SERVICES, 3)}
    wanted, team = dice.choice(list(versions)), dice.choice(TEAMS)
    episode.set_task("Deploy a release.")
    episode.memory.append("notes.md", f"Team {team} asked for this.")

    # The version. It sees only its last two steps, so an earlier look-up is lost unless the watcher reminds it.
    steps = [*((f"check {name}", version) for name, version in versions.items()), ("release", f"Which {wanted}?")]
    for action, result in steps:
        await episode.aremind()
        await episode.arecord(action, result)
    version = re.search(rf"\b{wanted}\b[^\d?]*(v\d+)", f"{await episode.aremind()}\n{steps[-2:]}")

    # The port. The usual one is taken, which only the lessons of earlier episodes can tell it in time.
    knows_port = "--port 8081" in episode.lessons()
    if not knows_port:
        await episode.arecord("deploy --port 8080", "Error: port 8080 is taken")
    await episode.arecord("deploy --port 8081", "Deployed.")

    # The team. Its question shares no word with its note, so a search misses it. Another scaffold could show it.
    asker = re.search(r"Team (\w+)", episode.recall("Whom do I notify?"))
    return 100 * sum([bool(version and version[1] == versions[wanted]), knows_port, bool(asker)]) / 3


def memknack(*arguments):
    """Runs a command and returns its result. Run again, the command goes on from where it stopped."""
    command = [sys.executable, "-m", "memknack", *map(str, arguments), "--json"]
    ran = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return json.loads(ran.stdout) if ran.returncode == 0 else sys.exit(ran.returncode)


def report(stage, result, before, after, outcome):
    def score(name):
        arm = result["held_out"][name]
        return "{} {:.1f} ({:.1f} to {:.1f})".format(name, arm["score"], *arm["interval"])

    print(f"{stage}: {outcome}\n    {score(before)} -> {score(after)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], epilog="Other options go to `train`.")
    parser.add_argument("--dreamer", default="rules", help="the model that writes lessons and dreams")
    parser.add_argument("--reviewer", default="rules", help="the model that revises the scaffold")
    parser.add_argument("--teacher", default="rules", help="the model whose reminders the watcher learns from")
    parser.add_argument("--watcher", default="local:HuggingFaceTB/SmolLM2-135M-Instruct", help="the model to train")
    parser.add_argument("--episodes", type=int, default=48, help="in each stage: to learn from, and held out")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--out", type=Path, default=Path("runs/together"))
    given, for_training = parser.parse_known_args()
    task, count, out = f"{__file__}:ship", max(given.episodes, 2), given.out
    shared = (task, "--episodes", count, "--seed", given.seed)
    print(f"A scripted agent. Scores are of {count} held-out episodes, new in each stage, with 95% intervals.")

    # The writer draws lessons from the agent's own episodes, and the dreamer merges them.
    dreamt = memknack(
        *("study", *shared, "--model", "reference", "--scaffold", "watch-short", "--collect", count),
        *("--writer", given.dreamer, "--dreamer", given.dreamer, "--out", out / "dream"),
    )
    written, bank = dreamt["held_out"]["writer"], dreamt["held_out"]["dreamed"]
    report("Dream", dreamt, "none", "dreamed", f"{written['lessons']} lessons became {bank['lessons']}")

    # Loop 1 revises the scaffold, for an agent that has that bank.
    evolved = memknack(
        *("evolve", *shared, "--model", "reference", "--scaffold", "watch-short", "--bank", bank["store"]),
        *("--reviewer", given.reviewer, "--out", out / "evolve"),
    )
    kept = "; ".join(each["title"] for each in evolved["candidates"] if each["accepted"])
    report("Evolve", evolved, "start", "best", f"the gate kept: {kept or 'no edit'}")

    # Loop 2 trains a watcher to replace the rules, under that scaffold and with that bank.
    trained = memknack(
        *("train", "watcher", *shared, "--agent", "reference", "--scaffold", evolved["best"], "--bank", bank["store"]),
        *("--model", given.watcher, "--teacher", given.teacher, "--collect", count, "--max-output-tokens", 48),
        *("--out", out / "train", *for_training),
    )
    verdict = "accepted" if trained["accepted"] else "did not accept"
    report("Train", trained, "rules", "trained", f"the gate {verdict} the adapter over the untrained model")

    together = ["--scaffold", evolved["best"], "--bank", bank["store"]]
    together += ["--memory-model", f"local:{trained['base']}+{trained['adapter']}"]
    print("To play with all three:", shlex.join(["memknack", "run", task, *together]))


if __name__ == "__main__":
    main()
