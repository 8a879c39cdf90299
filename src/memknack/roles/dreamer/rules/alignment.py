"""Lines up many sequences of steps, so that each column holds the ways in which they took one step."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from memknack.roles.bank.actions import verb_of

MAX_COLUMNS = 200
_COMPARED = 4  # a step is compared with a column's commonest forms only


class Taken(NamedTuple):
    text: str
    weight: float  # how many episodes it stands for
    times: int = 1


@dataclass
class Column:
    verb: str
    steps: dict[int, Taken] = field(default_factory=dict)  # by the number of the sequence
    forms: Counter[str] = field(default_factory=Counter)
    weight: float = 0.0

    def add(self, sequence: int, step: Taken) -> "Column":
        self.steps[sequence] = step
        self.forms[step.text] += step.weight  # type: ignore[assignment]
        self.weight += step.weight
        return self


def align(sequences: Iterable[Sequence[Taken]]) -> list[Column]:
    columns: list[Column] = []
    for number, steps in enumerate(sequences):
        columns = _add(columns, number, steps)
        if len(columns) > MAX_COLUMNS:  # detours, each of which was taken once
            kept = set(map(id, sorted(columns, key=lambda column: -column.weight)[:MAX_COLUMNS]))
            columns = [column for column in columns if id(column) in kept]
    return columns


def _add(columns: list[Column], number: int, steps: Sequence[Taken]) -> list[Column]:
    """The best alignment. Of equal ones it takes the latest steps, since a search ends at the try that worked."""
    heaviest = max((column.weight for column in columns), default=1.0)
    verbs = [verb_of(step.text) for step in steps]
    best = [[0.0] * (len(steps) + 1)]
    matched: set[tuple[int, int]] = set()
    for place, column in enumerate(columns):
        forms = [text for text, _ in column.forms.most_common(_COMPARED)]
        above, row = best[-1], [0.0]
        for at, step in enumerate(steps):
            row.append(max(above[at + 1], row[at]))
            if verbs[at] == column.verb:
                gain = max(_likeness(form, step.text) for form in forms) * (1 + column.weight / heaviest)
                if above[at] + gain >= row[-1]:
                    row[-1] = above[at] + gain
                    matched.add((place, at))
        best.append(row)
    backwards: list[Column] = []
    place, at = len(columns), len(steps)
    while place or at:
        if (place - 1, at - 1) in matched:
            place, at = place - 1, at - 1
            backwards.append(columns[place].add(number, steps[at]))
        elif at and (not place or best[place][at] == best[place][at - 1]):
            at -= 1
            backwards.append(Column(verbs[at]).add(number, steps[at]))
        else:
            place -= 1
            backwards.append(columns[place])
    return backwards[::-1]


@lru_cache(maxsize=100_000)
def _likeness(one: str, other: str) -> float:
    """Squared, so that one exact match is worth more than two loose ones."""
    first, second = (set(re.findall(r"[^\W\d]+", text)) for text in (one, other))
    return (2 * len(first & second) / (len(first) + len(second))) ** 2 if first or second else 1.0
