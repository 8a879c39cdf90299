"""A space as a folder of Markdown, and the way back for hand edits. docs/audit.md gives the rules."""

import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Literal

from memknack.audit.folder import MANIFEST, ExportedFile, Folder, is_markdown, name_files, sha256
from memknack.audit.markdown import digest, kind_of, parse
from memknack.audit.merge import Edit, Exported, Merge
from memknack.memory import Author, Event, Kind, NotFound, Refused, Space
from memknack.memory.space import USER

Side = Literal["folder", "store"]


@dataclass(frozen=True, slots=True)
class Conflict:
    """Why a file's edits were left in the folder. The versions of the entry at issue are given where they exist."""

    file: str
    reason: str
    line: int | None = None
    exported: str | None = None
    folder: str | None = None
    store: str | None = None


@dataclass(frozen=True, slots=True)
class Synced:
    changes: tuple[Event, ...]
    conflicts: tuple[Conflict, ...]
    settled: tuple[Conflict, ...]  # by `prefer`
    ignored: tuple[str, ...]  # the files that are not Markdown
    written: tuple[str, ...]  # the folder's files that the sync wrote, and those that it removed; none in a dry run
    removed: tuple[str, ...]


class _Rollback(Exception):
    """Takes back the changes of one file, or of a dry run."""


def export(space: Space, path: str | os.PathLike[str], only: str | None = None, author: Author = USER) -> list[str]:
    """Writes a new folder, or brings an earlier export up to date. Returns the names of its files."""
    space.require("export", author)
    folder = Folder(path, space)
    if not folder.is_export:
        if folder.path.is_file() or folder.scan():
            raise Refused(f"{folder.path} already holds something other than an export. Choose a new or empty folder.")
        folder.only = only
        folder.save()
    contents = {name: folder.read(name) for name in {*filter(is_markdown, folder.scan()), *folder.files}}
    if edited := sorted(name for name, content in contents.items() if _is_touched(folder, name, content)):
        raise Refused(f"{folder.path} has edits that an export would overwrite, in {edited[0]}. Sync it instead.")
    folder.forgotten = []
    if unwritten := _refresh(space, folder, contents, author):
        raise Refused(unwritten[0].reason)
    return sorted(folder.files)


def sync(
    space: Space, path: str | os.PathLike[str], prefer: Side | None = None, dry_run: bool = False, author: Author = USER
) -> Synced:
    """Brings the folder's edits into the store, each file's all or none, and then the store's changes to the folder."""
    if prefer not in (None, "folder", "store"):
        raise Refused(f"prefer is 'folder' or 'store', not {prefer!r:.40}.")
    space.require("export", author)
    space.require("read", author)
    folder = Folder(path, space)
    if not folder.is_export:
        raise NotFound(f"{folder.path} is not an export: it has no {MANIFEST}. Export first, then edit or add files.")
    names = folder.scan()
    run = _Sync(space, folder, prefer, author)
    run.read({*filter(is_markdown, names), *folder.files})
    with suppress(_Rollback), space.store.transaction():
        run.bring_in()
        if dry_run:
            raise _Rollback
    if not dry_run:
        kept = run.forgotten.values() if run.conflicts else ()
        folder.forgotten = [(each.entry.id, each.digest, each.key_digest) for each in kept]
        run.conflicts += _refresh(space, folder, run.contents, author)
    ignored = tuple(name for name in names if not is_markdown(name))
    return Synced(tuple(run.changes), tuple(run.conflicts), tuple(run.settled), ignored, *folder.touched())


def _is_touched(folder: Folder, name: str, content: bytes | None) -> bool:
    return name not in folder.files or folder.files[name].sha256 != sha256(content)


def _refresh(space: Space, folder: Folder, contents: dict[str, bytes | None], author: Author) -> list[Conflict]:
    """Overwrites only the files in `contents`, if they are still as they were read. Returns what it cannot write."""
    unwritten = []
    contents = {name: content for name, content in contents.items() if folder.read(name) == content}
    names = {file.path: name for name, file in folder.files.items()}
    kinds = {file.path: file.kind for file in space.files() if folder.only in (None, file.path) or file.path in names}
    try:
        for name in contents.keys() - {names.get(path) for path in kinds}:
            folder.remove(name)
        names |= name_files(kinds.keys() - names.keys(), [*folder.scan(), *folder.files])
        for path, kind in kinds.items():
            if (name := names[path]) in contents or name not in folder.files:
                try:
                    folder.write(name, path, kind, space.entries(path, author=author), contents.get(name))
                except (Refused, OSError) as error:
                    unwritten.append(Conflict(name, f"{name} could not be written. {error}"))
    finally:
        folder.save()
    return unwritten


class _Sync:
    def __init__(self, space: Space, folder: Folder, prefer: Side | None, author: Author) -> None:
        self.contents: dict[str, bytes | None] = {}  # of the files that have no conflict; None if deleted
        self.changes: list[Event] = []
        self.conflicts: list[Conflict] = []
        self.settled: list[Conflict] = []
        self._space, self._folder, self._prefer, self._author = space, folder, prefer, author
        self._kinds: dict[str, Kind] = {}

    def read(self, names: set[str]) -> None:
        for name in sorted(names):
            try:
                self.contents[name] = self._folder.read(name)
            except Refused as refusal:
                self.conflicts.append(Conflict(name, str(refusal)))

    def bring_in(self) -> None:
        files = self._folder.files
        self._kinds = {file.path: file.kind for file in self._space.files()}
        self._follow_renames()
        for name, content in list(self.contents.items()):
            if not _is_touched(self._folder, name, content):
                continue
            file = files.get(name) or ExportedFile(path=_as_path(name), kind="card", sha256="", entries=[])
            try:
                with self._space.store.transaction():
                    self.changes += self._bring_in(name, file, content)
            except UnicodeDecodeError as error:
                self._leave(Conflict(name, "It is not UTF-8 text.", error.object.count(b"\n", 0, error.start) + 1))
            except Refused as refusal:
                self._leave(Conflict(name, str(refusal)))
            except _Rollback:
                del self.contents[name]
            files.setdefault(name, file)

    def _leave(self, conflict: Conflict) -> None:
        self.conflicts.append(conflict)
        self.settled = [each for each in self.settled if each.file != conflict.file]
        del self.contents[conflict.file]

    def _follow_renames(self) -> None:
        """A new file with the very bytes of a missing one is that file, renamed."""
        files = self._folder.files
        missing = {files[name].sha256: name for name, content in self.contents.items() if content is None}
        for name in sorted(self.contents.keys() - files.keys()):
            if old := missing.pop(sha256(self.contents[name]), None):
                with suppress(Refused):  # then it is a deletion and a new file, each with its own conflicts
                    self.changes.append(self._space.rename(files[old].path, _as_path(name), author=self._author))
                    files[name] = files.pop(old)
                    self._kinds[_as_path(name)] = self._kinds.pop(files[name].path)
                    files[name].path = _as_path(name)
                    del self.contents[old]

    def _bring_in(self, name: str, file: ExportedFile, content: bytes | None) -> list[Event]:
        space, author, base = self._space, self._author, self._base(file)
        text = (content or b"").decode("utf-8-sig")
        path = base[-1].entry.path if base and base[-1].entry.path in self._kinds else file.path  # perhaps renamed
        stored = self._kinds.get(path)
        if not file.sha256:
            declared = space.policy.files.get(path)
            file.kind = stored or (declared.kind if declared else kind_of(text))
        if stored not in (None, file.kind):
            raise Refused(f"It was exported as a {file.kind}, but the store now has a {stored} by that name.")
        live = space.entries(path) if stored else []
        merge = Merge(space, path, file.kind, base, self.forgotten)
        edits = merge.edits(parse(file.kind, text), live)
        if content is None:  # so that what the store has gained is not deleted unseen
            seen = {edit.theirs.id for edit in edits if edit.theirs}
            edits += [Edit(None, None, entry) for entry in live if entry.id not in seen]
        edits = self._settle(name, edits)
        if content is None and stored and len(edits) == len(live):
            return [space.delete(path, author=author)]
        creates = not stored and content is not None and (edits or not file.sha256)
        return ([space.create(path, file.kind, author=author)] if creates else []) + merge.apply(edits, author)

    def _settle(self, name: str, edits: list[Edit]) -> list[Edit]:
        """The edits to make."""
        conflicts = [_conflict(name, edit, reason) for edit in edits if (reason := edit.clash)]
        if conflicts and not self._prefer:
            self.conflicts += conflicts
            raise _Rollback
        self.settled += conflicts
        return [edit for edit in edits if self._prefer == "folder" or not edit.clash]

    def _base(self, file: ExportedFile) -> Sequence[Exported]:
        entries = self._space.lookup(id for id, _, _ in file.entries)
        base = [Exported(entries[id], *digests) for id, *digests in file.entries if id in entries]
        intact = (each.entry.erased or each.digest == digest(each.entry.text, each.entry.key) for each in base)
        if len(base) < len(file.entries) or not all(intact):
            raise Refused(f"{MANIFEST} does not match the store. Export to a new folder, and copy your edits there.")
        return base

    @cached_property
    def forgotten(self) -> dict[str, Exported]:
        every = chain(self._folder.forgotten, *(file.entries for file in self._folder.files.values()))
        listed = {id: digests for id, *digests in every}
        erased = (entry for entry in self._space.lookup(listed).values() if entry.erased)
        return {listed[entry.id][0]: Exported(entry, *listed[entry.id]) for entry in erased}


def _as_path(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _conflict(name: str, edit: Edit, reason: str) -> Conflict:
    return Conflict(
        *(name, reason, edit.yours.line if edit.yours else None),
        exported=edit.base.entry.text if edit.base and not edit.base.entry.erased else None,
        folder=edit.yours.text if edit.yours else None,
        store=edit.theirs.text if edit.theirs else None,
    )
