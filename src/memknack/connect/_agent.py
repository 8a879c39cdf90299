"""What the plugs share: acting on a memory in an agent's name, never in the user's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from memknack.api import Memory
from memknack.errors import MemknackError
from memknack.memory import OPERATIONS, Author, AwaitingApproval, Event, Outcome, Refused


class Agent:
    def __init__(self, memory: Memory, untrusted: bool) -> None:
        if not isinstance(memory, Memory):
            raise MemknackError(f"A plug takes a Memory or an episode's .memory, not {type(memory).__name__}.")
        self.space = memory.space
        self.scaffold = memory._scaffold
        self.untrusted = untrusted
        self._owner = memory._author

    @property
    def author(self) -> Author:
        """Asked for at each operation, since an episode's step moves on."""
        owner = self._owner()
        actor = "agent" + owner.actor.removeprefix(owner.role)  # with the name of the owner's token
        return replace(owner, actor=actor, origin="untrusted" if self.untrusted else "agent")

    def apply(self, operation: str, arguments: Any) -> Outcome:
        """Runs a basic operation. A change that waits for approval is not `ok`, or a caller would take it as made."""
        space = self.space
        if not (space.policy.approval and OPERATIONS[operation].writes):
            return space.apply(operation, arguments, self.author)
        with space.store.transaction():
            before = space.position
            outcome = space.apply(operation, arguments, self.author)
            held = any(event.held for event in space.events(after=before))
        return replace(outcome, ok=False) if held else outcome

    @contextmanager
    def changes(self, operation: str, arguments: object) -> Iterator["Changes"]:
        """Several operations as one: all are made, or none. Any that wait for approval raise after the commit."""
        changes = Changes(self.author)
        try:
            with self.space.store.transaction():
                yield changes
        except Refused as refusal:
            self.space.note_refusal(operation, arguments, self.author, refusal)  # the rollback took the store's own
            raise
        if changes.waiting:
            first, *others = changes.waiting
            message = str(first)
            if others:
                message += f" Changes waiting in all: {len(changes.waiting)}."
            if changes.made:
                message += f" Other changes, which needed no approval and were made: {changes.made}."
            raise AwaitingApproval(message, first.position)


class Changes:
    def __init__(self, author: Author) -> None:
        self.author = author
        self.made = 0
        self.waiting: list[AwaitingApproval] = []

    def make(self, method: Callable[..., Event], *arguments: Any, **options: Any) -> Event | None:
        """Calls one of a space's writing methods. Returns None if the change waits for approval."""
        try:
            event = method(*arguments, author=self.author, **options)
        except AwaitingApproval as waiting:
            self.waiting.append(waiting)
            return None
        self.made += 1
        return event


class Plug:
    _agent: Agent

    @property
    def untrusted(self) -> bool:
        """Whether writes are marked untrusted. Set it once the model has read something that you cannot vouch for."""
        return self._agent.untrusted

    @untrusted.setter
    def untrusted(self, untrusted: bool) -> None:
        self._agent.untrusted = untrusted
