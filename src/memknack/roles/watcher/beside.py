"""The watcher beside an episode that is recorded here: our agent's, or that of the user's own loop."""

import asyncio
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from memknack.episodes import Decision, EpisodeReader
from memknack.episodes.transcripts import ACT, Call, Turn, from_messages, looks_failed
from memknack.errors import MemknackError
from memknack.memory import redact
from memknack.models import Model
from memknack.roles.background import in_background
from memknack.roles.notebook import Notebook
from memknack.roles.watcher.phases import WatcherFailed
from memknack.roles.watcher.reminder import Reminder
from memknack.roles.watcher.watcher import Watcher


class Beside:
    """`loop` is the one on which the model runs.

    In a measured run the watcher is `paced`: what its model begins at one step is finished by the next. So a result
    does not depend on how fast the model answered.
    """

    def __init__(
        self,
        notebook: Notebook,
        model: Model | None,
        loop: asyncio.AbstractEventLoop | None,
        *,
        paced: bool,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.id = id = notebook.recorder.id
        self.watcher = Watcher(
            notebook.space,
            id,
            model,
            notebook.scaffold,
            episode=id,
            record=self,
            loop=loop,
            seed=seed,
            **settings or {},
        )
        self.lock = threading.Lock()  # for whoever moves the notebook on from another thread
        self._notebook = notebook
        self._model = model
        self._loop = loop
        self._paced = paced
        self._told_through: int | None = None  # the step whose observation the watcher saw last
        self._follows_messages = False

    def add_decision(self, decision: Decision) -> None:
        """A list of messages may hold more steps than the record does."""
        self._notebook.recorder.add_decision(replace(decision, step=min(decision.step, self._notebook.step)))

    def remind(self, messages: Iterable[Any] | None = None) -> str:
        if self._paced:
            self.watcher.wait()
            self._check()
        with self.lock:
            self._tell(messages)
        return self._text(self.watcher.remind())

    async def aremind(self, messages: Iterable[Any] | None = None) -> str:
        if self._paced:
            await self.finish()
        with self.lock:
            self._tell(messages)
        return self._text(await self.watcher.aremind())

    async def finish(self) -> None:
        await self.watcher.settle()
        self._check()

    async def abandon(self) -> None:
        await asyncio.wrap_future(in_background(self.watcher.stop(), self._loop))

    def close(self, abandon: bool) -> None:
        """For a host that is not on the model's loop, and has no more use for the model."""
        if self._model:
            try:
                if not abandon:
                    self.watcher.wait()
            finally:
                in_background(self.watcher.stop(), self._loop).result()
                in_background(self._model.close(), self._loop).result()

    def warn(self) -> None:
        if failure := self._take_failure():
            cause = redact(str(failure) or repr(failure))
            warnings.warn(f"memknack: the agent goes on without the watcher: {cause}", RuntimeWarning, stacklevel=1)

    def _check(self) -> None:
        """In a run, a model that answers badly is part of what is measured. One that cannot answer is not."""
        if not self._paced:
            self.warn()
        elif (failure := self._take_failure()) and not isinstance(failure, WatcherFailed):
            raise failure

    def _take_failure(self) -> Exception | None:
        failure, self.watcher.failure = self.watcher.failure, None
        return failure

    def _text(self, reminder: Reminder | None) -> str:
        self._check()
        if reminder is None:
            return ""
        self._notebook.reminder = reminder.text
        return reminder.text

    def _tell(self, messages: Iterable[Any] | None) -> None:
        if self._follows_messages if messages is None else self._told_through is not None:
            raise MemknackError("give remind() the messages at every call of an episode, or at none")
        if messages is not None:
            self.watcher.follow(_turns_of(messages))
            self._follows_messages = True
        elif self._told_through != self._notebook.step:
            self.watcher.see(list(self._news()))
            self._told_through = self._notebook.step

    def _news(self) -> Iterator[Turn]:
        """Read from the record, so that an agent that never asks pays nothing."""
        notebook = self._notebook
        steps = list(EpisodeReader(notebook.space.store, self.id).steps(self._told_through or 0))
        if self._told_through is None:
            yield Turn("user", notebook.task)
            if (first := steps[0].observation if steps else notebook.observation) != notebook.task:
                yield Turn("tool", first)
        for step, following in pairwise([*steps, None]):
            assert step is not None
            result = following.observation if following else notebook.observation
            yield Turn("agent", "", (Call(ACT, {"action": step.action}, result, step.invalid or looks_failed(result)),))


def _turns_of(messages: Iterable[Any]) -> list[Turn]:
    """Messages that cannot be read would look like an agent that needs no reminder."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise MemknackError(f"remind() takes a list of OpenAI or Anthropic messages, not {messages!r:.80}")
    reasons: list[str] = []
    if not (turns := list(from_messages(messages, reasons.append))) and reasons:
        raise MemknackError(f"remind() can read none of these messages: {reasons[0]}")
    return turns
