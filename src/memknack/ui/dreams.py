"""Lessons, and what a dream did or would do to them."""

from collections.abc import Iterator, Sequence
from typing import Any

from memknack.memory import Event
from memknack.models import Usage
from memknack.roles.bank import Lesson, tokens_of
from memknack.roles.dreamer import Dream
from memknack.ui.entries import brief, counted, hanging
from memknack.ui.wording import spending

_MOST = 10


def lesson_data(lesson: Lesson) -> dict[str, Any]:
    fields = ("id", "kind", "name", "summary", "details", "steps", "values", "support", "episodes", "sources")
    return {name: getattr(lesson, name) for name in fields} | {"pinned": lesson.protected, "text": lesson.text()}


def lesson_lines(lessons: Sequence[Lesson], all_episodes: bool = False) -> Iterator[str]:
    for lesson in lessons:
        yield f"#{lesson.id}{' (pinned)' * lesson.protected} {hanging(lesson.text(links=not all_episodes))}"
        if all_episodes and lesson.episodes:
            yield f"    Episodes: {' '.join(lesson.episodes)}"
        yield ""
    yield f"{counted(len(lessons), 'lesson')}, about {counted(tokens_of(lessons), 'token')}."


def dream_data(dream: Dream, usage: Usage) -> dict[str, Any]:
    return {
        "tokens_before": dream.tokens_before,
        "tokens_after": dream.tokens_after,
        "episodes": dream.episodes,
        "applied": dream.applied,
        "position": dream.position,
        "removed": list(map(lesson_data, dream.removed)),
        "added": list(map(lesson_data, dream.added)),
        "lost": dream.lost,
        "problems": dream.problems,
        "waiting": dream.waiting,
        "refusal": dream.refusal or None,
        "spent": usage,
    }


def dream_lines(dream: Dream, usage: Usage, place: str) -> Iterator[str]:
    """`place` holds the options that lead a suggested command to this store and space."""
    if dream.episodes:
        yield f"The writer read {counted(dream.episodes, 'new episode')}."
    if dream.applied:
        yield from (f"  #{lesson.id} {_title(lesson)}" for lesson in dream.added[:_MOST])
        if len(dream.added) > _MOST:
            yield f"  and {len(dream.added) - _MOST:,} more"
        yield from _lost_lines(dream)
        yield f"Rewrote {_change(dream)}"
        yield f"`memknack lessons{place}` shows the bank, and `memknack dream --undo{place}` puts it back."
    elif dream.refusal:
        yield f"The dream was not applied: {dream.refusal}."
    elif dream.removed:
        yield from diff_lines(dream)
        yield "Nothing was changed."
    elif not dream.problems:
        size = f"{counted(len(dream.before), 'lesson')}, about {counted(dream.tokens_before, 'token')}"
        yield f"There is nothing new to dream about. The bank has {size}."
        if not (dream.before or dream.episodes):
            yield "Lessons come from episodes: record your agent's, or bring in transcripts with `memknack import`."
        elif not dream.episodes:
            yield "--all rewrites the whole bank, and --reread has a model write from old episodes too."
    if dream.waiting:
        yield f"Waiting for your approval: {counted(dream.waiting, 'lesson')}. See `memknack pending{place}`."
    yield from (f"problem: {problem}" for problem in dream.problems)
    if usage.calls:
        yield f"This command made {spending(usage)}."


def diff_lines(dream: Dream) -> Iterator[str]:
    """Each new lesson stands under those that it is made of. One that nothing is made of is shown in full."""
    old = {lesson.id: lesson for lesson in dream.removed}
    unchanged = 0
    for lesson in dream.added:
        sources = [old[id] for id in lesson.sources]
        if len(sources) == 1 and sources[0].text(links=False) == lesson.text(links=False):
            unchanged += 1
            continue
        for source in sources[:_MOST]:
            # What earlier dreams built is worth more than one episode's note, so all of it is shown.
            in_full = source.support > 1 or len(sources) == 1
            yield from _signed("-", f"#{source.id} {source.text() if in_full else _title(source)}")
        if len(sources) > _MOST:
            yield f"- and {len(sources) - _MOST:,} more"
        yield from _signed("+", lesson.text())
        yield ""
    used = {id for lesson in dream.added for id in lesson.sources}
    for lesson in dream.removed:
        if lesson.id not in used:
            yield from _signed("-", f"#{lesson.id} (dropped) {lesson.text()}")
            yield ""
    if unchanged:
        yield f"Kept as they are: {counted(unchanged, 'lesson')}."
    yield from _lost_lines(dream)
    yield f"This would rewrite {_change(dream)}"


def undone_data(event: Event, before: Sequence[Lesson], after: Sequence[Lesson]) -> dict[str, Any]:
    sizes = {"tokens_before": tokens_of(before), "tokens_after": tokens_of(after)}
    return sizes | {"position": event.position, "removed": event.removed, "restored": event.added}


def undone_lines(data: dict[str, Any], place: str) -> Iterator[str]:
    restored, removed = (counted(len(data[name]), "lesson") for name in ("restored", "removed"))
    yield f"Put {restored} back in place of {removed}. `memknack undo {data['position']}{place}` redoes the dream."


def _change(dream: Dream) -> str:
    sizes = f"about {dream.tokens_before:,} tokens before, and {dream.tokens_after:,} after"
    return f"{counted(len(dream.removed), 'lesson')} as {len(dream.added):,}. The bank: {sizes}."


def _lost_lines(dream: Dream) -> Iterator[str]:
    if dream.lost:
        yield "These values were in use, and no lesson holds them after this dream:"
        yield from (f"  {brief(lost.value)}  ({lost.reason}; see #{lost.lesson})" for lost in dream.lost[:_MOST])
        if len(dream.lost) > _MOST:
            yield f"  and {len(dream.lost) - _MOST:,} more, which --json lists"


def _title(lesson: Lesson) -> str:
    support = f" ({lesson.support} episodes)" if lesson.support > 1 else ""
    return f"{lesson.kind.capitalize()}: {brief(lesson.name, 110)}{support}"


def _signed(sign: str, text: str) -> Iterator[str]:
    first, *rest = text.splitlines()
    yield f"{sign} {first}"
    yield from (f"{sign}     {line}" for line in rest)
