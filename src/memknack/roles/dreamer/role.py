"""The dreamer as a model, with Auto-Dreamer's five tools. It works on a region in memory, and changes nothing."""

import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from memknack.episodes import Decision
from memknack.errors import MemknackError
from memknack.memory import Refused
from memknack.models import Model, ToolCall, frame
from memknack.roles.bank import Lesson, Shelf, tokens_of
from memknack.roles.bank.excerpt import excerpt, outcome
from memknack.roles.bank.lesson_tool import lesson_from, lesson_tool
from memknack.roles.bank.slots import one_line
from memknack.roles.bank.stored import DREAMER
from memknack.roles.dreamer.region import Region, merged
from memknack.roles.loop import Conversation, Exchange, Record, Role, text_tool, tool
from memknack.scaffold import BankSpec, Scaffold, bank_spec, prompt_for

MAX_REPEATS = 3  # of one call, and of replies in a row that achieve nothing
_SEARCH_HITS, _READ_LESSONS = 8, 20
_NUMBERS = {"type": "array", "items": {"type": "integer"}}
_TOOLS = (
    text_tool("search", "Find lessons in the whole bank. Gives their numbers and names.", {"query": ""}),
    tool("read", "Read lessons in full, by their numbers.", ["lessons"], lessons=_NUMBERS),
    tool(
        "open_episode",
        "Read an episode that a lesson was learned from: its first, or the one with this number.",
        ["lesson"],
        lesson={"type": "integer"},
        number={"type": "integer"},
    ),
    lesson_tool(
        "synthesize",
        "Write one lesson of the new region. sources is a list of the numbers of the lessons that it draws on. "
        "Using a name again replaces what you wrote under it.",
        sources=_NUMBERS,
    ),
    tool("finish", "End your work. keep lists the numbers of lessons that stay as they are.", [], keep=_NUMBERS),
)


@dataclass(frozen=True, slots=True)
class Consolidation:
    lessons: tuple[Lesson, ...]  # to replace the region, each with its `sources`; none if there is a problem
    problem: str  # why the region must stay as it is; empty if all went well
    decisions: tuple[Decision, ...]
    slips: int = 0  # replies that made no call, or one that failed


class _Dreamer(Role):
    """Lessons are numbered from 1, the region's first, so that equal regions give equal prompts in any store."""

    name = DREAMER
    reminder = "Call a tool: synthesize for each lesson of the new region, and then finish."

    def __init__(self, region: Region, spec: BankSpec) -> None:
        about: Mapping[Any, str | None] = spec.dream_tools
        offered = (each for each in _TOOLS if each.name in about)
        self.tools = tuple(replace(each, description=about[each.name] or each.description) for each in offered)
        self.turns = spec.dream_turns
        self.problem = f"the dreamer did not finish in {self.turns} replies"  # until it has
        self._region, self._spec = region, spec
        self._lessons = dict(enumerate((*region.lessons, *region.others), 1))
        self._shelf: Shelf | None = None
        self._written: dict[str, Lesson] = {}
        self._kept: list[Lesson] = []
        self._calls: Counter[str] = Counter()
        self._fruitless = 0
        self._unmended = False  # a lesson was refused, and no later reply has written one

    @property
    def lessons(self) -> tuple[Lesson, ...]:
        return (*self._written.values(), *(merged(lesson, [lesson]) for lesson in self._kept))

    def shown(self, number: int, in_full: bool = True) -> str:
        lesson = self._lessons[number]
        if number > len(self._region.lessons):
            remark = " (not in the region)"
        else:
            remark = " (passed over)" * (lesson.id in self._region.passed_over)
        text = lesson.text(links=False)
        return f"[{number}]{remark} {text if in_full else one_line(text.splitlines()[0], 200)}"

    def answer(self, call: ToolCall) -> str:
        text: str = getattr(self, f"_{call.name}")(call.arguments)
        return text

    def stops(self, exchange: Exchange) -> bool:
        work = [(call, outcome.ok) for call, outcome in exchange.answers if call.name != "finish"]
        finished = exchange.sound and exchange.called("finish")
        understood = ([call.name, call.arguments] for call, _ in work if not call.error)
        self._calls.update(json.dumps(each, sort_keys=True) for each in understood)
        # Malformed calls that differ can look alike, so one slip made all through a reply counts once.
        self._calls.update({call.error for call, _ in work if call.error})
        self._fruitless = 0 if finished or any(ok for _, ok in work) else self._fruitless + 1
        if written := [ok for call, ok in work if call.name == "synthesize"]:
            self._unmended = not all(written)
        if exchange.truncated:
            self.problem = "the dreamer's reply was cut off by the output limit"
        elif self.over:
            pass
        elif max(self._calls.values(), default=0) >= MAX_REPEATS:
            self.problem = f"the dreamer was looping: it made the same call {MAX_REPEATS} times"
        elif self._fruitless >= MAX_REPEATS:
            self.problem = f"the dreamer made no usable call in {MAX_REPEATS} replies in a row"
        elif not finished:
            return False
        elif not self.lessons:
            self.problem = "the dreamer wrote no lesson and kept none"
        else:
            self.problem = "the dreamer finished without mending a malformed lesson" if self._unmended else ""
        return True

    def _void(self, problem: str) -> Refused:
        """The model's work cannot be trusted, and there is no point in going on."""
        self.problem, self.over = problem, True
        return Refused(f"Stopped: {problem}.")

    def _search(self, arguments: Mapping[str, Any]) -> str:
        self._shelf = self._shelf or Shelf(replace(lesson, id=number) for number, lesson in self._lessons.items())
        hits = islice(self._shelf.ranked(str(arguments["query"])), _SEARCH_HITS)
        return "\n".join(self.shown(hit.id, in_full=False) for hit in hits) or "No matches."

    def _read(self, arguments: Mapping[str, Any]) -> str:
        numbers = _numbers(arguments, "lessons")
        if not 0 < len(numbers) <= _READ_LESSONS:
            raise Refused(f"lessons must list from 1 to {_READ_LESSONS} numbers.")
        return "\n\n".join(self.shown(self._known(number)) for number in numbers)

    def _open_episode(self, arguments: Mapping[str, Any]) -> str:
        lesson, number = (_numbers(arguments, name) or [1] for name in ("lesson", "number"))
        episodes = self._lessons[self._known(lesson[0])].episodes
        if not (episodes and self._region.open_episode):
            raise Refused("No episode of that lesson is at hand.")
        if not 1 <= number[0] <= len(episodes):
            raise Refused(f"number must be from 1 to {len(episodes)}.")
        try:
            transcript = self._region.open_episode(episodes[number[0] - 1])
        except (MemknackError, LookupError):
            raise Refused("That episode is no longer at hand.") from None
        text = excerpt(transcript, self._spec.episode_tokens // 2)  # it stays in the conversation to the end
        return f"{text}\nOutcome: {outcome(transcript, self._spec.success)}"

    def _synthesize(self, arguments: Mapping[str, Any]) -> str:
        sources = self._in_region(_numbers(arguments, "sources"))
        if not sources:
            raise Refused("sources must list at least one lesson of the region, by its number.")
        lesson = lesson_from(arguments)
        text = " ".join((lesson.name, lesson.summary, *lesson.details, *lesson.steps)).encode()
        if len(text) > 400 and len(zlib.compress(text)) < len(text) // 8:
            raise self._void("the dreamer was looping: a lesson says the same over and over")
        self._written[lesson.name.casefold()] = merged(lesson, sources)
        if len(self._written) > 2 * len(self._region.lessons) + 2:
            raise self._void("the dreamer was looping: it wrote over twice as many lessons as it was given")
        return "Written."

    def _finish(self, arguments: Mapping[str, Any]) -> str:
        self._kept = self._in_region(_numbers(arguments, "keep"))
        return "Noted. If another call of this reply failed, mend it and call finish again."

    def _known(self, number: int) -> int:
        if number not in self._lessons:
            raise Refused(f"There is no lesson {number}. They run from 1 to {len(self._lessons)}.")
        return number

    def _in_region(self, numbers: Sequence[int]) -> list[Lesson]:
        if invented := [number for number in numbers if number not in self._lessons]:
            raise self._void(f"the dreamer invented a source, lesson {invented[0]}")
        if outside := [number for number in numbers if number > len(self._region.lessons)]:
            raise Refused(f"Lesson {outside[0]} is not in the region. It stays in the bank anyway, so leave it out.")
        return [self._lessons[number] for number in numbers]


def _numbers(arguments: Mapping[str, Any], name: str) -> list[int]:
    given = arguments.get(name)
    written = given if isinstance(given, list) else [] if given is None else [given]
    parts = [part.strip(" []#") for each in written for part in str(each).split(",")]
    if not all(part.isdecimal() and len(part) < 20 for part in parts if part):
        raise Refused(f"{name} takes the numbers of lessons, as in [1, 2].")
    return list(dict.fromkeys(int(part) for part in parts if part))


async def consolidate_by_model(
    model: Model, region: Region, scaffold: Scaffold | None = None, record: Record | None = None, seed: int = 0
) -> Consolidation:
    """A failed call to the model raises. A model that answers badly gives a `problem`."""
    spec = bank_spec(scaffold)
    dreamer = _Dreamer(region, spec)
    numbers = range(1, len(region.lessons) + 1)
    variables = {
        "lessons": frame("memory", "\n\n".join(map(dreamer.shown, numbers))),
        "index": frame("memory", "\n".join(dreamer.shown(number, in_full=False) for number in numbers)),
        "count": len(region.lessons),
        "tokens": tokens_of(replace(lesson, episodes=()) for lesson in region.lessons),
        "turns": spec.dream_turns,
    }
    conversation = Conversation(*prompt_for(DREAMER, scaffold).render(variables), record, seed=seed)
    exchanges = await conversation.run(model, dreamer)
    decisions, slips = tuple(each.decision for each in exchanges), sum(not each.sound for each in exchanges)
    return Consolidation(() if dreamer.problem else dreamer.lessons, dreamer.problem, decisions, slips)
