"""One page of a LangGraph search: the query's matches, best first, and then the other items, newest first."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from memknack.connect.langgraph._format import value_of
from memknack.connect.langgraph._matching import Test
from memknack.memory import Author, Entry, FileInfo, Hit, Space

_FIRST_STEP = 32


def page(
    space: Space,
    author: Author,
    tables: Sequence[FileInfo],
    query: str | None,
    passes: Test | None,
    offset: int,
    limit: int,
) -> list[tuple[Entry, float | None]]:
    """The entries with their scores. Those of the page, and no others, are logged as read."""
    count = sum(table.entries for table in tables)
    start, end = min(offset, count), min(offset + limit, count)
    if start == end:
        return []
    scores = _matches(space, author, tables, query, passes, start, end) if query else {}
    ids = list(scores)[start:end]
    entries = space.lookup(ids)
    found: list[tuple[Entry, float | None]] = [(entries[id], scores[id]) for id in ids]
    if len(scores) < end:
        newest = heapq.merge(*(_newest_first(space, table.path) for table in tables), key=lambda entry: -entry.id)
        others = (entry for entry in newest if entry.id not in scores and (not passes or passes(value_of(entry.text))))
        unscored = list(islice(others, max(start - len(scores), 0), end - len(scores)))
        for path, run in groupby(unscored, lambda entry: entry.path):
            space.note_read(path, [entry.id for entry in run], author)
        found += ((entry, None) for entry in unscored)
    return found


def _matches(
    space: Space, author: Author, tables: Sequence[FileInfo], query: str, passes: Test | None, start: int, end: int
) -> dict[int, float]:
    """Scores by id, best first. The steps in which it asks do not depend on the page, so pages never overlap."""
    paths = {table.path for table in tables}
    scores: dict[int, float] = {}

    def keep(hits: list[Hit]) -> Iterator[int]:
        for hit in hits:
            if hit.path in paths and hit.id not in scores and (not passes or passes(value_of(hit.text))):
                scores[hit.id] = min(hit.score, next(reversed(scores.values()), 1.0))
                if start < len(scores) <= end:
                    yield hit.id

    step, path = _FIRST_STEP, tables[0].path if len(tables) == 1 else None
    while len(space.search(query, step, path=path, author=author, shown=keep)) == step and len(scores) < end:
        step *= 8
    return scores


def _newest_first(space: Space, path: str) -> Iterator[Entry]:
    """Loads few at first, since a merge of many tables wants only the head of most."""
    seen: set[int] = set()
    step = 2
    while True:
        entries = space.tail(path, step)
        yield from (entry for entry in reversed(entries) if entry.id not in seen)
        if len(entries) < step:
            return
        seen.update(entry.id for entry in entries)
        step *= 8
