"""A run's folder: its settings, its scaffolds, and a store and a result for each episode."""

import hashlib
import itertools
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from memknack.errors import MemknackError
from memknack.learn.runs.jobs import Case, Result
from memknack.scaffold import Scaffold, save_scaffold

FORMAT = 1
MANIFEST = "run.json"
RESULT = "result.json"  # what the command prints with --json
# What a run and those within it, such as a training's arms, hold before their first result.
_NO_WORK = re.compile(r"(.+/)?(run\.json|\.lock(-journal)?|(scaffolds|best)/.+|episodes/[^/]+/[^/]+\.db(-wal|-shm)?)")
_RESULT = TypeAdapter(Result)
T = TypeVar("T")


class RunFolder:
    """Held by one command at a time. `settings` are those that a resumed run must share with the first."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path = path
        self._settings = json.loads(json.dumps(settings))
        if path.is_file() or (not (path / MANIFEST).exists() and _has_visible_files(path)):
            raise MemknackError(f"{path} already holds something other than a run; choose another --out")
        path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = lock_folder(path)
        except sqlite3.OperationalError as error:
            raise MemknackError(f"another command is at work in {path} ({error})") from None
        try:
            if (path / MANIFEST).exists():
                self._take_over(read_manifest(path)["settings"])
            self._write_manifest(finished=False)
        except BaseException:
            self._lock.close()
            raise

    @classmethod
    def under(cls, parent: Path, name: str, settings: Mapping[str, Any]) -> "RunFolder":
        """The unfinished run with these settings, or else a new folder."""
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:6]
        stem = f"{file_name(name)[:60]}-{digest}"
        paths = (parent / (stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
        return cls(next(path for path in paths if not _is_finished(path)), settings)

    def store_path(self, scaffold: Scaffold, case: Case) -> Path:
        return self.path / "episodes" / scaffold.id / f"{file_name(case.subtask)}-{case.seed}.db"

    def result(self, scaffold: Scaffold, case: Case) -> Result | None:
        path = self.store_path(scaffold, case).with_suffix(".json")
        try:
            return _RESULT.validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):  # a power cut can leave it empty; the episode is played again
            return None

    def save_result(self, scaffold: Scaffold, result: Result) -> None:
        write_whole(self.store_path(scaffold, result.case).with_suffix(".json"), _RESULT.dump_json(result), sync=False)

    def prepare(self, scaffold: Scaffold) -> None:
        (self.path / "episodes" / scaffold.id).mkdir(parents=True, exist_ok=True)
        if not scaffold.off:
            save_scaffold(scaffold.texts, self.path / "scaffolds" / scaffold.id)

    def finish(self) -> None:
        self._write_manifest(finished=True)

    def close(self) -> None:
        self._lock.close()

    def _write_manifest(self, finished: bool) -> None:
        manifest = {"format": FORMAT, "finished": finished, "settings": self._settings}
        write_whole(self.path / MANIFEST, json.dumps(manifest, indent=2).encode())

    def _take_over(self, earlier: Mapping[str, Any]) -> None:
        """A command that finished nothing, as with a misspelt model, leaves the folder free for the mended one."""
        now = self._settings
        changes = [
            f"{name} was {earlier.get(name)!r} and is now {now.get(name)!r}"
            for name in {**earlier, **now}
            if earlier.get(name) != now.get(name)
        ]
        if not changes:
            return
        files = (path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file())
        if not all(_NO_WORK.fullmatch(file.as_posix()) for file in files):
            raise MemknackError(f"{self.path} holds a different run: {'; '.join(changes)}. Choose another --out.")
        for unfinished in ("episodes", "scaffolds"):
            shutil.rmtree(self.path / unfinished, ignore_errors=True)


def lock_folder(folder: Path) -> sqlite3.Connection:
    """Held until it is closed. SQLite's lock works on every platform, and is released however the process ends."""
    lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST, TypeAdapter(dict[str, Any]))
    if not isinstance(manifest.get("format"), int) or "settings" not in manifest:
        raise MemknackError(f"{folder / MANIFEST} is not a run's manifest")
    if manifest["format"] > FORMAT:
        raise MemknackError(
            f"{folder} has format {manifest['format']}, newer than {FORMAT}; upgrade memknack to open it"
        )
    return manifest


def read_json(path: Path, shape: TypeAdapter[T]) -> T:
    try:
        return shape.validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise MemknackError(f"{path} is damaged: {error}") from None


def write_whole(path: Path, content: bytes, sync: bool = True) -> None:
    """Whenever the process is killed, the file is either as it was or whole."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)


def _is_finished(folder: Path) -> bool:
    return (folder / MANIFEST).exists() and bool(read_manifest(folder).get("finished"))


def _has_visible_files(folder: Path) -> bool:
    return folder.is_dir() and any(not path.name.startswith(".") for path in folder.iterdir())


def file_name(name: str) -> str:
    """Distinct names stay distinct."""
    safe = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")
    return safe if safe == name and len(name) <= 80 else f"{safe[-40:]}_{hashlib.sha256(name.encode()).hexdigest()[:4]}"
