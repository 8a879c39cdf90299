"""A lesson as a tool call, for the model forms of the writer and the dreamer."""

from collections.abc import Mapping
from typing import Any

from memknack.memory import Refused
from memknack.models import Tool
from memknack.roles.bank.lesson import KINDS, Lesson, count_tokens
from memknack.roles.loop import tool

MAX_LESSON_TOKENS = 1200  # a longer one would not fit in a recall of the usual size

_TEXTS = {"type": "array", "items": {"type": "string"}}
_FIELDS: dict[str, Any] = {
    "kind": {"type": "string", "enum": list(KINDS)},
    "name": {"type": "string", "description": "when it applies"},
    "summary": {"type": "string", "description": "the lesson, in a sentence or two"},
    "details": _TEXTS,
    "steps": _TEXTS | {"description": "in order, without numbers"},
}
_FORM = f'kind is one of {", ".join(KINDS)}. details and steps are lists of texts, as in ["one", "two"].'


def lesson_tool(name: str, description: str, **leading: Mapping[str, Any]) -> Tool:
    return tool(name, f"{description} {_FORM}", [*leading, "kind", "name", "summary"], **leading, **_FIELDS)


def lesson_from(arguments: Mapping[str, Any]) -> Lesson:
    """Raises `Refused`, worded for the model."""
    kind, name, summary = (arguments[field] for field in ("kind", "name", "summary"))
    known = next((each for each in KINDS if isinstance(kind, str) and kind.strip().lower() == each), None)
    if known is None:
        raise Refused(f"kind must be one of {', '.join(KINDS)}.")
    if not (isinstance(name, str) and any(map(str.isalnum, name)) and isinstance(summary, str)):
        raise Refused("name and summary must be texts, and name must hold a word.")
    lesson = Lesson(known, name, summary, _texts(arguments, "details"), _texts(arguments, "steps"))
    if not (lesson.summary or lesson.details or lesson.steps):
        raise Refused("The lesson says nothing. Give it a summary.")
    if known == "workflow" and not lesson.steps:
        raise Refused("A workflow needs steps.")
    if (tokens := count_tokens(lesson.text())) > MAX_LESSON_TOKENS:
        raise Refused(f"The lesson has about {tokens:,} tokens; the limit is {MAX_LESSON_TOKENS:,}. Shorten it.")
    return lesson


def _texts(arguments: Mapping[str, Any], name: str) -> tuple[str, ...]:
    given = arguments.get(name) or []
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise Refused(f'{name} must be a list of texts, as in {name}=["first", "second"].')
    return tuple(texts)
