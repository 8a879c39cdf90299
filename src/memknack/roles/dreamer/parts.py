"""A region that may be too large for the model, consolidated a part at a time."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from memknack.memory import Space
from memknack.models import BudgetSpent, Model, ModelError
from memknack.roles.bank import Lesson
from memknack.roles.bank.stored import DREAMER
from memknack.roles.dreamer.region import Region, split
from memknack.roles.dreamer.role import consolidate_by_model
from memknack.roles.record import OwnRecord
from memknack.scaffold import Scaffold, bank_spec

MAX_FAILURES_IN_A_ROW = 3  # then the model is not up to it, and further calls would be wasted
Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


class InParts:
    """Each part stands or falls alone. The calls are recorded in `space`, if there is one."""

    def __init__(self, model: Model, scaffold: Scaffold | None, space: Space | None, progress: Progress) -> None:
        self.problems: list[str] = []
        self.stopped: ModelError | BudgetSpent | None = None
        self._model, self._scaffold, self._space, self._progress = model, scaffold, space, progress

    async def consolidate(self, region: Region) -> tuple[list[Lesson], list[Lesson]]:
        """The lessons to take out, and those to put in. Parts' results are gone over again while they take fewer."""
        tokens = bank_spec(self._scaffold).region_tokens
        parts = split(region.lessons, tokens)
        removed, added = await self._one_pass(region, parts, self.problems)
        while not (self.problems or self.stopped):
            interim = {-number: replace(lesson, id=-number) for number, lesson in enumerate(added, 1)}
            earlier, parts = parts, split(interim.values(), tokens)
            if len(parts) >= len(earlier):
                break
            gone, again = await self._one_pass(region, parts, [])  # no problem here, since the earlier pass stands
            added = [replace(lesson, id=0) for lesson in interim.values() if lesson not in gone]
            for lesson in again:
                sources = dict.fromkeys(id for source in lesson.sources for id in interim[source].sources)
                added.append(replace(lesson, sources=tuple(sources)))
        return removed, added

    async def _one_pass(
        self, region: Region, parts: Sequence[Sequence[Lesson]], problems: list[str]
    ) -> tuple[list[Lesson], list[Lesson]]:
        model, scaffold = self._model, self._scaffold
        removed: list[Lesson] = []
        added: list[Lesson] = []
        failures = 0
        for done, part in enumerate(parts):
            self._progress("Dreaming", done, len(parts))
            if failures >= MAX_FAILURES_IN_A_ROW:
                problems.append(f"the dreamer failed {failures} times in a row, so {len(parts) - done} parts were left")
                break
            try:
                with OwnRecord(self._space, DREAMER, model, scaffold) if self._space else nullcontext() as record:
                    result = await consolidate_by_model(model, replace(region, lessons=part), scaffold, record)
            except (ModelError, BudgetSpent) as error:
                self.stopped = error
                break
            failures = failures + 1 if result.problem else 0
            if result.problem:
                stay = "1 lesson stays as it was" if len(part) == 1 else f"{len(part)} lessons stay as they were"
                problems.append(f"{stay}: {result.problem}")
            else:
                removed += part
                added += result.lessons
        return removed, added
