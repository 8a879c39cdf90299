"""A phase's answer: getting one from a model, and writing one out as the reply that gives it."""

import json
from collections.abc import Iterator
from dataclasses import replace

from memknack.models import Model, ToolCall, format_call
from memknack.roles.watcher import phases
from memknack.roles.watcher.phases import Phase, WatcherFailed
from memknack.roles.watcher.view import Draft, Edits, Note, View
from memknack.scaffold import Scaffold

Answer = Edits | Draft | None  # None: the reply could not be used
SILENCE = Draft("", (), "nothing is needed now")


async def ask(model: Model, phase: Phase, view: View, scaffold: Scaffold, seed: int = 0) -> Answer:
    try:
        return await (phases.keep if phase == "keep" else phases.speak)(view, model, scaffold, None, seed)
    except WatcherFailed:
        return None


def acts(answer: Answer) -> bool:
    """Whether it changes the bank or says something."""
    return bool(answer.text) if isinstance(answer, Draft) else answer not in (None, Edits())


def written(answer: Answer, view: View) -> str:
    if answer is None:
        return ""
    calls = list(_edits(answer, view)) if isinstance(answer, Edits) else [_decision(answer, view)]
    return "\n".join(map(_short if view.spec.brief else format_call, calls or [ToolCall("done", {})]))


def without_reason(answer: Answer) -> Answer:
    """The reason goes only to the log, so it cannot change an outcome."""
    return replace(answer, why="") if isinstance(answer, Draft) else answer


def _decision(draft: Draft, view: View) -> ToolCall:
    why = {} if view.spec.brief else {"why": draft.why or "no reason given"}
    if not draft.text:
        return ToolCall("stay_silent", why)
    return ToolCall("remind", {"text": draft.text, "cites": " ".join(draft.cites), **why})


def _edits(edits: Edits, view: View) -> Iterator[ToolCall]:
    yield from (ToolCall("delete", {"key": key}) for key in edits.deleted)
    yield from (_saving(note, view) for note in edits.saved)
    if edits.status:
        yield ToolCall("set_status", {"text": edits.status})


def _saving(note: Note, view: View) -> ToolCall:
    if note.kind in ("requirement", "rule"):
        return ToolCall("save_requirement", {"quote": note.text})
    when = {} if view.spec.brief and note.step == max(view.step - 1, 0) else {"step": note.step}
    if note.kind == "fact":
        return ToolCall("save_fact", {"text": note.text, **when})
    action, _, outcome = note.text.partition(" -> ")
    failed = {"failed": True} if note.kind == "failure" else {}
    return ToolCall("save_attempt", {"action": action, "outcome": outcome, **failed, **when})


def _short(call: ToolCall) -> str:
    """Texts go without their names, which halves the tokens."""
    values = (
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{name}={json.dumps(value)}"
        for name, value in call.arguments.items()
    )
    return f"{call.name}({', '.join(values)})"
