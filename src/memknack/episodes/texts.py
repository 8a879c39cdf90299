"""Stores an episode's texts in pieces, so that what prompts repeat is stored once."""

import functools
import zlib
from collections import deque
from collections.abc import Callable

from memknack.memory import Store, redact

FORGOTTEN = "[forgotten]"
FORGOTTEN_PIECE = "0"

Convert = Callable[[str], str]

_WHOLE_BELOW_CHARS = 200
_LINES_PER_PIECE = 8  # on average
_REMEMBERED_CHARS = 2_000_000
_SHORTEST_SECRET = 6  # a shorter one, or a plain word, would be found by chance


def split_into_pieces(text: str) -> list[str]:
    """Cut after lines chosen by their content, so that a text which gains or loses lines keeps most of its pieces."""
    if len(text) < _WHOLE_BELOW_CHARS:
        return [text]
    pieces, start = [], 0
    lines = text.split("\n")
    for end, line in enumerate(lines, 1):
        if end == len(lines) or _ends_a_piece(line):
            pieces.append("\n".join(lines[start:end]))
            start = end
    return pieces


def _ends_a_piece(line: str) -> bool:
    return zlib.crc32(line.encode()) % _LINES_PER_PIECE == 0  # true of a blank line


def storable(text: str, redacts: bool) -> str:
    if not text.isascii():
        text = text.encode(errors="replace").decode()  # no store takes lone surrogates
    return redact(text) if redacts else text


def last_piece(store: Store, episode_number: int) -> int:
    """Where a writer goes on from. It differs from the writer's own after a rollback, or a forget of everything."""
    [(last,)] = store.execute("SELECT max(id) FROM episode_texts WHERE episode = ?", (episode_number,))
    return max(int(last or 0), 0)


class TextWriter:
    """Turns a text into a reference: the ids of its pieces. `unsaved` holds the pieces that are new."""

    def __init__(self, redacts: bool, last_id: int = 0) -> None:
        self.unsaved: list[tuple[int, str]] = []
        self.last_id = last_id
        self.cleaners: list[Convert] = []  # each new piece passes through them
        self.withholds = False  # whether new pieces give way to the mark
        self._redacts = redacts
        # Those that `labelled` found lately: a call that is spelled out in a reply may have no label there.
        self._secrets: deque[tuple[str, str]] = deque(maxlen=64)
        # Two generations: what is still in use moves to the young one, so a long episode needs bounded memory.
        self._young: dict[str, str] = {}
        self._old: dict[str, str] = {}
        self._young_chars = 0

    def reference(self, text: str) -> str:
        if not text:
            return ""
        if (known := self._known(text)) is not None:
            return known
        safe = text
        for secret, redacted in self._secrets:
            safe = safe.replace(secret, redacted)
        pieces = split_into_pieces(storable(safe, self._redacts))
        if self.withholds:
            return " ".join([self._known(piece) or FORGOTTEN_PIECE for piece in pieces])
        return self._remember(text, " ".join([self._known(piece) or self._add(piece) for piece in pieces]))

    def labelled(self, name: str, value: str) -> str:
        """The value, less any secret that is known only by the name beside it. The two are stored apart."""
        if self._redacts and len(value) < 1000:
            label = f'{name}="'
            if (redacted := redact(f'{label}{value}"')).startswith(label) and redacted.endswith('"'):
                kept = redacted[len(label) : -1]
                if kept != value and len(value) >= _SHORTEST_SECRET and not value.isalpha():
                    self._secrets.append((value, kept))
                return kept
        return value

    def save(self, store: Store, episode_number: int) -> None:
        if self.unsaved:
            rows = [(episode_number, *piece) for piece in self.unsaved]
            store.executemany("INSERT INTO episode_texts VALUES (?, ?, ?)", rows)
            self.unsaved = []

    def _known(self, text: str) -> str | None:
        reference = self._young.get(text)
        if reference is None and (reference := self._old.get(text)) is not None:
            self._remember(text, reference)
        return reference

    def _add(self, piece: str) -> str:
        kept = piece
        for clean in self.cleaners:
            kept = clean(kept)
        self.last_id += 1
        self.unsaved.append((self.last_id, kept))
        return self._remember(piece, str(self.last_id))

    def _remember(self, text: str, reference: str) -> str:
        self._young_chars += len(text) + 100  # a dictionary entry takes room too
        if self._young_chars > _REMEMBERED_CHARS:
            self._old, self._young, self._young_chars = self._young, {}, len(text)
        self._young[text] = reference
        return reference


class TextReader:
    """For one pass over an episode. Kept for longer, it would go on showing text that has been forgotten since."""

    def __init__(self, store: Store, episode_number: int) -> None:
        self._store = store
        self._episode = episode_number
        self._piece = functools.lru_cache(4096)(self._fetch)

    def text(self, reference: str) -> str:
        return "\n".join([self._piece(piece_id) for piece_id in reference.split()])

    def _fetch(self, piece_id: str) -> str:
        query = "SELECT text FROM episode_texts WHERE episode = ? AND id = ?"
        rows = self._store.execute(query, (self._episode, int(piece_id)))
        return str(rows[0][0]) if rows else FORGOTTEN
