"""An exported folder: the names of its files, and the manifest that says what each held."""

import codecs
import hashlib
import os
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from memknack.audit.markdown import digest, render
from memknack.memory import Entry, Kind, Refused, Space
from memknack.memory.location import expanded
from memknack.memory.private_files import replacing

FORMAT = 1
MANIFEST = ".memknack.json"
MAX_FILE_BYTES = 200_000_000

# What some file system refuses, and a leading dot: an agent names the files, and must not get to write in .git.
_UNSAFE = re.compile(r'[<>:"|?*]|^[. ]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))', re.IGNORECASE)


# An entry's id, digest and key's digest. The text is looked up in the store, where a forget can reach it.
Listed = tuple[int, str, str]


class ExportedFile(BaseModel):
    path: str
    kind: Kind
    sha256: str
    entries: list[Listed]


class _Versioned(BaseModel):
    format: int


class _Manifest(_Versioned):
    space: str
    position: int  # an event and its digest, which tell this store from another
    digest: str
    only: str | None  # the one path that the folder is for
    files: dict[str, ExportedFile]  # by name in the folder
    forgotten: list[Listed]  # kept while a file with a conflict may still hold them


class Folder:
    def __init__(self, path: str | os.PathLike[str], space: Space) -> None:
        self.path = expanded(path)
        self.only: str | None = None
        self.files: dict[str, ExportedFile] = {}
        self.forgotten: list[Listed] = []
        self._space = space
        self._written: list[str] = []
        self._removed: list[str] = []
        if self.is_export:
            manifest = _read_manifest(self.path / MANIFEST)
            if manifest.space != space.name:
                raise Refused(f"{self.path} is an export of the space {manifest.space!r}, not of {space.name!r}.")
            if manifest.digest != self._digest_at(manifest.position):
                raise Refused(f"{self.path} was exported from another store than {space.store.path}.")
            self.only, self.files, self.forgotten = manifest.only, manifest.files, manifest.forgotten

    @property
    def is_export(self) -> bool:
        return (self.path / MANIFEST).exists()

    def scan(self) -> list[str]:
        """The names of the files and links in it, other than hidden ones."""

        def fail(error: OSError) -> None:  # or the files of a folder that cannot be read would count as deleted
            raise error

        found = []
        for parent, folders, files in os.walk(self.path, onerror=fail) if self.path.exists() else ():
            folders[:] = [name for name in folders if not name.startswith(".")]
            links = [name for name in folders if Path(parent, name).is_symlink()]
            found += [Path(parent, name) for name in files + links if not name.startswith(".")]
        names = {path.relative_to(self.path).as_posix() for path in found}
        # Some file systems change a name's case or its accents' form.
        respelled = {_fold(name): name for name in self.files.keys() - names}
        for name in sorted(names - self.files.keys()):
            if known := respelled.pop(_fold(name), None):
                self.files[name] = self.files.pop(known)
        return sorted(names)

    def read(self, name: str) -> bytes | None:
        """None if the file is not there."""
        if not (file := self._file(name)).exists():
            return None
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            raise Refused(f"{name} is not a plain file of at most {MAX_FILE_BYTES:,} bytes.")
        return file.read_bytes()

    def write(self, name: str, path: str, kind: Kind, entries: Sequence[Entry], present: bytes | None) -> None:
        text = render(kind, entries)
        if (content := text.encode()) != present:
            with replacing(self._file(name)) as file:
                file.write(text)
            self._written.append(name)
        listed = [(entry.id, digest(entry.text, entry.key), digest("", entry.key)) for entry in entries]
        self.files[name] = ExportedFile(path=path, kind=kind, sha256=sha256(content), entries=listed)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._file(name).unlink()
            self._removed.append(name)
        self.files.pop(name, None)
        for parent in Path(name).parents[:-1]:  # their names may have been forgotten too
            if (folder := self.path / parent).is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def touched(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the files that were written, and of those that were removed."""
        return tuple(sorted(self._written)), tuple(sorted(self._removed))

    def save(self) -> None:
        space, at = self._space.name, self._space.position
        manifest = _Manifest(
            format=FORMAT,
            space=space,
            position=at,
            digest=self._digest_at(at),
            only=self.only,
            files=self.files,
            forgotten=self.forgotten,
        )
        with replacing(self.path / MANIFEST) as file:
            file.write(manifest.model_dump_json())

    def _digest_at(self, position: int) -> str:
        return "".join(event.digest for event in self._space.events(after=position - 1, until=position))

    def _file(self, name: str) -> Path:
        if (file := self.path.resolve() / name).resolve() != file or not file.is_relative_to(self.path.resolve()):
            raise Refused(f"{name} is a link, or leads out of the folder. Put a plain file in its place.")
        return file


def name_files(paths: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """For each path, a name that is safe and distinct on every file system. It is the path itself where that is so."""
    used = set(map(_fold, taken))
    stems = {path: _stem(path) for path in paths}
    names = {}
    for path in sorted(paths, key=lambda path: (f"{stems[path]}.md" != path, path)):
        candidates = (f"{stems[path]}{f'~{number}' * (number > 1)}.md" for number in count(1))
        names[path] = next(name for name in candidates if _fold(name) not in used)
        used.add(_fold(names[path]))
    return names


def is_markdown(name: str) -> bool:
    return name.lower().endswith(".md")


def sha256(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def _stem(path: str) -> str:
    *folders, file = (_UNSAFE.sub("_", part.encode()[:200].decode(errors="ignore")) for part in path.split("/"))
    return "/".join([*(folder + "_" * is_markdown(folder) for folder in folders), file.removesuffix(".md")])


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())


def _read_manifest(file: Path) -> _Manifest:
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if (version := _Versioned.model_validate_json(content).format) > FORMAT:
            raise Refused(f"{file} has format {version}, newer than {FORMAT}. Upgrade memknack to read it.")
        return _Manifest.model_validate_json(content)
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise Refused(f"{file} is damaged ({problem}). Export to a new folder, and copy your edits there.") from None
