"""Goes through episodes once, counting what diagnosis needs and noting where it happened."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from memknack.episodes import Decision, EpisodeReader, Step
from memknack.episodes.texts import FORGOTTEN
from memknack.memory import OPERATIONS, Event
from memknack.roles.watcher import decisions_beside
from memknack.tasks.replay import playing

Kind = Literal[
    "unmet_needs",
    "stuck",
    "oscillating",
    "invalid_actions",
    "vetoes",
    "reminders",
    "withheld_reminders",
    "watcher_errors",
    "repeated_writes",
    "copied_notes",
    "never_read",
    "empty_searches",
    "writes_per_search",
    "habitual_reads",
    "growth",
    "refused",
    "bad_replies",
    "unused",
    "tokens",
]
SPANS_KEPT = 5
STANDING_STEPS = 10
LONGEST_CYCLE = 4
_WRITES = {name for name, operation in OPERATIONS.items() if operation.writes} - {"create"}
_WATCHED: dict[str, Kind] = {"sent": "reminders", "withheld": "withheld_reminders", "error": "watcher_errors"}
_NOT_THE_AGENT = ("scaffold", "store", "user")


@dataclass(frozen=True, order=True)
class Span:
    episode: str
    first: int
    last: int

    def __str__(self) -> str:
        return (
            f"{self.episode} step {self.first}"
            if self.first == self.last
            else f"{self.episode} steps {self.first}-{self.last}"
        )


@dataclass
class Marks:
    """How often something happened, and its longest runs of steps."""

    count: int = 0
    example: str = ""
    _longest: list[tuple[int, Span]] = field(default_factory=list)
    _open: Span | None = None

    def add(self, episode: str, step: int, example: str = "") -> None:
        self.count += 1
        self.example = self.example or example
        if self._open and self._open.episode == episode and 0 <= step - self._open.last <= 1:
            self._open = Span(episode, self._open.first, step)
        else:
            self._longest = self._with_open()
            self._open = Span(episode, step, step)

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(span for _, span in self._with_open())

    def _with_open(self) -> list[tuple[int, Span]]:
        if self._open is None:
            return []
        return heapq.nsmallest(SPANS_KEPT, [*self._longest, (self._open.first - self._open.last, self._open)])


class Tally:
    def __init__(self) -> None:
        self.episodes = self.steps = self.searches = self.lookups = self.input_tokens = self.needs = 0
        self.marks: dict[tuple[Kind, str], Marks] = defaultdict(Marks)  # by kind, and file or role
        self.writes: Counter[str] = Counter()  # by file, as are the next three
        self.notes: Counter[str] = Counter()
        self.chars_kept: Counter[str] = Counter()
        self.largest: dict[str, tuple[int, Span]] = {}
        self.calls: Counter[str] = Counter()  # by role, as are the next two
        self.tokens: Counter[str] = Counter()
        self.used: dict[str, set[str]] = defaultdict(set)
        self.operations: Counter[str] = Counter()  # by actor
        self.files_read: set[str] = set()
        self.dearest: list[tuple[int, Span]] = []
        # A later episode in the same space may yet read a note.
        self._unread: dict[tuple[str, int], tuple[str, int, str]] = {}

    def add(self, name: str, episode: EpisodeReader) -> None:
        self.episodes += 1
        self._add_steps(name, episode)
        self._add_events(name, episode)
        for decision in episode.decisions():
            self._add_decision(name, decision)
        for logged in decisions_beside(episode):
            if kind := _WATCHED.get(logged.verdict):
                self.marks[kind, ""].add(name, logged.step, logged.text if kind == "reminders" else logged.why)

    def close(self) -> None:
        for name, step, path in self._unread.values():
            self.marks["never_read", path].add(name, step)
        self._unread.clear()

    def _add_steps(self, name: str, episode: EpisodeReader) -> None:
        states: deque[str] = deque(maxlen=max(STANDING_STEPS, 2 * LONGEST_CYCLE))
        before, dearest = None, (0, 0)
        for step in episode.steps():
            self.steps += step.action is not None
            self.input_tokens += step.input_tokens
            dearest = max(dearest, (step.input_tokens, step.number))
            states.append(step.observation if step.place is None else step.place)
            if step.invalid:
                self.marks["invalid_actions", ""].add(name, step.number, step.action or "")
            if FORGOTTEN in step.observation:  # erased steps look alike, whatever they were
                states.clear()
            elif before and (step.observation == before.observation or _stands_still(states)):
                self.marks["stuck", ""].add(name, before.number)
            elif before and _goes_in_circles(list(states)):
                self.marks["oscillating", ""].add(name, before.number)
            before = step
        self.dearest = heapq.nlargest(SPANS_KEPT, [*self.dearest, (dearest[0], Span(name, dearest[1], dearest[1]))])

    def _add_events(self, name: str, episode: EpisodeReader) -> None:
        space = f"{episode.space.store.path}\0{episode.space.name}"
        written: set[int] = set()
        live: dict[int, str] = {}
        read_at: dict[str, int] = {}
        read: set[int] = set()
        for step, event in _events_by_step(episode):
            path, actor = str(event.arguments.get("path", "")), event.author.actor
            self.operations[actor] += 1
            if event.error:
                self.marks["refused", actor].add(name, step.number, event.error)
            elif event.operation in _WRITES and path:  # an erased write has no arguments left
                self._add_write(name, step, event, written)
                for entry in event.added:
                    self.notes[path] += 1
                    live[entry] = path
                    self._unread[space, entry] = name, step.number, path
                for entry in event.removed:
                    live.pop(entry, None)
            elif event.operation in ("read", "tail", "search"):
                read.update(event.read)
                self.files_read.add(path)
                self.lookups += actor != "pin"
                if event.operation == "search":
                    self.searches += 1
                    if not event.read:
                        self.marks["empty_searches", ""].add(name, step.number, event.arguments.get("query", ""))
                elif actor == "plan" and read_at.get(path) != step.number:
                    read_at[path] = step.number
                    self.marks["habitual_reads", path].add(name, step.number)
        for entry in read:
            self._unread.pop((space, entry), None)
        self._add_growth(name, episode, live)

    def _add_growth(self, name: str, episode: EpisodeReader, live: dict[int, str]) -> None:
        """`live` has the file of each entry that the episode wrote and did not remove."""
        kept: Counter[str] = Counter()
        for entry in episode.space.lookup(live).values():
            kept[live[entry.id]] += len(entry.key or "") + len(entry.text)
        self.chars_kept += kept
        whole = Span(name, 0, max(episode.step_count - 1, 0))
        for path, chars in kept.items():
            self.largest[path] = max(self.largest.get(path, (0, whole)), (chars, whole))

    def _add_write(self, name: str, step: Step, event: Event, written: set[int]) -> None:
        by_code = event.author.actor == "hook"
        if by_code and not (event.added or event.removed):  # it costs no tokens and no room
            return
        path, text = str(event.arguments.get("path", "")), event.arguments.get("text") or ""
        self.writes[path] += 1
        digest = hash((path, text))
        if not (event.added or event.removed or event.held) or (event.operation == "append" and digest in written):
            self.marks["repeated_writes", path].add(name, step.number, text)
        written.add(digest)
        if text.strip() and event.author.actor == "log" and text.strip() in step.observation:
            self.marks["copied_notes", path].add(name, step.number, text)

    def _add_decision(self, name: str, decision: Decision) -> None:
        role, reply = decision.role, decision.reply
        if role == playing.ROLE:  # no model was called
            for fault in playing.recorded_verdicts(decision):
                self.needs += 1
                if fault:
                    self.marks["unmet_needs", ""].add(name, decision.step, fault)
            return
        self.calls[role] += 1
        self.tokens[role] += reply.usage.input_tokens
        self.used[role].update(call.name for call in reply.message.calls)
        fault = next((call.error for call in reply.message.calls if call.error), "")
        if reply.truncated or fault or (role == "plan" and not reply.message.calls):
            why = "cut off by the output limit" if reply.truncated else fault or "no tool was called"
            self.marks["bad_replies", role].add(name, decision.step, why)
        for call, result in zip(reply.message.calls, decision.results, strict=True):
            if call.name == "act" and " was vetoed: " in result:
                self.marks["vetoes", ""].add(name, decision.step, result.partition("\n")[0])


def _events_by_step(episode: EpisodeReader) -> Iterator[tuple[Step, Event]]:
    steps = episode.steps()
    step = next(steps, None)
    for event in episode.space.events(episode.info.id):
        while step and step.number < (event.author.step or 0):
            step = next(steps, None)
        if step and event.author.actor not in _NOT_THE_AGENT:
            yield step, event


def _stands_still(states: deque[str]) -> bool:
    return len(states) >= STANDING_STEPS and len(set(list(states)[-STANDING_STEPS:])) == 1


def _goes_in_circles(states: list[str]) -> bool:
    """The latest few states repeat the few before them. Stepping back out of a dead end does not."""
    return any(
        states[-period:] == states[-2 * period : -period] and len(set(states[-period:])) > 1
        for period in range(2, LONGEST_CYCLE + 1)
    )
