"""How LangGraph's items are kept: a namespace is a table, an item a row, and a value its JSON."""

import json
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from memknack.memory import FileInfo, Refused, Space, redact
from memknack.memory.limits import MAX_KEY, MAX_PATH, MAX_TEXT
from memknack.memory.redaction import MARK

FOLDER = "langgraph-v1/"  # another format would get another folder
MAX_DEPTH = 100

_EMPTY = "%FF"  # no text encodes to this byte
_NOT_IN_A_NAME = re.compile("%(?=[0-9a-fA-F]{2})|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|^\\s|\\s\\Z")
_ESCAPE = re.compile(r"\\(.)")


def path_of(namespace: tuple[str, ...], redacting: bool) -> str:
    for label in namespace:
        _refuse_secret(label, "A namespace's label", redacting)
    path = _path(namespace)
    if len(path) > MAX_PATH:
        size, limit = len(path) - len(FOLDER), MAX_PATH - len(FOLDER)
        raise Refused(f"The namespace has {size:,} characters as it is stored; the limit is {limit}.")
    return path


def _path(namespace: tuple[str, ...]) -> str:
    return FOLDER + ".".join(map(_escape, namespace)).replace("/", "%2F").replace("\\", "%5C")


def tables_under(space: Space, prefix: tuple[str, ...]) -> list[FileInfo]:
    """The tables, with a row or more, of the namespaces that begin with these labels."""
    exact = _path(prefix)
    deeper = f"{exact}." if prefix else exact
    files = space.files_between(exact, deeper[:-1] + chr(ord(deeper[-1]) + 1))
    named = (file for file in files if file.path == exact or file.path.startswith(deeper))
    return [file for file in named if file.kind == "table" and file.entries]


def namespace_of(path: str) -> tuple[str, ...]:
    return tuple(map(_unescape, path.removeprefix(FOLDER).split(".")))


def row_of(key: str, redacting: bool) -> str:
    _refuse_secret(key, "The key", redacting)
    row = _escape(key)
    if len(row) > MAX_KEY:
        raise Refused(f"The key has {len(row):,} characters as it is stored; the limit is {MAX_KEY:,}.")
    return row


def key_of(row: str) -> str:
    return _unescape(row)


def _refuse_secret(name: str, what: str, redacting: bool) -> None:
    if redacting and redact(name) != name:
        raise Refused(f"{what} looks like a secret, which is never stored. Choose another, or use redact=False.")


def _escape(name: str) -> str:
    """Percent-encodes only what the store would refuse or change, so that no two names become one."""
    escaped = _NOT_IN_A_NAME.sub(_percent, name) or _EMPTY
    composed = unicodedata.is_normalized("NFC", escaped.replace("/", "%2F").replace("\\", "%5C"))
    return escaped if composed else re.sub(r"[^\x00-\x7f]", _percent, escaped)


def _percent(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))


def _unescape(name: str) -> str:
    try:
        return "" if name == _EMPTY else unquote(name, errors="surrogatepass")
    except UnicodeDecodeError:  # written by other means
        return name


def text_of(value: object, redacting: bool) -> str:
    """The store redacts whole texts, which could break JSON. So it is given one that it will leave as it is."""
    if not isinstance(value, Mapping):
        raise Refused(f"A value is a dict, not {type(value).__name__}.")
    plain = _plain(value, MAX_DEPTH, [MAX_TEXT])
    if not redacting:
        return _dump(plain)
    plain = _redacted(plain)
    for indent in (None, 1):  # line breaks keep a word such as "password" from claiming the next element
        if redact(text := _dump(plain, indent)) == text:
            return text
    raise Refused("The value holds what looks like a secret, and cannot be stored without it. See redact=False.")


def value_of(text: str) -> dict[str, Any]:
    """A row that was written by other means may hold anything."""
    try:
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"text": text}


def _dump(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent).encode(errors="backslashreplace").decode()
    # Left as escapes, these would join the next word, and a search would miss it.
    return _ESCAPE.sub(lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[0]), text)


def _plain(value: object, depth: int, room: list[int]) -> Any:
    """As JSON's own types. Whatever JSON would change, other than a tuple, is refused."""
    room[0] -= 1 + (len(value) if isinstance(value, str) else 0)
    if room[0] < 0:
        raise Refused(f"The value has more than {MAX_TEXT:,} characters as JSON, which is the limit.")
    if isinstance(value, Mapping | list | tuple):
        if not depth:
            raise Refused(f"The value is nested more than {MAX_DEPTH} deep, which is the limit.")
        if not isinstance(value, Mapping):
            return [_plain(item, depth - 1, room) for item in value]
        for name in value:
            if not isinstance(name, str):
                raise Refused(f"The keys in a value are strings, not {type(name).__name__}.")
        return {_plain(name, depth, room): _plain(item, depth - 1, room) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise Refused(f"A value is JSON, which has no {value}.")
    if isinstance(value, int) and value.bit_length() > 10_000:
        raise Refused("A number in the value has more than 10,000 bits, which is the limit.")
    if value is None or isinstance(value, str | int | float):
        return value
    raise Refused(f"A value is JSON, which has no {type(value).__name__}. Convert it first.")


def _redacted(value: Any, name: str = "") -> Any:
    """Each string and number is judged alone, and then beside its name: `"password": 12345678` is a secret."""
    if isinstance(value, dict):
        if any(redact(key) != key for key in value):  # redacting could make two of them the same
            raise Refused("A key in the value looks like a secret, which is never stored. See redact=False.")
        return {key: _redacted(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    if isinstance(value, str):
        value = redact(value)
    pair = _dump({name: value})
    if (cleaned := redact(pair)) == pair:
        return value
    try:
        kept = json.loads(cleaned, strict=False)[name]
    except (ValueError, KeyError):
        return MARK
    return kept if isinstance(kept, str) and redact(cleaned) == cleaned else MARK
