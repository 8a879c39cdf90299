"""A client's private folder beside the store, which holds its inbox and the records of its installation."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from memknack.connect.coding import hook
from memknack.connect.coding.settings.files import write
from memknack.errors import MemknackError

T = TypeVar("T")


class Damaged(MemknackError):
    pass


def prepare(folder: Path) -> None:
    """An event may hold secrets until it is read, so the folder is its owner's alone, and Git is told to pass it by."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    (folder / hook.INBOX).mkdir(0o700, exist_ok=True)
    (folder / ".gitignore").write_bytes(b"*\n")


def save_record(path: Path, fields: Mapping[str, object]) -> None:
    write(path, json.dumps({"format": hook.RECORD_FORMAT, **fields}, indent=2).encode())


def load_record(path: Path, kind: TypeAdapter[T]) -> T:
    """A missing file reads as one with no fields."""
    try:
        fields = TypeAdapter(dict[str, object]).validate_json(path.read_bytes().decode("utf-8-sig"))
        if (version := fields.pop("format", None)) == hook.RECORD_FORMAT:
            return kind.validate_python(fields)
        if isinstance(version, int) and version > hook.RECORD_FORMAT:
            raise MemknackError(f"{path} has format {version}, newer than {hook.RECORD_FORMAT}. Upgrade memknack")
    except FileNotFoundError:
        return kind.validate_python({})
    except (ValidationError, UnicodeDecodeError):
        pass
    raise Damaged(f"{path} is damaged. Run: memknack install {path.parent.name}")
