"""Erasing text for good, from the state, the history, the index and the log, which still verifies afterwards."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

from memknack.memory.change import Change
from memknack.memory.errors import NotFound, Refused
from memknack.memory.log import DONE, HELD, REFUSED, Draft, salted
from memknack.memory.runner import Runner
from memknack.memory.schema import NUMBER, pack, unpack
from memknack.memory.search import catch_up, purge_index
from memknack.memory.state import State
from memknack.memory.types import Author, Entry, Erasure
from memknack.memory.words import STOP_WORDS, terms

WHAT_TO_FORGET = "Say what to forget: a path (and perhaps a key), or ids, or a text, or everything=True."
_SHORTEST, _LONGEST = 8, 64


@dataclass(frozen=True, slots=True)
class Target:
    path: str | None = None
    key: str | None = None
    ids: Collection[int] = ()
    everything: bool = False
    text: str | None = None  # to be sought in the log, though no entry may hold it


def forget(runner: Runner, target: Target, author: Author, dry_run: bool) -> Erasure:
    runner.require_owner(author, "forget")
    with runner.database.transaction():
        head = runner.open()
        change = Change(runner.database, head, Draft("forget", {}, author, runner.rules), runner.policy)
        forgetting = _Forgetting(change, target)
        if not dry_run:
            forgetting.erase(change)
            runner.log.append(head, change.finish())
        runner.log.save(head)
        if not dry_run:
            catch_up(change)
            runner.declare()
    return forgetting.erasure


class _Texts:
    """Tells whether a string quotes any of many texts, in time that does not grow with their number."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.whole = set(texts)
        self._by_start: dict[str, set[str]] = defaultdict(set)
        self._lengths: set[int] = set()
        for text in self.whole:
            if len(text) >= _SHORTEST:  # a shorter one would be found by chance
                self._by_start[text[:_SHORTEST]].add(text[:_LONGEST])  # the log keeps only the start of a refused text
                self._lengths.add(min(len(text), _LONGEST))

    def within(self, value: str) -> bool:
        if value in self.whole:
            return True
        if len(self._by_start) < 50:
            starts = [start for start in self._by_start if start in value]
            if sum(len(self._by_start[start]) for start in starts) < 50:
                return any(text in value for start in starts for text in self._by_start[start])
        return any(
            value[at : at + length] in texts
            for at in range(len(value) - _SHORTEST + 1)
            if (texts := self._by_start.get(value[at : at + _SHORTEST]))
            for length in self._lengths
        )


class _Forgetting:
    """Works out all that must go, and then erases it."""

    def __init__(self, state: State, target: Target) -> None:
        path, key, everything = target.path, target.key, target.everything
        self._state = state
        self._everything = everything
        self._text = (target.text or "").casefold()
        self._range = (state.head.base, state.head.base + NUMBER)
        self._files: list[int] = []
        self._path = path if key is None else None
        self._row = (path, key) if key is not None else None
        if everything:
            sql = "SELECT DISTINCT file FROM files WHERE base = ?"
            self._files = [row[0] for row in state.database.execute(sql, (state.head.base,))]
            chosen = set(state.ids_ever_in(self._files))
        elif path is not None:
            files = self._files_at(path)
            self._files = files if key is None else []
            chosen = set(state.ids_ever_in(files, key))
        else:
            chosen = self._with_history(target.ids)
        derived = self._derived_from(chosen)
        entries = [entry for entry in state.entries_by_id(chosen | derived) if not entry.erased]
        self._ids = {entry.id for entry in entries}
        self._quotes = _Texts(entry.text for entry in entries)
        self._events = self._events_that_tell(entries)
        if not (entries or self._files or self._events or everything or self._text):
            raise NotFound(f"There is nothing to forget in {path}{'' if key is None else ' under that key'}.")
        copies = () if everything else self._copies()
        self.erasure = Erasure(tuple(entries), tuple(sorted(derived & self._ids)), len(self._events), copies)

    def _files_at(self, path: str) -> list[int]:
        """The file of this name, and those that were deleted under it. One that was renamed since is another's."""
        names = self._state.paths(self._state.files_ever_at(path))
        files = [file for file, name in names.items() if name == path]
        if names and not files:
            raise Refused(f"{path} was renamed to {names[max(names)]}. Forget it by that name.")
        return files

    def _with_history(self, ids: Collection[int]) -> set[int]:
        """The entries, their earlier versions, later ones that quote them, and removed twins in the same file."""
        state = self._state
        notes = state.notes_by_id(ids)
        if missing := set(ids).difference(note.id for note in notes):
            raise NotFound(f"There is no entry {min(missing)}, or it is forgotten already.")
        relatives = {entry.id: entry for entry in state.entries_by_id(state.ids_ever_in([n.file for n in notes]))}
        chosen = set(ids)
        for id in sorted(relatives, reverse=True):
            if id in chosen and (earlier := relatives[id].replaces):
                chosen.add(earlier)
        quotes, line = _Texts(note.text for note in notes), set(chosen)
        for id, entry in sorted(relatives.items()):
            if entry.replaces in line:
                line.add(id)
            if (id in line and quotes.within(entry.text)) or (
                entry.removed and entry.key is None and entry.text in quotes.whole
            ):
                chosen.add(id)
        return chosen

    def _derived_from(self, chosen: set[int]) -> set[int]:
        tainted = set(chosen)
        sql = "SELECT slot, sources FROM entries WHERE slot BETWEEN ? AND ? AND sources IS NOT NULL ORDER BY slot"
        for slot, sources in self._state.database.stream(sql, self._range):  # sources are older, so one pass will do
            if not tainted.isdisjoint(unpack(sources)):
                tainted.add(slot & NUMBER)
        return tainted - chosen

    def _copies(self) -> tuple[int, ...]:
        sql = "SELECT slot, text FROM entries WHERE slot BETWEEN ? AND ? AND text IS NOT NULL ORDER BY slot"
        rows = self._state.database.stream(sql, self._range)
        return tuple(s & NUMBER for s, text in rows if s & NUMBER not in self._ids and text in self._quotes.whole)

    def _events_that_tell(self, entries: list[Entry]) -> list[int]:
        database, ids = self._state.database, self._ids
        if self._everything:
            sql = "SELECT slot FROM events WHERE slot BETWEEN ? AND ? AND payload IS NOT NULL ORDER BY slot"
            return [slot for (slot,) in database.stream(sql, self._range)]
        paths = {path for (path,) in database.among("SELECT path FROM files WHERE file IN", self._files)}
        paths = (paths | {self._path}) - {None}
        homes = {entry.path for entry in entries}
        rows = {(entry.path, entry.key) for entry in entries if entry.key is not None} | {self._row}

        @cache
        def words() -> set[str]:
            return {word for entry in entries for word in terms(f"{entry.key or ''} {entry.text}")}

        def quotes(value: str) -> bool:
            return self._quotes.within(value) or bool(self._text and self._text in value.casefold())

        @lru_cache(maxsize=1024)  # all appends to one file have the same arguments, as their texts are kept apart
        def arguments_tell(operation: str, status: int, found_any: bool, payload: str) -> bool:
            arguments, *error = json.loads(payload)
            path = arguments.get("path")
            if (
                path in paths
                or arguments.get("new_path") in paths
                or (path, arguments.get("key")) in rows
                or (status == REFUSED and (path in homes or any(p in "".join(error) for p in paths)))
                or (status == HELD and not ids.isdisjoint(arguments.get("sources", ())))
                or any(
                    quotes(value)
                    for name, value in (*arguments.items(), *enumerate(error))
                    if isinstance(value, str) and (name not in ("path", "kind") or status != DONE)
                )
            ):
                return True
            if operation == "search" and (asked := set(terms(arguments.get("query", ""))) - STOP_WORDS):
                # Made of the text's own words, though it did not find the text.
                return asked <= words() or (not found_any and not asked.isdisjoint(words()))
            return False

        found = []
        for slot, operation, status, read, added, removed, text_of, payload in database.stream(
            """SELECT slot, operation, status, read, added, removed, text_of, payload FROM events
               WHERE slot BETWEEN ? AND ? AND payload IS NOT NULL ORDER BY slot""",
            self._range,
        ):
            if (
                text_of in ids
                or not ids.isdisjoint(unpack(added))
                # A cap also removes entries, but the write that met it says nothing about them.
                or (operation in ("replace", "delete", "edit") and not ids.isdisjoint(unpack(removed)))
                or (operation not in ("read", "tail") and not ids.isdisjoint(unpack(read)))
                or arguments_tell(operation, status, bool(read), payload)
            ):
                found.append(slot)
        return found

    def erase(self, change: Change) -> None:
        database, base = change.database, change.head.base
        live = change.notes_by_id(self._ids, live=True)
        purge_index(change, [note.id for note in live])
        change.remove_anywhere(live)
        for id in self._files:
            if file := change.find_by_id(id):
                change.close_file(file)

        slots = [base + id for id in sorted(self._ids)]
        rows = database.among("SELECT seal, text, key, slot FROM entries WHERE slot IN", slots)
        sql = "UPDATE entries SET seal = ?, key = NULL, text = NULL WHERE slot = ?"
        database.executemany(sql, ((salted(*row[:3]), row[3]) for row in rows))
        database.executemany("DELETE FROM vectors WHERE slot = ?", zip(slots))

        files = database.among("SELECT seal, path, slot FROM files WHERE path IS NOT NULL AND file IN", self._files)
        sql = "UPDATE files SET seal = ?, path = NULL WHERE slot = ?"
        database.executemany(sql, ((salted(seal, path), slot) for seal, path, slot in files))

        rows = database.among("SELECT seal, payload, slot FROM events WHERE slot IN", self._events)
        sql = "UPDATE events SET seal = ?, payload = NULL WHERE slot = ?"
        database.executemany(sql, ((salted(seal, payload), slot) for seal, payload, slot in rows))
        database.executemany("DELETE FROM pending WHERE slot = ?", zip(self._events))

        # The event names all that it erased, so that `verify` can tell an erasure from an attack.
        erased = {"entries": slots, "files": [row[2] for row in files], "events": self._events}
        change.effects["erased"] = {
            table: (pack([slot & NUMBER for slot in its_slots]) or b"").hex() for table, its_slots in erased.items()
        }
        change.head.forgot = change.position
        database.scrub_after_commit()
