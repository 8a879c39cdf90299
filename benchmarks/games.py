"""The ratios of a finished evolution's held-out test. Run: python benchmarks/games.py RUN_FOLDER

Each interval is a percentile bootstrap that draws whole seeds, so pairs stay together.
"""

import random
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from memknack.learn.evolution.journal import Arm, Journal
from memknack.learn.review.traces import Traces

DRAWS = 4000


@dataclass(frozen=True)
class Episode:
    seed: int
    subtask: str
    score: float
    steps: int
    last_chars: int  # in memory
    most_chars: int


Measure = Callable[[Sequence[Episode]], float]


def episodes(folder: Path, arm: Arm, seeds: tuple[int, int]) -> list[Episode]:
    stores = sorted((folder / "episodes" / arm.scaffold).glob("*.db"))
    held_out = (path for path in stores if seeds[0] <= int(path.stem.rpartition("-")[2]) <= seeds[1])
    found = []
    for name, episode in Traces.of_files(held_out):
        subtask, _, seed = name.rpartition("-")
        chars = [step.memory_chars for step in episode.steps()]
        found.append(Episode(int(seed), subtask, episode.info.score or 0.0, len(chars) - 1, chars[-1], max(chars)))
    return found


def mean_score(played: Sequence[Episode]) -> float:
    return statistics.fmean(each.score for each in played)


def growth(played: Sequence[Episode]) -> float:
    return sum(each.last_chars for each in played) / sum(each.steps for each in played)


def growth_to_peak(played: Sequence[Episode]) -> float:
    """A scaffold that empties a file now and then ends smaller than it once was."""
    return sum(each.most_chars for each in played) / sum(each.steps for each in played)


def ratio(measure: Measure, arm: Sequence[Episode], base: Sequence[Episode]) -> tuple[float, float, float]:
    seeds, dice = sorted({each.seed for each in arm}), random.Random(0)
    tops, bottoms = ({seed: [each for each in side if each.seed == seed] for seed in seeds} for side in (arm, base))
    draws = []
    for _ in range(DRAWS):
        drawn = dice.choices(seeds, k=len(seeds))
        top, bottom = (measure([each for seed in drawn for each in side[seed]]) for side in (tops, bottoms))
        draws.append(top / bottom if bottom else float("inf"))
    draws.sort()
    return measure(arm) / measure(base), draws[DRAWS // 40], draws[-1 - DRAWS // 40]


def main(folder: Path) -> None:
    held_out = Journal.load(folder).held_out
    if held_out is None:
        sys.exit(f"{folder} has not played its held-out test yet")
    arms = [held_out.none, *held_out.versions, *held_out.others]
    none, start, *_ = played = [episodes(folder, arm, held_out.seeds) for arm in arms]
    for arm, own in zip(arms, played, strict=True):
        print(f"{arm.name}, {len(own)} episodes")
        if mean_score(none) and own is not none:
            print("  score over none's: {:.2f} ({:.2f} to {:.2f})".format(*ratio(mean_score, own, none)))
        for title, measure in (("at the end", growth), ("at its largest", growth_to_peak)):
            if measure(start) and measure(own) and own is not start:
                share, low, high = ratio(measure, own, start)
                slower = f"{1 - share:.1%} ({1 - high:.1%} to {1 - low:.1%}) below the start's"
                print(f"  memory {title}: {measure(own):.1f} characters a step, {slower}")
        if len(subtasks := dict.fromkeys(each.subtask for each in own)) > 1:
            means = (f"{name} {mean_score([each for each in own if each.subtask == name]):.0f}" for name in subtasks)
            print(f"  {'; '.join(means)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
