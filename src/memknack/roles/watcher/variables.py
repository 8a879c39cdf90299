"""What the watcher's prompts may show of a view."""

from collections.abc import Sequence
from itertools import islice

from memknack.models import frame
from memknack.roles.watcher.reading import cut
from memknack.roles.watcher.view import Note, Seen, View, ranked

_SHOWN_WHOLE, _SHOWN_OF_EACH = 50, 20
_BRIEF_NOTES, _BRIEF_WIDTH = 6, 160
_STEPS_CHARS = 16_000
_WIDTHS = (4000, 1500, 600, 200)


def variables(view: View, speaking: bool) -> dict[str, object]:
    brief = view.spec.brief
    return {
        "task": frame("task", view.task),
        "instructions": view.instructions and frame("past", view.instructions, about="instructions"),
        "status": view.status and frame("memory", view.status, about="your status"),
        "bank": (_brief_bank if brief else _bank)(view, speaking),
        "steps": (_brief_steps if brief else _steps)(view),
        "step": view.step,
        "woken": ", ".join(f"{signal.cause} at step {signal.step}" for signal in view.signals) or "the next step",
        "chars": view.spec.chars,
        "in_view": view.spec.in_view,
        "late": not view.spec.blocking,
        "forced": view.spec.mode == "always",
        "has_bank": view.spec.mode != "advice",
    }


def _bank(view: View, marks_view: bool) -> str:
    def line(note: Note) -> str:
        when = "" if note.kind in ("lesson", "rule") else f", step {note.step}"
        seen = ", in its view" * (marks_view and view.on_arrival.sees(note))
        return f"[{note.key}] {note.kind}{when}{seen}: {note.text}"

    lists = {
        "knowledge": view.of_kind("requirement", "rule", "fact"),
        "attempts": view.of_kind("failure", "attempt"),
        "lessons of earlier episodes": view.of_kind("lesson") if marks_view else [],
    }
    if len(view.notes) > _SHOWN_WHOLE:
        lists = {about: _most_relevant(notes, view.latest) for about, notes in lists.items()}
    return "\n".join(
        frame("memory", "\n".join(map(line, notes)), about=about) for about, notes in lists.items() if notes
    )


def _brief_bank(view: View, speaking: bool) -> str:
    """A speaker is shown only what a reminder could rest on."""
    hides = speaking and view.quiet_mode and not view.signal("repeated failure")
    notes = [note for note in view.notes if not (hides and view.on_arrival.sees(note))]
    lines = [f"{note.key}: {note.text}" for note in _most_relevant(notes, view.latest, _BRIEF_NOTES)]
    return frame("memory", "\n".join(lines)) if lines else ""


def _most_relevant(notes: Sequence[Note], query: str, count: int = _SHOWN_OF_EACH) -> list[Note]:
    chosen = set(islice(dict.fromkeys((*ranked(notes, query), *reversed(notes))), count))
    return [note for note in notes if note in chosen]


def _shown_turns(view: View) -> list[Seen]:
    """The latest, and any earlier ones that the bank has not been brought up to date with."""
    has_bank = view.spec.mode != "advice"
    return [turn for turn in view.turns if turn.step >= view.step - view.spec.steps or (has_bank and not turn.kept)]


def _brief_steps(view: View) -> str:
    lines = [cut(line, _BRIEF_WIDTH) for turn in _shown_turns(view) for line in turn.text.splitlines()]
    return frame("past", "\n".join(lines[-2 * _BRIEF_NOTES :]))


def _steps(view: View) -> str:
    turns = _shown_turns(view)
    for width in _WIDTHS:
        lines = [
            f"{turn.step}{' (compacted away)' * turn.lost} {cut(line, 4000 if line.startswith('user') else width)}"
            for turn in turns
            for line in turn.text.splitlines()
        ]
        if (size := sum(map(len, lines))) <= _STEPS_CHARS:
            break
    left_out = 0
    while size > 2 * _STEPS_CHARS:
        size, left_out = size - len(lines[left_out]), left_out + 1
    gap = [f"[{left_out:,} lines are left out]"] if left_out else []
    return frame("past", "\n".join([*gap, *lines[left_out:]]), about="each line begins with its step")
