"""The bank in a space of the store."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from memknack.memory import Author, Entry, Event, NotFound, Refused, Space
from memknack.memory.space import USER
from memknack.roles.bank.ledger import COMPONENT, FORMAT, require_tables
from memknack.roles.bank.lesson import Lesson
from memknack.roles.bank.shelf import RECALL_LIMIT, RECALL_TOKENS, Shelf

BANK_FILE = "bank/lessons.md"
WRITER, DREAMER, RECALL = "writer", "dreamer", "recall"

_Key = tuple[str, int, tuple[int, ...], bool]  # all that a lesson is read from


class Bank:
    """`reader` says in whose name a recall is logged: give an episode's, and its receipts show the lessons."""

    def __init__(self, space: Space, reader: Callable[[], Author] = lambda: Author(RECALL, "agent")) -> None:
        self.space = space
        self._reader = reader

    def entries(self) -> list[Entry]:
        self.space.store.has_tables(COMPONENT, FORMAT)  # which refuses a newer format
        try:
            return [entry for entry in self.space.entries(BANK_FILE) if entry.text.strip()]
        except NotFound:
            return []

    def lessons(self, ids: Sequence[int] | None = None) -> list[Lesson]:
        """Oldest first, each with all of its episodes, through any number of rewrites. `ids` may name replaced ones."""
        entries = [self.space.entry(id) for id in ids] if ids else self.entries()
        if strays := [entry.id for entry in entries if entry.path != BANK_FILE or entry.erased]:
            raise NotFound(f"The bank has no lesson {strays[0]}.")
        episodes = self._episodes_of(entries)
        return [replace(_lesson(entry), episodes=episodes[entry.id]) for entry in entries]

    def recall(
        self,
        query: str,
        tokens: int = RECALL_TOKENS,
        limit: int = RECALL_LIMIT,
        skip: Collection[Lesson] = (),
        pitfalls: int = 0,
    ) -> list[Lesson]:
        entries = self.entries()
        lessons = _shelf(tuple(map(_key, entries))).recall(query, tokens, limit, skip, pitfalls)
        if entries:
            self.space.note_read(BANK_FILE, [lesson.id for lesson in lessons], self._reader())
        return lessons

    def add(self, lessons: Sequence[Lesson], author: Author = USER) -> Event:
        """Their `id` and `sources` are ignored, so that lessons can be copied from another bank."""
        return self.exchange((), [replace(lesson, sources=()) for lesson in lessons], author)

    def exchange(self, old: Iterable[int], new: Sequence[Lesson], author: Author) -> Event:
        """One change, which fails whole if an old lesson has been edited or removed meanwhile."""
        self.create()
        return self.space.exchange(BANK_FILE, old, [(lesson.text(), lesson.sources) for lesson in new], author=author)

    def create(self) -> None:
        """The file is the product's own, so it is made even where a scaffold allows agents no new files."""
        require_tables(self.space.store)
        if not self.require_log():
            self.space.create(BANK_FILE, author=Author("scaffold"))

    def require_log(self) -> bool:
        """Whether the file exists. A `write` turns it into one text, and lessons added to that would run together."""
        file = next((file for file in self.space.files() if file.path == BANK_FILE), None)
        if file and file.kind != "log":
            raise Refused(
                f"{BANK_FILE} is a {file.kind}, and the bank must be a log, with an entry for each lesson. "
                "Undo the write that made it so, or rename the file, and add lessons with append."
            )
        return file is not None

    def pin(self, id: int, pinned: bool = True, user: Author = USER) -> Event:
        """A pinned lesson is the user's, and so no dream rewrites it. Pinning and unpinning give it a new id."""
        entry = next((entry for entry in self.entries() if entry.id == id), None)
        if entry is None:
            raise NotFound(f"The bank has no lesson {id}.")
        if is_protected(entry) == pinned:
            raise Refused(f"Lesson {id} is {'pinned already' if pinned else 'not pinned'}.")
        author = user if pinned else Author(user.actor.replace(user.role, WRITER, 1), "agent")
        return self.space.exchange(BANK_FILE, [id], [(entry.text, [id])], author=author)

    def drop(self, id: int) -> Event:
        if all(entry.id != id for entry in self.entries()):
            raise NotFound(f"The bank has no lesson {id}.")
        return self.space.remove([id])

    def originals(self, id: int) -> list[Lesson]:
        """The lessons that this one was made of, through any number of dreams, as they were first written."""
        known = self._with_ancestors([self.space.entry(id)], through=lambda entry: entry.author.actor == DREAMER)
        return [_lesson(entry) for entry in known.values() if entry.author.actor != DREAMER and not entry.erased]

    def _with_ancestors(self, entries: Sequence[Entry], through: Callable[[Entry], bool]) -> dict[int, Entry]:
        known: dict[int, Entry] = {}
        older = {entry.id: entry for entry in entries}
        while older:
            known |= older
            wanted = {id for entry in filter(through, older.values()) for id in entry.sources}
            older = self.space.lookup(wanted.difference(known))
        return known

    def _episodes_of(self, entries: Sequence[Entry]) -> dict[int, tuple[str, ...]]:
        known = self._with_ancestors(entries, through=lambda entry: True)
        episodes: dict[int, tuple[str, ...]] = {}
        for id in sorted(known):  # a source is older than what is made of it
            entry = known[id]
            own = _lesson(entry).episodes if entry.path == BANK_FILE else ()
            inherited = (episode for source in entry.sources for episode in episodes.get(source, ()))
            episodes[id] = tuple(dict.fromkeys((*own, *inherited)))
        return episodes


def is_protected(entry: Entry) -> bool:
    return entry.author.role not in (WRITER, DREAMER) or entry.author.origin == "user"


def _key(entry: Entry) -> _Key:
    return entry.text, entry.id, entry.sources, is_protected(entry)


def _lesson(entry: Entry) -> Lesson:
    return _parsed(_key(entry))


@lru_cache(maxsize=50_000)
def _parsed(key: _Key) -> Lesson:
    text, id, sources, protected = key
    return replace(Lesson.parse(text), id=id, sources=sources, protected=protected)


@lru_cache(maxsize=4)
def _shelf(keys: tuple[_Key, ...]) -> Shelf:
    return Shelf(map(_parsed, keys))
