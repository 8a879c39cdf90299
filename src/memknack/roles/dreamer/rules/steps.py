"""The steps that a family of workflows shares. Where they differ, a slot stands, with the values that it took."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from string import ascii_uppercase

from memknack.roles.bank import SLOT, Lesson, plain_step
from memknack.roles.bank.actions import verb_of
from memknack.roles.bank.lesson import IF_NEEDED
from memknack.roles.bank.slots import fill
from memknack.roles.dreamer.rules.alignment import Column, Taken, align
from memknack.roles.dreamer.rules.wording import phrase

MAX_MEMBERS = 60
MAX_VALUES = 6
AGREED = 0.8  # the share of a column at which one form stands for all
SOMETIMES = 0.2  # the share of episodes at which a step is kept as "if needed"
CALL = re.compile(r"([\w.-]+)\((.*)\)")
_ARGUMENT = re.compile(r'(\w+)(?:=("(?:[^"\\]|\\.)*"|[^,]+))?')
_TIMES = re.compile(r" \((\d{1,9}) times\)$")
_INSTANCE = re.compile(r"(?<=[^\W\d]) \d{1,3}(?= |$)")  # the 2 of "shelf 2"
_SLOT_INSTANCE = re.compile(r"(?<=\{[A-Z]\}) \d{1,3}(?= |$)")


def shared_steps(
    members: Iterable[tuple[Lesson, Mapping[str, str]]], name: str
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """The steps, and the values of the slots that the name does not bind."""
    chosen = sorted(members, key=lambda member: (-member[0].support, -member[0].id))[:MAX_MEMBERS]
    chosen.sort(key=lambda member: (-member[0].support, len(member[0].steps)))  # the most direct lay the ground
    total = sum(max(lesson.support, 1) for lesson, _ in chosen)
    slots = _FreeSlots(letter for letter in ascii_uppercase if letter not in SLOT.findall(name))
    steps = []
    for column in align(sequence for member in chosen for sequence in _sequences(*member)):
        remark = _times(column)
        if column.weight <= total / 2 + 1e-6:
            # A detour is taken in many ways, and a step that is only sometimes needed in one.
            form, weight = _without_instances(column.forms).most_common(1)[0]
            if weight >= max(SOMETIMES * total, 2) - 1e-6:
                steps.append((_call(column) if CALL.fullmatch(form) else form) + IF_NEEDED)
        elif all(map(CALL.fullmatch, column.forms)):
            steps.append(_call(column))
        else:
            steps.append(_command(column, slots) + remark)
    return tuple(_without_echoes([step for step, _ in groupby(steps)])), slots.values()


def _without_echoes(steps: Sequence[str]) -> Iterator[str]:
    """Some episodes go round a short loop more often than others, which adds nothing."""
    for place, step in enumerate(steps):
        before, after = steps[max(place - 2, 0) : place], steps[place + 1 : place + 3]
        if not (step.endswith(IF_NEEDED) and (plain_step(step) in (*map(plain_step, before), *after))):
            yield step


def _sequences(lesson: Lesson, bound: Mapping[str, str]) -> Iterator[list[Taken]]:
    """A template stands for several: one for each value of its free slots, the commonest weighing most."""
    shares = [1 / rank for rank in range(1, max(map(len, lesson.values.values()), default=1) + 1)]
    for rank, share in enumerate(shares):
        free = {slot: seen[rank % len(seen)] for slot, seen in lesson.values.items()}
        weight = max(lesson.support, 1) * share / sum(shares)
        steps = []
        for step in lesson.steps:
            times = _TIMES.search(step)
            text = _lift(fill(plain_step(step), free), bound)
            steps.append(Taken(text, weight / 3 if step.endswith(IF_NEEDED) else weight, int(times[1]) if times else 1))
        # Looking up three records in a row is one step, as is trying two searches.
        runs = groupby(steps, key=lambda step: verb_of(step.text) if CALL.fullmatch(step.text) else id(step))
        yield [list(run)[-1] for _, run in runs]


def _lift(step: str, bound: Mapping[str, str]) -> str:
    letters = {value: letter for letter, value in reversed(list(bound.items()))}
    step = SLOT.sub(lambda old: f"{{{letters.get(old[0], old[1])}}}", step)
    for value in sorted(letters, key=len, reverse=True):
        if value.casefold() != "a" and not SLOT.fullmatch(value):
            step = phrase(value).sub(f"{{{letters[value]}}}", step)
    return _SLOT_INSTANCE.sub("", step)


def _times(column: Column) -> str:
    counts = sorted(column.steps.values(), key=lambda step: step.times)
    weight = 0.0
    usual = next(step.times for step in counts if (weight := weight + step.weight) >= column.weight / 2)
    return f" ({usual} times)" * (usual > 1)


def _call(column: Column) -> str:
    """An argument keeps its value if that is the task's, or if several episodes agree on it."""
    arguments: dict[str, Counter[str]] = defaultdict(Counter)
    for form, weight in column.forms.items():
        for name, value in _ARGUMENT.findall(form.partition("(")[2][:-1]):
            arguments[name][value] += weight
    parts = []
    for name, values in arguments.items():
        value, weight = values.most_common(1)[0]
        if value and weight >= AGREED * column.weight and (weight >= 3 or SLOT.search(value)):
            parts.append(f"{name}={value}")
        elif values.total() > column.weight / 2:
            parts.append(name)
    return f"{column.verb}({', '.join(parts)})"


def _command(column: Column, slots: "_FreeSlots") -> str:
    form, weight = _without_instances(column.forms).most_common(1)[0]
    if weight >= AGREED * column.weight:
        return form
    # A stray step that was lined up here must not cost the others the slots that they agree on.
    steps = column.steps
    for slot in dict.fromkeys(SLOT.findall(form)):
        having = {number: step for number, step in steps.items() if f"{{{slot}}}" in step.text}
        if sum(step.weight for step in having.values()) >= AGREED * column.weight:
            steps = having
    split = {number: _INSTANCE.sub(lambda at: f"\0{at[0][1:]}", step.text).split() for number, step in steps.items()}
    forms = list(split.values())
    if len({_INSTANCE.sub("", step.text) for step in steps.values()}) == 1:
        return _without_instances(Counter(step.text for step in steps.values())).most_common(1)[0][0]
    shortest = min(map(len, forms))
    start = min(_agreeing(forms), shortest - 1)
    end = min(_agreeing([form[::-1] for form in forms]), shortest - 1 - start)
    values = {
        number: steps[number]._replace(text=" ".join(form[start : len(form) - end]).replace("\0", " "))
        for number, form in split.items()
    }
    if not (letter := slots.letter_for(values)):
        return form
    return " ".join([*forms[0][:start], f"{{{letter}}}", *forms[0][len(forms[0]) - end :]]).replace("\0", " ")


def _agreeing(forms: Sequence[Sequence[str]]) -> int:
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*forms, strict=False)))


def _without_instances(forms: Mapping[str, float]) -> Counter[str]:
    """Forms that differ only in which one of a kind they name are one form, without the number."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for form in forms:
        kinds[_INSTANCE.sub("", form)].append(form)
    weights = {kind if len(each) > 1 else each[0]: sum(forms[form] for form in each) for kind, each in kinds.items()}
    return Counter(weights)


class _FreeSlots:
    """Two steps share a slot if the episodes mostly fill it alike, as with "go to {C}" and "take mug from {C}"."""

    def __init__(self, letters: Iterable[str]) -> None:
        self._letters = iter(letters)
        self._taken: dict[str, Mapping[int, Taken]] = {}

    def letter_for(self, values: Mapping[int, Taken]) -> str:
        for letter, earlier in reversed(self._taken.items()):
            both = [number for number in values if number in earlier]
            same = sum(values[number].weight for number in both if values[number].text == earlier[number].text)
            if both and same >= AGREED * sum(values[number].weight for number in both):
                return letter
        if letter := next(self._letters, ""):
            self._taken[letter] = values
        return letter

    def values(self) -> dict[str, tuple[str, ...]]:
        values = {}
        for letter, taken in self._taken.items():
            weights: dict[str, float] = defaultdict(float)
            for step in taken.values():
                weights[step.text] += step.weight
            values[letter] = tuple(value for value, _ in _without_instances(weights).most_common(MAX_VALUES))
        return values
