"""Where the watcher would have spoken, in words and as data."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from memknack.learn.watching import Replayed, Watching
from memknack.models import Usage
from memknack.roles.watcher import Logged
from memknack.ui.entries import counted
from memknack.ui.imported import skipped_lines
from memknack.ui.wording import spending

_NOTABLE = ("sent", "logged", "error")


def watching_data(watching: Watching, usage: Usage) -> dict[str, Any]:
    totals = {"steps": watching.steps, "reminders": watching.reminders, "model_calls": watching.model_calls}
    return totals | {"errors": watching.count("error"), "spent": usage} | asdict(watching)


def watching_lines(watching: Watching, usage: Usage, every_decision: bool) -> Iterator[str]:
    for replayed in watching.transcripts:
        if shown := [each for each in replayed.decisions if every_decision or each.verdict in _NOTABLE]:
            yield _heading(replayed)
            for decision in shown:
                yield from _decision_lines(decision)
            yield ""
    yield from skipped_lines(watching.skipped)
    steps, calls = watching.steps, watching.model_calls
    yield (
        f"{counted(watching.reminders, 'reminder')} in {counted(steps, 'step')} ({watching.reminders / steps:.1%})"
        f" of {counted(len(watching.transcripts), 'transcript')}, with {counted(calls, 'model call')}"
        + f" ({calls / steps:.2f} a step)" * bool(calls)
        + "."
    )
    if usage.calls:
        yield f"This command made {spending(usage)}."
    if capped := watching.count("capped"):
        yield f"The spending cap kept the model from {counted(capped, 'waking')}."
    if errors := watching.count("error"):
        yield f"{counted(errors, 'waking')} ended in an error, which is not silence."


def _heading(replayed: Replayed) -> str:
    labels = [f"{name} {replayed.labels[name]}" for name in ("task_id", "trial") if name in replayed.labels]
    number = f", transcript {replayed.number}" * (replayed.number > 1 or bool(labels))
    return f"{replayed.path}{number} ({', '.join([*labels, counted(replayed.steps, 'step')])})"


def _decision_lines(decision: Logged) -> Iterator[str]:
    yield f"  step {decision.step}: {decision.verdict}" + f": {decision.why}" * bool(decision.why)
    if decision.text:
        yield f"    {decision.text}"
