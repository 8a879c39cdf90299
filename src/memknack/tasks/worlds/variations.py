"""Which variation of a task a seed stands for."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Generic, Literal, TypeVar, get_args

from memknack.tasks.seeds import Purpose, purpose_of

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
_BY_PURPOSE: dict[Purpose | None, Split] = {"review": "train", "gate": "dev"}  # neither reaches a test variation
T = TypeVar("T")


class Variations(Generic[T]):
    """`scored` is the split of the seeds whose scores are reported: those of `run`, and the held-out ones."""

    def __init__(self, by_split: Mapping[Split, Iterable[T]], scored: Split) -> None:
        # Neighbours in a world's own order differ only in a detail, so a few seeds in a row would be a poor sample.
        self._by_split = {split: sorted(each, key=_shuffled) for split, each in by_split.items()}
        self._scored = scored

    def split(self, seed: int) -> Split:
        return _BY_PURPOSE.get(purpose_of(seed), self._scored)

    def count(self, seed: int) -> int:
        """After so many seeds in a row, the variations come round again."""
        return len(self._by_split[self.split(seed)])

    def pick(self, seed: int) -> T:
        return self._by_split[self.split(seed)][seed % self.count(seed)]


def _shuffled(variation: object) -> bytes:
    return hashlib.sha256(str(variation).encode()).digest()
