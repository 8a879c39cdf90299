"""The record of a conversation that another program is having. It is stored as an imported one is, turn by turn.

Where the record stands is read from the store at each write, so any process can pick a conversation up.
"""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from memknack.episodes import schema
from memknack.episodes.rows import begin_episode, joined, labels_json
from memknack.episodes.texts import TextReader, TextWriter, last_piece
from memknack.episodes.transcripts.stored import action_of, observed, pack, unpack
from memknack.episodes.transcripts.turns import Turn, first_request
from memknack.memory import Space, Store

FORMAT = 1
_STATEMENTS = (
    # `family` is shared by episodes that are one trial, such as a session's agents. `share` is the chance that it had
    # of being withheld. `pending` says that the last turn is a reply whose results are to come.
    """CREATE TABLE live_episodes (
        episode INTEGER PRIMARY KEY, host TEXT NOT NULL, family TEXT NOT NULL, share REAL NOT NULL,
        withheld INTEGER NOT NULL, seen REAL NOT NULL, pending INTEGER NOT NULL, token TEXT NOT NULL)""",
    "CREATE INDEX live_by_family ON live_episodes (family)",
)
JOINED = "live_episodes JOIN episodes ON number = episode"
_SET_STEP = """INSERT INTO episode_steps VALUES (?, ?, ?, ?, ?, ?, 0, NULL, ?, 0) ON CONFLICT (episode, number)
    DO UPDATE SET observation = excluded.observation, action = excluded.action, time = excluded.time,
    log_position = excluded.log_position, input_tokens = excluded.input_tokens"""


def require_tables(store: Store) -> None:
    schema.require_tables(store)
    store.require_tables("live", FORMAT, _STATEMENTS)


def has_tables(store: Store) -> bool:
    return store.has_tables("live", FORMAT) and schema.has_tables(store)


def begin(
    space: Space, episode: str, host: str, kin: str, labels: Mapping[str, Any], share: float, draw: Callable[[], float]
) -> None:
    """Unless it has begun. `kin` is a family, or an episode whose family it joins. A family is drawn for once."""
    store, now = space.store, time.time()
    if store.execute("SELECT 1 FROM episodes WHERE id = ?", (episode,)):
        return
    [(family,)] = store.execute(f"SELECT family FROM {JOINED} WHERE id = ?", (kin,)) or [(kin,)]
    drawn = store.execute("SELECT share, withheld FROM live_episodes WHERE family = ? LIMIT 1", (family,))
    share, withheld = drawn[0] if drawn else (share, draw() < share)
    details = {**labels, "format": host} | ({"withheld": int(withheld)} if share else {})
    number = begin_episode(space, episode, now, details=labels_json(space, details))
    sql = "INSERT INTO live_episodes VALUES (?, ?, ?, ?, ?, ?, 0, '')"
    store.execute(sql, (number, host, family, share, withheld, now))


def silent_since(store: Store, moment: float) -> list[tuple[str, str]]:
    """The space and the id of each episode that is running and has not been heard from."""
    return store.execute(f"SELECT space, id FROM {JOINED} WHERE status = 'running' AND seen <= ?", (moment,))


class LiveRecord:
    """Call its methods within a transaction."""

    def __init__(self, space: Space, episode: str) -> None:
        self._space, self._execute = space, space.store.execute
        sql = f"SELECT number, host, withheld FROM {JOINED} WHERE id = ?"
        [(self._number, self._host, withheld)] = self._execute(sql, (episode,))
        self.withheld = bool(withheld)
        self._texts = TextWriter(space.store.redact)

    def is_repeat(self, token: str) -> bool:
        """Whether the last news had this token too. It is kept for the next."""
        sql = "UPDATE live_episodes SET token = ? WHERE episode = ? AND token != ? RETURNING 1"
        return not self._execute(sql, (token, self._number, token)) and bool(token)

    def take_pending(self) -> Turn | None:
        """Removes the reply that was added as `pending`, to be added again with its results or replaced."""
        number = (self._number,)
        sql = "UPDATE live_episodes SET pending = 0 WHERE episode = ? AND pending = 1 RETURNING 1"
        if not self._execute(sql, number):
            return None
        last = "SELECT step, number, body FROM episode_turns WHERE episode = ? ORDER BY step DESC, number DESC LIMIT 1"
        if not (rows := self._execute(last, number)):  # the space was forgotten
            return None
        [(step, turn, body)] = rows
        self._execute("DELETE FROM episode_turns WHERE episode = ? AND step = ? AND number = ?", (*number, step, turn))
        self._execute("DELETE FROM episode_steps WHERE episode = ? AND number >= ?", (*number, step))
        return unpack(json.loads(body), TextReader(self._space.store, self._number).text)

    def add(self, turns: Iterable[Turn], pending: bool = False, ours: bool = False) -> None:
        """An episode that had ended is running again. Turns that are `ours`, such as a reminder, set no task."""
        number, now, turns = self._number, time.time(), list(turns)
        texts = self._writer()
        self._execute("DELETE FROM episode_steps WHERE episode = ? AND number = ?", (number, step := self._next_step()))
        count, observation = self._since_last_action(step)
        position = self._space.position
        for place, turn in enumerate(turns, count):
            body = pack(turn, texts)
            body.setdefault("time", now)
            row = (number, step, place, json.dumps(body, separators=(",", ":")))
            self._execute("INSERT INTO episode_turns VALUES (?, ?, ?, ?)", row)
            if turn.source == "agent":
                action = action_of(turn, body, texts)
                self._add_step(step, observation, action, body["time"], position, turn.input_tokens)
                step += 1
            observation = observed(observation, body)
        task = "" if ours or self._has_task() else texts.reference(first_request(turns))
        self._execute(
            "UPDATE episodes SET status = 'running', ended = NULL, task = coalesce(nullif(task, ''), ?)"
            " WHERE number = ?",
            (task, number),
        )
        self._execute("UPDATE live_episodes SET seen = ?, pending = ? WHERE episode = ?", (now, pending, number))
        # This row is what has the turns read back. No import can match its digests.
        source = (number, self._host, os.urandom(16), b"")
        self._execute("INSERT INTO episode_imports VALUES (?, ?, ?, NULL, ?, 0) ON CONFLICT DO NOTHING", source)
        texts.save(self._space.store, number)

    @property
    def is_running(self) -> bool:
        return bool(self._execute("SELECT 1 FROM episodes WHERE number = ? AND status = 'running'", (self._number,)))

    def finish(self) -> None:
        if self.is_running:
            [(seen,)] = self._execute("SELECT seen FROM live_episodes WHERE episode = ?", (self._number,))
            step = self._next_step()
            self._add_step(step, self._since_last_action(step)[1], None, seen, self._space.position, 0)
            self._execute("UPDATE episodes SET status = 'finished', ended = ? WHERE number = ?", (seen, self._number))

    def _has_task(self) -> bool:
        return bool(self._execute("SELECT 1 FROM episodes WHERE number = ? AND task != ''", (self._number,)))

    def _writer(self) -> TextWriter:
        """A new one after a rollback, a forget of the whole space, or another process's write."""
        if (last := last_piece(self._space.store, self._number)) != self._texts.last_id:
            self._texts = TextWriter(self._space.store.redact, last)
        return self._texts

    def _next_step(self) -> int:
        sql = "SELECT number FROM episode_steps WHERE episode = ? AND action IS NOT NULL ORDER BY number DESC LIMIT 1"
        rows = self._execute(sql, (self._number,))
        return int(rows[0][0]) + 1 if rows else 0

    def _since_last_action(self, step: int) -> tuple[int, list[str]]:
        """The count of turns, and the references of what the agent has seen since it last acted."""
        sql = "SELECT number, body FROM episode_turns WHERE episode = ? AND step >= ? ORDER BY step, number"
        count, observation = 0, list[str]()
        for number, body in self._execute(sql, (self._number, step - 1)):
            count, observation = number + 1, observed(observation, json.loads(body))
        return count, observation

    def _add_step(
        self, step: int, observation: list[str], action: str | None, moment: float, position: int, tokens: int
    ) -> None:
        row = (self._number, step, joined(observation), action, moment, position, tokens)
        self._execute(_SET_STEP, row)
