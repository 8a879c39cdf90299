"""Saves one transcript as an episode, a batch at a time, so that other writers go on and a broken import resumes."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from memknack.episodes.rows import begin_episode, joined, labels_json, new_episode_id
from memknack.episodes.schema import require_tables
from memknack.episodes.texts import FORGOTTEN_PIECE, TextWriter, last_piece, storable
from memknack.episodes.transcripts.stored import action_of, observed, pack
from memknack.episodes.transcripts.turns import Transcript, Turn
from memknack.memory import Space

ALREADY = "already imported"
_BATCH_CHARS = 2_000_000
_compact = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True, slots=True)
class Saved:
    tool_calls: int  # those that are new
    is_new: bool  # else the episode was there, and has grown


class Nothing(Exception):
    """There is nothing to save, for the reason given."""


class _Survey:
    """What a first pass over the turns finds. The last step may be unfinished, so `settled` leaves its rest out."""

    def __init__(self, transcript: Transcript, earlier: dict[bytes, int], tick: Callable[[], None]) -> None:
        self.turns = 0
        self.has_agent = False
        self.continues: int | None = None  # the stored episode whose settled turns this begins with
        self.started, self.ended = transcript.started, transcript.ended
        digest = hashlib.sha256(_compact(str(transcript.labels.get("session"))).encode())
        self.settled = digest.digest()
        for turn in transcript.turns:
            if turn.source == "agent":
                # A reply may grow, but keeps its time. One with no time is known by how it begins.
                opening = _compact(turn.time or (turn.text, [str(call) for call in turn.calls[:1]]))
                self.has_agent, self.settled = True, hashlib.sha256(digest.digest() + opening.encode()).digest()
                self.continues = earlier.get(self.settled, self.continues)
            calls = [(call.name, call.arguments, call.result, call.id) for call in turn.calls]
            digest.update(_compact((turn.source, turn.text, calls, turn.time)).encode())
            self.turns += 1
            if turn.time:
                self.started = min(self.started or turn.time, turn.time)
                self.ended = max(self.ended or turn.time, turn.time)
            tick()
        digest.update(_compact((transcript.score, sorted(transcript.labels.items()))).encode())
        self.digest = digest.digest()


def save(space: Space, transcript: Transcript, path: Path, tick: Callable[[], None]) -> Saved:
    store = space.store
    require_tables(store)
    sql = "SELECT 1 FROM episodes WHERE id = ? AND space = ? AND task != ?"
    if store.execute(sql, (storable(transcript.exported_from, False), space.name, FORGOTTEN_PIECE)):
        raise Nothing(ALREADY)
    session = transcript.labels.get("session")
    key = None if session is None else hashlib.sha256(_compact((transcript.format, session)).encode()).digest()
    imported = "FROM episode_imports JOIN episodes ON number = episode WHERE space = ?"
    rows = store.execute(f"SELECT settled, episode {imported} AND session = ? AND score IS NULL", (space.name, key))
    survey = _Survey(transcript, dict(rows), tick)
    if not survey.has_agent:
        raise Nothing("the agent never speaks or acts in it")
    with store.transaction():
        columns = "number, status, turns, settled"
        if found := store.execute(f"SELECT {columns} {imported} AND digest = ?", (space.name, survey.digest)):
            if found[0][1] != "running":
                raise Nothing(ALREADY)
        elif survey.continues is not None:
            found = store.execute(f"SELECT {columns} {imported} AND episode = ?", (space.name, survey.continues))
            found = [row for row in found if row[2] <= survey.turns]
        started = survey.started or path.stat().st_mtime
        number = found[0][0] if found else begin_episode(space, new_episode_id(), started)
        details = {"format": transcript.format, "source": str(path.absolute()), **transcript.labels}
        sql = "UPDATE episodes SET status = 'running', details = ? WHERE number = ?"
        store.execute(sql, (labels_json(space, details), number))
        store.execute("DELETE FROM episode_imports WHERE episode = ?", (number,))
        store.execute(
            "INSERT INTO episode_imports VALUES (?, ?, ?, ?, ?, ?)",
            (number, transcript.format, survey.digest, key, survey.settled, survey.turns),
        )
        writer = _Writer(space, number, started)
        kept = writer.rewind(transcript.task)
    for turn in islice(transcript.turns, kept, survey.turns):
        writer.add(turn)
        tick()
    writer.finish(survey.ended, transcript.score)
    return Saved(writer.calls, not found or found[0][1] == "running")


class _Writer:
    """Each turn is kept whole, and also as part of a step, which is what every other reader of episodes sees."""

    def __init__(self, space: Space, episode: int, started: float) -> None:
        self.calls = 0
        self._store, self._episode, self._position, self._time = space.store, episode, space.position, started
        self._turn_rows: list[tuple[Any, ...]] = []
        self._step_rows: list[tuple[Any, ...]] = []
        self._step = self._turn = self._waiting_chars = 0
        self._observation: list[str] = []  # references
        self._saved_id = last_piece(self._store, episode)
        self._texts = TextWriter(self._store.redact, self._saved_id)
        self._task = ""

    def rewind(self, task: str) -> int:
        """Drops the last stored action and what follows it, to be written again. Returns the count of turns kept."""
        execute, episode = self._store.execute, self._episode
        sql = "SELECT number, observation FROM episode_steps WHERE episode = ? AND action IS NOT NULL"
        if not (last := execute(f"{sql} ORDER BY number DESC LIMIT 1", (episode,))):
            self._task = self._texts.reference(task)
            execute("DELETE FROM episode_turns WHERE episode = ?", (episode,))
            return 0
        self._step, self._observation = last[0][0], [last[0][1]]
        sql = "SELECT number, body FROM episode_turns WHERE episode = ? AND step = ? ORDER BY number DESC LIMIT 1"
        [(self._turn, body)] = execute(sql, (episode, self._step))
        self.calls = -len(json.loads(body).get("calls", ()))
        execute("DELETE FROM episode_steps WHERE episode = ? AND number >= ?", (episode, self._step))
        sql = "DELETE FROM episode_turns WHERE episode = ? AND (step, number) >= (?, ?)"
        execute(sql, (episode, self._step, self._turn))
        return int(self._turn)

    def add(self, turn: Turn) -> None:
        known = len(self._texts.unsaved)
        body = pack(turn, self._texts)
        self._turn_rows.append((self._episode, self._step, self._turn, _compact(body)))
        self._turn += 1
        self._time = turn.time or self._time
        if turn.source == "agent":
            self._end_step(action_of(turn, body, self._texts), turn.input_tokens)
            self.calls += len(turn.calls)
        self._observation = observed(self._observation, body)
        self._waiting_chars += 500 + sum(len(piece) for _, piece in self._texts.unsaved[known:])
        if self._waiting_chars > _BATCH_CHARS:
            self._flush()

    def finish(self, ended: float | None, score: float | None) -> None:
        self._end_step(None, 0)
        with self._store.transaction():
            self._flush()
            sql = "UPDATE episodes SET status = 'finished', ended = ?, score = ? WHERE number = ?"
            self._store.execute(sql, (ended or self._time, score, self._episode))

    def _end_step(self, action: str | None, input_tokens: int) -> None:
        row = (self._episode, self._step, joined(self._observation), action, self._time, self._position, input_tokens)
        self._step_rows.append(row)
        self._step += 1

    def _flush(self) -> None:
        store, episode = self._store, self._episode
        with store.transaction():
            sql = "SELECT number + 1 FROM episode_turns WHERE episode = ? ORDER BY step DESC, number DESC LIMIT 1"
            [(turns,)] = store.execute(sql, (episode,)) or [(0,)]
            as_left = (turns, last_piece(store, episode)) == (self._turn - len(self._turn_rows), self._saved_id)
            sql = "SELECT 1 FROM episode_imports JOIN episodes ON number = episode WHERE number = ? AND status = ?"
            if not (as_left and store.execute(sql, (episode, "running"))):
                raise Nothing("another import or a forget took the episode over")
            if self._task:
                store.execute("UPDATE episodes SET task = ? WHERE number = ?", (self._task, episode))
            self._texts.save(store, episode)
            store.executemany("INSERT INTO episode_turns VALUES (?, ?, ?, ?)", self._turn_rows)
            store.executemany("INSERT INTO episode_steps VALUES (?, ?, ?, ?, ?, ?, 0, NULL, ?, 0)", self._step_rows)
        self._turn_rows, self._step_rows = [], []
        self._saved_id, self._waiting_chars, self._task = self._texts.last_id, 0, ""
