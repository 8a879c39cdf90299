"""The cases that an experiment plays."""

import hashlib
from collections.abc import Iterable

from memknack.errors import MemknackError
from memknack.learn.runs.jobs import Case
from memknack.tasks import Suite
from memknack.tasks.seeds import BAND, Purpose, first_seed


def cases(suite: Suite, seeds: Iterable[int], purpose: Purpose | None = None, judged: bool = False) -> list[Case]:
    """Seed by seed, so that any stretch of the list covers the subtasks evenly.

    Transcripts are finite, and each serves one `purpose`. Where they are `judged`, a task's trials make one case.
    A world's variations are finite too. One that came round again would count as evidence twice, and so is left out.
    """
    if suite.replay:
        seeds = suite.replay.seeds(list(seeds), purpose, judged)
    distinct = suite.variations if purpose or judged else None
    return [
        Case(seed, subtask)
        for place, seed in enumerate(seeds)
        for subtask in subtask_names(suite)
        if not distinct or place < distinct(subtask, seed)
    ]


def fresh_cases(suite: Suite, purpose: Purpose, experiment: str, count: int, block: int = 0) -> list[Case]:
    """Up to `count` of each subtask."""
    return cases(suite, fresh_seeds(purpose, experiment, count, block), purpose, judged=purpose != "review")


def subtask_names(suite: Suite) -> list[str]:
    return ["replay"] if suite.replay else list(suite.subtasks) or [suite.name.rpartition(":")[2]]


def fresh_seeds(purpose: Purpose, experiment: str, count: int, block: int = 0) -> range:
    """The `block`th run of `count` seeds. Another experiment starts from another place in the band."""
    if (block + 1) * count > BAND // 2:
        raise MemknackError(f"that would take more than {BAND // 2:,} {purpose} seeds")
    start = int.from_bytes(hashlib.sha256(experiment.encode()).digest()[:8]) % (BAND // 2)
    first = first_seed(purpose) + start + block * count
    return range(first, first + count)
