"""The three game scaffolds on one game, played by its scripted player. Run: python benchmarks/transfer.py GAME FOLDER

The cases are the held-out ones of that game's published evolution, so `memknack evolve --also` gives the same scores.
This spares playing `v0`, and adds the paired differences to the game's own memory. The same command resumes.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from memknack.cli.playing import Playing
from memknack.learn.runs.jobs import Result
from memknack.learn.runs.runner import Summary, scores
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.stats import Estimate, estimate_score_gain
from memknack.scaffold import load_arm, load_scaffold

# Each evolution's --seed, --episodes and --max-steps.
GAMES = {"crafter": (42, 60, None), "minihack": (2, 20, None), "nethack": (2, 60, 500)}


def play(game: str, folder: Path) -> dict[str, list[Result]]:
    seed, episodes, max_steps = GAMES[game]
    whole = [game] * (game != "minihack")  # its guard was added after these seeds were seen
    names = ["none", *whole, *(f"{each}:memory" for each in GAMES)]
    experiment = repr((seed, load_scaffold("v0").id, []))  # as an evolution names itself
    with Playing(seed=seed, out=folder, max_steps=max_steps).runner("transfer", game) as runner:
        cases = fresh_cases(runner.suite, "held-out", experiment, episodes)
        print(f"Seeds {cases[0].seed} to {cases[-1].seed}, {len(cases)} episodes an arm")
        return dict(zip(names, runner.play("Episodes", [load_arm(name) for name in names], cases), strict=True))


def shown(value: Estimate, sign: str = "") -> str:
    return f"{value.mean:{sign}.2f} ({value.low:{sign}.2f} to {value.high:{sign}.2f})"


def wins(results: Sequence[Result]) -> str:
    subtasks = dict.fromkeys(result.case.subtask for result in results)
    won = [result.case.subtask for result in results if result.score == 100]
    return "; ".join(f"{subtask} {won.count(subtask)}" for subtask in subtasks)


def main(game: str, folder: Path) -> None:
    played = play(game, folder)
    for name, results in played.items():
        summary = Summary.of(results)
        print(f"{name}: {shown(summary.score)}, on {summary.input_tokens_per_step.mean:,.0f} input tokens a step")
        for base in ("none", f"{game}:memory"):
            if name not in ("none", base):
                print(f"  less {base}: {shown(estimate_score_gain(scores(played[base]), scores(results)), '+')}")
        if game == "minihack":
            print(f"  wins: {wins(results)}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in GAMES:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
