"""Writes the lessons of live episodes that have ended, off the agent's path."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from memknack.connect._failures import log_failure
from memknack.episodes import live
from memknack.memory import Space, Store
from memknack.roles.background import LoopThread
from memknack.roles.bank import Bank
from memknack.roles.dreamer.unattended import Learning
from memknack.roles.writer import Ledger, WriterFailed
from memknack.scaffold import Scaffold

UNWRITTEN = "an episode's lessons stay unwritten"


class Learner:
    """It takes the episodes of its `hosts`, in `space` or in all. One that fails is left for the next process.

    An episode with no outcome waits so many seconds as `hosts` gives, since one may yet come. The learner has a thread
    of its own, since a dream by rules does not yield.
    """

    def __init__(
        self,
        store: Store,
        learning: Learning,
        hosts: Mapping[str, float],
        space: str | None = None,
        scaffold: Scaffold | None = None,
    ) -> None:
        self.on_failure: Callable[[str, Exception], None] = lambda space, error: log_failure(UNWRITTEN, error)
        self._store, self._learning, self._hosts, self._space, self._scaffold = store, learning, hosts, space, scaffold
        self._failed: set[str] = set()
        self._in_turn, self._closing = asyncio.Lock(), asyncio.Event()
        self._thread = LoopThread("memknack lessons")

    def wake(self, impatient: bool = False) -> Future[None]:
        """If `impatient`, it waits for no outcome."""
        return self._thread.start(self._learn(impatient))

    def wake_every(self, seconds: float) -> None:
        """From now on, for the episodes that end in silence or get their outcome from another process."""

        async def keep_learning() -> None:
            closing = asyncio.create_task(self._closing.wait())
            while not closing.done():
                await self._learn(impatient=False)
                await asyncio.wait([closing], timeout=seconds)

        self._thread.start(keep_learning())

    def close(self, patience: float = math.inf) -> None:
        """Work that takes longer is cancelled, which ends any program that its model has started."""

        async def stop_waking() -> None:
            self._closing.set()

        self._thread.close(stop_waking(), patience)

    async def _learn(self, impatient: bool) -> None:
        async with self._in_turn:
            try:
                for name in [self._space] if self._space else self._spaces():
                    space = self._store.space(name, self._scaffold.policy if self._scaffold else None)
                    for episode in Ledger(space).unwritten():
                        if episode not in self._failed and self._is_due(episode, impatient):
                            await self._learn_from(space, episode)
            except Exception as error:  # the store is locked, say
                log_failure(UNWRITTEN, error)

    def _spaces(self) -> list[str]:
        rows = self._store.execute(f"SELECT DISTINCT space, host FROM {live.JOINED}")
        return sorted({space for space, host in rows if host in self._hosts})

    def _is_due(self, episode: str, impatient: bool) -> bool:
        rows = self._store.execute(f"SELECT host, score, seen FROM {live.JOINED} WHERE id = ?", (episode,))
        return any(
            host in self._hosts and (impatient or score is not None or seen <= time.time() - self._hosts[host])
            for host, score, seen in rows
        )

    async def _learn_from(self, space: Space, episode: str) -> None:
        try:
            before = Ledger(space).steps_read(episode)
            await self._learning.after(episode, Bank(space), self._scaffold)
            if Ledger(space).steps_read(episode) == before:
                raise WriterFailed("the model's answer held no usable lessons")
        except Exception as error:
            self._failed.add(episode)
            self.on_failure(space.name, error)
