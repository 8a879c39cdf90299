"""The tables of the proxy's ledger, and their erasure. They are here, below the proxy, so that `forget` reaches them.

An exchange is one request and its answer. The only text that it holds is the reminder that was inserted.
"""

import json
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from memknack.memory import Space, Store

FORMAT = 1
LIVE_SECONDS = 24 * 3600
_STATEMENTS = (
    # `earlier` is the latest exchange before this one that has a reminder, and `cites` lists that reminder's entries.
    # An erased reminder is the empty text.
    """CREATE TABLE proxy_exchanges (
        id INTEGER PRIMARY KEY AUTOINCREMENT, space TEXT NOT NULL, episode TEXT NOT NULL, point BLOB NOT NULL,
        parent INTEGER, earlier INTEGER, time REAL NOT NULL, length INTEGER NOT NULL,
        reminder TEXT, cites TEXT, transient INTEGER NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0, signed INTEGER NOT NULL DEFAULT 0, waits INTEGER NOT NULL DEFAULT 0,
        continued INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX exchanges_by_point ON proxy_exchanges (point)",
    "CREATE INDEX exchanges_by_episode ON proxy_exchanges (episode)",
    """CREATE TABLE proxy_marks (
        mark BLOB NOT NULL, exchange INTEGER NOT NULL, PRIMARY KEY (mark, exchange)) WITHOUT ROWID""",
)


@dataclass(frozen=True, slots=True)
class ErasedReminders:
    count: int = 0
    broken: tuple[str, ...] = ()  # the episodes that were sent one of them within LIVE_SECONDS


def require_tables(store: Store) -> None:
    store.require_tables("proxy", FORMAT, _STATEMENTS)


def erase_reminders(space: Space, entries: Collection[int], quotes: Callable[[str], bool]) -> ErasedReminders:
    """A reminder that cites one of the entries, or `quotes` one, goes whole: it may be a paraphrase."""
    if not space.store.has_tables("proxy", FORMAT):
        return ErasedReminders()
    doomed = {
        id
        for id, text, cites in _reminders(space)
        if any(entry in entries for entry in json.loads(cites)) or quotes(text)
    }
    erased = ErasedReminders(len(doomed), _live_with(space, doomed))
    space.store.executemany("UPDATE proxy_exchanges SET reminder = '', cites = '[]' WHERE id = ?", zip(doomed))
    return erased


def erase_ledger(space: Space) -> ErasedReminders:
    """The digests go too, since one would confirm a guess at what was said."""
    if not space.store.has_tables("proxy", FORMAT):
        return ErasedReminders()
    doomed = {id for id, *_ in _reminders(space)}
    erased = ErasedReminders(len(doomed), _live_with(space, doomed))
    its_own = "FROM proxy_exchanges WHERE space = ?"
    space.store.execute(f"DELETE FROM proxy_marks WHERE exchange IN (SELECT id {its_own})", (space.name,))
    space.store.execute(f"DELETE {its_own}", (space.name,))
    return erased


def _reminders(space: Space) -> list[tuple[int, str, str]]:
    sql = "SELECT id, reminder, cites FROM proxy_exchanges WHERE space = ? AND reminder != ''"
    return space.store.execute(sql, (space.name,))


def _live_with(space: Space, doomed: Collection[int]) -> tuple[str, ...]:
    """A branch carries the reminders of the conversation that it left."""
    carrying, episodes, since = set(doomed), {}, time.time() - LIVE_SECONDS
    sql = "SELECT id, earlier, episode, time FROM proxy_exchanges WHERE space = ? AND id >= ? ORDER BY id"
    for id, earlier, episode, sent in space.store.execute(sql, (space.name, min(doomed))) if doomed else ():
        if id in carrying or earlier in carrying:
            carrying.add(id)
            if sent > since:
                episodes[episode] = True
    return tuple(episodes)
