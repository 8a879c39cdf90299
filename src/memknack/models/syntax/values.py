"""Scanners for what stands between a call's brackets. Each reports how far it read, and none goes back."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

MAX_NESTING = 32


class Bare(str):
    """A value written without quotes, whose type only the tool's schema can tell."""


class Argument(NamedTuple):
    name: str | None
    value: Any


class Scanned(NamedTuple):
    value: Any
    end: int
    problem: str = ""


_DOUBLE, _SINGLE = '"\u201c\u201d', "'\u2018\u2019"
_QUOTE_MARKS = {'"': '"', "'": "'", "`": "`", "\u201c": _DOUBLE, "\u201d": _DOUBLE, "\u2018": _SINGLE}
_QUOTE_STOPS = {mark: re.compile(rf"\\.|[{marks}]", re.DOTALL) for mark, marks in _QUOTE_MARKS.items()}
_TRIPLE_STOPS = {mark * 3: re.compile(rf"\\.|{mark}{{3,}}", re.DOTALL) for mark in "\"'"}
_OPENING = re.compile("[rf]?(\"\"\"|'''|[\"'`\u201c\u201d\u2018])")
_AFTER_VALUE = re.compile(r"[ \t]*+(?:[,)\n]|\Z|\w++[ \t]*+=)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", **{same: same for same in "\"'`\\/"}}
_SPACE = re.compile(r"\s*+")
_KEYWORD = re.compile(r"""(["']?)(\w++)\1\??[ \t]*+([=:])\s*+""")
_BARE_STOPS = re.compile(r"[(\[{)\]},\n]")
_STRUCTURE = re.compile(r"""[\[\]{}]|"(?:[^"\\]|\\.)*+"?|(?<!\w)'(?:[^'\\\n]|\\.)*+'?""", re.DOTALL)


def scan_arguments(text: str, start: int, parameters: dict[str, str]) -> Scanned:
    """Read from just after "(" to just after the matching ")"."""
    arguments: list[Argument] = []
    position = end = start
    problem = ""
    while True:
        position = _skip_space(text, position)
        if text.startswith(")", position):
            return Scanned(arguments, position + 1, problem)
        if position == len(text):
            break
        name = None
        if keyword := _KEYWORD.match(text, position):
            # A colon may belong to an unquoted value, such as a URL.
            labels = keyword[2].lower() in parameters or _OPENING.match(text, keyword.end())
            if keyword[3] == "=" or labels:
                name, position = keyword[2], keyword.end()
        value, end, trouble = _scan_value(text, position)
        arguments.append(Argument(name, value))
        problem = problem or trouble
        position = _skip_space(text, end)
        if text.startswith(",", position):
            position = end = position + 1
        elif not text.startswith(")", position):
            keyword = _KEYWORD.match(text, position)
            if not keyword or keyword[2].lower() not in parameters:  # otherwise only the comma is missing
                break
    return Scanned(arguments, end, problem or 'The closing ")" is missing')


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _scan_value(text: str, start: int) -> Scanned:
    if opening := _OPENING.match(text, start):
        scan = _scan_triple if len(opening[1]) == 3 else _scan_quoted
        if (closing := scan(text, opening.end(), opening[1])) is None:
            return Scanned("", len(text), 'A quote is never closed (inside quotes, write a quote as \\")')
        body = text[opening.end() : closing]
        return Scanned(body if text[start] == "r" else _unescape(body), closing + len(opening[1]))
    if text.startswith(("[", "{"), start):
        return scan_structure(text, start)
    depth, end = 0, len(text)
    for stop in _BARE_STOPS.finditer(text, start):
        if stop[0] == "\n" or (depth == 0 and stop[0] in ",)"):
            end = stop.start()
            break
        if stop[0] != ",":
            depth = depth + 1 if stop[0] in "([{" else max(depth - 1, 0)
    word = text[start:end].strip()
    return Scanned(Bare(word), end, "" if word else "A value is missing")


def _scan_triple(text: str, start: int, mark: str) -> int | None:
    return next((stop.end() - 3 for stop in _TRIPLE_STOPS[mark].finditer(text, start) if stop[0][0] != "\\"), None)


def _scan_quoted(text: str, start: int, mark: str) -> int | None:
    """Find the closing quote, letting apostrophes and pairs of unescaped quotes pass."""
    inside_pair = False
    for stop in _QUOTE_STOPS[mark].finditer(text, start):
        at = stop.start()
        if stop[0][0] == "\\" or (mark in _SINGLE and text[at - 1].isalpha() and text[at + 1 : at + 2].isalpha()):
            continue
        if not inside_pair and _AFTER_VALUE.match(text, at + 1):
            return at
        inside_pair = not inside_pair
    return None


def _unescape(body: str) -> str:
    if "\\" not in body:
        return body
    text = _ESCAPE.sub(lambda e: chr(int(e[1][1:], 16)) if len(e[1]) == 5 else _ESCAPED.get(e[1], e[0]), body)
    return _join_surrogates(text)


def _join_surrogates(text: str) -> str:
    """Escapes can spell half a character, which no store could hold."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def scan_structure(text: str, start: int) -> Scanned:
    """Read a list or an object, written as JSON or as Python."""
    depth = deepest = 0
    for token in _STRUCTURE.finditer(text, start):
        if token[0] in "[{":
            depth += 1
            deepest = max(deepest, depth)
        elif token[0] in "]}":
            depth -= 1
        if depth == 0:
            if deepest > MAX_NESTING:
                return Scanned(None, token.end(), f"Brackets are nested more than {MAX_NESTING} deep")
            value = decode(text[start : token.end()])
            return Scanned(value, token.end(), "The JSON is not valid" if value is None else "")
    return Scanned(None, len(text), "A bracket is never closed")


@contextmanager
def quiet_parsing() -> Iterator[None]:
    """Python's parser warns on stderr of such things as an odd escape, which a user cannot mend in a model's text."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="<unknown>")  # no more, since other threads share the filters
        yield


def decode(source: str) -> Any:
    """The JSON value that a JSON or Python literal stands for, or None."""
    try:
        try:
            value = json.loads(source, strict=False)
        except ValueError:
            with quiet_parsing():
                value = ast.literal_eval(source)
        return json.loads(_join_surrogates(json.dumps(value, ensure_ascii=False)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
