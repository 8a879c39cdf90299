"""What the frameworks' adapters share. Each words its messages as items of the Responses API, and the proxy's follower
does the rest: it tells conversations apart, and puts each earlier reminder back in its place."""

import asyncio
import json
from collections.abc import Awaitable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from memknack.api import Memory
from memknack.connect.live import Conversations, Learner
from memknack.connect.live.conversations import IDLE_SECONDS
from memknack.connect.live.learning import UNWRITTEN
from memknack.connect.proxy.apis import RESPONSES, Item
from memknack.connect.proxy.body import Body
from memknack.connect.proxy.following import Follower, Names, Plan
from memknack.connect.proxy.history import History
from memknack.episodes.transcripts.fields import as_text
from memknack.errors import MemknackError
from memknack.memory import NotFound
from memknack.models import model_for, open_unless_rules
from memknack.own_agent import run_apart
from memknack.roles.background import in_background
from memknack.roles.dreamer.unattended import Learning
from memknack.scaffold import WatcherSpec
from memknack.scaffold.spec import changed_watcher

T = TypeVar("T")

_LEARNING_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Request:
    plan: Plan | None = None
    reminders: dict[int, str] = field(default_factory=dict)  # by the index of the item that each follows


class Watching:
    """`model` is the watcher's, and `settings` are those of a scaffold's `watcher` section.

    With `learn`, which is "rules" or a model, conversations become lessons, as in `Memory.episode`. `withhold` is the
    share of conversations that get no reminders, for comparison.
    """

    _HOST: str

    def __init__(
        self,
        memory: Memory,
        model: str | None = None,
        *,
        learn: str | None = None,
        dream_every: int | None = None,
        withhold: float = 0.0,
        **settings: Any,
    ) -> None:
        if not isinstance(memory, Memory):
            raise MemknackError(f"{type(self).__name__} takes a Memory, not {type(memory).__name__}")
        changed_watcher(WatcherSpec(), settings)  # or the other arguments of Conversations would pass for settings
        self._space, store, scaffold = memory.space.name, memory.space.store, memory._scaffold
        self._learner, self._is_closed = None, False
        with ExitStack() as stack:
            if learning := Learning.asked_for(learn, dream_every, scaffold):
                run_apart(learning.check())
                self._learner = Learner(store, learning, {self._HOST: IDLE_SECONDS}, self._space, scaffold)
                stack.enter_context(closing(self._learner))
                stack.callback(self._learner.wake, impatient=True)  # once the conversations have ended
            opened = open_unless_rules(model_for("watcher", model))
            self._conversations = Conversations(store, opened, scaffold, withhold=withhold, **settings)
            stack.enter_context(self._conversations)
            self._follower = stack.enter_context(closing(Follower(self._conversations, self._HOST)))
            if self._learner:
                self._learner.on_failure = lambda _, error: self._conversations.fail(error, UNWRITTEN)
                self._learner.wake_every(_LEARNING_SECONDS)
            self._closing = stack.pop_all()

    @property
    def failure(self) -> Exception | None:
        """The latest failure that the agent went on in spite of."""
        return self._conversations.failure

    def outcome(self, result: Any, score: float | bool) -> str:
        """Gives a conversation its score, from 0 to 100 or True or False, and returns its episode's id.

        `result` is what one of its runs returned, or the id.
        """
        if self._is_closed:
            raise MemknackError(f"this {type(self).__name__} is closed; give the outcome within its `with` block")
        episode = result if isinstance(result, str) else self._episode_of(result)
        found = self._conversations.report(self._space, episode, score).result()
        if self._learner:
            self._learner.wake()
        return found

    def close(self) -> None:
        """Ends the conversations, and waits for their lessons. Call it before the memory is closed."""
        self._is_closed = True
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _items_of(self, result: Any) -> Sequence[Item]:
        raise NotImplementedError

    def _episode_of(self, result: Any) -> str:
        try:
            items = self._items_of(result)
        except (AttributeError, KeyError, TypeError):
            raise MemknackError(f"an outcome takes what the run returned, not {type(result).__name__}") from None
        if episode := self._follower.episode_of(History(RESPONSES, items, self._space)):
            return episode
        raise NotFound(f"This run was not watched in the space {self._space!r}.")

    async def _before(self, items: Sequence[Item], instructions: str, model: str, follows: str = "") -> Request:
        """Never raises. `follows` is the id of the reply before the items, if the provider holds the history."""
        fields = {"input": items, "instructions": instructions, "model": model, "previous_response_id": follows}
        try:
            body = Body(json.dumps(fields, default=str).encode(), RESPONSES.listed)
        except (ValueError, TypeError, RecursionError) as error:
            self._conversations.fail(error, "a request goes on unwatched")
            return Request()
        if (plan := await self._follower.plan(RESPONSES, body, Names(self._space))) is None:
            return Request()
        return Request(plan, {index: as_text(added[-1]["content"]) for index, added in plan.changes.items()})

    async def _after(self, request: Request, response: Item | None) -> None:
        """Never raises. `response` is None if the model failed. A reply with no call ends the episode, for now."""
        if (plan := request.plan) is None or plan.talk is None:
            return
        if response is not None:
            await self._follower.answered(plan, response, whole=True)
        self._follower.release(plan)
        if response is not None and not any(item.get("tool_calls") or "call_id" in item for item in response["output"]):
            await asyncio.wait([asyncio.wrap_future(plan.talk.end())], timeout=self._conversations.patience)

    async def _expect_no_reply(self, request: Request) -> None:
        if request.plan:
            await self._follower.expect_no_reply(request.plan)
        await self._after(request, None)


def apart(work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """The follower needs one event loop, and a framework's runs may be on many, or on none."""
    started: Future[T] = in_background(work)
    return asyncio.shield(asyncio.wrap_future(started))


def reply_item(text: str, calls: Iterable[tuple[str | None, str, Any]], identity: str | None) -> Item:
    """Each call is an id, a name and arguments. `identity` tells alike replies apart, as a signature does."""
    content = [{"type": "thinking", "signature": identity}, {"type": "text", "text": text}]
    listed = [{"id": id, "name": name, "arguments": arguments} for id, name, arguments in calls]
    return {"role": "assistant", "content": content, "tool_calls": listed}


def result_item(call_id: str, text: str, failed: bool) -> Item:
    """Without the flag, the text decides: a shell tool succeeds in running a command that fails."""
    return {"type": "function_call_output", "call_id": call_id, "output": text} | ({"is_error": True} if failed else {})
