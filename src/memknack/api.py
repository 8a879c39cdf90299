"""`Memory`, the front door: one space of one store."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from memknack.memory import Author, Entry, Event, FileInfo, Hit, Origin, Policy, Refused, Space, Store
from memknack.memory.location import Locatable

if TYPE_CHECKING:
    from memknack.audit.erasure import Forgotten
    from memknack.audit.plain import Side, Synced
    from memknack.audit.receipts import LaterAction, Receipt
    from memknack.memory.embeddings import Embedder
    from memknack.own_agent import Episode
    from memknack.roles.dreamer import Dream, Judge
    from memknack.scaffold import Scaffold


def usual_store() -> Locatable:
    from platformdirs import user_data_path

    return os.environ.get("MEMKNACK_STORE") or user_data_path("memknack", appauthor=False) / "memory.db"


class Memory:
    """Named text files that an agent reads and writes, with every operation logged.

    `path` is a file or a postgresql:// URL. By default it is the store that the commands use: MEMKNACK_STORE, or else
    memory.db in your data folder.
    `scaffold` is a built-in scaffold's name or a folder; `policy` gives a scaffold's rules for files and trust without
    the rest. With neither, nothing is merged or capped. `embeddings` adds search by meaning: True for the default
    local model, another's name or folder, or an embedder of your own. Without `durable`, writes are faster and still
    survive a crash of the process, but a power cut may take the latest.
    """

    def __init__(
        self,
        path: Locatable | None = None,
        space: str = "default",
        scaffold: str | os.PathLike[str] | None = None,
        *,
        policy: Policy | None = None,
        durable: bool = True,
        redact: bool = True,
        embeddings: "bool | str | os.PathLike[str] | Embedder" = False,
    ) -> None:
        if scaffold is not None and policy is not None:
            raise Refused("A scaffold has its own policy. Give a scaffold or a policy, not both.")
        self._scaffold: Scaffold | None = None
        if scaffold is not None:
            from memknack.scaffold import load_scaffold

            self._scaffold = load_scaffold(os.fspath(scaffold))
        if embeddings is True or isinstance(embeddings, str | os.PathLike):
            from memknack.memory.embeddings import LocalEmbedder

            embeddings = LocalEmbedder() if embeddings is True else LocalEmbedder(embeddings)
        store = Store(usual_store() if path is None else path, durable, redact=redact, embedder=embeddings or None)
        try:
            self._space = store.space(space, self._scaffold.policy if self._scaffold else policy)
            if self._scaffold:
                self._scaffold.install(self._space)
        except BaseException:
            store.close()
            raise
        user = Author()
        self._author: Callable[[], Author] = lambda: user
        self._owns_store = True

    @classmethod
    def _over(cls, space: Space, scaffold: "Scaffold | None", author: Callable[[], Author]) -> Self:
        """A Memory on a space that is already open. Closing it leaves the store open."""
        memory = cls.__new__(cls)
        memory._space, memory._scaffold, memory._author, memory._owns_store = space, scaffold, author, False
        return memory

    @property
    def space(self) -> Space:
        """For memknack's own packages. It is not public, and may change."""
        return self._space

    def _writer(self, origin: Origin | None) -> Author:
        return self._author() if origin is None else replace(self._author(), origin=origin)

    def append(
        self,
        path: str,
        text: str,
        *,
        origin: Origin | None = None,
        sources: Sequence[int] = (),
        ttl: float | None = None,
    ) -> int:
        """Adds an entry to a log, and returns its id.

        `origin` says how far to trust the text, `sources` are the ids of entries that it derives from, and `ttl` is
        the seconds until it expires.
        """
        event = self._space.append(path, text, author=self._writer(origin), sources=sources, ttl=ttl)
        return (event.added or event.read)[0]

    def upsert(
        self,
        path: str,
        key: str,
        text: str,
        *,
        origin: Origin | None = None,
        sources: Sequence[int] = (),
        ttl: float | None = None,
    ) -> None:
        """Sets a table's row. The value that it replaces becomes history."""
        self._space.upsert(path, key, text, author=self._writer(origin), sources=sources, ttl=ttl)

    def write(
        self,
        path: str,
        text: str,
        *,
        origin: Origin | None = None,
        sources: Sequence[int] = (),
        ttl: float | None = None,
    ) -> None:
        """Replaces a file's whole text."""
        self._space.write(path, text, author=self._writer(origin), sources=sources, ttl=ttl)

    def edit(self, id: int, text: str) -> None:
        """Replaces the text of the entry with this id."""
        self._space.edit(id, text, author=self._author())

    def apply(self, operation: str, /, **arguments: object) -> str:
        """Runs any operation that a model has, such as "rename" or "tail", and returns what the model would read."""
        return self._space.call(operation, arguments, self._author())

    def transaction(self) -> AbstractContextManager[None]:
        """The changes in its `with` block are made together, or not at all."""
        return self._space.store.transaction()

    def read(self, path: str, key: str | None = None) -> str:
        """A file's text, or one row's."""
        return self._space.read(path, key, author=self._author())

    def search(self, query: str, limit: int = 10, *, path: str | None = None) -> list[Hit]:
        """The best entries for any text, in all files or in one."""
        return self._space.search(query, limit, path=path, author=self._author())

    def files(self) -> list[FileInfo]:
        """The files of this space, with their kinds and sizes."""
        return self._space.files()

    def entries(self, path: str) -> list[Entry]:
        """A file's entries, each with its id, writer and origin."""
        return self._space.entries(path, author=self._author())

    def entry(self, id: int) -> Entry:
        """The entry with this id, even one that has been replaced or deleted."""
        return self._space.entry(id)

    def delete(self, path: str, key: str | None = None, *, text: str | None = None) -> None:
        """Deletes a row, the entry that holds this text, or else the whole file. It can be undone."""
        self._space.delete(path, key, text=text, author=self._author())

    def history(self, path: str, key: str | None = None) -> list[Entry]:
        """Every entry that the file, or one row of it, has held, oldest first."""
        return self._space.history(path, key)

    def log(self, after: int = 0) -> Iterator[Event]:
        """Every read and write after this position, oldest first."""
        return self._space.events(after=after)

    def snapshot(self, position: int) -> dict[str, list[Entry]]:
        """The files as they stood after the event at this position of the log."""
        return self._space.snapshot(position)

    def pending(self) -> list[Event]:
        """The changes that wait for approval."""
        return self._space.pending()

    def approve(self, position: int) -> Event:
        """Makes a change that was waiting."""
        return self._space.approve(position, author=self._author())

    def reject(self, position: int) -> Event:
        """Turns down a change that was waiting."""
        return self._space.reject(position, author=self._author())

    def undo(self, position: int | None = None) -> Event:
        """Reverses the change at this position of the log, or the latest that still stands."""
        return self._space.undo(position, author=self._author())

    def forget(
        self,
        path: str | None = None,
        key: str | None = None,
        *,
        ids: Collection[int] = (),
        text: str | None = None,
        everything: bool = False,
        dry_run: bool = False,
    ) -> "Forgotten":
        """Erases for good a file, a row, entries by id, all that holds a text, or the whole space.

        It goes from recorded episodes too, and what derives from it goes with it. `dry_run` only tells what would go.
        """
        from memknack.audit.erasure import forget

        return forget(
            self._space, path, key, ids=ids, text=text, everything=everything, dry_run=dry_run, author=self._author()
        )

    def receipt(self, episode: str | None = None, step: int | None = None) -> "Receipt":
        """What was read and written for one step's action or a whole episode, by default the latest."""
        from memknack.audit.receipts import receipt

        return receipt(self._space, episode, step, self._author())

    def actions_after(self, entry: int) -> "list[LaterAction]":
        """The actions that came after reading the entry with this id, in every episode that read it."""
        from memknack.audit.receipts import actions_after

        return actions_after(self._space, entry, self._author())

    def export(self, folder: str | os.PathLike[str]) -> list[str]:
        """Writes the space as a folder of Markdown, and returns the names of its files."""
        from memknack.audit.plain import export

        return export(self._space, folder, author=self._author())

    def sync(self, folder: str | os.PathLike[str], *, prefer: "Side | None" = None, dry_run: bool = False) -> "Synced":
        """Brings in the edits made in an exported folder, and then brings the folder up to date.

        A file with a conflict is left as it is and reported, unless `prefer` is "folder" or "store".
        """
        from memknack.audit.plain import sync

        return sync(self._space, folder, prefer, dry_run, self._author())

    def verify(self) -> None:
        """Raises `Tampered` if the log or the state was altered."""
        self._space.store.verify()

    def episode(
        self,
        task: str = "",
        *,
        memory_model: str | None = None,
        agent_model: str | None = None,
        learn: str | None = None,
        dream_every: int | None = None,
        watcher: str | None = None,
        watching: Mapping[str, object] | None = None,
    ) -> "Episode":
        """Begins one run of your own agent. `memory_model` keeps notes after each step, as the scaffold's log role.

        `agent_model` names the model behind your agent, for receipts. It is never called. With `learn`, which is
        "rules" or a model, the episode's lessons are written when it ends, and every `dream_every`th brings a dream.
        `watcher` answers `Episode.remind`, and `watching` changes its settings, as in {"log_only": True}.
        It is "rules" or a model, by default the settings file's, or else the rules.
        """
        from memknack.own_agent import Episode
        from memknack.roles.dreamer.unattended import Learning

        learning = Learning.asked_for(learn, dream_every, self._scaffold)
        return Episode._begin(self._space, self._scaffold, task, memory_model, agent_model, learning, watcher, watching)

    def lessons(self, task: str, tokens: int | None = None) -> str:
        """The bank's lessons for a task, as text for your prompt, within `tokens`: by default 1,500."""
        from memknack.roles.bank import Bank, Briefing

        bank = Bank(self._space, lambda: replace(self._author(), actor="recall"))
        return Briefing(bank, task, self._scaffold.spec.bank if self._scaffold else None).at(0, tokens=tokens)

    def dream(
        self,
        model: str | None = None,
        *,
        writer: str | None = None,
        judge: "Judge | None" = None,
        dry_run: bool = False,
    ) -> "Dream":
        """Writes the lessons of new episodes, and consolidates the bank. `undo` reverses the consolidation.

        `model` is both the dreamer and the writer, unless `writer` names another. `judge` is shown the proposed dream,
        and returns a reason to refuse it, or None. Without `model`, the settings file names both, or the rules do it.
        """
        from memknack.own_agent import run_apart

        return run_apart(self.adream(model, writer=writer, judge=judge, dry_run=dry_run))

    async def adream(
        self,
        model: str | None = None,
        *,
        writer: str | None = None,
        judge: "Judge | None" = None,
        dry_run: bool = False,
    ) -> "Dream":
        """`dream`, for an async loop."""
        from memknack.roles.bank import Bank
        from memknack.roles.dreamer import dream
        from memknack.roles.dreamer.unattended import cast

        async with cast(model, writer) as (dreamer, its_writer):
            bank = Bank(self._space)
            return await dream(bank, dreamer, self._scaffold, writer=its_writer, judge=judge, dry_run=dry_run)

    def close(self) -> None:
        if self._owns_store:
            self._space.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
