"""What every model back end speaks: a request in, a reply out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from memknack.errors import MemknackError


class ModelError(MemknackError):
    """A model call failed for good. It ends the run, and is never turned into a low score."""


class BudgetSpent(MemknackError):
    """The spending limit is reached. The run stops, and can be resumed."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema of an object; the order of its properties is the positional order


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any]
    id: str = ""
    error: str = ""  # why the call could not be understood, worded for the model


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()  # of an assistant message
    calls_in_text: bool = False  # `calls` were parsed from `text`, which already spells them out
    answers: ToolCall | None = None  # of a tool message
    # The provider's own form of an assistant message, such as signed thinking, which it must get back unchanged.
    native: object = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    seed: int = 0  # drawn from the episode, step and role, so that equal prompts need not get equal replies
    line_tokens: int | None = None  # if set, one line of at most so many tokens is enough; a back end may stop there


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0  # US dollars, of the calls whose price is known
    unpriced_calls: int = 0
    estimated_calls: int = 0  # calls whose tokens were estimated from their length

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cost + other.cost,
            self.unpriced_calls + other.unpriced_calls,
            self.estimated_calls + other.estimated_calls,
        )

    @classmethod
    def estimate(cls, request: Request, reply: str) -> "Usage":
        """For back ends with no tokenizer."""
        prompt = "".join(message.text for message in request.messages)
        return cls(1, estimated_tokens(prompt), estimated_tokens(reply), estimated_calls=1)


def estimated_tokens(text: str) -> int:
    return -(-len(text) // 4)


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    usage: Usage
    truncated: bool = False  # cut off by the output limit


class Model(Protocol):
    name: str
    # If false, the model is sent no tools and no tool messages: both are spelled out in the text syntax.
    native_tools: bool

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
