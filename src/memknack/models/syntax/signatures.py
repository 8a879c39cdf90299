"""What the text syntax needs to know of a tool, and the matching of written values to its parameters."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memknack.models.base import Tool, ToolCall
from memknack.models.syntax.values import Argument, Bare

_NOTHING = {"null", "None"}


class _Misfit(Exception):
    """The values do not fit the parameters."""


class Signature:
    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.name = tool.name
        self.schemas: Mapping[str, Any] = tool.parameters.get("properties", {})
        self.required: tuple[str, ...] = tuple(tool.parameters.get("required", ()))
        self.parameters = {name.lower(): name for name in self.schemas}
        listed = ", ".join(name if name in self.required else f"{name}?" for name in self.schemas)
        self.text = f"{tool.name}({listed})"

    def bind(self, arguments: Sequence[Argument]) -> ToolCall:
        try:
            return ToolCall(self.name, self._values(arguments))
        except _Misfit as misfit:
            return self.refuse(str(misfit))

    def refuse(self, problem: str) -> ToolCall:
        example = ", ".join(f'{name}="..."' for name in self.required)
        return ToolCall(self.name, {}, error=f"{problem}. The form is {self.text}, as in {self.name}({example}).")

    def misfit(self, arguments: Mapping[str, Any]) -> str:
        """What is wrong with their names, if anything. Some models give a tool with no arguments an empty one."""
        given = [name for name, value in arguments.items() if value is not None]
        if unknown := [name for name in given if name not in self.schemas and arguments[name] not in ("", {}, [])]:
            return f"{self.name} has no argument {unknown[0][:40]!r}"
        if missing := [name for name in self.required if name not in given]:
            return f"{self.name} needs {' and '.join(missing)}"
        return ""

    def _values(self, arguments: Sequence[Argument]) -> dict[str, Any]:
        if len(arguments) == 1 and arguments[0].name is None:
            only = arguments[0].value
            if isinstance(only, dict) and all(key in self.schemas for key in only):  # name({"a": 1})
                arguments = [Argument(key, value) for key, value in only.items()]
        values: dict[str, Any] = {}
        named = False
        for written, value in arguments:
            if written is None:
                name = next((name for name in self.schemas if name not in values), None)
                # An unquoted value after a named one is the rest of a text that held a comma.
                if name is None or (named and isinstance(value, Bare)):
                    raise _Misfit("Too many values: put double quotes around any text with a comma")
            else:
                named = True
                name = written if written in self.schemas else self.parameters.get(written.lower())
                if name is None:
                    raise _Misfit(f"{self.name} has no argument {written[:40]!r}")
                if name in values:
                    raise _Misfit(f"{name} is given twice")
            values[name] = _convert(name, value, self.schemas[name], name in self.required)
        values = {name: value for name, value in values.items() if value is not None}
        if problem := self.misfit(values):
            raise _Misfit(problem)
        return values


def _types(schema: Mapping[str, Any]) -> set[str]:
    declared = schema.get("type", ())
    types = {declared} if isinstance(declared, str) else set(declared)
    return types.union(*map(_types, schema.get("anyOf", ()))) - {"null"}


def _convert(name: str, value: Any, schema: Mapping[str, Any], required: bool) -> Any:
    if value is None or (isinstance(value, Bare) and value in _NOTHING and not required):
        return None
    types = _types(schema)
    if types == {"string"}:
        text = str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        choices = schema.get("enum", ())
        return text if text in choices else next((c for c in choices if str(c).lower() == text.lower()), text)
    takes_text = not types or "string" in types
    if isinstance(value, Bare) or (isinstance(value, str) and not takes_text):
        value = _scalar(value)
    if types == {"integer"} and type(value) is not int:
        raise _Misfit(f"{name} must be a whole number")
    if types == {"number"} and type(value) not in (int, float):
        raise _Misfit(f"{name} must be a number")
    if types == {"boolean"} and type(value) is not bool:
        raise _Misfit(f"{name} must be true or false")
    return [value] if types == {"array"} and not isinstance(value, list) else value


def _scalar(text: str) -> Any:
    word = text.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    if word[-1:].isdigit():
        for number in (int, float):
            try:
                return number(word)
            except ValueError:
                continue
    return str(text)


@dataclass(frozen=True, slots=True)
class Toolbox:
    signatures: tuple[Signature, ...]
    by_name: Mapping[str, Signature]  # lower case
    listing: str

    def unknown(self, name: str) -> ToolCall:
        names = ", ".join(signature.name for signature in self.signatures)
        return ToolCall(name[:64], {}, error=f"There is no tool '{name[:40]}' here. The tools are: {names}.")


# A schema cannot be hashed, so tools are known by identity. An entry holds its tools, so their ids are not reused.
_toolboxes: dict[tuple[int, ...], Toolbox] = {}


def toolbox(tools: Sequence[Tool]) -> Toolbox:
    key = tuple(map(id, tools))
    box = _toolboxes.get(key)
    if box is None:
        if len(_toolboxes) >= 256:
            _toolboxes.clear()
        signatures = tuple(map(Signature, tools))
        listing = "\n".join(f"{each.text}: {' '.join(each.tool.description.split())}" for each in signatures)
        box = _toolboxes[key] = Toolbox(signatures, {each.name.lower(): each for each in signatures}, listing)
    return box


def checked_call(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    """With an `error` if it names no tool, or not that tool's arguments. A provider passes such calls on unchecked."""
    box = toolbox(tools)
    signature = box.by_name.get(call.name.lower())
    if signature is None or signature.name != call.name:
        return replace(call, error=box.unknown(call.name).error)
    if not call.error and (problem := signature.misfit(call.arguments)):
        return replace(call, error=signature.refuse(problem).error)
    return call
