"""`evolution.json`: all that an evolution has decided. A resumed one goes on from it, and the report shows it."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from memknack.learn.compare import Comparison
from memknack.learn.review.diagnosis import Measures
from memknack.learn.runs.folder import read_json, write_whole
from memknack.learn.runs.runner import Summary
from memknack.learn.stats import Estimate
from memknack.models import Usage

JOURNAL = "evolution.json"  # its format is the run's, in run.json
MEMORY_ALONE = "best:memory"  # the arm that is the best scaffold with its task help off


@dataclass(frozen=True)
class Proposal:
    reason: str
    texts: dict[str, str] | None  # None: the reviewer has nothing to offer, and `reason` says why
    title: str = ""
    usage: Usage = field(default_factory=Usage)  # what the review cost


@dataclass
class Attempt:
    round: int  # 0 for a submitted folder
    proposer: str
    proposal: Proposal
    diff: str
    fault: str = ""  # why it could not be played
    comparison: Comparison | None = None
    subtasks: dict[str, tuple[float, float]] = field(default_factory=dict)  # mean scores in the gate, before and after

    @property
    def accepted(self) -> bool:
        return self.comparison is not None and self.comparison.verdict.accepted

    @property
    def outcome(self) -> str:
        return self.comparison.verdict.outcome if self.comparison else "broken" if self.fault else "none"

    @property
    def verdict(self) -> str:
        return self.comparison.verdict.reason if self.comparison else self.fault


@dataclass(frozen=True)
class Arm:
    """One scaffold on the held-out seeds."""

    name: str
    scaffold: str
    summary: Summary
    growth: list[tuple[int, float]]  # the mean characters in memory at a step
    measures: Measures | None


@dataclass(frozen=True)
class HeldOut:
    seeds: tuple[int, int]
    none: Arm
    versions: list[Arm]  # the start, and then each accepted candidate
    over_none: Estimate  # the best's paired gain
    over_start: Estimate
    parts: dict[str, Estimate]  # what the best loses with each of its parts switched off
    others: list[Arm]  # the best's memory alone, and those that the user named
    others_over_none: dict[str, Estimate]


@dataclass
class Journal:
    task: str
    start: str
    played_by: str
    reviewer: str
    rule: str
    notes: list[str]  # what a reader of the figures must know
    attempts: list[Attempt] = field(default_factory=list)
    held_out: HeldOut | None = None

    @classmethod
    def load(cls, folder: Path) -> "Journal":
        return read_json(folder / JOURNAL, _SHAPE)

    def save(self, folder: Path) -> None:
        write_whole(folder / JOURNAL, _SHAPE.dump_json(self, indent=1))


_SHAPE = TypeAdapter(Journal)
