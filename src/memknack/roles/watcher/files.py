"""One conversation's files: the bank, the latest turns, and the log of decisions."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast, get_args

from memknack.episodes import EpisodeReader
from memknack.memory import Author, Entry, FileRule, NotFound, Origin, Policy, Space, redact
from memknack.memory.grants import WATCHERS
from memknack.roles.watcher.progress import Progress
from memknack.roles.watcher.reading import INSTRUCTIONS_WIDTH, WIDTH, cut
from memknack.roles.watcher.view import Edits, Kind, Note, Seen

WATCHER = "watcher"
MOST_NOTES, MOST_TURNS = 200, 64
_FILES: dict[Kind, str] = {
    **dict.fromkeys(("requirement", "rule", "fact"), "knowledge.md"),
    **dict.fromkeys(("failure", "attempt"), "attempts.md"),
}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,79}", re.ASCII)

Verdict = Literal["asleep", "woken", "silent", "drafted", "withheld", "sent", "logged", "capped", "error"]
_HEADING = re.compile(rf"({'|'.join(get_args(Verdict))})(?: ([0-9]{{1,9}}) tokens)?(?: \[(.*?)\])?: ?(.*)")


def watcher_space(space: str) -> str:
    return space + WATCHERS


@dataclass(frozen=True, slots=True)
class Logged:
    step: int
    verdict: Verdict
    why: str = ""
    text: str = ""  # of the reminder, if there was one
    cites: tuple[str, ...] = ()
    tokens: int = 0  # of a reminder that is sent, with its frame, at four characters a token


class Files:
    def __init__(self, space: Space, conversation: str) -> None:
        is_plain = _PLAIN_NAME.fullmatch(conversation) and redact(conversation) == conversation
        hashed = hashlib.sha256(conversation.encode(errors="surrogatepass")).hexdigest()
        self.folder = conversation if is_plain else f"_{hashed[:24]}"
        self._read: dict[str, list[Entry]] = {}  # by name; each step reads the same files, and changes little
        self._parsed: dict[tuple[int, float], Note] = {}
        name, store = watcher_space(space.name), space.store
        # Whoever may not read or change the memory may not do so here either.
        rights = {name: getattr(space.policy, name) for name in ("viewers", "editors", "exporters")}
        rights = {name: actors and actors | {WATCHER} for name, actors in rights.items()}
        self.space, self._notes, self._turns = (
            store.space(name, Policy(undeclared=FileRule(max_entries=most), **rights))
            for most in (None, MOST_NOTES, MOST_TURNS)
        )

    def card(self, name: str) -> str:
        return " ".join(entry.text for entry in self._entries(f"{name}.md"))

    def set_card(self, name: str, text: str, step: int, origin: Origin = "observed") -> None:
        line = cut(text, INSTRUCTIONS_WIDTH if name == "instructions" else WIDTH)
        if line and line != self.card(name):
            self.space.write(self._path(f"{name}.md"), line, author=_author(step, origin))

    def add_turn(self, text: str, step: int, sources: Sequence[int] = ()) -> int:
        return self._turns.append(self._path("turns.md"), text, author=_author(step), sources=sources).added[0]

    def turns(self, progress: Progress) -> tuple[Seen, ...]:
        return tuple(
            Seen(
                entry.author.step or 0, entry.text, entry.id <= progress.lost_through, entry.id <= progress.kept_through
            )
            for entry in self._entries("turns.md")
        )

    def notes(self) -> list[Note]:
        entries = (entry for name in dict.fromkeys(_FILES.values()) for entry in self._entries(name))
        self._parsed = {(e.id, e.time): self._parsed.get((e.id, e.time)) or _note(e) for e in entries}
        return list(self._parsed.values())

    def apply(self, edits: Edits, progress: Progress) -> None:
        for note in self.notes() if edits.deleted else ():
            if note.key in edits.deleted:
                self._notes.remove([note.id], author=_author(progress.step))
        for note in edits.saved:
            name, key = _FILES[note.kind], note.key
            if not key:
                key, progress.next_key = f"{name[0]}{progress.next_key}", progress.next_key + 1
            author = _author(note.step, "observed" if note.kind in ("requirement", "rule") else "untrusted")
            self._notes.upsert(self._path(name), key, f"{note.kind.capitalize()}: {note.text}", author=author)
        self.set_card("status", edits.status, progress.step, "untrusted")

    def log(self, decision: Logged, sources: Sequence[int] = ()) -> int:
        """`sources` are the entries that a reminder cites, so that forgetting one of them erases it too."""
        cites = f" [{' '.join(decision.cites)}]" if decision.cites else ""
        size = f" {decision.tokens} tokens" if decision.tokens else ""
        text = f"{decision.verdict}{size}{cites}: {cut(decision.why, WIDTH)}\n{decision.text}".strip()
        author = _author(decision.step)
        return self.space.append(self._path("decisions.md"), text, author=author, sources=sources).added[0]

    def logged(self, id: int) -> Logged | None:
        entry = self.space.lookup([id]).get(id)
        return _logged(entry) if entry and entry.removed is None else None

    def decisions(self) -> list[Logged]:
        return [decision for entry in self._entries("decisions.md") if (decision := _logged(entry))]

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def _entries(self, name: str) -> list[Entry]:
        with suppress(NotFound):
            self._read[name] = self.space.entries_again(self._path(name), self._read.get(name, ()))
            return self._read[name]
        return []


def decisions_beside(episode: EpisodeReader) -> list[Logged]:
    """Those of the watcher of an episode that was recorded here. Empty if it had no watcher."""
    return Files(episode.space, episode.info.id).decisions()


def _author(step: int, origin: Origin = "untrusted") -> Author:
    return Author(WATCHER, origin, step=step)


def _note(entry: Entry) -> Note:
    """A person may have edited it, and left its kind out."""
    kind, _, text = entry.text.partition(": ")
    if kind.lower() not in _FILES or not text.strip():
        kind, text = "fact", entry.text
    key = entry.key or f"e{entry.id}"
    return Note(key, cast(Kind, kind.lower()), " ".join(text.split()), entry.author.step or 0, entry.id)


def _logged(entry: Entry) -> Logged | None:
    first, _, text = entry.text.partition("\n")
    if not (heading := _HEADING.fullmatch(first)):
        return None
    verdict, tokens, cites, why = heading.groups("")
    return Logged(entry.author.step or 0, cast(Verdict, verdict), why, text, tuple(cites.split()), int(tokens or 0))
