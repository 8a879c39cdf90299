"""Erases what the watcher has copied: into its own space, and into the reminders of the proxy's ledger."""

import re
from collections.abc import Collection, Iterable

from memknack.audit.insertions import ErasedReminders, erase_ledger, erase_reminders
from memknack.audit.quotes import DISTINCTIVE, Quotes, size_of
from memknack.audit.sweeping import every_entry, forget_ids
from memknack.episodes import list_episodes
from memknack.episodes.erasing import erase_episode, erase_text
from memknack.memory import Author, Entry, Space
from memknack.memory.grants import WATCHERS

SUFFIX = WATCHERS
_LOG = "/decisions.md"  # each entry is a heading such as `sent [k2 l17]: why`, and then the reminder
_CITED_LESSON = re.compile(r"[\[ ]l(\d+)(?=[ \]])")


def is_watched(space: Space) -> bool:
    return space.name.endswith(WATCHERS) or space.name + WATCHERS in space.store.spaces()


def erase_all_copies(space: Space, dry_run: bool, author: Author) -> ErasedReminders:
    if own := _watchers(space):
        own.forget(everything=True, author=author)
        for episode in () if dry_run else list_episodes(space.store, own.name):
            erase_episode(space.store, episode)
    erased = erase_ledger(space)
    return erase_reminders(_watched(space), (), lambda _: True) if space.name.endswith(WATCHERS) else erased


def erase_copies(
    space: Space, entries: Collection[Entry], quotes: Quotes, dry_run: bool, author: Author
) -> tuple[ErasedReminders, list[str]]:
    """`entries` were forgotten in `space`, which may be a watcher's own, and `quotes` finds their text.

    Also returns the agent's episodes that had recorded one of the reminders.
    """
    store, ids = space.store, {entry.id for entry in entries}
    told = _reminders_in(entries)
    if own := _watchers(space):
        doomed = (entry for entry in every_entry(own) if any(quotes.spans(entry.text)) or _lessons(entry) & ids)
        told |= _reminders_in(_forget(own, doomed, author))
    reminders = Quotes(told)  # they may be paraphrases, and have copies of their own

    def erase(text: str) -> str:
        return reminders.erase(quotes.erase(text))

    if own and told:
        _forget(own, (entry for entry in every_entry(own) if any(reminders.spans(entry.text))), author)
    for episode in list_episodes(store, own.name) if own and not dry_run else ():
        erase_text(store, episode, erase, erase, ())
    if space.name.endswith(WATCHERS):
        space, ids = _watched(space), set()
    episodes = list_episodes(store, space.name) if told else []
    changed = [episode for episode in episodes if erase_text(store, episode, reminders.erase, erase, (), dry_run)]
    return erase_reminders(space, ids, lambda text: erase(text) != text), changed


def _watchers(space: Space) -> Space | None:
    name = space.name + WATCHERS
    return space.store.space(name) if name in space.store.spaces() else None


def _watched(space: Space) -> Space:
    return space.store.space(space.name.removesuffix(WATCHERS) or space.name)


def _forget(space: Space, entries: Iterable[Entry], author: Author) -> list[Entry]:
    return [
        entry for erasure in forget_ids(space, (entry.id for entry in entries), author) for entry in erasure.entries
    ]


def _lessons(entry: Entry) -> set[int]:
    heading = entry.text.partition(":")[0] if entry.path.endswith(_LOG) else ""
    return set(map(int, _CITED_LESSON.findall(heading)))


def _reminders_in(entries: Iterable[Entry]) -> set[str]:
    texts = (entry.text.partition("\n")[2] for entry in entries if entry.path.endswith(_LOG))
    return {text for text in texts if size_of(text) >= DISTINCTIVE}
