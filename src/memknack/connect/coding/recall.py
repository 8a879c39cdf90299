"""What one agent is shown of its project's memory. Nothing is shown twice while it is in the agent's view."""

from memknack.connect.coding.notes import Row, Shown, fitting, framed, notes_to_show, unseen, wording
from memknack.memory import Author, Hit, Space

_MATCHES, _MATCHES_BYTES, _QUERY_CHARS = 3, 2000, 2000


class Recall:
    """Each public method is a `compose` for `Conversation.show`."""

    def __init__(self) -> None:
        self._in_view: set[object] = set()

    def notes(self, space: Space, author: Author) -> str:
        with space.store.unsynced_transaction():
            rows, footer = notes_to_show(space.store.execute, space.name)
        return self._read(unseen(rows, self._in_view), footer, space, author)

    def shown_by_hook(self, shown: Shown, space: Space, author: Author) -> str:
        entries = space.lookup(id for ids in shown.values() for id in ids)
        kept = (entries[id] for ids in shown.values() for id in ids if id in entries and not entries[id].erased)
        rows: list[Row] = [(entry.path, entry.id, entry.author.origin, entry.key, entry.text) for entry in kept]
        return self._read(rows, "", space, author)

    def matches(self, prompt: str, space: Space, author: Author) -> str:
        rows: list[Row] = []

        def choose(hits: list[Hit]) -> list[int]:
            best = ((hit.path, hit.id, hit.origin, hit.key, hit.text) for hit in hits)
            rows[:] = fitting(unseen(best, self._in_view), _MATCHES_BYTES)
            return [row[1] for row in rows]

        if any(map(str.isalnum, query := prompt[:_QUERY_CHARS])):
            space.search(query, _MATCHES, author=author, shown=choose)
        self._in_view.update(map(wording, rows))
        return framed(rows)[0]

    def _read(self, rows: list[Row], footer: str, space: Space, author: Author) -> str:
        text, shown = framed(rows, footer)
        for path, ids in shown.items():
            space.note_read(path, ids, author)
        self._in_view.update(map(wording, rows))
        return text
