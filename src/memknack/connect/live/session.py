"""One live conversation, as the thread of `Conversations` holds it: its record, and its watcher."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from memknack.episodes.live import LiveRecord
from memknack.episodes.transcripts import Turn
from memknack.episodes.transcripts.joining import Fragment, Part, join
from memknack.errors import MemknackError
from memknack.memory import Author, Space
from memknack.memory.grants import actor_for
from memknack.roles.watcher import Reminder, Watcher

_HEAD_START_SECONDS = 0.01  # for the host, with which saving would compete for the interpreter and the store


@dataclass(frozen=True, slots=True)
class News:
    parts: Sequence[Part]
    token: str
    compacted: bool
    speak: bool


class Session:
    """`watcher` is None where memory is withheld, so that those episodes cost no model call either."""

    def __init__(
        self, space: Space, episode: str, record: LiveRecord, watcher: Watcher | None, fail: Callable[[Exception], None]
    ) -> None:
        self.in_turn = asyncio.Lock()
        self.is_behind = False  # whether news waits to be saved
        self.used = time.monotonic()
        self.space, self._episode, self._record, self._watcher, self._fail = space, episode, record, watcher, fail
        self._token_name: str | None = None
        # A wait for the disk at every step would be most of what watching costs the agent.
        self._saving = space.store.unsynced_transaction

    def go_on_by(self, token_name: str | None, host: str) -> None:
        """The log tells by whose token a conversation came."""
        if token_name and token_name != self._token_name:
            author = Author(actor_for("agent", token_name), "agent", self._episode)
            self.space.note("conversation", {"host": host}, author)
        self._token_name = token_name

    async def observe(self, news: News, deadline: float, blocking: bool) -> Reminder | None:
        """After the `deadline` the host has gone on without an answer, so nothing is spent on giving one."""
        watcher, reminder = self._watcher, None
        with self._saving():
            turns = self._add(news)
            if watcher is None:
                return None
            try:
                if news.compacted:
                    watcher.compacted()
                watcher.see(turns)
                if not (news.speak and time.monotonic() < deadline):
                    return None
                if not blocking and (reminder := watcher.remind()):
                    self._note(reminder.text)
            except Exception as error:  # the record is kept all the same
                self._fail(error)
                return None
        if blocking and (reminder := await watcher.aremind()):
            if time.monotonic() > deadline:
                raise TimeoutError("the watcher's reminder came too late to be sent")
            with self._saving():
                self._note(reminder.text)
        self._tell_of_failure()
        return reminder

    def is_quiet(self, news: News) -> bool:
        """Whether the news is sure to bring no reminder, so that the host need not wait while it is saved."""
        if news.compacted or not (news.parts and _is_agents(news.parts[0]) and self._record.is_running):
            return False
        with suppress(MemknackError):  # `observe` will meet it again, and keep the record all the same
            return self._watcher is None or self._watcher.foresees_silence(list(join(news.parts)))
        return False

    async def pass_over(self, news: News) -> None:
        self.is_behind = True
        await asyncio.sleep(_HEAD_START_SECONDS)
        self.is_behind = False
        with self._keeping_end():
            turns = self._add(news)
            try:
                if turns and self._watcher:
                    self._watcher.pass_over(turns)
            except Exception as error:  # the record is kept all the same
                self._fail(error)

    def show(self, compose: Callable[[Space, Author], str]) -> str:
        if self._watcher is None or self._watcher.spec.log_only:
            return ""
        author = Author(actor_for("hook", self._token_name), "agent", self._episode, self._watcher.step)
        if text := compose(self.space, author):
            with self._saving():
                self._note(text)
        return text

    def replied(self, turn: Turn) -> None:
        with self._keeping_end():
            self._record.take_pending()
            self._record.add([turn], pending=True)

    def finish(self) -> None:
        with self.space.store.transaction():
            self._record.finish()

    async def close(self, patience: float) -> None:
        if watcher := self._watcher:
            try:
                await asyncio.wait_for(watcher.settle(), patience)
            except TimeoutError:
                watcher.cancel()
            watcher.close()
            self._tell_of_failure()

    @contextmanager
    def _keeping_end(self) -> Iterator[None]:
        """For what is saved after the host has gone on, by when the outcome may have been reported."""
        with self._saving():
            had_ended = not self._record.is_running
            yield
            if had_ended:
                self._record.finish()

    def _add(self, news: News) -> list[Turn]:
        if self._record.is_repeat(news.token) or not (parts := news.parts):
            return []
        pending = self._record.take_pending()
        is_repeated = _is_agents(parts[0])
        turns = list(join([pending, *parts] if pending and not is_repeated else parts))
        if pending and is_repeated:  # the agent's own copy lacks what only the provider's answer tells
            told = {name: getattr(pending, name) for name in ("time", "model", "input_tokens", "output_tokens")}
            turns[0] = replace(turns[0], thinking=turns[0].thinking or pending.thinking, **told)
        self._record.add(turns)
        return turns

    def _note(self, text: str) -> None:
        """Records what the agent was told."""
        pending = self._record.take_pending()
        self._record.add([Turn("system", text), *filter(None, [pending])], pending=pending is not None, ours=True)

    def _tell_of_failure(self) -> None:
        if self._watcher and (failure := self._watcher.failure):
            self._watcher.failure = None
            self._fail(failure)


def _is_agents(part: Part) -> bool:
    turn = part.turn if isinstance(part, Fragment) else part
    return isinstance(turn, Turn) and turn.source == "agent"
