"""The watcher with no model. It knows no task: only failures, repeats and stated conditions."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from memknack.roles.bank.actions import verb_of
from memknack.roles.watcher.conditions import raised
from memknack.roles.watcher.reading import Attempt, stems
from memknack.roles.watcher.reminder import WHOLE_BANK_CHARS
from memknack.roles.watcher.view import Draft, Note, View, ranked

_ARROW = " -> "
_RETRIEVED = 3
_SHORT_ACTION = 80
_CIRCLE, _LATELY = 2, 12  # so many repeats in so many steps; a second look now and then is no circle


def as_note(attempt: Attempt, step: int) -> Note:
    text = f"{attempt.action.replace(_ARROW, ' - > ')}{_ARROW}{attempt.outcome}"
    return Note(attempt.key, "failure" if attempt.failed else "attempt", text, step)


def speak(view: View) -> Draft | None:
    if view.spec.mode == "advice":
        return _failing_again(view)
    reasons: list[Callable[[View], Draft | None]] = [_after_compaction, _failing_again, _lesson, _circling, _forgotten]
    if view.spec.mode == "always":
        reasons += [done_so_far, retrieved, _newest]
    return next(filter(None, (reason(view) for reason in reasons)), None)


def may_speak(view: View) -> bool:
    """At a step with no event and no lesson. Leaving earlier turns out of the view can only turn a no into a yes."""
    return bool(_circle(view) or any(raised(view)))


def retrieved(view: View) -> Draft | None:
    best = list(ranked(view.notes, view.latest))[:_RETRIEVED]
    return _listing("", best, told, view.spec.chars, "the best matches for the last step")


def whole_bank(view: View) -> Draft | None:
    return _listing("", reversed(view.notes), told, WHOLE_BANK_CHARS, "the whole bank is shown")


def told(note: Note) -> str:
    """An entry as a sentence, with the words of others between quotes."""
    if _ARROW in note.text and note.kind in ("failure", "attempt"):
        return f"At step {note.step}, {_came_to(note)}"
    opening = {
        "requirement": f"At step {note.step} the user said:",
        "rule": "Your instructions say:",
        "lesson": "An earlier episode taught:",
    }
    return f"{opening.get(note.kind, f'Noted at step {note.step}:')} {_quoted(note.text)}"


def _after_compaction(view: View) -> Draft | None:
    if not view.signal("compaction"):
        return None
    lost = [note for kind in ("requirement", "failure") for note in reversed(view.of_kind(kind))]
    return _listing("", (note for note in lost if not view.sees(note)), told, view.spec.chars, "it was compacted")


def _failing_again(view: View) -> Draft | None:
    if not (signal := view.signal("repeated failure")):
        return None
    if view.spec.mode == "advice":
        if not (earlier := [step for step in signal.earlier if step >= view.step - view.spec.steps]):
            return None
        return Draft(f"The last call failed in the same way at {_steps(earlier)}.", (), "a failure was repeated")
    if not (note := view.by_key.get(signal.key)):
        return None
    action, _, error = note.text.partition(_ARROW)
    same_call = set(signal.earlier) <= set(view.times.get(note.key, ()))
    tried = _action(note) if same_call and len(action) <= _SHORT_ACTION else f"`{verb_of(action).replace('`', '')}`"
    how = "The call was the same each time." if same_call else "The arguments were changed, and the error stayed."
    text = f"{tried} has failed at {_steps([*signal.earlier, signal.step])}, last with {_quoted(error)}. {how}"
    return Draft(text, (note.key,), "a failure was repeated")


def _lesson(view: View) -> Draft | None:
    now = stems(view.latest if view.of_kind("lesson") else "")
    fitting = [
        note for note in view.of_kind("lesson") if len(stems(note.text) & now) >= 3 and note.key not in view.said
    ]
    return _listing("", fitting[:1], told, view.spec.chars, "a lesson fits the last step")


def _circling(view: View) -> Draft | None:
    """An agent that has lately lost track is told again as each reminder leaves its view."""
    if not (repeats := _circle(view)):
        return None
    opening = f"Calls were repeated at {_steps(repeats[-3:])}. "
    return done_so_far(view, opening, "calls were repeated to no effect")


def _circle(view: View) -> list[int]:
    """The steps of the repeats, if they are enough to speak of now."""
    repeats = sorted(
        step
        for note in view.of_kind("attempt")
        for then, step in pairwise(view.times.get(note.key, ()))
        if step >= view.step - _LATELY and step - then >= view.spec.in_view
    )
    return [] if len(repeats) < _CIRCLE or view.cooling else repeats


def done_so_far(view: View, opening: str = "", why: str = "a note is forced") -> Draft | None:
    """Each call once, by its latest time. If they do not all fit, the oldest of the commonest kind make way."""
    latest = {_action(note): note for note in sorted(view.of_kind("attempt", "failure"), key=lambda note: note.step)}
    done = sorted(latest.values(), key=lambda note: note.step)
    opening += "Done so far, oldest first:"
    kinds = Counter(verb_of(note.text) for note in done)
    size = len(opening) + sum(len(_action(note)) + 1 for note in done)
    while done and size > view.spec.chars:
        most = max(kinds.values())
        done.remove(dropped := next(note for note in done if kinds[verb_of(note.text)] == most))
        kinds[verb_of(dropped.text)] -= 1
        size -= len(_action(dropped)) + 1
    return None if all(map(view.sees, done)) else _listing(opening, done, _action, view.spec.chars, why)


def _forgotten(view: View) -> Draft | None:
    best = list(raised(view))[:1]
    return _listing("", best, told, view.spec.chars, "the last step runs up against a condition that is out of view")


def _newest(view: View) -> Draft | None:
    return _listing("", view.notes[-1:], told, view.spec.chars, "a note is forced")


def _listing(opening: str, notes: Iterable[Note], tell: Callable[[Note], str], chars: int, why: str) -> Draft | None:
    """As many as fit. One that does not is left out whole."""
    text, cites = opening, []
    for note in notes:
        if len(longer := f"{text} {tell(note)}".lstrip()) <= chars:
            text = longer
            cites.append(note.key)
    return Draft(text, tuple(cites), why) if cites else None


def _came_to(note: Note) -> str:
    came = "failed with" if note.kind == "failure" else "gave"
    return f"{_action(note)} {came} {_quoted(note.text.partition(_ARROW)[2])}."


def _action(note: Note) -> str:
    return f"`{note.text.partition(_ARROW)[0].replace('`', chr(39))}`"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _steps(steps: Sequence[int]) -> str:
    *first, last = steps
    return f"steps {', '.join(map(str, first))} and {last}" if first else f"step {last}"
