"""A model's call of one of `OPERATIONS`, answered in words."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from memknack.memory import reads
from memknack.memory.errors import Refused
from memknack.memory.log import Draft
from memknack.memory.operations import OPERATIONS, check_call
from memknack.memory.redaction import MARK
from memknack.memory.runner import Runner
from memknack.memory.types import Author, Hit

ANSWER_CHARS = 8000

_READS: dict[str, Callable[..., reads.Shown]] = {
    "list": reads.listing,
    "read": reads.read,
    "tail": reads.tail,
    "count": reads.count,
}


def call(
    runner: Runner, name: str, arguments: Mapping[str, Any], author: Author, room: int, skip: Collection[int]
) -> str:
    """What it reads is held to `room` characters. A search leaves out the entries whose ids are in `skip`."""
    try:
        given = check_call(name, arguments)
    except Refused as refusal:
        runner.refuse(name, arguments, author, refusal)
        raise

    def noted(draft: Draft, shown: reads.Shown) -> str:
        text, draft.read = shown
        return text[:room]

    def found(hits: list[Hit], draft: Draft) -> str:
        return noted(draft, reads.hits([hit for hit in hits if hit.id not in skip], room))

    if OPERATIONS[name].writes:
        answer, _, draft = runner.change(name, given, author)
        stored = draft.arguments.get("text") or draft.arguments.get("new") or ""
        was_redacted = MARK in stored and stored not in given.values()
        return f"{answer} A secret in it was replaced by {MARK}." if was_redacted else answer
    if name == "search":
        return runner.search(given, author, found)
    return runner.read(name, given, author, lambda state, draft, **own: noted(draft, _READS[name](state, room, **own)))
