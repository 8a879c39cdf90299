"""What a space has learned: the effect of memory on its traffic, and its dreams."""

from collections import defaultdict
from dataclasses import dataclass

from starlette.responses import Response

from memknack.audit.events import events_before
from memknack.learn.effect import measure_effect, trials_in
from memknack.memory import Entry, Event, NotFound, Space
from memknack.roles.bank import count_tokens
from memknack.roles.bank.stored import DREAMER
from memknack.ui.effect import effect_lines
from memknack.ui.report import charts
from memknack.ui.viewer.rendering import render
from memknack.ui.viewer.shown import Row
from memknack.ui.viewer.visit import Visit

_PAGE = 20


@dataclass(frozen=True)
class Dreamt:
    event: Event
    before: list[Entry]
    after: list[Entry]

    @classmethod
    def of(cls, space: Space, event: Event) -> "Dreamt":
        return cls(event, *(list(space.lookup(ids).values()) for ids in (event.removed, event.added)))

    @property
    def tokens(self) -> list[int]:
        return [sum(count_tokens(entry.text) for entry in entries) for entries in (self.before, self.after)]

    @property
    def undone(self) -> bool:
        return any(entry.removed != self.event.position and not entry.erased for entry in self.before)

    def groups(self) -> list[tuple[list[Row], list[Row]]]:
        """New lessons beside those that they are made of, the largest merges first, and then what was dropped."""
        old, made = {entry.id: entry for entry in self.before}, defaultdict(list)
        for entry in sorted(self.after, key=lambda entry: -len(entry.sources)):
            made[tuple(id for id in entry.sources if id in old)].append(Row(entry))
        if dropped := sorted(old.keys() - {id for sources in made for id in sources}):
            made[tuple(dropped)] = []
        return [([Row(old[id]) for id in sources], rows) for sources, rows in made.items()]


def overview(visit: Visit) -> Response:
    space = visit.space
    effect = measure_effect(trials_in(space))
    groups = (("With memory", "best", effect.with_memory), ("Withheld", "none", effect.withheld))
    events = events_before(space, visit.number("before", space.position + 1), _PAGE + 1, changes=True, actor=DREAMER)
    return render(
        visit,
        "learning",
        effect=effect,
        groups=groups,
        findings=list(effect_lines(effect, visit.place))[2:],
        bars=charts.bars([(name, kind, group.score) for name, kind, group in groups if group.score], ".1f", (0, 100)),
        dreams=[Dreamt.of(space, event) for event in events[:_PAGE] if event.removed],
        older=events[_PAGE - 1].position if len(events) > _PAGE else None,
    )


def dream(visit: Visit) -> Response:
    event, skip = visit.space.event(visit.number("position")), visit.number("skip", 0)
    if event.author.role != DREAMER:
        raise NotFound(f"Event {event.position} is not a dream.")
    dreamt = Dreamt.of(visit.space, event)
    return render(visit, "dream", dreamt=dreamt, groups=dreamt.groups(), skip=skip, size=_PAGE)
