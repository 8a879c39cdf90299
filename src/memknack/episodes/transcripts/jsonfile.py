"""Reads JSON and JSON Lines of any size in bounded memory. A list too long to hold is left in the file."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO

WHOLE = 1 << 21  # a value of up to this many characters is read in one go
LARGEST = 1 << 26  # the most that one text, or one object less its long lists, may take
_DEEPEST = 12  # of values that are not read in one go

_decode = json.JSONDecoder(strict=False).raw_decode
_SPACE = re.compile(r"[\s\ufeff]*")  # files joined with cat keep their byte order marks
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_GARBLED = "characters that are not UTF-8, each of which left a mark; the text around them was read"


class Broken(ValueError):
    """The file cannot be read from here on."""


@dataclass(frozen=True, slots=True)
class LongList:
    path: Path
    offset: int  # in bytes, of its first item
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            scanner = _Scanner(self.path, file, self.offset)
            for _ in range(self.count):
                yield scanner.value(1)
                scanner.take(",")


def read_values(path: Path, skip: Callable[[str], None]) -> Iterator[Any]:
    """The file's top-level values. A bad line loses that line, and a list that is cut off keeps its whole items."""
    with path.open("rb") as file:
        if b"\0" in file.read(200):
            return skip("not UTF-8 text; save it as UTF-8")
        file.seek(0)
        yield from (_lines if _has_lines(file) else _documents)(path, file, skip)


def _has_lines(file: BinaryIO) -> bool:
    """Whether it is JSON Lines, even if it begins with lines that are torn or are no JSON."""
    lines = (line.decode("utf-8-sig", "replace").strip() for line in iter(lambda: file.readline(WHOLE), b""))
    first, *others = list(islice(filter(None, lines), 5)) or [""]
    whole = [_is_whole(line) for line in (first, *others)]
    if any(one and following for one, following in pairwise(whole)):  # no single document has two in a row
        return True
    is_open = len(first) < 2 or first.endswith(("[", "{", ",", ":"))
    if file.tell() >= WHOLE:  # a long line, which is checked when it is read
        return first.startswith("{") and not is_open
    return bool(others) and (whole[0] or (whole[1] and not is_open))


def _is_whole(line: str) -> bool:
    try:
        return isinstance(json.loads(line, strict=False), dict | list)
    except (ValueError, RecursionError):
        return False


def _lines(path: Path, file: BinaryIO, skip: Callable[[str], None]) -> Iterator[Any]:
    file.seek(start := 0)
    while line := file.readline(WHOLE):
        is_long = len(line) == WHOLE and not line.endswith(b"\n")
        while is_long and (line := file.readline(WHOLE)) and not line.endswith(b"\n"):
            pass
        end = file.tell()
        try:
            if is_long:
                scanner = _Scanner(path, file, start, end)
                while scanner.peek():
                    yield scanner.value(1)
                is_garbled = scanner.is_garbled
            else:
                yield from _on_one_line(text := line.decode(errors="replace"))
                is_garbled = "\ufffd" in text and text.encode() != line
            if is_garbled:
                skip(_GARBLED)
        except Broken as error:
            skip(f"a line {error}")
        except (ValueError, RecursionError):
            skip("a line is not JSON, or is cut off")
        if is_long:
            file.seek(end)
        start = end


def _on_one_line(text: str) -> Iterator[Any]:
    """Two values share a line where a file with no last line end was joined to another."""
    at = 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = _decode(text, at)
        yield value


def _documents(path: Path, file: BinaryIO, skip: Callable[[str], None]) -> Iterator[Any]:
    scanner = _Scanner(path, file, 0)
    try:
        while scanner.peek():
            yield scanner.value(0)
        if scanner.is_garbled:
            skip(_GARBLED)
    except Broken as error:
        if scanner.salvaged:
            yield scanner.salvaged
        skip(f"the file {error}" + "; what follows is left out" * bool(scanner.salvaged))


class _Scanner:
    def __init__(self, path: Path, file: BinaryIO, start: int, end: int | None = None) -> None:
        self.salvaged: LongList | None = None  # the whole items of a top-level list that broke
        self.is_garbled = False
        self._path, self._file, self._end = path, file, end
        # Bad bytes must keep their length, since offsets are counted back from the text.
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text, self._at, self._start, self._ended = "", 0, start, False
        self._passed = 0  # characters before `_text`
        self._left_out = 0  # characters of long lists
        file.seek(start)

    def peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill(WHOLE)

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def value(self, depth: int) -> Any:
        first, ahead = self.peek(), WHOLE
        while True:
            self._fill(ahead)
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except RecursionError:
                raise Broken("is nested too deeply") from None
            except ValueError:
                if first in ("[", "{") and depth < _DEEPEST:
                    return self._list(depth) if first == "[" else self._object(depth)
                if first != '"' or self._ended:
                    raise self._malformed() from None
                if ahead >= LARGEST:
                    raise Broken(f"holds a text of more than {LARGEST >> 20} MB") from None
                ahead = min(ahead * 4, LARGEST)

    def _list(self, depth: int) -> LongList:
        self.take("[")
        offset, count, before = self._offset(), 0, self._held()
        try:
            while not self.take("]"):
                if count and not self.take(","):
                    raise self._malformed()
                self.value(depth + 1)
                count += 1
        except Broken:
            self.salvaged = None if depth else LongList(self._path, offset, count)
            raise
        self._left_out += self._held() - before
        return LongList(self._path, offset, count)

    def _object(self, depth: int) -> dict[str, Any]:
        self.take("{")
        members: dict[str, Any] = {}
        before = self._held()
        while not self.take("}"):
            if (members and not self.take(",")) or self.peek() != '"':
                raise self._malformed()
            key = self.value(depth + 1)
            if not self.take(":"):
                raise self._malformed()
            members[key] = self.value(depth + 1)
            if self._held() - before > LARGEST:
                raise Broken(f"holds an object of more than {LARGEST >> 20} MB")
        return members

    def _fill(self, ahead: int) -> None:
        while len(self._text) - self._at < ahead and not self._ended:
            size = max(ahead - len(self._text) + self._at, WHOLE)
            data = self._file.read(size if self._end is None else min(size, self._end - self._file.tell()))
            self._start, self._passed, self._ended = self._offset(), self._passed + self._at, not data
            more = self._decoder.decode(data, self._ended)
            self.is_garbled |= not more.isascii() and bool(_BAD_BYTE.search(more))
            self._text, self._at = self._text[self._at :] + more, 0

    def _held(self) -> int:
        return self._passed + self._at - self._left_out

    def _offset(self) -> int:
        return self._start + len(self._text[: self._at].encode(errors="surrogateescape"))

    def _malformed(self) -> Broken:
        return Broken(f"is not JSON, or is cut off, at byte {self._offset():,}")
