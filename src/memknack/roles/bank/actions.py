"""Tool calls and short commands in one form, and how a lesson spells them."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from memknack.episodes.transcripts import ACT, Call, Transcript
from memknack.models.syntax.values import scan_arguments
from memknack.roles.bank.slots import one_line

ACTION_CHARS, VALUE_CHARS = 120, 40
_COMMAND_ARGUMENTS = ("command", "cmd")
_CALL = re.compile(r"([A-Za-z_][\w.-]*)\((.*)\)", re.DOTALL)
_SETTING_UP = re.compile(r"(?:\s*(?:cd \S+\s*(?:&&|;)|[A-Z_]+=\S*\s|sudo\s|(?:ba|z)?sh -l?c\s))*\s*")
_MAX_PARSED_CHARS = 20_000


@dataclass(frozen=True, slots=True)
class Action:
    verb: str  # the tool, or the first word of a command
    text: str  # short, and on one line
    arguments: Mapping[str, Any] | None  # None for a command
    result: str
    failed: bool
    command: str = ""  # as it was given


def actions_of(transcript: Transcript) -> Iterator[Action]:
    for turn in transcript.turns:
        for call in turn.calls:
            if not _is_a_thought(call) and (action := _action(call)).verb:
                yield action


def split_call(text: str) -> tuple[str, dict[str, Any]] | None:
    """The tool and arguments of a text such as `book(seat="4A")` or `book({"seat": "4A"})`."""
    if len(text) > _MAX_PARSED_CHARS or not (call := _CALL.fullmatch(text.strip())):
        return None
    given = scan_arguments(call[2] + ")", 0, {}).value
    if len(given) == 1 and given[0].name is None and isinstance(given[0].value, dict):
        return call[1], given[0].value
    return call[1], {name or f"#{place}": value for place, (name, value) in enumerate(given, 1)}


def verb_of(action: str) -> str:
    return re.split(r"[\s(]", action, maxsplit=1)[0]


def spell(value: object, chars: int = VALUE_CHARS) -> str:
    if isinstance(value, str):
        return json.dumps(one_line(value, chars), ensure_ascii=False)
    return one_line(json.dumps(value, ensure_ascii=False), chars)


def _is_a_thought(call: Call) -> bool:
    """Some agents think aloud through a tool, which takes prose and returns nothing."""
    if call.result != "" or call.failed or len(call.arguments) != 1:
        return False
    [(name, value)] = call.arguments.items()
    return name not in ("action", *_COMMAND_ARGUMENTS) and isinstance(value, str) and len(value) > 2 * VALUE_CHARS


def _action(call: Call) -> Action:
    name, arguments, result = call.name, call.arguments, call.result or ""
    command = arguments.get("action") if name == ACT else None
    if isinstance(command, str) and (split := split_call(command)):
        (name, arguments), command = split, None
    if command is None:
        command = next((arguments[key] for key in _COMMAND_ARGUMENTS if key in arguments), None)
        if isinstance(command, list):
            command = " ".join(map(str, command))
        elif "path" in arguments:  # an editor's command is only one word of the call
            command = None
    if isinstance(command, str):
        start = _SETTING_UP.match(command, 0, 1000)
        line = one_line(command[start.end() if start else 0 :], ACTION_CHARS)
        return Action(line.partition(" ")[0], line, None, result, call.failed, command)
    name = one_line(name, ACTION_CHARS).replace(" ", "_")
    return Action(name, f"{name}({', '.join(_short_arguments(arguments))})", arguments, result, call.failed)


def _short_arguments(arguments: Mapping[str, Any]) -> Iterator[str]:
    """Prose, lists and objects belong to the one case, so only their names are kept."""
    room = ACTION_CHARS
    for key, value in arguments.items():
        name = re.sub(r"\W", "_", key[:VALUE_CHARS])
        is_short = isinstance(value, int | float) or (isinstance(value, str) and len(value) <= VALUE_CHARS)
        part = f"{name}={spell(value)}" if is_short else name
        if (room := room - len(part)) < 0:
            yield "…"
            return
        yield part
