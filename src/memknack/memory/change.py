"""The few steps from which every change is built. They keep the state and the event that describes it in step."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from memknack.memory.database import Database, Row
from memknack.memory.errors import AwaitingApproval, NotFound, Refused
from memknack.memory.limits import MAX_TEXT
from memknack.memory.log import SALT_BYTES, Draft, Head, salted
from memknack.memory.schema import LIVE, NUMBER, last_rank, lookup_of, pack
from memknack.memory.state import NOTE, File, Note, State, size
from memknack.memory.types import ORIGINS, Author, FileRule, Kind, Origin, Policy

Right = Literal["read", "change", "export"]

_NEW_ENTRY = """entries (slot, file, rank, position, time, actor, origin, episode, step, expires, sources, replaces,
                born, died, lookup, seal, key, text)"""


def least_trusted(*origins: Origin) -> Origin:
    return max(origins, key=ORIGINS.index)


def require(right: Right, author: Author, policy: Policy) -> None:
    allowed = policy.viewers if right == "read" else policy.editors if right == "change" else policy.exporters
    check_actor(author, allowed, f"{right} this memory")


def check_actor(author: Author, allowed: frozenset[str] | None, action: str) -> None:
    if allowed is not None and not author.is_among(allowed) and author.actor != "scaffold":
        raise Refused(f"{author.actor} may not {action}.")


class Change(State):
    """One event's worth of changes, within a transaction."""

    def __init__(
        self, database: Database, head: Head, draft: Draft, policy: Policy, approved: bool = False, redact: bool = False
    ) -> None:
        super().__init__(database, head)
        self.draft = draft
        self.author = draft.author
        self.policy = policy
        self.approved = approved
        self.redact = redact
        self.position = head.position + 1
        self.added: list[int] = []
        self.removed: list[int] = []
        self.effects: dict[str, Any] = {}
        self.origin = self.author.origin
        self.written: File | None = None  # set beforehand, it spares `find_or_create` a query
        self.sources: Sequence[int] = draft.arguments.get("sources", ())
        self._made_entries: list[Row] = []
        self._made_files: list[Row] = []
        self._resized: dict[int, File] = {}
        if self.sources:
            origins = {note.id: note.origin for note in self.notes_by_id(self.sources)}
            if missing := set(self.sources).difference(origins):
                raise NotFound(f"There is no entry {min(missing)} to use as a source.")
            self.origin = least_trusted(self.origin, *origins.values())

    def permit(self, path: str) -> FileRule:
        """The file's rule, if the author may change it now."""
        policy, author = self.policy, self.author
        rule = policy.rule(path)
        if author.actor == "scaffold":
            return rule
        require("change", author, policy)
        if rule.writers is not None and not author.is_among(rule.writers):
            raise Refused(f"{path} is read-only{f' for {author.actor}' if rule.writers else ''}.")
        if rule.lasting and not self.approved:
            if self.origin in policy.approval:
                raise AwaitingApproval(f"The change to {path} is waiting for a user's approval. Do not repeat it.")
            if self.origin not in policy.origins:
                raise Refused(f"{path} is lasting memory, which nothing of {self.origin} origin may change.")
        return rule

    def permit_new(self, path: str) -> None:
        policy = self.policy
        if not policy.new_files and path not in policy.files and self.author.role not in ("scaffold", "user"):
            raise Refused(f"There is no file {path}, and new files are not allowed. Files: {', '.join(policy.files)}")

    def find_or_create(self, path: str, kind: Kind) -> File:
        if not (self.written and self.written.path == path):
            self.written = self.find(path)
        if self.written is None:
            self.permit_new(path)
            declared = self.policy.files.get(path)
            self.written = self.open_file(path, declared.kind if declared else kind)
        return self.written

    def find_by_id(self, file: int) -> File | None:
        return self._resized.get(file) or super().find_by_id(file)

    def open_file(self, path: str, kind: Kind, id: int | None = None, entries: int = 0, chars: int = 0) -> File:
        head = self.head
        head.last_file += 1
        slot, salt = head.base + head.last_file, os.urandom(SALT_BYTES)
        file = File(slot, id or slot, path, kind, entries, chars)
        self.database.execute(
            f"INSERT INTO files VALUES (?, ?, ?, ?, ?, {LIVE}, ?, ?, ?, ?)",
            (slot, head.base, file.id, kind, self.position, entries, chars, salt, path),
        )
        self.effects.setdefault("opened", []).append(head.last_file)
        self._made_files.append((slot, head.base, file.id, kind, salted(salt, path)))
        return file

    def close_file(self, file: File) -> None:
        self._resized.pop(file.id, None)
        self.database.execute(
            "UPDATE files SET died = ?, entries = 0, chars = 0 WHERE slot = ?", (self.position, file.slot)
        )
        self.effects.setdefault("closed", []).append(file.slot & NUMBER)

    def change_kind(self, file: File, kind: Kind) -> File:
        """For an empty file. It stays the same file, so its history goes on."""
        self.close_file(file)
        self.written = self.open_file(file.path, kind, file.id)
        return self.written

    def expiry(self, file: File) -> int | None:
        """When an entry written now expires. A writer can shorten the file's time to live, but not extend it."""
        own, ruled = self.draft.arguments.get("ttl"), self.policy.rule(file.path).ttl
        ttl = min(own, ruled) if own and ruled else own or ruled
        return self.draft.time + int(min(ttl, 1e12) * 1e6) if ttl else None

    def add(
        self,
        file: File,
        text: str,
        key: str | None = None,
        *,
        rank: bytes | None = None,
        replaces: Note | None = None,
        derives: bool = False,
    ) -> None:
        """Adds an entry, last unless it has a rank. `derives` says that it keeps some of the text it replaces."""
        if len(text) > MAX_TEXT:
            raise Refused(f"The entry would have {len(text):,} characters; the limit is {MAX_TEXT:,}.")
        origin, sources, expires = self.origin, self.sources, self.expiry(file)
        if replaces and derives:
            origin, sources = least_trusted(origin, replaces.origin), (*sources, replaces.id)
            expires = expires or replaces.expires
        self.put(file, text, key, rank, origin, expires, sources, replaces)

    def put(
        self,
        file: File,
        text: str,
        key: str | None,
        rank: bytes | None,
        origin: Origin,
        expires: int | None,
        sources: Sequence[int],
        replaces: Note | None,
    ) -> None:
        head, author, salt = self.head, self.author, os.urandom(SALT_BYTES)
        head.last_entry = id = head.last_entry + 1
        fields = (
            *(head.base + id, file.id, rank or last_rank(id), self.position, self.draft.time, author.actor, origin),
            *(author.episode, author.step, expires, pack(sources), replaces.id if replaces else None),
        )
        lookup = None if file.kind == "card" else lookup_of(file.id, key, text)
        self.database.insert(_NEW_ENTRY, (*fields, self.position, LIVE, lookup, salt, key, text))
        self._made_entries.append((*fields, salted(salt, text, key)))
        if text == self.draft.arguments.get("text"):
            self.draft.text_of = id
        self._enter(file, id, size(key, text), expires)

    def revive(self, file: File, note: Note) -> None:
        self.database.execute("INSERT INTO lives SELECT slot, born, died FROM entries WHERE slot = ?", (note.slot,))
        self.database.execute(
            f"UPDATE entries SET born = ?, died = {LIVE}, lookup = ? WHERE slot = ?",
            (self.position, None if file.kind == "card" else lookup_of(file.id, note.key, note.text), note.slot),
        )
        self._enter(file, note.id, size(note.key, note.text), note.expires)

    def _enter(self, file: File, id: int, chars: int, expires: int | None) -> None:
        if expires:
            self.head.due = min(expires, self.head.due or expires)
        self.added.append(id)
        file.entries += 1
        file.chars += chars
        self._resized[file.id] = file

    def remove(self, file: File, notes: Iterable[Note]) -> None:
        for note in notes:
            sql = "UPDATE entries SET died = ?, lookup = NULL WHERE slot = ?"
            self.database.execute(sql, (self.position, note.slot))
            self.removed.append(note.id)
            file.entries -= 1
            file.chars -= size(note.key, note.text)
            self._resized[file.id] = file

    def file_of(self, note: Note) -> File:
        """The file of a live entry."""
        file = self.find_by_id(note.file)
        assert file is not None
        return file

    def remove_anywhere(self, notes: Iterable[Note]) -> None:
        for note in notes:
            self.remove(self.file_of(note), [note])

    def expire(self) -> None:
        where = f"FROM entries WHERE slot >> 32 = ? AND expires IS NOT NULL AND died = {LIVE}"
        space = self.head.base >> 32
        rows = self.database.execute(f"SELECT {NOTE} {where} AND expires <= ?", (space, self.draft.time))
        self.remove_anywhere(map(Note._make, rows))
        self.head.due = self.database.execute(f"SELECT min(expires) {where}", (space,))[0][0]

    def finish(self) -> Draft:
        for file in self._resized.values():
            sql = "UPDATE files SET entries = ?, chars = ? WHERE slot = ?"
            self.database.execute(sql, (file.entries, file.chars, file.slot))
        draft = self.draft
        draft.added, draft.removed, draft.effects = self.added, self.removed, self.effects
        draft.made = self._made_entries + self._made_files
        return draft
