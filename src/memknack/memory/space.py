"""A space: named files of entries, with a log of its own."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from memknack.memory import approvals, reads, writes
from memknack.memory.calls import ANSWER_CHARS, call
from memknack.memory.change import Right, require
from memknack.memory.errors import AwaitingApproval, NotFound, Refused
from memknack.memory.forget import WHAT_TO_FORGET, Target, forget
from memknack.memory.log import Draft, Log, now
from memknack.memory.operations import clean
from memknack.memory.runner import Runner
from memknack.memory.schema import LIVE, NUMBER
from memknack.memory.state import State
from memknack.memory.tracing import Done, traced
from memknack.memory.types import Author, Entry, Erasure, Event, FileInfo, Hit, Kind, Outcome, Policy
from memknack.memory.undo import undo

if TYPE_CHECKING:
    from memknack.memory.store import Store

USER = Author()

_FILES = f"SELECT due, path, kind, entries, chars FROM spaces JOIN files USING (base) WHERE name = ? AND died = {LIVE}"


def _all_ids(hits: list[Hit]) -> list[int]:
    return [hit.id for hit in hits]


class Space:
    """Get one from `Store.space`. Methods that take an author are logged, and raise `Refused` where they cannot act."""

    def __init__(self, store: "Store", log: Log, name: str, policy: Policy | None) -> None:
        self.store = store
        self.name = name
        self._log = log
        self._runner = Runner(log, name, policy, store.redact, store.embedder)
        self.policy = self._runner.policy
        self._runner.declare()

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        author: Author,
        max_chars: int = ANSWER_CHARS,
        skip: Collection[int] = (),
    ) -> str:
        """Runs one of `OPERATIONS`, and answers in words for a model. A search leaves out the ids in `skip`."""
        return call(self._runner, name, arguments, author, max_chars, skip)

    def apply(self, name: str, arguments: Mapping[str, Any], author: Author, max_chars: int = ANSWER_CHARS) -> Outcome:
        """As `call`, but a refusal is an answer too. Only a failure of the store itself raises."""
        try:
            return Outcome(self.call(name, arguments, author, max_chars))
        except Refused as refusal:
            return Outcome(str(refusal), ok=isinstance(refusal, AwaitingApproval))

    # Reading

    def read(self, path: str, key: str | None = None, *, author: Author = USER) -> str:
        """A whole file, or the text of one row."""

        def action(state: State, draft: Draft, path: str, key: str | None = None) -> str:
            file = state.file(path)
            notes = state.notes(file) if key is None else [state.row(file, key)]
            draft.read = [note.id for note in notes]
            return "\n".join(reads.line(note.key, note.text) for note in notes) if key is None else notes[0].text

        return self._runner.read("read", {"path": path} | _given(key=key), author, action)

    def search(
        self,
        query: str,
        limit: int = 10,
        *,
        path: str | None = None,
        author: Author = USER,
        shown: Callable[[list[Hit]], Iterable[int]] = _all_ids,
    ) -> list[Hit]:
        """`shown` gives the ids to log as read, for a caller that passes on only some of the hits."""

        def noted(hits: list[Hit], draft: Draft) -> list[Hit]:
            draft.read = list(shown(hits))
            return hits

        return self._runner.search({"query": query} | _given(path=path, limit=limit), author, noted)

    def tail(self, path: str, limit: int = 10, *, author: Author | None = None) -> list[Entry]:
        """A file's newest entries, in order. Logged as a read if given an author."""

        def select(state: State, path: str, limit: int) -> list[Entry]:
            return state.newest(state.file(path), limit)

        return self._selected("tail", {"path": path, "limit": limit}, select, author)

    def entries(
        self,
        path: str,
        *,
        key: str | None = None,
        start: int | None = None,
        limit: int | None = None,
        author: Author | None = None,
    ) -> list[Entry]:
        """A file's live entries in order, from number `start` (the first is 1). Logged as a read if given an author."""

        def select(state: State, path: str, key: str | None = None, start: int = 1, limit: int = NUMBER) -> list[Entry]:
            file = state.file(path)
            if key is not None:
                return state.entries_by_id([state.row(file, key).id])
            return state.entries(file, max(start - 1, 0), limit)

        return self._selected("read", {"path": path} | _given(key=key, start=start, limit=limit), select, author)

    def _selected(
        self, operation: str, given: Mapping[str, Any], select: Callable[..., list[Entry]], author: Author | None
    ) -> list[Entry]:
        def action(state: State, draft: Draft, **own: Any) -> list[Entry]:
            entries = select(state, **own)
            draft.read = [entry.id for entry in entries]
            return entries

        if author:
            return self._runner.read(operation, given, author, action)
        return self._runner.look(lambda state: select(state, **clean(given, False)))

    # Writing. `sources` are the ids of the entries that the text derives from; `ttl` is its time to live in seconds.

    def create(self, path: str, kind: Kind = "log", *, author: Author = USER) -> Event:
        return self._runner.event("create", author, path=path, kind=kind)

    def append(
        self, path: str, text: str, *, author: Author = USER, sources: Sequence[int] = (), ttl: float | None = None
    ) -> Event:
        return self._runner.event("append", author, path=path, text=text, **_given(sources=sources or None, ttl=ttl))

    def write(
        self, path: str, text: str, *, author: Author = USER, sources: Sequence[int] = (), ttl: float | None = None
    ) -> Event:
        return self._runner.event("write", author, path=path, text=text, **_given(sources=sources or None, ttl=ttl))

    def upsert(
        self,
        path: str,
        key: str,
        text: str,
        *,
        author: Author = USER,
        sources: Sequence[int] = (),
        ttl: float | None = None,
    ) -> Event:
        return self._runner.event(
            "upsert", author, path=path, key=key, text=text, **_given(sources=sources or None, ttl=ttl)
        )

    def insert(self, path: str, after: int, text: str, *, author: Author = USER) -> Event:
        return self._runner.event("insert", author, path=path, after=after, text=text)

    def replace(self, path: str, old: str, new: str, *, author: Author = USER) -> Event:
        return self._runner.event("replace", author, path=path, old=old, new=new)

    def delete(self, path: str, key: str | None = None, *, text: str | None = None, author: Author = USER) -> Event:
        return self._runner.event("delete", author, path=path, **_given(key=key, text=text))

    def rename(self, path: str, new_path: str, *, author: Author = USER) -> Event:
        return self._runner.event("rename", author, path=path, new_path=new_path)

    def edit(self, id: int, text: str, *, author: Author = USER) -> Event:
        """Replaces a live entry, in its place, by one that derives from it."""
        return self._runner.event("edit", author, id=id, text=text)

    def remove(self, ids: Iterable[int], *, author: Author = USER) -> Event:
        """Deletes live entries, of any files, as one change."""
        return self._runner.event("remove", author, ids=list(ids))

    def exchange(
        self, path: str, old: Iterable[int], new: Sequence[tuple[str, Sequence[int]]], *, author: Author = USER
    ) -> Event:
        """Takes live entries out of a log and adds texts, each with its sources: one change, so one undo."""
        return self._runner.event("exchange", author, partial(writes.exchange, old=list(old), new=new), path=path)

    def end_episode(self, author: Author) -> Event:
        """Removes what the author's episode wrote to files that are not lasting."""
        return self._runner.event("end_episode", author, writes.end_episode)

    # For callers that answer for the store, by a ranking or a rule of their own

    def require(self, right: Right, author: Author) -> None:
        require(right, author, self.policy)

    def note_read(self, path: str, ids: Iterable[int], author: Author) -> None:
        def action(state: State, draft: Draft, path: str) -> None:
            draft.read = list(ids)

        self._runner.read("read", {"path": path}, author, action)

    def note_refusal(self, operation: object, arguments: object, author: Author, refusal: Refused) -> None:
        self._runner.refuse(operation, arguments, author, refusal)

    def note(self, operation: str, arguments: Mapping[str, Any], author: Author) -> None:
        """Logs something that was done to the space's episodes, and so changes no file."""
        self._runner.note(operation, arguments, author)

    def traced(self, operation: str, author: Author) -> AbstractContextManager[Done]:
        return traced(self._runner, operation, author)

    # Inspecting. Nothing here is logged.

    def files(self) -> list[FileInfo]:
        return self._files(f"{_FILES} ORDER BY path")

    def files_between(self, low: str, high: str) -> list[FileInfo]:
        return self._files(f"{_FILES} AND path BETWEEN ? AND ? ORDER BY path", low, high)

    def _files(self, sql: str, *bounds: str) -> list[FileInfo]:
        rows = self.store.execute(sql, (self.name, *bounds))  # agents ask at every step, so it is one statement
        if rows and rows[0][0] and rows[0][0] <= now():  # a look removes what has expired
            rows = self._runner.look(lambda state: state.database.execute(sql, (self.name, *bounds)))
        return [FileInfo(*row[1:]) for row in rows]

    def entries_again(self, path: str, earlier: Iterable[Entry]) -> list[Entry]:
        """As `entries(path)`, for a caller that holds an `earlier` result: only what is new is read."""
        return self._runner.look(lambda state: state.entries_again(state.file(path), earlier))

    @property
    def position(self) -> int:
        """The position of the latest event; 0 before the first."""
        self._log.flush()
        return self._log.head(self.name).position

    def events(self, episode: str | None = None, after: int = 0, until: int | None = None) -> Iterator[Event]:
        """The events with `after < position <= until`, in order, streamed."""
        return self._log.events(self.name, episode, after, until)

    def event(self, position: int) -> Event:
        return self._log.event(self.name, position)

    def snapshot(self, position: int) -> dict[str, list[Entry]]:
        """The files as they stood just after the event at this position, less whatever was forgotten."""
        return self._runner.look(lambda state: state.snapshot(min(position, NUMBER)))

    def lookup(self, ids: Iterable[int]) -> dict[int, Entry]:
        """Entries by id: live, removed or erased. Unknown ids are left out."""
        wanted = list(ids)
        return {entry.id: entry for entry in self._runner.look(lambda state: state.entries_by_id(wanted))}

    def entry(self, id: int) -> Entry:
        if found := self.lookup([id]):
            return found[id]
        raise NotFound(f"There is no entry {id}.")

    def history(self, path: str, key: str | None = None) -> list[Entry]:
        """Every entry that the file, or one row of it, has held, oldest first."""
        given = clean({"path": path} | _given(key=key), False)

        def action(state: State) -> list[Entry]:
            files = state.files_ever_at(given["path"]) or [state.file(path).id]
            return state.entries_by_id(state.ids_ever_in(files, given.get("key")))

        return self._runner.look(action)

    def pending(self) -> list[Event]:
        """The changes that wait for approval, oldest first."""
        return approvals.pending(self._runner)

    # The owner's controls

    def approve(self, position: int, *, author: Author = USER) -> Event:
        return approvals.approve(self._runner, position, author)

    def reject(self, position: int, *, author: Author = USER) -> Event:
        return approvals.decide(self._runner, "reject", position, author)

    def undo(self, position: int | None = None, *, author: Author = USER) -> Event:
        """Reverses the change at this position, or the latest that still stands."""
        return self._runner.event("undo", author, undo, **_given(position=position))

    def forget(
        self,
        path: str | None = None,
        key: str | None = None,
        *,
        ids: Collection[int] = (),
        everything: bool = False,
        text: str | None = None,
        dry_run: bool = False,
        author: Author = USER,
    ) -> Erasure:
        """Leaves episodes alone: `audit.erasure` reaches them, and finds the `ids` of the entries that hold `text`."""
        if (path is not None) + bool(ids or text) + everything != 1 or (key is not None and path is None):
            raise Refused(WHAT_TO_FORGET)
        target = Target(**clean(_given(path=path, key=key, ids=ids or None, text=text), False), everything=everything)
        return forget(self._runner, target, author, dry_run)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}
