"""The one turn loop: ask the model, run its calls in order, record the decision, and go on until the role stops."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from memknack.episodes import Decision
from memknack.memory import Outcome, Refused
from memknack.models import Message, Model, Reply, Request, Tool, ToolCall, checked_call, parse_calls, spell_out

MAX_CALLS_PER_REPLY = 50


@dataclass(frozen=True, slots=True)
class Exchange:
    """One reply, and what came of it."""

    decision: Decision
    answers: tuple[tuple[ToolCall, Outcome], ...]  # without the calls that were dropped

    @property
    def errors(self) -> list[str]:
        return [outcome.text for _, outcome in self.answers if not outcome.ok]

    @property
    def sound(self) -> bool:
        """It made a call, and none failed. A role that is asked to finish in any other reply lets the model mend it."""
        return bool(self.answers) and not self.errors

    @property
    def truncated(self) -> bool:
        return self.decision.reply.truncated

    def called(self, tool: str) -> bool:
        return any(call.name == tool for call, _ in self.answers)


class Role(ABC):
    """Tools, what each does, and a rule for stopping. All else is the loop's."""

    name: str
    tools: tuple[Tool, ...]
    turns: int
    reminder: str | None = None  # said to a model that calls no tool; if None, such a reply ends the conversation
    hands_over: str | None = None  # a call to this tool is dropped from the conversation, and ends this model's part
    over = False  # once a call has set this, the rest of its reply is not run, and the conversation ends
    slipped = False  # the loop says whether an earlier call of the reply under way has failed

    @abstractmethod
    def answer(self, call: ToolCall) -> str | Outcome:
        """Runs a call that names one of the tools and its arguments rightly. `Refused` goes back to the model."""

    def stops(self, exchange: Exchange) -> bool:
        """Asked after each reply."""
        return False


class Record(Protocol):
    def add_decision(self, decision: Decision) -> None: ...


class Conversation:
    """Starts from a prompt. More than one model may take it forward, one after the other."""

    def __init__(
        self,
        system: str,
        user: str,
        record: Record | None = None,
        step: int = 0,
        seed: int = 0,
        *,
        lists_tools: bool = True,
        line_tokens: int | None = None,
    ) -> None:
        self._lists_tools = lists_tools  # if not, the prompt itself must show a model with no tool calling the calls
        self._messages = [Message("system", system), Message("user", user)] if system else [Message("user", user)]
        self._record = record
        self._step = step
        self._seed = seed
        self._line_tokens = line_tokens
        self._turn = 0

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(self._messages)

    async def run(self, model: Model, role: Role) -> list[Exchange]:
        """Until the role stops or its turns run out. A failed call to the model raises."""
        exchanges: list[Exchange] = []
        while len(exchanges) < role.turns:
            request, reply = await self._ask(model, role.tools)
            calls = tuple(checked_call(call, role.tools) for call in reply.message.calls)
            outcomes = list(_answers(role, calls))
            results = tuple("(dropped)" if outcome is None else outcome.text for outcome in outcomes)
            flagged = replace(reply, message=replace(reply.message, calls=calls))
            decision = Decision(self._step, role.name, self._turn, model.name, request, flagged, results)
            if self._record:
                self._record.add_decision(decision)
            answers = tuple((call, outcome) for call, outcome in zip(calls, outcomes, strict=True) if outcome)
            exchanges.append(Exchange(decision, answers))
            self._turn += 1
            if calls:
                self._add_calls(reply.message, outcomes)
            elif role.reminder:
                said = replace(reply.message, text=reply.message.text or "(no reply)")
                self._messages += [said, Message("user", role.reminder)]
            else:
                break
            if role.stops(exchanges[-1]) or role.over or len(answers) < len(calls):
                break
            if role.reminder and len(exchanges) == role.turns - 1:
                self._messages[-1] = replace(self._messages[-1], text=f"{self._messages[-1].text}\n\nOne turn is left.")
        return exchanges

    async def _ask(self, model: Model, tools: tuple[Tool, ...]) -> tuple[Request, Reply]:
        request = Request(self.messages, tools, self._seed, self._line_tokens)
        if model.native_tools:
            return request, await model.complete(request)
        request = spell_out(request if self._lists_tools else replace(request, tools=()))
        reply = await model.complete(request)
        text = reply.message.text
        return request, replace(reply, message=Message("assistant", text, parse_calls(text, tools), calls_in_text=True))

    def _add_calls(self, message: Message, outcomes: Sequence[Outcome | None]) -> None:
        # Calls read from text have no ids, and a model with native tools may take over.
        answered = [
            (call if call.id else replace(call, id=f"call_{self._turn}_{place}"), outcome)
            for place, (call, outcome) in enumerate(zip(message.calls, outcomes, strict=True))
            if outcome is not None
        ]
        calls = tuple(call for call, _ in answered)
        if len(answered) == len(outcomes):
            self._messages.append(replace(message, calls=calls))
        elif answered:
            # The prose goes too, since it may spell out what was dropped.
            self._messages.append(Message("assistant", "", calls))
        self._messages += [Message("tool", outcome.text, answers=call) for call, outcome in answered]


def _answers(role: Role, calls: Sequence[ToolCall]) -> Iterator[Outcome | None]:
    role.slipped = False
    for place, call in enumerate(calls):
        yield (outcome := _answer(role, call, place))
        role.slipped |= outcome is not None and not outcome.ok


def _answer(role: Role, call: ToolCall, place: int) -> Outcome | None:
    if call.name == role.hands_over:
        return None
    if place >= MAX_CALLS_PER_REPLY:
        return Outcome(f"Not run: a reply may make {MAX_CALLS_PER_REPLY} calls.", ok=False)
    if role.over:
        return Outcome("Not run: your work is over.", ok=False)
    if call.error:
        return Outcome(call.error, ok=False)
    try:
        answer = role.answer(call)
    except Refused as refusal:
        return Outcome(str(refusal), ok=False)
    return Outcome(answer) if isinstance(answer, str) else answer


def tool(name: str, description: str, required: Sequence[str] = (), /, **properties: Mapping[str, Any]) -> Tool:
    """Each property is a JSON Schema."""
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


def text_tool(name: str, description: str, parameters: Mapping[str, str]) -> Tool:
    """A tool whose parameters are all required texts, each given with its description."""
    texts = {key: {"type": "string", **({"description": about} if about else {})} for key, about in parameters.items()}
    return tool(name, description, list(parameters), **texts)
