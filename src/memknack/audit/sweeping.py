"""Going through all of a space's entries, and forgetting any number of them."""

from collections.abc import Iterable, Iterator
from itertools import count

from memknack.memory import Author, Entry, Erasure, Space

_PAGE = 2000


def every_entry(space: Space) -> Iterator[Entry]:
    """Live or not, but for those that are erased."""
    for start in count(1, _PAGE):
        if not (page := space.lookup(range(start, start + _PAGE))):
            return
        yield from (entry for entry in page.values() if not entry.erased)


def forget_ids(space: Space, ids: Iterable[int], author: Author, dry_run: bool = False) -> list[Erasure]:
    """In batches, since one call takes only so many. A batch may take entries of a later one with it."""
    ordered, erasures = sorted(ids), []
    for start in range(0, len(ordered), _PAGE):
        if left := [entry.id for entry in space.lookup(ordered[start : start + _PAGE]).values() if not entry.erased]:
            erasures.append(space.forget(ids=left, dry_run=dry_run, author=author))
    return erasures
