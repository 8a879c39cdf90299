"""The curator of the paper: a model that reads decisions a page at a time, and answers with their numbers alone."""

import asyncio
import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter

from memknack.learn.runs.folder import read_json, write_whole
from memknack.learn.training.advisers.asking import KINDS, LONG, clip, converse, show
from memknack.learn.training.specialist.choices import Candidate, Kind, Reference, Selection
from memknack.learn.training.specialist.rules import RulesCurator
from memknack.learn.training.tuning import TrainingError
from memknack.memory import Refused
from memknack.models import Model, ToolCall, frame
from memknack.roles.loop import Exchange, Role, text_tool

FORMAT = 1
PAGE_DECISIONS = 20
PAGE_CHARS = 16_000
PAGES_AT_ONCE = 4
READ_FOR_EACH_WANTED = 10  # so that a curator that rejects nearly all has a bounded cost
_EARLIER = 8
_KEPT = ""  # any other verdict is a reason to reject

Episodes = Mapping[str, Sequence[Candidate]]


class ModelCurator:
    def __init__(self, model: Model, record: Path, progress: Callable[[str, int, int], None] = lambda *_: None) -> None:
        """Conversations go to the store `record`. Each page's verdicts are kept beside it, and never paid for twice."""
        self.name = model.name
        self._model, self._record, self._progress = model, record, progress

    def select(self, candidates: Sequence[Candidate], guidance: str, wanted: Mapping[Kind, int]) -> Selection:
        sound = RulesCurator(checked=True).select(candidates)
        by_reference = {each.reference: each for each in candidates}
        episodes: dict[str, list[Candidate]] = defaultdict(list)
        for each in candidates:
            episodes[each.reference.episode].append(each)
        kept: list[Reference] = []
        rejected = dict(sound.rejected)

        async def read(kind: Kind) -> None:
            queue = [by_reference[each] for each in sound.kept if by_reference[each].kind == kind]
            needed = wanted.get(kind, 0)
            pages, unread = _pages(queue[: needed * READ_FOR_EACH_WANTED]), {each.reference for each in queue}
            while needed > 0 and (wave := list(islice(pages, min(PAGES_AT_ONCE, math.ceil(needed / PAGE_DECISIONS))))):
                self._progress(f"Curating, {kind}", wanted[kind] - needed, wanted[kind])
                for verdicts in await asyncio.gather(*(self._judge(page, episodes, guidance) for page in wave)):
                    unread -= verdicts.keys()
                    kept.extend(reference for reference, why in verdicts.items() if why == _KEPT)
                    rejected.update((reference, why) for reference, why in verdicts.items() if why != _KEPT)
                    needed -= list(verdicts.values()).count(_KEPT)
            why = "the curator's reading limit was reached" if needed > 0 else f"enough of the kind '{kind}'"
            rejected.update(dict.fromkeys(unread, f"not read: {why}"))

        async def read_all() -> None:
            for kind in KINDS:
                await read(kind)

        asyncio.run(read_all())
        return Selection(kept, rejected)

    async def _judge(self, page: Sequence[Candidate], episodes: Episodes, guidance: str) -> dict[Reference, str]:
        briefing, references = _briefing(page, episodes, guidance), [each.reference for each in page]
        key = hashlib.sha256(json.dumps([FORMAT, self.name, briefing, list(map(str, references))]).encode())
        saved = self._record.with_name("curated") / f"{key.hexdigest()[:16]}.json"
        if not saved.exists():
            desk = _Desk(page, episodes)
            await converse(self._model, desk, briefing, self._record)
            if desk.left:
                raise TrainingError(
                    f"The curator {self.name} used its {desk.turns} turns and left {len(desk.left)} of {len(page)} "
                    f"decisions without a verdict. Its replies are in {self._record}. "
                    "Run the command again, or name a stronger curator."
                )
            saved.parent.mkdir(exist_ok=True)
            write_whole(saved, json.dumps([why for _, why in sorted(desk.verdicts.items())]).encode())
        return dict(zip(references, read_json(saved, TypeAdapter(list[str])), strict=True))


def _pages(queue: Sequence[Candidate]) -> Iterator[list[Candidate]]:
    """A page holds decisions of one role."""
    filling: dict[str, list[Candidate]] = {}
    for each in queue:
        page = filling.setdefault(each.reference.role, [])
        page.append(each)
        if len(page) == PAGE_DECISIONS or sum(len(show(one)) for one in page) >= PAGE_CHARS:
            yield filling.pop(each.reference.role)
    yield from filling.values()


def _briefing(page: Sequence[Candidate], episodes: Episodes, guidance: str) -> str:
    first, shown = page[0], []
    common = set.intersection(*(set(each.instructions.splitlines()) for each in page))  # the rest may hold its task
    for number, each in enumerate(page, 1):
        own = "\n".join(line for line in each.instructions.splitlines() if line not in common)
        shown.append(show(each, context={"Also told": own, "Before": _precedent(each, episodes)}, number=number))
    told = clip("\n".join(line for line in first.instructions.splitlines() if line in common), LONG)
    sections = {
        f"What the model was told, as the role {first.reference.role}": frame("instructions", told),
        "Guidance from the reviewer of earlier trainings": guidance,
        f"Decisions 1 to {len(page)}, each {KINDS[first.kind]}": "\n".join(shown),
    }
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items() if text)


def _precedent(candidate: Candidate, episodes: Episodes) -> str:
    """What was written when the episode had this observation before."""
    earlier = [each for each in _before(candidate, episodes) if each.observation == candidate.observation]
    if writes := [each for each in earlier if each.kind == "write" and not each.fault]:
        return f"at step {writes[-1].reference.step}, {writes[-1].target}"
    steps = [each.reference.step for each in earlier if each.reference.step < candidate.reference.step]
    return f"at step {steps[-1]}, and no sound note was written" if steps else ""


def _before(candidate: Candidate, episodes: Episodes) -> Sequence[Candidate]:
    episode = episodes[candidate.reference.episode]
    return episode[: next(place for place, each in enumerate(episode) if each is candidate)]


class _Desk(Role):
    """The curator's role, for one page."""

    name = "curator"
    turns = 8
    reminder = "Call keep or reject, until every number has a verdict."
    tools = (
        text_tool("keep", 'Train on these decisions, given as "1, 4-6".', {"numbers": ""}),
        text_tool("reject", "Leave these out. A later verdict replaces an earlier.", {"numbers": "", "reason": ""}),
        text_tool("open", "Show one decision at length, after those that led up to it in its episode.", {"number": ""}),
        text_tool(
            "earlier", "Show the episode's writes before this decision that hold a text.", {"number": "", "text": ""}
        ),
    )

    def __init__(self, page: Sequence[Candidate], episodes: Episodes) -> None:
        self.verdicts: dict[int, str] = {}
        self._page, self._episodes = page, episodes

    @property
    def left(self) -> list[int]:
        return [number for number in range(1, len(self._page) + 1) if number not in self.verdicts]

    def answer(self, call: ToolCall) -> str:
        given = {name: "" if value is None else str(value) for name, value in call.arguments.items()}
        return (self._give_verdict if call.name in ("keep", "reject") else self._look)(call.name, given)

    def stops(self, exchange: Exchange) -> bool:
        return not (exchange.errors or self.left)

    def _give_verdict(self, verdict: str, given: Mapping[str, str]) -> str:
        reason = " ".join(given.get("reason", "").split()).rstrip(".")[:120]
        if verdict == "reject" and not reason:
            raise Refused("Give a reason.")
        numbers = self._numbers(given.get("numbers", ""))
        self.verdicts |= dict.fromkeys(numbers, _KEPT if verdict == "keep" else reason)
        return f"Still without a verdict: {', '.join(map(str, self.left)) or 'none'}."

    def _look(self, tool: str, given: Mapping[str, str]) -> str:
        if len(numbers := self._numbers(given.get("number", ""))) != 1:
            raise Refused("Give one number.")
        candidate = self._page[numbers[0] - 1]
        before = _before(candidate, self._episodes)
        if tool == "open":
            return "\n".join([*map(show, before[-_EARLIER:]), show(candidate, LONG, number=numbers[0])])
        text = given.get("text", "").casefold()
        writes = [each for each in before if each.kind == "write" and text in each.target.casefold()]
        return "\n".join([f"Found {len(writes)}. The latest come last.", *map(show, writes[-_EARLIER:])])

    def _numbers(self, text: str) -> list[int]:
        numbers: list[int] = []
        for part in re.findall(r"[^\s,;\[\]'\"]+", re.sub(r" ?- ?", "-", text)):
            span = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", part)
            first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
            if not 1 <= first <= last <= len(self._page):
                raise Refused(f"Nothing was done: {part[:20]!r} is not a number or range from 1 to {len(self._page)}.")
            numbers += range(first, last + 1)
        return numbers
