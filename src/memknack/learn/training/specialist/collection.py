"""Goes through recorded episodes, barring what must never be learned from, and noting the faults of the rest."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from memknack.episodes import Decision, EpisodeReader
from memknack.episodes.texts import FORGOTTEN
from memknack.learn.review.traces import Traces
from memknack.learn.training.specialist.choices import Candidate, Kind, Reference
from memknack.learn.training.specialist.targets import memory_calls, target_of
from memknack.memory import OPERATIONS
from memknack.models import ToolCall
from memknack.roles.log import DONE
from memknack.tasks.players import REFERENCE
from memknack.tasks.seeds import purpose_of

NoteCheck = Callable[[str, str], bool]  # of a note, against the observation
_RECENT_NOTES = 200  # among which a skipped observation is looked for
_UNTRUSTED = "[untrusted] "


@dataclass(frozen=True)
class Source:
    """Recorded episodes, and which of their decisions are the specialist's."""

    traces: Mapping[str, Traces]  # by a prefix that keeps their names apart
    roles: Collection[str]
    model: str | None = None  # None: any but a scripted player
    check: Callable[[EpisodeReader], NoteCheck | None] = lambda episode: None

    def episodes(self) -> Iterator[tuple[str, EpisodeReader]]:
        for prefix, traces in self.traces.items():
            for name, episode in traces:
                yield prefix + name, episode

    def decisions(self, name: str, episode: EpisodeReader) -> Iterator[tuple[Reference, Decision, str]]:
        """Each with why it is barred, if it is."""
        tainted_from = _first_untrusted_step(episode)
        seed = episode.info.details.get("seed")
        judged = isinstance(seed, int) and "suite" in episode.info.details and purpose_of(seed) in ("gate", "held-out")
        for decision in episode.decisions():
            # A record leaves out the key's variable that may end a model's name.
            is_its = self.model is None or f"{self.model}#".startswith(f"{decision.model}#")
            if decision.role in self.roles and is_its:
                reference = Reference(name, decision.step, decision.role, decision.turn)
                why = "played on a gate or held-out seed" if judged else _barred(decision, tainted_from)
                yield reference, decision, why


@dataclass
class Screened:
    candidates: list[Candidate] = field(default_factory=list)
    barred: dict[Reference, str] = field(default_factory=dict)
    checked: bool = False  # whether a task's own check has judged the notes


def screen(source: Source, on_episode: Callable[[int], None] = lambda done: None) -> Screened:
    screened = Screened()
    for done, (name, episode) in enumerate(source.episodes(), 1):
        check = source.check(episode)
        screened.checked |= check is not None
        judge = _Judge(episode, check)
        observations = {step.number: step.observation for step in episode.steps()}
        for reference, decision, why in source.decisions(name, episode):
            observation = observations.get(decision.step)
            if why or observation is None:
                screened.barred[reference] = why or "its step was never finished"
                continue
            kind, results = _kind(decision), tuple(result for _, result in memory_calls(decision))
            target, fault = target_of(decision) or "", judge.fault(decision, kind, observation)
            instructions = sys.intern(decision.request.messages[0].text)  # mostly the same, so kept once
            screened.candidates.append(
                Candidate(reference, kind, observation, target, results, episode.info.score, fault, instructions)
            )
        on_episode(done)
    return screened


def _barred(decision: Decision, tainted_from: float) -> str:
    messages = (*decision.request.messages, decision.reply.message)
    texts = [message.text for message in messages]
    texts += [str(value) for message in messages for call in message.calls for value in call.arguments.values()]
    if decision.model.startswith(REFERENCE):
        return "made by a scripted player"
    if any(FORGOTTEN in text for text in texts):
        return "holds forgotten text"
    if decision.step >= tainted_from or any(_UNTRUSTED in text for text in texts):
        return "may hold untrusted text"
    if decision.reply.truncated:
        return "cut off by the output limit"
    if target_of(decision) is None:
        return "its action or fence cannot be cut out cleanly"
    return ""


def _first_untrusted_step(episode: EpisodeReader) -> float:
    """Once untrusted text has been read or written, any later note may repeat it."""
    seen: set[int] = set()
    for event in episode.space.events(episode.info.id):
        new = {*event.read, *event.added} - seen
        seen |= new
        origins = {entry.author.origin for entry in episode.space.lookup(new).values()} if new else set()
        if "untrusted" in (event.author.origin, *origins):
            return event.author.step or 0
    return float("inf")


def _kind(decision: Decision) -> Kind:
    names = {call.name for call, _ in memory_calls(decision)} - {DONE.name}
    # One of the scaffold's own operations is taken to do what its role is there for.
    if any(OPERATIONS[name].writes if name in OPERATIONS else decision.role == "log" for name in names):
        return "write"
    return "look" if names else "finish" if decision.turn else "skip"


def _note(call: ToolCall) -> str | None:
    if call.name not in ("append", "write", "upsert", "insert"):
        return None
    key, text = call.arguments.get("key"), str(call.arguments.get("text", ""))
    return text if key is None else f"{key}: {text}"


class _Judge:
    """Is shown one episode's decisions in order."""

    def __init__(self, episode: EpisodeReader, check: NoteCheck | None) -> None:
        self._check = check
        self._written: set[tuple[object, str]] = set()
        self._recent: deque[str] = deque(maxlen=_RECENT_NOTES)
        self._refusals: dict[int | None, set[str]] = defaultdict(set)
        self._empty_searches: dict[int | None, set[object]] = defaultdict(set)
        for event in episode.space.events(episode.info.id):
            if event.error:
                self._refusals[event.author.step].add(event.error)
            elif event.operation == "search" and not event.read:
                self._empty_searches[event.author.step].add(event.arguments.get("query"))

    def fault(self, decision: Decision, kind: Kind, observation: str) -> str:
        # An empty reply is a proper end: it is what is left of an action, and so what a trained specialist gives.
        if not decision.reply.message.calls and decision.reply.message.text.strip():
            return "called no tool"
        faults = [self._call_fault(call, result, decision.step, observation) for call, result in memory_calls(decision)]
        if decision.role == "log" and kind in ("skip", "finish") and not self._is_noted(observation):
            faults.append("left the observation without a right note")
        return next(filter(None, faults), "")

    def _is_noted(self, observation: str) -> bool:
        """Passing the empty note is how a task says that an observation needs none."""
        return not self._check or any(self._check(note, observation) for note in ("", *reversed(self._recent)))

    def _call_fault(self, call: ToolCall, result: str, step: int, observation: str) -> str:
        refused = any(refusal in result for refusal in self._refusals[step])
        if call.error or refused or result.startswith(("Not run:", f"{call.name} failed")):
            return "a call failed"
        if call.name == "search" and call.arguments.get("query") in self._empty_searches[step]:
            return "a search found nothing"
        if (note := _note(call)) is None:
            return ""
        repeated = (written := (call.arguments.get("path"), note)) in self._written
        self._written.add(written)
        self._recent.append(note)
        if self._check and not self._check(note, observation):
            return "a note failed the task's check"
        return "repeated an earlier write" if repeated else ""
