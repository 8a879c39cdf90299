"""The end of a space's log, for its owner to read."""

from memknack.audit.past import base_of
from memknack.episodes import find_episode, list_episodes
from memknack.memory import OPERATIONS, Event, Space, Store, check_path
from memknack.memory.log import HELD
from memknack.memory.schema import NUMBER

_PAGE = 1000
_READS = {name for name, operation in OPERATIONS.items() if not operation.writes}


def last_events(store: Store) -> dict[str, Event]:
    """Each space's last event, whose digest stands for its whole log."""
    return {name: (space := store.space(name)).event(space.position) for name in store.spaces()}


def latest_events(
    space: Space, limit: int, path: str | None = None, episode: str | None = None, changes: bool = False
) -> list[Event]:
    """The last `limit` events that match, or all for 0, oldest first."""
    ids = {entry.id for entry in space.history(path)} if path is not None else set()
    path = path and check_path(path)
    if episode is not None and list_episodes(space.store, space.name):
        episode = find_episode(space, episode)

    def matches(event: Event) -> bool:
        if changes and (event.error or event.operation in _READS):
            return False
        named = (event.arguments.get("path"), event.arguments.get("new_path"))
        return path is None or path in named or not ids.isdisjoint((*event.read, *event.added, *event.removed))

    found: list[Event] = []
    for end in range(space.position, 0, -_PAGE):
        found += filter(matches, reversed(list(space.events(episode, end - _PAGE, end))))
        if 0 < limit <= len(found):
            break
    return found[: limit or None][::-1]


def events_before(space: Space, position: int, limit: int, changes: bool = False, actor: str = "") -> list[Event]:
    """The latest first. `changes` leaves out reads and refusals, and `actor` is the start of a name."""
    base = base_of(space)
    only = f"AND (coalesce(added, removed) IS NOT NULL OR effects IS NOT NULL OR status = {HELD})" * changes
    sql = f"SELECT slot FROM events WHERE slot > ? AND slot < ? AND actor LIKE ? {only} ORDER BY slot DESC LIMIT ?"
    rows = space.store.execute(sql, (base, base + min(position, NUMBER), f"{actor}%", limit))
    return [space.event(slot - base) for (slot,) in rows]
