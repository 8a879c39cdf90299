"""The owner's controls. Each change leads to a page that says what was done, and offers to undo it."""

from typing import Any

from starlette.responses import Response

from memknack.audit import erasure
from memknack.memory import Event
from memknack.roles.bank import Bank
from memknack.ui.erasure import erasure_lines
from memknack.ui.viewer.memory import PAGE, memory_page
from memknack.ui.viewer.shown import Row
from memknack.ui.viewer.visit import Visit


def edit(visit: Visit) -> Response:
    space = visit.space_to_change
    text = visit.form.get("text", "").replace("\r\n", "\n")  # a browser sends every line's end so
    return _to_entry(visit, space.edit(visit.number("id"), text, author=visit.author))


def pin(visit: Visit) -> Response:
    return _to_entry(visit, Bank(visit.space_to_change).pin(visit.number("id"), not visit.text("off"), visit.author))


def delete(visit: Visit) -> Response:
    return _to_entry(visit, visit.space_to_change.remove([visit.number("id")], author=visit.author))


def undo(visit: Visit) -> Response:
    event = visit.space_to_change.undo(visit.number("position"), author=visit.author)
    return _to_entry(visit, event) if len(event.added) == 1 else visit.redirect("log", did=event.position)


def approve(visit: Visit) -> Response:
    event = visit.space_to_change.approve(visit.number("position"), author=visit.author)
    return visit.redirect("pending", did=event.position)


def reject(visit: Visit) -> Response:
    event = visit.space_to_change.reject(visit.number("position"), author=visit.author)
    return visit.redirect("pending", did=event.position)


def plan_forget(visit: Visit) -> Response:
    plan = erasure.forget(visit.space_to_change, **_what(visit), dry_run=True, author=visit.author)
    derived = set(plan.derived)
    entries = sorted(plan.entries, key=lambda entry: entry.id not in derived)[:PAGE]  # the unexpected ones first
    summary, *notes = (line for line in erasure_lines(plan, False, visit.place) if not line.startswith("  "))
    return memory_page(visit, "forget", plan=plan, summary=summary, notes=notes, rows=list(map(Row, entries)))


def forget(visit: Visit) -> Response:
    forgotten = erasure.forget(visit.space_to_change, **_what(visit), author=visit.author)
    return visit.redirect("memory", forgot=len(forgotten.entries))


def _what(visit: Visit) -> dict[str, Any]:
    return {"path": path} if (path := visit.text("file")) else {"ids": [visit.number("id")]}


def _to_entry(visit: Visit, event: Event) -> Response:
    return visit.redirect("entry", id=event.added[0] if event.added else visit.number("id"), did=event.position)
