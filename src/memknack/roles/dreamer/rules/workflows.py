"""Workflows become one if their tasks are worded alike or, where tasks are free prose, if they end in one tool."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memknack.memory.words import STOP_WORDS
from memknack.roles.bank import SLOT, Lesson, plain_step
from memknack.roles.bank.actions import verb_of
from memknack.roles.dreamer.region import merged
from memknack.roles.dreamer.rules.steps import CALL, shared_steps
from memknack.roles.dreamer.rules.wording import families

MAX_KEYWORDS = 8
_BY_END, _KEYWORDS = "Tasks that end in ", "They were asked for with the words: "
_FILLERS = STOP_WORDS | {"help", "like", "need", "please", "thanks", "want"}
_PLAIN_WORD = re.compile(r"(?<![\w'’-])[^\W\d_]{3,}(?![\w'’-])")  # noqa: RUF001


def is_plain_workflow(lesson: Lesson) -> bool:
    """Whether it is in a form that the rules write, so that merging it loses no prose."""
    is_bare = not lesson.summary or (lesson.name.startswith(_BY_END) and lesson.summary.startswith(_KEYWORDS))
    return lesson.kind == "workflow" and is_bare and bool(lesson.steps) and not lesson.details


def merge_workflows(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    by_end: dict[str, list[Lesson]] = defaultdict(list)
    for lesson in lessons:
        if lesson.name.startswith(_BY_END):
            by_end[lesson.name.removeprefix(_BY_END)].append(lesson)
    for family in families([lesson for lesson in lessons if not lesson.name.startswith(_BY_END)]):
        group = [lesson for lesson, _ in family.members]
        steps, values = shared_steps(family.members, family.name) if len(group) > 1 else (group[0].steps, {})
        uses_tools = any(CALL.fullmatch(plain_step(step)) for lesson in group for step in lesson.steps)
        if uses_tools and not (SLOT.search(family.name) and any(map(SLOT.search, steps))):
            for lesson in group:
                by_end[verb_of(lesson.steps[-1])].append(lesson)
        elif len(group) > 1 and steps:
            yield merged(Lesson("workflow", family.name, steps=steps, values=values), group)
        else:
            yield from (merged(lesson, [lesson]) for lesson in group)
    everywhere = _keywords(lessons)
    for tool, group in by_end.items():
        first = group[0]
        if len(group) == 1 and first.support > 1:
            yield merged(first, group)
            continue
        steps, values = shared_steps([(lesson, {}) for lesson in group], "")
        if len(group) == 1:  # it is no pattern yet, so it keeps its task, and only loses the values of its one case
            yield merged(replace(first, steps=steps, values=values), group)
            continue
        counts = _keywords(group)
        # Often said in these tasks, and less so in the others.
        ranked = sorted(counts, key=lambda word: -(counts[word] ** 2) / everywhere[word])
        keywords = ", ".join([word for word in ranked if counts[word] > 1][:MAX_KEYWORDS])
        summary = keywords and _KEYWORDS + keywords
        yield merged(Lesson("workflow", _BY_END + tool, summary, steps=steps or (tool,), values=values), group)


def _keywords(lessons: Sequence[Lesson]) -> Counter[str]:
    """Capitalised words are left out, since they may be people's names."""
    counts: Counter[str] = Counter()
    for lesson in lessons:
        if lesson.name.startswith(_BY_END):
            words, weight = lesson.summary.removeprefix(_KEYWORDS), max(lesson.support // 3, min(lesson.support, 2))
        else:
            words, weight = lesson.name, 1
        plain = (word for word in _PLAIN_WORD.findall(words) if word == word.lower() and word not in _FILLERS)
        counts.update(dict.fromkeys(plain, max(weight, 1)))
    return counts
