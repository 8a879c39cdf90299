"""Where the watcher stands in a conversation, and the events that wake it. It is counts and digests, never text."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from memknack.memory import Store
from memknack.roles.watcher.reading import Attempt

FORMAT = 1
REMEMBERED = 200
_ERROR = "!"  # before the digest of an error, to tell it from the key of an attempt
_TABLE = """CREATE TABLE watcher_progress (
    space TEXT NOT NULL, conversation TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (space, conversation))"""
# So that the viewer finds one step's decisions, and all reminders, without reading the whole log of a long episode.
OURS, SPOKE = "actor = 'watcher'", "(CASE WHEN substr(text, 1, 4) IN ('sent', 'logg') THEN 1 ELSE 0 END)"
_INDEX = f"CREATE INDEX watcher_entries ON entries (file, {SPOKE}, step) WHERE {OURS}"

Cause = Literal["failure", "repeated failure", "repeat", "requirement", "compaction", "interval"]


class Signal(NamedTuple):
    cause: Cause
    step: int
    key: str = ""  # of the attempt
    earlier: tuple[int, ...] = ()  # the steps at which the same happened before


@dataclass
class Progress:
    step: int = 0  # the agent's turns so far, which is the number of its next
    followed: int = 0  # the length of the list that `follow` was last given
    prints: list[str] = field(default_factory=list)  # of that list's last turns
    undecided: bool = False
    signals: list[Signal] = field(default_factory=list)  # since the last decision
    waiting: list[Signal] = field(default_factory=list)  # those that the model has yet to be woken for
    results: dict[str, list[int]] = field(default_factory=dict)  # the latest steps at which each result came
    next_key: int = 1
    # Ids of entries, in a space where a later one always has a higher id.
    latest: int = 0
    lost_through: int = 0
    kept_through: int = 0
    lost_before: int = 0  # the step of the last compaction
    woken_at: int = 0
    spoke_at: int | None = None
    said: dict[str, int] = field(default_factory=dict)  # the step at which each key was last cited
    draft: int = 0  # the entry of the log that holds a reminder that is ready
    draft_ids: list[int] = field(default_factory=list)  # the entries that it cites, as they were
    draft_urgent: bool = False
    calls: int = 0
    tokens: int = 0
    dollars: float = 0.0
    capped: bool = False

    def notice(self, attempt: Attempt) -> list[str]:
        """Returns the keys of the notes that the attempt puts out of date."""
        outdated = [key for key in dict.fromkeys((attempt.call, attempt.key)) if key in self.results]
        earlier = self._came(attempt.key)
        if attempt.failed:
            earlier = self._came(f"{_ERROR}{attempt.result}")
            self.signal("repeated failure" if earlier else "failure", attempt.key, earlier)
        elif failed_at := self.results.pop(attempt.call, None):  # it is mended, so that error is news again
            errors = [key for key, steps in self.results.items() if key[0] == _ERROR and steps[-1] in failed_at]
            self.results = {key: steps for key, steps in self.results.items() if key not in errors}
        elif earlier:
            self.signal("repeat", attempt.key, earlier)
        return outdated

    def _came(self, key: str) -> tuple[int, ...]:
        earlier = tuple(step for step in self.results.pop(key, ()) if step != self.step)
        self.results[key] = [*earlier[-4:], self.step]
        trim(self.results)
        return earlier

    def signal(self, cause: Cause, key: str = "", earlier: tuple[int, ...] = ()) -> None:
        self.signals = latest_of_each([*self.signals, Signal(cause, self.step, key, earlier)])


def latest_of_each(signals: list[Signal]) -> list[Signal]:
    return list({signal.cause: signal for signal in signals}.values())


def trim(latest_last: dict[str, Any]) -> None:
    while len(latest_last) > REMEMBERED:
        del latest_last[next(iter(latest_last))]


def load(store: Store, space: str, conversation: str) -> Progress:
    store.require_tables("watcher", FORMAT, [_TABLE, _INDEX])
    sql = "SELECT body FROM watcher_progress WHERE space = ? AND conversation = ?"
    if not (rows := store.execute(sql, (space, conversation))):
        return Progress()
    body = json.loads(rows[0][0])
    for name in ("signals", "waiting"):
        body[name] = [Signal(cause, step, key, tuple(earlier)) for cause, step, key, earlier in body[name]]
    return Progress(**body)


def save(store: Store, space: str, conversation: str, progress: Progress) -> None:
    store.execute(
        "INSERT INTO watcher_progress VALUES (?, ?, ?)"
        " ON CONFLICT (space, conversation) DO UPDATE SET body = excluded.body",
        (space, conversation, json.dumps(vars(progress), separators=(",", ":"))),
    )
