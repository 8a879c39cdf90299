"""The one table of the basic operations, and the checking of their arguments."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from memknack.memory.errors import Refused
from memknack.memory.limits import MAX_IDS, MAX_KEY, MAX_TEXT, check_key, check_path, check_text
from memknack.memory.redaction import redact, redact_value
from memknack.memory.schema import NUMBER
from memknack.memory.types import KINDS


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema, with the properties in positional order
    writes: bool


_SCHEMAS: dict[str, dict[str, Any]] = {
    "limit": {"type": "integer"},
    "start": {"type": "integer"},
    "after": {"type": "integer"},
    "kind": {"type": "string", "enum": list(KINDS)},
}


def _operation(signature: str, description: str, writes: bool = False) -> Operation:
    name, *words = signature.split()
    parameters = {
        "type": "object",
        "properties": {word: dict(_SCHEMAS.get(word, {"type": "string"})) for word in (w.rstrip("?") for w in words)},
        "required": [word for word in words if not word.endswith("?")],
        "additionalProperties": False,
    }
    return Operation(name, description, parameters, writes)


OPERATIONS: dict[str, Operation] = {
    operation.name: operation
    for operation in (
        _operation("list", "List the files."),
        _operation("read path key? start?", "Read a file, one row of a table, or from entry number start."),
        _operation("search query path? limit?", "Find entries by their words, best first."),
        _operation("tail path limit?", "Read a file's newest entries."),
        _operation("count path", "Count a file's entries."),
        _operation("create path kind?", "Make an empty file.", writes=True),
        _operation("append path text", "Add an entry to the end of a file.", writes=True),
        _operation("write path text", "Replace a file's whole text.", writes=True),
        _operation("upsert path key text", "Set a table's row for this key.", writes=True),
        _operation("insert path after text", "Insert after a log's nth entry or a card's nth line.", writes=True),
        _operation("replace path old new", "Replace text that occurs once in a file.", writes=True),
        _operation("delete path key? text?", "Delete the entry with this key or text, or else the file.", writes=True),
        _operation("rename path new_path", "Rename a file.", writes=True),
    )
}


def _usage(operation: Operation) -> str:
    required = operation.parameters["required"]
    names = (name if name in required else f"{name}?" for name in operation.parameters["properties"])
    return f"{operation.name}({', '.join(names)})"


def check_call(name: object, arguments: object) -> dict[str, Any]:
    """The arguments of a model's call, if they are the ones that the operation takes."""
    operation = OPERATIONS.get(name) if isinstance(name, str) else None
    if operation is None:
        raise Refused(f"There is no operation {excerpt(name, 40)!r}. Operations: {', '.join(OPERATIONS)}")
    if not isinstance(arguments, Mapping):
        raise Refused(f"Give the arguments by name. Usage: {_usage(operation)}")
    properties, required = operation.parameters["properties"], operation.parameters["required"]
    # Models fill optional arguments with blanks. For delete, that must not come to mean the whole file.
    keeps_blanks = name == "delete" and not (arguments.get("key") or arguments.get("text"))
    given = {}
    for key, value in arguments.items():
        if key not in properties:
            raise Refused(f"{name} has no argument {excerpt(key, 40)!r}. Usage: {_usage(operation)}")
        if value is not None and (value != "" or key in required or keeps_blanks):
            given[key] = value
    for key in required:
        if key not in given:
            raise Refused(f"{name} needs {key}. Usage: {_usage(operation)}")
    return given


def clean(arguments: Mapping[str, Any], redacting: bool) -> dict[str, Any]:
    """The arguments as they are used and logged: of the right type, within the limits, and without secrets."""
    cleaned: dict[str, Any] = {}
    for name, value in arguments.items():
        if name in ("path", "new_path"):
            value = check_path(_string(value, name), redacting)
        elif name in ("text", "old", "new", "query"):
            value = _string(value, name)
            if name == "query":  # any text will do
                value = value[:MAX_TEXT].replace("\0", " ").encode(errors="replace").decode()
            check_text(value, name)
            if redacting:
                value = redact_value(_label(arguments), value)
        elif name == "key":
            value = check_key(_string(value, name), redacting)
        elif name == "kind":
            if (value := _string(value, name).strip().lower()) not in KINDS:
                raise Refused(f"kind is one of {', '.join(KINDS)}.")
        elif name in ("sources", "ids"):
            if not isinstance(value, Collection) or isinstance(value, str | bytes):
                raise Refused(f"{name} is a list of entry ids, not {type(value).__name__}.")
            if len(value) > MAX_IDS:
                raise Refused(f"{name} lists {len(value):,} entries; the limit is {MAX_IDS:,}.")
            value = [_integer(id, name, 1) for id in value]
        elif name == "ttl":
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise Refused("ttl is a number of seconds above 0.")
        else:
            value = _integer(value, name, 1 if name == "limit" else 0)
        cleaned[name] = value
    return cleaned


def _label(arguments: Mapping[Any, Any]) -> str | None:
    key = arguments.get("key")
    return key[-MAX_KEY:] if isinstance(key, str) else None


def _string(value: object, name: str) -> str:
    if type(value) is str:
        return value
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1000):
        return str(value)
    raise Refused(f"{name} must be a string, not {type(value).__name__}.")


def _integer(value: Any, name: str, least: int) -> int:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not number.is_integer() or number < least:
        raise Refused(f"{name} must be a whole number, {least} or more.")
    return min(int(number), NUMBER)


def excerpt(value: object, limit: int) -> str:
    """The start of any value, as text that is safe to store and to show."""
    if isinstance(value, int) and value.bit_length() >= 1000:
        return "..."
    text = value if isinstance(value, str) else repr(value) if isinstance(value, int | float) else type(value).__name__
    text = redact(text[: limit + 1000].replace("\0", " ").encode(errors="replace").decode())
    return text if len(text) <= limit else text[:limit] + "..."


def as_logged(arguments: object) -> dict[str, str]:
    """What the log keeps of arguments that were refused."""
    if not isinstance(arguments, Mapping):
        return {}
    logged = {excerpt(name, 40): excerpt(value, 500) for name, value in islice(arguments.items(), 10)}
    if "text" in logged:
        logged["text"] = redact_value(logged.get("key"), logged["text"])
    return logged
