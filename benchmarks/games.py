"""The ratios and behaviour in a finished evolution's held-out test. Run: python benchmarks/games.py RUN_FOLDER

Each interval is a percentile bootstrap that draws whole seeds, so pairs stay together.
"""

import random
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from memknack.learn.evolution.journal import Arm, Journal
from memknack.learn.review.tally import Tally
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
    behaviour: dict[str, tuple[float, float]]  # a part and a whole for each measure


Measure = Callable[[Sequence[Episode]], float]


def episodes(folder: Path, arm: Arm, seeds: tuple[int, int]) -> list[Episode]:
    stores = sorted((folder / "episodes" / arm.scaffold).glob("*.db"))
    held_out = (path for path in stores if seeds[0] <= int(path.stem.rpartition("-")[2]) <= seeds[1])
    found = []
    for name, episode in Traces.of_files(held_out):
        subtask, _, seed = name.rpartition("-")
        chars = [step.memory_chars for step in episode.steps()]
        tally = Tally()
        tally.add(name, episode)
        score = episode.info.score or 0.0
        found.append(Episode(int(seed), subtask, score, len(chars) - 1, chars[-1], max(chars), behaviour(tally)))
    return found


def behaviour(tally: Tally) -> dict[str, tuple[float, float]]:
    def percent(kind: str) -> int:
        return 100 * sum(marks.count for (its_kind, _), marks in tally.marks.items() if its_kind == kind)

    return {
        "input tokens a step": (tally.input_tokens / tally.steps, 1),  # a mean over episodes, as in the report
        "model calls a step": (tally.calls.total(), tally.steps),
        "growth, characters a step": (tally.chars_kept.total(), tally.steps),
        "stuck, %": (percent("stuck"), tally.steps),
        "oscillating, %": (percent("oscillating"), tally.steps),
        "repeated writes, %": (percent("repeated_writes"), tally.writes.total()),
        "writes per search or read": (tally.writes.total(), tally.lookups),
    }


def pooled(title: str, played: Sequence[Episode]) -> float:
    parts, wholes = zip(*(each.behaviour[title] for each in played), strict=True)
    return divided(sum(parts), sum(wholes))


def divided(part: float, whole: float) -> float:
    return part / whole if whole else float("inf")


def mean_score(played: Sequence[Episode]) -> float:
    return statistics.fmean(each.score for each in played)


def growth(played: Sequence[Episode]) -> float:
    return sum(each.last_chars for each in played) / sum(each.steps for each in played)


def growth_to_peak(played: Sequence[Episode]) -> float:
    """A scaffold that empties a file now and then ends smaller than it once was."""
    return sum(each.most_chars for each in played) / sum(each.steps for each in played)


def bootstrap(statistic: Callable[..., float], *arms: Sequence[Episode]) -> tuple[float, float, float]:
    seeds, dice = sorted({each.seed for each in arms[0]}), random.Random(0)
    by_seed = [{seed: [each for each in arm if each.seed == seed] for seed in seeds} for arm in arms]
    draws = []
    for _ in range(DRAWS):
        drawn = dice.choices(seeds, k=len(seeds))
        draws.append(statistic(*([each for seed in drawn for each in arm[seed]] for arm in by_seed)))
    draws.sort()
    return statistic(*arms), draws[DRAWS // 40], draws[-1 - DRAWS // 40]


def ratio(measure: Measure, arm: Sequence[Episode], base: Sequence[Episode]) -> tuple[float, float, float]:
    return bootstrap(lambda top, bottom: divided(measure(top), measure(bottom)), arm, base)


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
        for title in own[0].behaviour:
            if any(each.behaviour[title][1] for each in own):
                print("  {}: {:.2f} ({:.2f} to {:.2f})".format(title, *bootstrap(partial(pooled, title), own)))
        if len(subtasks := dict.fromkeys(each.subtask for each in own)) > 1:
            means = (f"{name} {mean_score([each for each in own if each.subtask == name]):.0f}" for name in subtasks)
            print(f"  {'; '.join(means)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
