"""Who watches while episodes are surveyed: the rules, put in a model's terms, or a named model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from memknack.episodes.transcripts import ACT, Call, Turn
from memknack.learn.training.rewarded import Reciter
from memknack.learn.training.watcher.answers import SILENCE, Answer, ask, written
from memknack.models import Model
from memknack.roles.watcher import conditions, reading, rules
from memknack.roles.watcher.phases import Phase
from memknack.roles.watcher.reminder import ill_timed
from memknack.roles.watcher.view import Draft, Edits, Note, Seen, View, ranked
from memknack.scaffold import Scaffold


class Teacher(Protocol):
    ways: int  # of making it speak where it would not

    async def answer(self, phase: Phase, view: View) -> Answer: ...

    async def forced(self, view: View, way: int) -> Answer: ...


class ModelTeacher:
    ways = 1

    def __init__(self, model: Model, scaffold: Scaffold) -> None:
        self._model = model
        self._scaffold = scaffold

    async def answer(self, phase: Phase, view: View) -> Answer:
        return await ask(self._model, phase, view, self._scaffold)

    async def forced(self, view: View, way: int) -> Answer:
        return await self.answer("speak", replace(view, spec=view.spec.model_copy(update={"mode": "always"})))


class RulesTeacher:
    """Its answers go through the checks that a model's do. One that fails them is left unsaid."""

    ways = 2

    def __init__(self, scaffold: Scaffold) -> None:
        self._scaffold = scaffold

    async def answer(self, phase: Phase, view: View) -> Answer:
        if phase == "keep":
            return await ask(Reciter(written(_kept(view), view)), phase, view, self._scaffold) or Edits()
        return await self._checked(rules.speak(_in_the_rules_terms(view)), view)

    async def forced(self, view: View, way: int) -> Answer:
        return await self._checked((_best_match, rules.done_so_far)[way](view.on_arrival), view)

    async def _checked(self, draft: Draft | None, view: View) -> Answer:
        if draft is None or ill_timed(draft, view.on_arrival, view.signal("repeated failure") is not None):
            return SILENCE
        return await ask(Reciter(written(draft, view)), "speak", view, self._scaffold) or SILENCE


def _kept(view: View) -> Edits:
    """What the rules would save of the turns that the bank has yet to be brought up to date with."""
    notes = [] if any(turn.kept for turn in view.turns) else conditions.stated(Turn("system", view.instructions), 0)
    for seen in (turn for turn in view.turns if not turn.kept):
        # Brief prompts show no step numbers, and an example must teach nothing that its prompt does not show.
        step = max(view.step - 1, 0) if view.spec.brief else seen.step
        notes += conditions.stated(Turn("user", _said(seen, "user")), step)
        turn = Turn("agent", "", tuple(_calls(seen)))
        notes += (rules.as_note(attempt, step) for attempt in reading.attempts(turn))
    latest = {note.text: note for note in notes}
    # A repeat replaces its entry, and so brings its step up to date. That too takes a key, which brief prompts lack.
    repeated = () if view.spec.brief else view.of_kind("attempt", "failure")
    return Edits(tuple(latest.values()), tuple(note.key for note in repeated if note.text in latest))


def _said(seen: Seen, speaker: str) -> str:
    return "\n".join(
        line.removeprefix(f"{speaker}: ") for line in seen.text.split("\n") if line.startswith(f"{speaker}: ")
    )


def _calls(seen: Seen) -> Iterator[Call]:
    action = ""
    for who, _, text in (line.partition(": ") for line in seen.text.split("\n")):
        if action and who in ("output", "FAILED"):
            yield Call(ACT, {"action": action}, text, who == "FAILED")
        action = text if who == "action" else ""


def _in_the_rules_terms(view: View) -> View:
    """The rules know an attempt by a digest of the call, and a model's bank numbers them. The steps join the two."""
    key_at = {note.step: note.key for note in view.of_kind("attempt", "failure")}
    times = {key_at[steps[-1]]: steps for key, steps in view.times.items() if key[0] == "a" and steps[-1] in key_at}
    signals = (signal._replace(key=key_at.get(signal.step, "")) for signal in view.signals)
    return replace(view, times=times, signals=tuple(signals))


def _best_match(view: View) -> Draft | None:
    """Of the entries that are out of view, the one that best fits the last step, or else the newest."""
    unseen = [note for note in view.notes if not view.sees(note)]
    note: Note | None = next(iter((*ranked(unseen, view.latest), *reversed(unseen))), None)
    if note is None:
        return None
    return Draft(note.text if view.spec.brief else rules.told(note), (note.key,), "it bears on the last step")
