"""The live conversations of one process, and the thread on which they are recorded and watched."""

import asyncio
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from memknack.connect._failures import log_failure
from memknack.connect.live.outcomes import episode_id, report_outcome
from memknack.connect.live.session import News, Session
from memknack.episodes import live
from memknack.episodes.transcripts import Turn
from memknack.episodes.transcripts.joining import Part
from memknack.errors import MemknackError
from memknack.memory import Author, Space, Store
from memknack.models import Model
from memknack.roles.background import LoopThread
from memknack.roles.watcher import Reminder, Watcher
from memknack.scaffold import Scaffold, WatcherSpec
from memknack.scaffold.spec import changed_watcher

T = TypeVar("T")

IDLE_SECONDS = 1800.0
_PATIENCE, _PATIENCE_WHEN_BLOCKING = 2.0, 120.0
_CLOSING_SECONDS, _GIVING_WAY_SECONDS = 10.0, 0.1
_MOST_HELD = 256  # the others are picked up from the store when they go on
# An id has 48 bits, so a name that gives the id of another space's episode can be searched for.
_TAKEN = "this conversation's name gives an id that is taken; name it otherwise"


class Conversations:
    """`withhold` is the share of families that get no memory. `settings` are the watcher's."""

    def __init__(
        self,
        store: Store,
        model: Model | None = None,
        scaffold: Scaffold | None = None,
        *,
        withhold: float = 0.0,
        idle_seconds: float = IDLE_SECONDS,
        patience: float | None = None,
        seed: int | None = None,
        **settings: object,
    ) -> None:
        self.spec = changed_watcher((scaffold and scaffold.spec.watcher) or WatcherSpec(), settings)
        if not 0 <= withhold <= 1:
            raise MemknackError(f"the share to withhold memory from is between 0 and 1, such as 0.2, not {withhold:g}")
        if withhold and self.spec.log_only:
            raise MemknackError("a watcher that only logs sends nothing, so there is nothing to withhold")
        if not idle_seconds > 0:
            raise MemknackError("the silence that ends an episode must be longer than 0")
        self.store, self._withhold, self.idle_seconds = store, withhold, idle_seconds
        self.failure: Exception | None = None
        self.may_write = threading.Event()  # another connection to the store clears it, to go first
        self.may_write.set()
        self._blocking = bool(model and self.spec.blocking)
        self.patience = patience or (_PATIENCE_WHEN_BLOCKING if self._blocking else _PATIENCE)
        self._model, self._scaffold, self._settings = model, scaffold, settings
        self._draw = random.Random(seed).random
        self._sessions: dict[str, Session] = {}  # the least lately used first
        live.require_tables(store)
        self._thread = LoopThread("memknack conversations")
        self._sweeping = self._thread.start(self._sweep())

    def get(
        self,
        key: str,
        *,
        space: str = "default",
        host: str = "live",
        family: str | None = None,
        token_name: str | None = None,
    ) -> "Conversation":
        """`host` becomes the episode's format."""
        kin = episode_id(space, key if family is None else family)
        return Conversation(self, space, episode_id(space, key), host, kin, {}, token_name)

    def report(self, space: str, episode: str, score: float | bool, author: Author | None = None) -> Future[str]:
        """As `report_outcome`, once all news has been saved."""
        return self.submit(lambda: report_outcome(self.store.space(space), episode, score, author))

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Runs on the conversations' thread, after the saving that is under way."""

        async def run() -> T:
            for session in [session for session in self._sessions.values() if session.is_behind]:
                async with session.in_turn:
                    pass
            return work()

        return self._thread.start(run())

    def fail(self, error: Exception, effect: str = "the agent goes on without the watcher") -> None:
        self.failure = error
        log_failure(effect, error)

    def close(self, end: bool = True) -> None:
        self._sweeping.cancel()
        self._thread.close(after=self._close(end))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _with(self, talk: "Conversation", work: Callable[[Session], Awaitable[T]]) -> Future[T | None]:
        """Runs after what was asked of this conversation before. The result of a failure is None."""

        async def run() -> T | None:
            try:
                self.may_write.wait(_GIVING_WAY_SECONDS)
                session = self._session(talk)
                async with session.in_turn:
                    return await work(session)
            except Exception as error:
                self.fail(error)
                return None

        return self._thread.start(run())

    def _session(self, talk: "Conversation") -> Session:
        if (held := self._sessions.get(talk.episode)) and held.space.name != talk.space:
            raise MemknackError(_TAKEN)
        session = self._sessions.pop(talk.episode, None) or self._open(talk)
        session.go_on_by(talk.token_name, talk.host)
        self._sessions[talk.episode], session.used = session, time.monotonic()
        if len(self._sessions) > _MOST_HELD:
            self._thread.start(self._drop(next(iter(self._sessions))))
        return session

    def _open(self, talk: "Conversation") -> Session:
        space = self.store.space(talk.space, self._scaffold.policy if self._scaffold else None)
        with self.store.unsynced_transaction():
            live.begin(space, talk.episode, talk.host, talk.kin, talk.labels, self._withhold, self._draw)
            if not self.store.execute("SELECT 1 FROM episodes WHERE id = ? AND space = ?", (talk.episode, space.name)):
                raise MemknackError(_TAKEN)
            record = live.LiveRecord(space, talk.episode)
        settings: dict[str, Any] = {**self._settings, "loop": self._thread.loop, "episode": talk.episode}
        watcher = None if record.withheld else Watcher(space, talk.episode, self._model, self._scaffold, **settings)
        return Session(space, talk.episode, record, watcher, self.fail)

    async def _drop(self, episode: str, end: bool = False) -> None:
        if session := self._sessions.pop(episode, None):
            try:
                await session.close(_CLOSING_SECONDS)
                async with session.in_turn:
                    if end:
                        session.finish()
            except Exception as error:
                self.fail(error)

    async def _sweep(self) -> None:
        """Ends the episodes that have fallen silent, those that a killed process left among them."""
        while True:
            try:
                for space, episode in live.silent_since(self.store, time.time() - self.idle_seconds):
                    with self.store.unsynced_transaction():
                        live.LiveRecord(self.store.space(space), episode).finish()
            except MemknackError as error:
                self.fail(error)
            for episode, session in list(self._sessions.items()):
                if session.used < time.monotonic() - self.idle_seconds:
                    await self._drop(episode)
            await asyncio.sleep(min(self.idle_seconds / 4, 30))

    async def _close(self, end: bool) -> None:
        await asyncio.gather(*(self._drop(episode, end) for episode in list(self._sessions)))
        if self._model:
            await self._model.close()


@dataclass(frozen=True, slots=True)
class Conversation:
    """A handle, which holds no state. `kin` is a family, or an episode whose family this one joins."""

    conversations: Conversations
    space: str
    episode: str
    host: str
    kin: str
    labels: Mapping[str, str]  # the episode's details, which are short and hold no free text
    token_name: str | None = None  # of the server's token by which it comes

    def observe(
        self, turns: Iterable[Part], *, speak: bool = True, compacted: bool = False, token: str = ""
    ) -> Reminder | None:
        owner, news = self.conversations, News(list(turns), token, compacted, speak)
        deadline = time.monotonic() + owner.patience
        return self._wait(owner._with(self, lambda session: session.observe(news, deadline, owner._blocking)))

    async def aobserve(
        self, turns: Iterable[Part], *, speak: bool = True, compacted: bool = False, token: str = ""
    ) -> Reminder | None:
        """News that is sure to bring no reminder is saved only once the host is under way again."""
        owner, news, answer = self.conversations, News(list(turns), token, compacted, speak), Future[Reminder | None]()
        deadline = time.monotonic() + owner.patience

        async def observe(session: Session) -> Reminder | None:
            if not (speak and session.is_quiet(news)):
                return await session.observe(news, deadline, owner._blocking)
            answer.set_result(None)
            await session.pass_over(news)
            return None

        def finished(work: Future[Reminder | None]) -> None:
            if not answer.done():
                answer.set_result(work.result())

        owner._with(self, observe).add_done_callback(finished)
        with suppress(TimeoutError):
            async with asyncio.timeout(owner.patience):
                return await asyncio.shield(asyncio.wrap_future(answer))  # the turns are still to be recorded
        self._give_up()
        return None

    def show(self, compose: Callable[[Space, Author], str]) -> str:
        """`compose` reads memory as the author given. Its text is recorded as told to the agent."""
        return self._wait(self._do(lambda session: session.show(compose))) or ""

    def replied(self, turn: Turn) -> None:
        self._do(lambda session: session.replied(turn))

    def end(self) -> Future[None]:
        return self._do(Session.finish)

    def _do(self, work: Callable[[Session], T]) -> Future[T | None]:
        async def run(session: Session) -> T:
            return work(session)

        return self.conversations._with(self, run)

    def _wait(self, work: Future[T | None]) -> T | None:
        with suppress(TimeoutError):
            return work.result(self.conversations.patience)
        self._give_up()
        return None

    def _give_up(self) -> None:
        self.conversations.fail(TimeoutError(f"it gave no answer in {self.conversations.patience:g} s"))
