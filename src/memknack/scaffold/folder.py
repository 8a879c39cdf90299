"""Scaffolds on disk."""

import functools
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from memknack.scaffold.scaffold import MAX_FILE_CHARS, MAX_FILES, Scaffold
from memknack.scaffold.spec import SETTINGS_FILE, ScaffoldError
from memknack.scaffold.templates import Prompt

_HERE = Path(__file__).parent
BUILT_IN = tuple(sorted(path.parent.name for path in _HERE.glob(f"builtin/*/{SETTINGS_FILE}")))


def load_scaffold(source: str | os.PathLike[str]) -> Scaffold:
    """Load a built-in scaffold by its name, or a folder. `./v0` is the folder, and `v0` the built-in."""
    if isinstance(source, str) and source.lower() in BUILT_IN:
        return _built_in(source.lower())
    texts = read_scaffold(source)
    try:
        return Scaffold(texts)
    except ScaffoldError as error:
        raise ScaffoldError(f"in the scaffold {source}:\n{error}") from None


def load_arm(source: str) -> Scaffold:
    """A scaffold to measure. `NAME:memory` is its memory alone, with the task help switched off."""
    name, _, part = source.rpartition(":")
    return load_scaffold(name).memory_alone() if name and part.lower() == "memory" else load_scaffold(source)


def prompt_for(role: str, scaffold: Scaffold | None) -> Prompt:
    """The writer's, the dreamer's, or that of a phase of the watcher: the scaffold's own, or else the built-in one."""
    if scaffold and role in scaffold.optional_prompts:
        return scaffold.optional_prompts[role]
    return _built_in("dream" if role in ("writer", "dreamer") else "watch").optional_prompts[role]


def read_scaffold(source: str | os.PathLike[str]) -> dict[str, str]:
    """A folder's texts, unchecked. Other files in it, such as a README or an editor's backups, are not part of it."""
    folder = Path(source).expanduser()
    if folder.is_file() and folder.name.lower() == SETTINGS_FILE:
        folder = folder.parent
    if not folder.is_dir():
        raise ScaffoldError(f"no scaffold '{source}': it is neither a folder nor one of {', '.join(BUILT_IN)}")
    texts = {}
    for name, path in itertools.islice(_members(folder), MAX_FILES + 1):
        if not path.resolve().is_relative_to(folder.resolve()):
            raise ScaffoldError(f"{path}: a link that leads out of the scaffold's folder")
        if name in texts:
            raise ScaffoldError(f"{path}: there are two such files, in different case")
        try:
            with path.open(encoding="utf-8-sig") as file:
                texts[name] = file.read(MAX_FILE_CHARS + 1)
        except UnicodeDecodeError:
            raise ScaffoldError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    return texts


def save_scaffold(texts: Mapping[str, str], folder: Path) -> None:
    """Write the texts of a checked scaffold."""
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


def reference_text() -> str:
    """The format's reference, which people and model reviewers both read."""
    return (_HERE / "reference.md").read_text(encoding="utf-8")


@functools.cache
def _built_in(name: str) -> Scaffold:
    return Scaffold(read_scaffold(_HERE / "builtin" / name))


def _members(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        if name in (SETTINGS_FILE, "hooks.py") and path.is_file():
            yield name, path
        elif name in ("prompts", "knowledge") and path.is_dir():
            for member in sorted(path.iterdir()):
                if member.is_file() and not member.name.startswith((".", "#")) and not member.name.endswith("~"):
                    stem = member.stem.lower() if name == "prompts" else member.stem
                    yield f"{name}/{stem}{member.suffix.lower()}", member
