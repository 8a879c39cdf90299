"""Which lessons a dream rewrites, and how a region too large for a model is split."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

from memknack.episodes.transcripts import Transcript
from memknack.errors import MemknackError
from memknack.roles.bank import Bank, Lesson, Shelf, tokens_of
from memknack.roles.bank.actions import verb_of
from memknack.roles.bank.stored import DREAMER, RECALL, WRITER

_RELATED = 2  # older lessons that each new one brings along
_NOT_AGENTS = ("user", "scaffold", WRITER, DREAMER)


@dataclass(frozen=True, slots=True)
class Region:
    lessons: Sequence[Lesson]
    others: Sequence[Lesson] = ()  # the rest of the bank, which can be read and not changed
    passed_over: frozenset[int] = frozenset()  # the ids of lessons that many episodes have gone without
    open_episode: Callable[[str], Transcript] | None = None
    originals: Callable[[int], Sequence[Lesson]] | None = None  # the writer's lessons behind the one with this id

    def __post_init__(self) -> None:
        if len({lesson.id for lesson in self.lessons}) < len(self.lessons):
            raise MemknackError("each lesson of a region needs an id of its own, for the new ones to name as sources")
        if any(lesson.protected for lesson in self.lessons):
            raise MemknackError("a pinned or user-written lesson cannot be in a region")


@dataclass(frozen=True, slots=True)
class Use:
    """What has happened to each lesson since it was last written."""

    new: frozenset[int] = frozenset()  # it has been through no dream
    recalled: Mapping[int, set[str | None]] = field(default_factory=dict)  # by which episodes
    passed_over: frozenset[int] = frozenset()

    @classmethod
    def of(cls, bank: Bank, revisit_after: int) -> "Use":
        entries = [entry for entry in bank.entries() if entry.author.role in (WRITER, DREAMER)]
        if not entries:
            return cls()
        ids = {entry.id for entry in entries}
        recalled: dict[int, set[str | None]] = defaultdict(set)
        occasions: dict[object, int] = {}  # where each episode, or each recall outside one, first asked for lessons
        for event in bank.space.events(after=min(entry.added for entry in entries)):
            if event.author.role in _NOT_AGENTS:
                continue
            if event.author.actor == RECALL:
                occasions.setdefault(event.author.episode or event.position, event.position)
            for id in ids.intersection(event.read):
                recalled[id].add(event.author.episode)
        asked = list(occasions.values())
        return cls(
            frozenset(entry.id for entry in entries if entry.author.role == WRITER),
            dict(recalled),
            frozenset(
                entry.id
                for entry in entries
                if entry.id not in recalled and len(asked) - bisect_right(asked, entry.added) >= revisit_after
            ),
        )

    def is_due(self, id: int) -> bool:
        return id in self.new or id in self.recalled or id in self.passed_over


def select(lessons: Sequence[Lesson], use: Use, everything: bool = False) -> Region:
    """The paper takes what was written or recalled. This adds what was long passed over, and what the new resembles."""
    free = [lesson for lesson in lessons if not lesson.protected]
    chosen = {lesson.id for lesson in free if everything or use.is_due(lesson.id)}
    older = Shelf(lesson for lesson in free if lesson.id not in chosen)
    for lesson in free:
        if lesson.id in use.new and older.lessons:
            # A task's wording finds its template, and the last step finds the workflow that ends the same way.
            for query in (lesson.name, *(step.partition("(")[0] for step in lesson.steps[-1:])):
                alike = (found.id for found in older.ranked(query) if found.kind == lesson.kind)
                chosen.update(islice(alike, _RELATED))
    return Region(
        [lesson for lesson in lessons if lesson.id in chosen],
        [lesson for lesson in lessons if lesson.id not in chosen],
        use.passed_over,
    )


def split(lessons: Iterable[Lesson], tokens: int) -> list[list[Lesson]]:
    """Parts of at most `tokens` each. Lessons that look alike stay together, if they fit in one part."""
    parts: list[list[Lesson]] = []
    room = 0
    for _, run in groupby(sorted(lessons, key=lambda lesson: (_topic(lesson), lesson.name)), key=_topic):
        alike = list(run)
        if room < tokens_of(alike) <= tokens:
            room = 0
        for lesson in alike:
            if (size := tokens_of([lesson])) > room:
                parts.append([])
                room = tokens
            parts[-1].append(lesson)
            room -= size
    return parts


def merged(lesson: Lesson, sources: Sequence[Lesson]) -> Lesson:
    """The lesson, as made of these sources: it has their episodes, and their support."""
    episodes = tuple(dict.fromkeys(episode for source in sources for episode in source.episodes))
    unnamed = sum(source.support - len(source.episodes) for source in sources)
    ids = tuple(source.id for source in sources)
    return replace(lesson, episodes=episodes, support=len(episodes) + unnamed, sources=ids, id=0)


def _topic(lesson: Lesson) -> tuple[str, ...]:
    if lesson.kind == "workflow":
        return lesson.kind, *map(verb_of, lesson.steps[-1:])
    return lesson.kind, *lesson.name.casefold().split()[:1]
