"""Finds the transcripts in files and folders, and recognises the format of each by its content."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from memknack.episodes.transcripts import atif, claude_code, codex, mini_swe_agent, swe_agent
from memknack.episodes.transcripts.fields import as_dict, as_list, as_text
from memknack.episodes.transcripts.joining import Part, survey
from memknack.episodes.transcripts.jsonfile import read_values
from memknack.episodes.transcripts.labels import read_labels, read_times
from memknack.episodes.transcripts.messages import is_anthropic, is_message, message_parts, replies
from memknack.episodes.transcripts.turns import Rows, Skip, Transcript, Turn, ignore
from memknack.errors import MemknackError
from memknack.memory.location import expanded

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
_MESSAGE_KEYS = ("messages", "traj", "history", "trajectory", "conversation", "input", "items")
_WRAPPERS = ("results", "runs", "episodes", "trajectories", "simulations", "data", "loglines")  # keys of lists
_LOOKED_AT = 1000
_DEEPEST = 3  # of lists within lists


def find_files(paths: Iterable[Path], skip: Callable[[Path, str], None]) -> list[Path]:
    """The files named, whatever their names, and those in the folders named that have a transcript's suffix."""
    found: list[Path] = []
    for path in map(expanded, paths):
        if path.is_dir():
            found += _in_folder(path, skip)
        elif path.is_file():
            found.append(path)
        else:
            raise MemknackError(f"{path} is not a regular file" if path.exists() else f"there is no {path}")
    return list({path.resolve(): path for path in found}.values())


def _in_folder(top: Path, skip: Callable[[Path, str], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top, onerror=lambda error: skip(Path(error.filename), str(error.strerror))):
        folders[:] = sorted(name for name in folders if name != ".git")
        for file in (Path(folder, name) for name in sorted(names)):
            if file.suffix.lower() in SUFFIXES and file.is_file():
                yield file
            else:
                skip(file, f"not a {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} file")


def read_file(path: Path, skip: Skip = ignore) -> Iterator[Transcript]:
    """The file's transcripts. `skip` is told why, for each line, row, message or record that is left out."""
    reasons = 0

    def counting(reason: str) -> None:
        nonlocal reasons
        reasons += 1
        skip(reason)

    found = False
    for transcript in _among(partial(read_values, path), path, counting, _DEEPEST):
        found = True
        yield transcript
    if not (found or reasons):
        skip("empty")


def _among(rows: Rows, path: Path, skip: Skip, depth: int) -> Iterator[Transcript]:
    """A series of values is either the rows of one transcript, or whole transcripts."""
    for value in islice(rows(ignore), _LOOKED_AT):
        if _holds_messages(value):
            break
        if claude_code.is_row(value):
            yield from claude_code.read(rows, skip)
            return
        if codex.is_row(value):
            yield codex.read(rows, skip)
            return
        if is_message(value):
            yield _from_messages({}, rows, skip)
            return
    for value in rows(skip):
        yield from _within(value, path, skip, depth)


def _holds_messages(value: Any) -> bool:
    return atif.is_trajectory(value) or bool(_messages_in(value if isinstance(value, dict) else {"messages": value}))


def _within(value: Any, path: Path, skip: Skip, depth: int) -> Iterator[Transcript]:
    record = as_dict(value)
    inner = [record[key] for key in _WRAPPERS if as_list(record.get(key))] if record else [value]
    if atif.is_trajectory(record):
        yield from atif.read(record, path, skip)
    elif swe_agent.is_trajectory(record):
        yield swe_agent.read(record, skip)
    elif messages := _messages_in(record):
        # A logged request may have its answer beside it.
        response = as_dict(record.get("response")) or {key: record.get(key) for key in ("choices", "output")}
        answer = [response] * bool(is_message(response) or replies(response))
        yield _from_messages(record, lambda _: chain(messages, answer), skip)
    elif atif.is_trajectory(record.get("trajectory")):
        yield from atif.read(record["trajectory"], path, skip, record)
    elif depth and inner and as_list(inner[0]):
        yield from _among(lambda _: inner[0], path, skip, depth - 1)
    else:
        skip("not a transcript in a known format")


def _messages_in(record: dict[str, Any]) -> Iterable[Any] | None:
    places = (record, as_dict(record.get("request") or record.get("body")))
    lists = (as_list(place.get(key)) for place in places for key in _MESSAGE_KEYS)
    return next((items for items in lists if any(map(is_message, islice(items, _LOOKED_AT)))), None)


def _from_messages(record: dict[str, Any], rows: Rows, skip: Skip) -> Transcript:
    first = list(islice(rows(ignore), 8))
    if mini_swe_agent.wrote(record, first):
        return mini_swe_agent.read(record, rows, skip)
    system = as_dict(record.get("request") or record.get("body") or record).get("system")
    format = "anthropic" if system else "openai"

    def parts(skip: Skip) -> Iterator[Part]:
        nonlocal format
        if system:
            yield Turn("system", as_text(system))
        for message in rows(skip):
            format = "anthropic" if is_anthropic(message) else format
            yield from message_parts(message, skip)

    task, turns = survey(parts, skip)
    return Transcript(format, task, turns, *read_labels(record), *read_times(record))
