"""`forget`, reaching the space's recorded episodes in the same transaction. docs/audit.md gives the rules."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from memknack.audit import watched
from memknack.audit.insertions import ErasedReminders
from memknack.audit.quotes import DISTINCTIVE, WORD, Quotes, Where, size_of
from memknack.audit.sweeping import every_entry, forget_ids
from memknack.episodes import EpisodeReader, list_episodes
from memknack.episodes.erasing import erase_episode, erase_text
from memknack.memory import Author, Entry, Erasure, Event, Refused, Space
from memknack.memory.forget import WHAT_TO_FORGET
from memknack.memory.limits import check_text
from memknack.memory.log import NO_RULES, Draft
from memknack.memory.space import USER

_TEXT_ARGUMENTS = ("text", "old", "new", "query")
_LABEL = re.compile(r"^(?:\w+:|-|\d+\.) ")


@dataclass(frozen=True, slots=True, kw_only=True)
class Forgotten(Erasure):
    """Here `derived` and `copies` also take in the entries that quote the text among other words."""

    episodes: tuple[str, ...]  # the ids of the episodes that lost text
    reminders: ErasedReminders  # in the proxy's ledger


class _DryRun(Exception):
    """Rolls the forget back."""


def forget(
    space: Space,
    path: str | None = None,
    key: str | None = None,
    *,
    ids: Collection[int] = (),
    text: str | None = None,
    everything: bool = False,
    dry_run: bool = False,
    author: Author = USER,
) -> Forgotten:
    if text is not None:
        if path is not None or ids or everything:
            raise Refused(WHAT_TO_FORGET)
        if not isinstance(text, str) or size_of(check_text(text, "text")) < DISTINCTIVE:
            raise Refused(f"A text to forget has at least {DISTINCTIVE} bytes, or it would be found by chance.")
    span = space.traced("forget" + " everything" * everything, author)
    # The store scrubs its files when the outermost transaction commits.
    with span as done, suppress(_DryRun), space.store.transaction():
        if everything:
            erasure = space.forget(path, key, ids=ids, everything=True, author=author)
            episodes = list_episodes(space.store, space.name)
            for episode in () if dry_run else episodes:
                erase_episode(space.store, episode)
            reminders = watched.erase_all_copies(space, dry_run, author)
            forgotten = Forgotten(erasure.entries, (), erasure.events, (), episodes=(*episodes,), reminders=reminders)
        else:
            forgotten = _forget_part(space, path, key, _holding(space, text) if text else ids, text, dry_run, author)
        if dry_run:
            raise _DryRun
        done(Draft("forget", {}, author, NO_RULES, removed=[entry.id for entry in forgotten.entries]))
    return forgotten


def _forget_part(
    space: Space,
    path: str | None,
    key: str | None,
    ids: Collection[int],
    text: str | None,
    dry_run: bool,
    author: Author,
) -> Forgotten:
    plan = space.forget(path, key, ids=ids, text=text, dry_run=True, author=author)
    episodes = list_episodes(space.store, space.name)
    entries = {entry.id: entry for entry in plan.entries}
    named = entries.keys() - plan.derived
    while True:
        quoting = list(_quoting(space, entries))
        if not (derived := _written_after_reading(space, quoting, entries)):
            break
        entries |= {entry.id: entry for more in forget_ids(space, derived, author, True) for entry in more.entries}
    sought = [*entries.values(), *([Entry(0, "", None, text)] if text else ())]
    # Found first, since the forget erases the events that tell of them.
    traces = _Traces(space, sought, path, key) if episodes or watched.is_watched(space) else None

    events = space.forget(path, key, ids=ids, text=text, author=author).events
    events += sum(more.events for more in forget_ids(space, entries, author))
    records = _erase_own_records(space, episodes, sought, dry_run)
    changed = [
        episode
        for episode in episodes
        if episode in records
        or (
            traces
            and erase_text(space.store, episode, traces.everywhere.erase, traces.nearby, traces.steps[episode], dry_run)
        )
    ]
    reminders, reminded = ErasedReminders(), list[str]()
    if traces:
        reminders, reminded = watched.erase_copies(space, entries.values(), traces.everywhere, dry_run, author)
    return Forgotten(
        *(tuple(entries[id] for id in sorted(entries)), tuple(sorted(entries.keys() - named)), events),
        tuple(entry.id for entry in quoting),
        episodes=tuple(dict.fromkeys([*changed, *reminded])),
        reminders=reminders,
    )


def _erase_own_records(space: Space, episodes: Sequence[str], entries: Collection[Entry], dry_run: bool) -> set[str]:
    """A writer or a dreamer gives a lesson in parts, and may discuss it, so a record that holds one goes whole."""
    if not (records := set(episodes).difference(list_episodes(space.store, space.name, work_only=True))):
        return set()
    parts = {_LABEL.sub("", line) for entry in entries for line in entry.text.split("\n")}
    erase = Quotes(part for part in parts if size_of(part) >= DISTINCTIVE).erase
    holding = {record for record in records if erase_text(space.store, record, erase, erase, (), dry_run=True)}
    for record in () if dry_run else holding:
        erase_episode(space.store, record)
    return holding


def _holding(space: Space, text: str) -> list[int]:
    quotes = Quotes([text])
    return [entry.id for entry in every_entry(space) if any(quotes.spans(f"{entry.key or ''} {entry.text}"))]


def _quoting(space: Space, entries: Mapping[int, Entry]) -> Iterator[Entry]:
    """The space's other entries, live or not, that hold the text of these, or a phrase of their JSON."""
    texts = {entry.text for entry in entries.values() if entry.text.strip()}
    phrases = (value for text in texts for value in _json_values(text) if not _is_plain_word(value))
    quotes = Quotes(text for text in (*texts, *phrases) if size_of(text) >= DISTINCTIVE)
    for entry in every_entry(space) if texts else ():
        if entry.id not in entries and (entry.text in texts or any(quotes.spans(entry.text))):
            yield entry


def _written_after_reading(space: Space, quoting: Sequence[Entry], entries: Mapping[int, Entry]) -> set[int]:
    """A model names no sources. But if it read an entry and then wrote the same words, that is where they came from."""
    by_episode: dict[str, list[Entry]] = defaultdict(list)
    for entry in quoting:
        if entry.author.episode:
            by_episode[entry.author.episode].append(entry)
    derived: set[int] = set()
    for episode, written in by_episode.items():
        read: set[int] = set()
        since = 0
        for event in space.events(episode, until=written[-1].added):
            read.update(filter(entries.__contains__, event.read))
            since = since or (event.position if read else 0)
        quotes = Quotes(entries[id].text for id in read if size_of(entries[id].text) >= DISTINCTIVE)
        derived |= {entry.id for entry in written if entry.added > since and any(quotes.spans(entry.text))}
    return derived


def _is_plain_word(text: str) -> bool:
    return text.isascii() and text.isalpha()


def _json_values(text: str) -> Iterator[str]:
    """An agent that keeps JSON, as a LangGraph graph does, puts its strings in prompts without the rest."""
    try:
        left = [json.loads(text, strict=False)] if text.lstrip().startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return
    while left:
        if isinstance(value := left.pop(), dict | list):
            left += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10 ** (DISTINCTIVE - 1)):
            yield str(value)


def _is_declared(space: Space, path: str) -> bool:
    """Such a name is the scaffold's, and tells nothing. The handle that forgets may have no scaffold."""
    episodes = list_episodes(space.store, space.name)
    return path in space.policy.files or any(path in EpisodeReader(space.store, id).policy.files for id in episodes)


class _Traces:
    """What to look for in episodes. A text that could match by chance is sought only in `steps`."""

    def __init__(self, space: Space, entries: Sequence[Entry], path: str | None, key: str | None) -> None:
        self.steps: dict[str, set[int]] = defaultdict(set)
        self._texts: dict[Where, set[str]] = {"anywhere": set(), "word": set(), "alone": set()}
        for entry in entries:
            self._add_text(entry.text)
            self._add_name(entry.key)
            for value in _json_values(entry.text):
                (self._add_text if "\n" in value else self._add_name)(value)
        self._add_name(key)
        by_id = {entry.id: entry for entry in entries}
        names = set() if path is None or key is not None else {path}
        for event in space.events():
            arguments = event.arguments
            if event.operation == "rename" and not event.error:
                if {arguments.get("path"), arguments.get("new_path")} & names:
                    names |= {arguments["path"], arguments["new_path"]}
            else:
                aimed = path is not None and arguments.get("path") == path and key in (None, arguments.get("key"))
                self._follow(event, by_id, aimed)
        for name in names:
            if not _is_declared(space, name):
                self._add_name(name)
        self.everywhere = Quotes(self._texts["anywhere"])
        self._words, self._alone = Quotes(self._texts["word"], "word"), Quotes(self._texts["alone"], "alone")

    def nearby(self, text: str) -> str:
        return self._alone.erase(self._words.erase(text))

    def _follow(self, event: Event, entries: dict[int, Entry], aimed: bool) -> None:
        touched = entries.keys() & {*event.read, *event.added, *event.removed}
        if not (touched or aimed) or event.author.episode is None:
            return
        if (step := event.author.step) is not None:
            self.steps[event.author.episode] |= {step, step + 1}  # the next one shows the action and its result
        for name in _TEXT_ARGUMENTS:
            if not isinstance(value := event.arguments.get(name), str):
                continue
            if (event.error or event.held) and name != "query":  # it never became an entry
                self._add_text(value)
            elif any(value.lower() in entries[id].text.lower() for id in touched):
                self._texts["alone"].add(value)

    def _add_text(self, text: str) -> None:
        size = size_of(text)
        self._texts["anywhere" if size >= DISTINCTIVE else "word" if size >= WORD else "alone"].add(text)
        if "\n" in text:  # an episode stores a long text in pieces, cut at line ends
            for line in text.split("\n"):
                if any(map(str.isalnum, line)):
                    self._texts["anywhere" if size_of(line) >= DISTINCTIVE else "alone"].add(line)

    def _add_name(self, name: str | None) -> None:
        if name is not None:
            self._texts["alone" if _is_plain_word(name) or size_of(name) < DISTINCTIVE else "anywhere"].add(name)
