"""The ledger: what was inserted into each request, and which earlier request a new one goes on from.

A client never sees a reminder, so its next request lacks it. A provider that has cached the prefix, or bound a
thinking block to it, needs it back in the same place, whatever was retried, branched or restarted meanwhile.
"""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from memknack.audit.insertions import require_tables
from memknack.connect.proxy.history import History, Marks, Point
from memknack.memory import Store, StoreError
from memknack.memory.errors import Locked
from memknack.memory.location import Locatable

T = TypeVar("T")

PATIENCE = 2.0  # seconds to wait for another writer, before a request goes on unrecorded
RESTART_PATIENCE = 15.0  # seconds for which requests are held once the store's server has gone
_COLUMNS = "id, episode, point, parent, earlier, length, reminder IS NOT NULL, answered, signed, waits, continued"
_TWINS = 500  # how many of the latest exchanges with the very same history are considered


@dataclass(frozen=True, slots=True)
class Exchange:
    id: int
    episode: str
    point: bytes
    parent: int | None
    earlier: int | None
    length: int  # of its history, in items
    reminds: bool
    answered: bool = False
    signed: bool = False
    waits: bool = False
    continued: bool = False

    @property
    def last_reminder(self) -> int | None:
        return self.id if self.reminds else self.earlier


@dataclass(frozen=True, slots=True)
class Insertion:
    point: bytes
    text: str  # empty once forgotten
    transient: bool


class Ledger:
    """It has a connection of its own that never waits for a lock, so it can be used on the event loop.

    It clears `others_may_write` while a write of its own waits, since SQLite's lock has no queue.
    """

    def __init__(self, path: Locatable, others_may_write: threading.Event) -> None:
        self._store = Store(path)
        self._execute = self._store.execute
        self._locked_out = False
        self._away_since: float | None = None
        self._in_turn = asyncio.Lock()
        self._others_may_write = others_may_write
        require_tables(self._store)
        self._store.stop_waiting()

    def close(self) -> None:
        self._store.close()

    async def wait_if_away(self) -> None:
        """The store's server may be restarting, and a provider may refuse a request that lacks its reminders."""
        while True:
            try:
                self._select("id = ?", 0)
                return
            except StoreError:
                self._away_since = self._away_since or time.monotonic()
                if time.monotonic() >= self._away_since + RESTART_PATIENCE:
                    return
                await asyncio.sleep(0.1)

    def at(self, point: Point) -> list[Exchange]:
        """Newest first. There are several if conversations have had the same history so far."""
        return self._select(f"point = ? ORDER BY id DESC LIMIT {_TWINS}", point.digest)

    def latest(self, space: str, episode: str, answered: bool = False) -> Exchange | None:
        found = self._select(
            "episode = ? AND space = ? AND answered >= ? ORDER BY id DESC LIMIT 1", episode, space, int(answered)
        )
        return found[0] if found else None

    def marked(self, mark: bytes) -> Exchange | None:
        """The exchange whose reply has this mark, unless there are several."""
        found = self._select("id IN (SELECT exchange FROM proxy_marks WHERE mark = ? LIMIT 2)", mark)
        return found[0] if len(found) == 1 else None

    def parent_of(self, history: History, episode: str | None, *, of_all: bool) -> tuple[Exchange, int] | None:
        """The latest exchange that the history contains, and the index of the last item that it covered.

        The history's own end counts only with `of_all`. Among equals, one of `episode` is preferred.
        """
        last_reply = history.last_reply_follows()
        points = history.points if of_all else history.points[:-1]
        for point in reversed(points):
            if exchange := self._best(history, point, episode):
                return exchange, point.index
            # A client may trim or rewrite its history, but it keeps the last reply.
            if point.index == last_reply and (exchange := self._author(history, point.index)):
                return exchange, point.index
        return (exchange, -1) if last_reply == -1 and (exchange := self._author(history, -1)) else None

    def insertions(self, exchange: Exchange) -> list[Insertion]:
        """Its own, and those of the exchanges before it."""
        rows = self._execute(
            """WITH RECURSIVE line(id) AS (
                   VALUES (CAST(? AS BIGINT)) UNION ALL SELECT earlier FROM proxy_exchanges JOIN line USING (id))
               SELECT point, reminder, transient FROM line CROSS JOIN proxy_exchanges e WHERE e.id = line.id
               ORDER BY e.id DESC""",
            (exchange.last_reminder,),
        )
        return [Insertion(point, text, bool(transient)) for point, text, transient in rows]

    async def add(
        self,
        history: History,
        episode: str,
        parent: Exchange | None,
        reminder: str | None = None,
        cites: Collection[int] = (),
        transient: bool = False,
    ) -> Exchange:
        point, length = history.points[-1].digest, len(history.items)
        parent_id, earlier = (parent.id, parent.last_reminder) if parent else (None, None)

        def write() -> int:
            if parent:
                self._execute("UPDATE proxy_exchanges SET continued = 1 WHERE id = ?", (parent.id,))
            [(id,)] = self._execute(
                "INSERT INTO proxy_exchanges (space, episode, point, parent, earlier, time, length, reminder, cites,"
                " transient) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                (
                    *(history.seed, episode, point, parent_id, earlier, time.time(), length),
                    *(reminder, reminder and json.dumps(sorted(cites)), transient),
                ),
            )
            return int(id)

        id = await self._write(write, synced=reminder is not None)
        return Exchange(id, episode, point, parent_id, earlier, length, reminder is not None)

    async def note_reply(self, exchange: Exchange, marks: Marks, answered: bool, waits: bool) -> None:
        def write() -> None:
            if self._execute(
                "UPDATE proxy_exchanges SET answered = answered | ?, signed = signed | ?, waits = ?"
                " WHERE id = ? RETURNING id",
                (answered, marks.signed, waits, exchange.id),
            ):
                for mark in marks.all:
                    self._execute("INSERT INTO proxy_marks VALUES (?, ?) ON CONFLICT DO NOTHING", (mark, exchange.id))

        await self._write(write, synced=False)

    async def _write(self, write: Callable[[], T], synced: bool) -> T:
        """Any write outlives the process. Only a reminder is worth the wait that outliving a power cut takes."""
        async with self._in_turn:
            try:
                return await self._write_when_free(write, synced)
            finally:
                self._others_may_write.set()

    async def _write_when_free(self, write: Callable[[], T], synced: bool) -> T:
        deadline = time.monotonic() + (PATIENCE / 100 if self._locked_out else PATIENCE)
        while True:
            try:
                with self._store.transaction() if synced else self._store.unsynced_transaction():
                    result = write()
            except StoreError as error:
                if not isinstance(error, Locked) or time.monotonic() > deadline:
                    self._locked_out = True
                    raise
                self._others_may_write.clear()
                await asyncio.sleep(0.001)
            else:
                self._locked_out = False
                return result

    def _best(self, history: History, point: Point, episode: str | None) -> Exchange | None:
        if not (candidates := self.at(point)):
            return None
        if not (reply := history.reply_after(point.index)):  # it failed, or the client threw the reply away
            return next((exchange for exchange in candidates if not exchange.continued), None)
        marks = history.marks(reply)
        shared = self._shared(marks.rare or marks.all, point)
        if len(shared) > 1:
            shared = self._shared(marks.all, point)
        if shared:
            candidates = self._select(f"id IN ({','.join(map(str, shared))})")
        elif marks.signed:  # then it was made for some other prefix than theirs
            candidates = [exchange for exchange in candidates if not (exchange.signed and exchange.answered)]
        elif marks.rare and "reply" not in history.sides[: point.index]:  # they are other trials of the same task
            candidates = [exchange for exchange in candidates if not exchange.continued]
        return max(
            candidates,
            key=lambda each: (shared.get(each.id, 0), each.episode == episode, not each.continued, each.id),
            default=None,
        )

    def _shared(self, marks: Sequence[bytes], point: Point) -> dict[int, int]:
        """How many of the marks each exchange at the point has."""
        if not marks:
            return {}
        sql = f"""SELECT id, count(*) FROM proxy_exchanges CROSS JOIN proxy_marks
                  WHERE exchange = id AND point = ? AND mark IN ({",".join("?" * len(marks))})
                  GROUP BY id ORDER BY 2 DESC, id DESC LIMIT {_TWINS}"""
        return dict(self._execute(sql, (point.digest, *marks)))

    def _author(self, history: History, index: int) -> Exchange | None:
        return next(filter(None, map(self.marked, history.marks(history.reply_after(index)).rare)), None)

    def _select(self, where: str, *values: Any) -> list[Exchange]:
        rows = self._execute(f"SELECT {_COLUMNS} FROM proxy_exchanges WHERE {where}", values)
        self._away_since = None
        return [Exchange(*row) for row in rows]
