"""The reviewer of the paper: a model that explores the traces with tools, and edits a draft of the scaffold."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from memknack.errors import MemknackError
from memknack.learn.evolution.briefing import briefing
from memknack.learn.evolution.evidence import Evidence, sample_of
from memknack.learn.evolution.journal import Proposal
from memknack.learn.gate import LEAST_SAVING, Rule
from memknack.learn.review import views
from memknack.learn.review.traces import Traces
from memknack.learn.runs.runner import Crashed
from memknack.learn.smoke import SMOKE_STEPS
from memknack.memory import Refused, Store
from memknack.models import Model, Tool, ToolCall
from memknack.roles import Conversation, OwnRecord, Role
from memknack.roles.loop import tool
from memknack.scaffold import Scaffold, ScaffoldError, reference_text

TURNS = 40
PLAYS = 20
_REASON_CHARS = 4000
_LONG_TEXTS = '\nIn a call, write code or any text of several lines as r"""...""", which is taken as it stands.'
_GATES: dict[Rule, str] = {
    "paired": "It accepts a change for a significant gain in score, or for a significant saving of at least "
    f"{LEAST_SAVING:.0%} in tokens a step, input and output together, if the score is shown to be little or no "
    "worse. Where scores vary much, that too takes some gain. A small gain cannot be told from luck, so aim for a "
    "large one.",
    "paper": "It accepts a change if the mean score rises.",
}


class ModelReviewer:
    plays = PLAYS

    def __init__(self, model: Model, rule: Rule, record: Path) -> None:
        """Each review is recorded as an episode in the store `record`."""
        self.name = model.name
        self._model = model
        self._record = record
        self._rule = rule

    def propose(self, evidence: Evidence) -> Proposal:
        desk = _Desk(evidence)
        system = self._system(evidence.pairs)
        with (
            Store(self._record) as store,
            OwnRecord(store.space("reviews"), desk.name, self._model, evidence.scaffold) as record,
        ):
            conversation = Conversation(system, briefing(evidence), record, seed=len(evidence.history))
            asyncio.run(conversation.run(self._model, desk))
        if desk.failure:
            raise desk.failure
        if desk.proposal is None:
            raise MemknackError(
                f"the reviewer {self.name} used its {TURNS} turns without calling submit or give_up; "
                f"its replies are in {self._record}. Run the command again, or name a stronger reviewer."
            )
        return replace(desk.proposal, usage=record.usage)

    def _system(self, pairs: int) -> str:
        template = Path(__file__).with_name("reviewer.md").read_text(encoding="utf-8")
        text = template.format(
            pairs=pairs, gate=_GATES[self._rule], turns=TURNS, plays=PLAYS, reference=reference_text()
        )
        return text if self._model.native_tools else text + _LONG_TEXTS


class _Desk(Role):
    """The reviewer's role. The methods listed as its tools are described to the model by their docstrings."""

    name = "reviewer"
    turns = TURNS
    reminder = "Call a tool. To finish, call submit or give_up."

    def __init__(self, evidence: Evidence) -> None:
        self.proposal: Proposal | None = None
        self.failure: MemknackError | None = None  # of the run, such as a spent budget, which no reply can mend
        self._evidence = evidence
        self._played: dict[str, Traces] = {}  # the drafts' episodes
        self._plays = self._drafts = 0
        self._draft = dict(evidence.scaffold.texts)
        methods: list[Callable[..., str]] = [
            *(self.findings, self.search, self.outline, self.steps, self.decisions, self.memory),
            *(self.read_file, self.write_file, self.edit_file, self.delete_file, self.start_from),
            *(self.preview, self.play, self.submit, self.give_up),
        ]
        self._methods = {method.__name__: method for method in methods}
        self.tools = tuple(map(_tool, methods))

    def answer(self, call: ToolCall) -> str:
        method = self._methods[call.name]
        try:
            return method(**_arguments(method, call))
        except MemknackError as error:
            raise Refused(str(error)) from error

    def findings(self, episode: str) -> str:
        """The findings for one episode alone."""
        traces = self._only(episode)
        alone = replace(self._evidence, scaffold=traces.scaffold or self._evidence.scaffold, traces=traces)
        return "\n".join(map(str, alone.diagnosis.findings)) or "Nothing was found."

    def search(self, text: str, episode: str = "") -> str:
        """Find the steps whose observation, action or memory operations hold this text, in any case."""
        return views.search_traces(self._only(episode) if episode else self._evidence.traces, text)

    def outline(self, episode: str, first: int, last: int) -> str:
        """Show a long range of steps, each as one line with its place and action."""
        with self._only(episode).open(episode) as reader:
            return views.show_outline(reader, first, last)

    def steps(self, episode: str, first: int, last: int) -> str:
        """Show a range of steps: observations, memory operations and actions."""
        with self._only(episode).open(episode) as reader:
            return views.show_steps(reader, first, last)

    def decisions(self, episode: str, step: int) -> str:
        """Show one step's prompts and replies, verbatim."""
        with self._only(episode).open(episode) as reader:
            return views.show_decisions(reader, step)

    def memory(self, episode: str, step: int) -> str:
        """Show the memory files as they stood at a step."""
        with self._only(episode).open(episode) as reader:
            return views.show_memory(reader, step)

    def read_file(self, path: str) -> str:
        """Read a file of your draft."""
        if path not in self._draft:
            raise MemknackError(f"The draft has no file {path}. It has: {', '.join(self._draft)}.")
        return self._draft[path]

    def write_file(self, path: str, text: str) -> str:
        """Make or replace a file of your draft."""
        self._draft[path] = text.strip("\n") + "\n"
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace text that occurs exactly once in a file of your draft."""
        if (times := self.read_file(path).count(old)) != 1:
            raise MemknackError(
                f"The old text occurs {times} times in {path}. Quote it exactly, with enough around it."
            )
        self._draft[path] = self._draft[path].replace(old, new)
        return f"Edited {path}."

    def delete_file(self, path: str) -> str:
        """Delete a file of your draft."""
        self.read_file(path)
        del self._draft[path]
        return f"Deleted {path}."

    def start_from(self, candidate: int) -> str:
        """Replace your draft with an earlier candidate, by its number, to mend it."""
        history = self._evidence.history
        if not 1 <= candidate <= len(history) or (texts := history[candidate - 1].proposal.texts) is None:
            raise MemknackError(f"There is no candidate {candidate}.")
        self._draft = dict(texts)
        return f"The draft is now candidate {candidate}: {', '.join(texts)}."

    def preview(self, episode: str = "", step: int = SMOKE_STEPS - 1) -> str:
        """Check the draft, run its hooks with no model over an episode up to a step, and show that step's prompts."""
        evidence = self._evidence
        if not episode and step == SMOKE_STEPS - 1:
            return evidence.try_out(self._draft)
        episode = episode or evidence.traces.names[0]
        with self._only(episode).open(episode) as reader:
            return evidence.try_out(self._draft, sample_of(reader, step))

    def play(self, episodes: str) -> str:
        """Let the agent play your draft on the seeds of these reviewed episodes, with commas between their names."""
        evidence = self._evidence
        if self.slipped:
            raise MemknackError("Not played, since an earlier call in the same reply failed.")
        if evidence.play is None:
            raise MemknackError("These episodes cannot be played again.")
        names = list(dict.fromkeys(evidence.traces.only(name.strip()).names[0] for name in episodes.split(",")))
        if len(names) > PLAYS - self._plays:
            raise MemknackError(f"A review may play {PLAYS} episodes, and this one has {PLAYS - self._plays} left.")
        evidence.try_out(self._draft)
        draft = Scaffold(self._draft)
        self._plays, self._drafts = self._plays + len(names), self._drafts + 1
        try:
            stores = evidence.play(draft, names)
        except Crashed as crashed:
            raise MemknackError(f"{crashed.crashes[0].case} crashed: {crashed.crashes[0].crash}") from None
        except MemknackError as error:
            self.failure, self.over = error, True
            raise
        renamed = [f"{name}-draft{self._drafts}" for name in names]
        played = Traces({name: (store, None) for name, store in zip(renamed, stores, strict=True)}, draft)
        self._played |= dict.fromkeys(renamed, played)
        return f"{views.list_traces(played)}\nThe other tools take these names. Plays left: {PLAYS - self._plays}."

    def submit(self, title: str, reason: str) -> str:
        """Send the draft to the gate, with a title of a few words, and your evidence in a few sentences."""
        if self.slipped:
            raise MemknackError("Not submitted, since an earlier call in the same reply failed.")
        self._evidence.try_out(self._draft)
        texts = Scaffold(self._draft).texts
        if texts == self._evidence.scaffold.texts:
            raise ScaffoldError("The draft is unchanged. Edit it, or give up.")
        if any(
            texts == attempt.proposal.texts and attempt.outcome != "undecided" for attempt in self._evidence.history
        ):
            raise ScaffoldError("Exactly this scaffold has been through the gate already.")
        self.proposal, self.over = Proposal(reason[:_REASON_CHARS], texts, " ".join(title.split())[:120]), True
        return "Submitted."

    def give_up(self, reason: str) -> str:
        """End the evolution, if you see no change that could pass the gate."""
        self.proposal, self.over = Proposal(reason[:_REASON_CHARS], None), True
        return "The review is over."

    def _only(self, episode: str) -> Traces:
        return self._played.get(episode, self._evidence.traces).only(episode)


def _tool(method: Callable[..., str]) -> Tool:
    parameters = inspect.signature(method).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    types = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in parameters}
    return tool(method.__name__, inspect.getdoc(method) or "", required, **types)


def _arguments(method: Callable[..., str], call: ToolCall) -> dict[str, object]:
    parameters = inspect.signature(method).parameters
    try:
        return {name: parameters[name].annotation(value) for name, value in call.arguments.items() if value is not None}
    except (TypeError, ValueError, OverflowError) as error:
        raise Refused(f"{call.name}({', '.join(parameters)}): {error}") from None
