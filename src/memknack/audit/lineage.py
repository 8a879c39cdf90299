"""What became of an entry: its other versions, what was made of it, and who read it."""

from collections.abc import Iterator
from dataclasses import dataclass

from memknack.audit.past import base_of
from memknack.memory import Entry, Space
from memknack.memory.schema import unpack

_PAGE = 5000


@dataclass(slots=True)
class Use:
    """The readings of an entry by one actor, in one episode or outside any."""

    episode: str | None
    actor: str
    first_step: int | None
    last_step: int | None = None
    time: float = 0.0  # of the last
    times: int = 0


def earlier_versions(space: Space, entry: Entry) -> Iterator[Entry]:
    """The latest first."""
    while entry.replaces:
        yield (entry := space.entry(entry.replaces))


def later_versions(space: Space, entry: Entry) -> Iterator[Entry]:
    while following := [each for each in successors(space, entry) if _is_version(each, entry)]:
        yield (entry := following[0])


def same_text_ids(space: Space, entry: Entry) -> Iterator[int]:
    """Its id, and those that it had before, since pinning a lesson or keeping it through a dream gives it a new one."""
    yield entry.id
    while len(entry.sources) == 1 and (source := space.entry(entry.sources[0])).text == entry.text:
        yield (entry := source).id


def successors(space: Space, entry: Entry) -> list[Entry]:
    """What the event that removed the entry put in its place: a new version, or the lessons of a dream."""
    if entry.removed is None:
        return []
    added = space.lookup(space.event(entry.removed).added).values()
    return [each for each in added if entry.id in (each.replaces, *each.sources)]


def _is_version(later: Entry, entry: Entry) -> bool:
    return later.replaces == entry.id or later.sources == (entry.id,)


def uses(space: Space, entry: Entry) -> list[Use]:
    """The latest first. Readings have no index, so this goes through the log for as long as the entry lived."""
    base, found = base_of(space), dict[tuple[str | None, str], Use]()
    last = entry.removed or space.position
    sql = """SELECT read, episode, actor, step, time FROM events
             WHERE slot > ? AND slot <= ? AND read IS NOT NULL ORDER BY slot"""
    for start in range(entry.added, last, _PAGE):
        for read, episode, actor, step, time in space.store.execute(
            sql, (base + start, base + min(start + _PAGE, last))
        ):
            if entry.id in unpack(read):
                use = found.setdefault((episode, actor), Use(episode, actor, step))
                use.last_step, use.time, use.times = step, time / 1e6, use.times + 1
    return sorted(found.values(), key=lambda use: -use.time)
