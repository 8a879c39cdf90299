"""Writes one episode's record, a step at a time."""

import json
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from memknack.episodes import decisions
from memknack.episodes.adapters import adapter_version
from memknack.episodes.records import Decision, Status, Step
from memknack.episodes.rows import begin_episode, labels_json, new_episode_id
from memknack.episodes.schema import require_tables
from memknack.episodes.screens import ScreenWriter
from memknack.episodes.texts import Convert, TextWriter, storable
from memknack.memory import Space
from memknack.models import Usage

_recorders: "weakref.WeakValueDictionary[str, Recorder]" = weakref.WeakValueDictionary()


class Recorder:
    """A step's text waits in memory until the step ends, where a forget cannot reach it.

    So a forget in this process hands over its rules. After one in another process, the step's new text is withheld.
    """

    def __init__(
        self,
        space: Space,
        task: str,
        *,
        scaffold: str | None = None,
        models: Mapping[str, str] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self.id = new_episode_id()
        self.usage = Usage()
        self._store = space.store
        self._texts = TextWriter(self._store.redact)
        self._waiting: list[Decision] = []
        self._decision_count = 0
        self._erasures = 0
        self._told: dict[int, tuple[Convert, Convert]] = {}
        require_tables(self._store)
        adapters = {model: version for model in (models or {}).values() if (version := adapter_version(model))}
        with self._store.transaction():
            self._number = begin_episode(
                *(space, self.id, time.time()),
                task=self._texts.reference(task),
                scaffold=scaffold,
                models=labels_json(space, models or {}),
                details=labels_json(space, details or {}),
                adapters=json.dumps(adapters),
            )
            self._texts.save(self._store, self._number)
        self._screens = ScreenWriter(self._store, self._number)
        _recorders[self.id] = self

    def set_task(self, task: str) -> None:
        with self._saving():
            sql = "UPDATE episodes SET task = ? WHERE number = ?"
            self._store.execute(sql, (self._texts.reference(task), self._number))

    def allow(self, operations: Mapping[str, Sequence[str]]) -> None:
        """Records the operations that each role is offered."""
        sql = "UPDATE episodes SET operations = ? WHERE number = ?"
        self._store.execute(sql, (json.dumps(dict(operations)), self._number))

    def add_decision(self, decision: Decision) -> None:
        """The decision is saved with its step."""
        self.usage += decision.reply.usage
        self._waiting.append(decision)

    def add_step(self, step: Step, screen: bytes = b"") -> None:
        with self._saving():
            if screen:
                self._screens.save(step.number, screen)
            observation, action, place = (
                None if text is None else self._texts.reference(text)
                for text in (step.observation, step.action, step.place)
            )
            self._store.execute(
                "INSERT INTO episode_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(self._number, step.number, observation, action, step.time, step.log_position),
                    *(int(step.invalid), place, step.input_tokens, step.memory_chars),
                ),
            )

    def finish(self, status: Status, score: float | None = None, error: str = "") -> None:
        with self._saving():
            self._store.execute(
                "UPDATE episodes SET status = ?, ended = ?, score = ?, error = ? WHERE number = ?",
                (status, time.time(), score, self._texts.reference(error), self._number),
            )

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """One transaction for the caller's row, the decisions that wait, and the new pieces of both."""
        with self._store.transaction():
            erasures = self._catch_up()
            yield
            rows = [
                (
                    *(self._number, decision.step, number, decision.role, decision.turn),
                    *(storable(decision.model, self._store.redact), decision.reply.usage.input_tokens),
                    decisions.pack(decision, self._texts),
                )
                for number, decision in enumerate(self._waiting, self._decision_count + 1)
            ]
            if rows:
                self._store.executemany("INSERT INTO episode_decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._texts.save(self._store, self._number)
        self._decision_count += len(rows)
        self._waiting, self._erasures = [], erasures

    def _catch_up(self) -> int:
        """Readies the writer for what has happened to the record since the last step. Returns the count of erasures."""
        [(erasures, last_id)] = self._store.execute(
            "SELECT erasures, (SELECT max(id) FROM episode_texts WHERE episode = number) FROM episodes"
            " WHERE number = ?",
            (self._number,),
        )
        if (last_id := last_id or 0) != self._texts.last_id:  # after a rollback, or the erasure of the whole space
            self._texts = TextWriter(self._store.redact, last_id)
        self._texts.withholds = any(number not in self._told for number in range(self._erasures + 1, erasures + 1))
        self._texts.cleaners = [now if n > self._erasures else later for n, (now, later) in self._told.items()]
        return int(erasures)


def tell_recorder(episode_id: str, erasure: int, now: Convert, later: Convert) -> None:
    """Gives the episode's recorder, if it is in this process, what cleans the step under way and the steps to come."""
    if recorder := _recorders.get(episode_id):
        recorder._told[erasure] = (now, later)
