"""The hash-chained log: each space's head, appending events, and reading them back."""

import atexit
import json
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from hashlib import sha256
from operator import attrgetter
from typing import Any, NamedTuple

from memknack.memory.database import Database, Row
from memknack.memory.errors import NotFound, StoreError, Tampered
from memknack.memory.schema import NUMBER, SPAN, pack, unpack
from memknack.memory.types import Author, Event, FileRule, Policy

DONE, REFUSED, HELD = range(3)
BATCH = 128  # events that change nothing wait for the next change, for this many of them, or for DELAY seconds
DELAY = 1.0
SALT_BYTES = 16

# The columns that the chain covers as they are.
CHAINED = "slot, time, actor, origin, episode, step, operation, status, policy, read, added, removed, text_of, effects"

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def now() -> int:
    return time.time_ns() // 1000


def salted(seal: bytes, text: str | None, key: str | None = None) -> bytes:
    """The digest that stands for erasable text in the chain."""
    if text is None:
        return seal
    if len(seal) != SALT_BYTES:  # or the start of a text could be moved into its salt unnoticed
        raise Tampered("The store was altered: a salt has the wrong length.")
    return sha256(seal + (b"" if key is None else key.encode() + b"\xff") + text.encode()).digest()


def link(previous: bytes, name: str, fields: Row, payload: bytes, made: Sequence[Row]) -> bytes:
    """An event's digest: of the one before, its own fields and payload, and the entries and files that it made."""
    return sha256(previous + payload + ascii((name, fields, *made)).encode()).digest()


class Rules(NamedTuple):
    """A policy as the log keeps it, so that each event can name the one it ran under."""

    id: int
    text: str

    @classmethod
    def of(cls, policy: Policy) -> "Rules":
        def plain(value: Any) -> Any:
            if isinstance(value, Policy | FileRule):
                return {name: getattr(value, name) for name in value.__dataclass_fields__}
            return dict(value) if isinstance(value, Mapping) else sorted(value)

        return cls.from_text(json.dumps(policy, default=plain))

    @classmethod
    def from_text(cls, text: str) -> "Rules":
        return cls(int.from_bytes(sha256(text.encode()).digest()[:8], signed=True), text)

    def policy(self) -> Policy:
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: frozenset(value) if isinstance(value, list) else value for name, value in fields.items()}

        fields = frozen(json.loads(self.text))
        fields["files"] = {path: FileRule(**frozen(rule)) for path, rule in fields["files"].items()}
        fields["undeclared"] = FileRule(**frozen(fields["undeclared"]))
        return Policy(**fields)


NO_RULES = Rules(0, "")


@dataclass(slots=True)
class Head:
    """A space's row. A space that has no events yet has base 0, where nothing is stored."""

    base: int
    name: str
    position: int = 0
    digest: bytes = b""
    last_entry: int = 0
    last_file: int = 0
    due: int | None = None  # no entry expires before this time
    forgot: int = 0  # the position of the latest forget
    policy: int = 0  # the latest one that is known to be stored
    changed: int = 0  # the position of the latest event that added or removed an entry
    indexed: int = 0  # the position that the word index stands at
    indexed_entries: int = 0
    indexed_chars: int = 0
    unindexed: int = 0  # how many entries have ever left the index


_SAVED = attrgetter("position", "digest", "last_entry", "last_file", "due", "forgot", "policy", "changed", "base")


@dataclass(slots=True)
class Draft:
    """An event that has no position yet."""

    operation: str
    arguments: Mapping[str, Any]
    author: Author
    rules: Rules
    time: int = field(default_factory=now)
    status: int = DONE
    error: str | None = None
    read: Sequence[int] = ()
    added: Sequence[int] = ()
    removed: Sequence[int] = ()
    text_of: int | None = None  # the entry whose text is the `text` argument, which is not stored twice
    effects: Mapping[str, Any] | None = None
    made: Sequence[Row] = ()


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._timer: threading.Timer | None = None
        _logs.add(self)

    def head(self, name: str) -> Head:
        rows = self.database.execute("SELECT * FROM spaces WHERE name = ?", (name,))
        return Head(*rows[0]) if rows else Head(0, name)

    def open(self, name: str) -> Head:
        """The head to append to, within a transaction, after the events that were waiting. `save` it afterwards."""
        database = self.database
        head = self.head(name)
        if not head.base:
            head.base = database.execute("SELECT coalesce(max(base), 0) FROM spaces")[0][0] + SPAN
            database.insert("spaces", astuple(head))
        if waiting := database.deferred:
            database.deferred = tuple(item for item in waiting if item[0] != name)
            for space, seen, draft in waiting:
                if space == name:
                    if head.forgot > seen:  # by another connection, which could not reach this event
                        draft.arguments, draft.error = {}, None
                    self.append(head, draft)
        return head

    def append(self, head: Head, draft: Draft) -> None:
        author, rules = draft.author, draft.rules
        if rules.id and rules.id != head.policy:
            self.database.execute("INSERT INTO policies VALUES (?, ?) ON CONFLICT DO NOTHING", rules)
            head.policy = rules.id
        head.position += 1
        if draft.added or draft.removed:
            head.changed = head.position
        arguments = {**draft.arguments, "text": None} if draft.text_of else draft.arguments
        payload = to_json([arguments, draft.error] if draft.error else [arguments])
        fields = (
            *(head.base + head.position, draft.time, author.actor, author.origin, author.episode, author.step),
            *(draft.operation, draft.status, rules.id, pack(draft.read), pack(draft.added), pack(draft.removed)),
            *(draft.text_of, to_json(draft.effects) if draft.effects else None),
        )
        salt = os.urandom(SALT_BYTES)
        head.digest = link(head.digest, head.name, fields, salted(salt, payload), draft.made)
        self.database.insert("events", (*fields, head.digest, salt, payload))

    def save(self, head: Head) -> None:
        self.database.execute(
            """UPDATE spaces SET position = ?, digest = ?, last_entry = ?, last_file = ?, due = ?, forgot = ?,
               policy = ?, changed = ? WHERE base = ?""",
            _SAVED(head),
        )

    def defer(self, head: Head, draft: Draft) -> None:
        """Logs an event that changed nothing, soon. The caller holds the database's lock."""
        self.database.deferred += ((head.name, head.position, draft),)
        if len(self.database.deferred) >= BATCH:
            self.flush()
        elif not (self._timer and self._timer.is_alive()):
            self._timer = threading.Timer(DELAY, self._flush_unattended)
            self._timer.daemon = True
            self._timer.start()

    def flush(self) -> None:
        with self.database.lock:
            if self.database.deferred:
                with self.database.transaction():
                    for name in dict.fromkeys(item[0] for item in self.database.deferred):
                        self.save(self.open(name))

    def _flush_unattended(self) -> None:
        with self.database.lock, suppress(StoreError):  # the events stay waiting, and the next change reports it
            self._timer = None
            self.flush()

    def close(self) -> None:
        with self.database.lock:
            try:
                if self._timer:
                    self._timer.cancel()
                self.flush()
            finally:
                self.database.deferred = ()
                self.database.close()

    def events(self, name: str, episode: str | None, after: int, until: int | None) -> Iterator[Event]:
        self.flush()
        head = self.head(name)
        slot = head.base + min(max(after, 0), NUMBER)
        last = head.base + (head.position if until is None else min(until, head.position))
        while rows := self.database.execute(
            f"""SELECT slot, time, actor, origin, episode, step, operation, status, read, added, removed, digest,
                payload, text_of, (SELECT text FROM entries WHERE entries.slot = ? + text_of) FROM events
                WHERE slot > ? AND slot <= ? {"" if episode is None else "AND episode = ?"} ORDER BY slot LIMIT 256""",
            (head.base, slot, last) if episode is None else (head.base, slot, last, episode),
        ):
            yield from map(_event, rows)
            slot = rows[-1][0]

    def event(self, name: str, position: int) -> Event:
        for event in self.events(name, None, position - 1, position):
            return event
        raise NotFound(f"There is no event {position}.")


def _event(row: Row) -> Event:
    slot, when, actor, origin, episode, step, operation, status, read, added, removed, digest, payload, of, text = row
    arguments, *error = json.loads(payload) if payload else [{}]
    if of and payload:
        arguments["text"] = text
    return Event(
        *(slot & NUMBER, when / 1e6, Author(actor, origin, episode, step), operation, arguments),
        *(unpack(read), unpack(added), unpack(removed)),
        error=(error[0] if error else "(erased)") if status == REFUSED else None,
        held=status == HELD,
        erased=payload is None,
        digest=digest.hex(),
    )


_logs: weakref.WeakSet[Log] = weakref.WeakSet()


@atexit.register
def _flush_all() -> None:
    for log in list(_logs):
        if log.database.deferred and not log.database.depth:
            log._flush_unattended()
