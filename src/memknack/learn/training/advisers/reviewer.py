"""The recipe reviewer of the paper: a model that reads the ledger, and chooses the data and the settings together."""

import asyncio
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memknack.learn.training.advisers.asking import KINDS, LONG, clip, converse, show
from memknack.learn.training.specialist.choices import MOST_REPEATS, Attempt, Brief, Candidate, Proposal
from memknack.learn.training.tuning import Recipe, TrainingError
from memknack.learn.training.tuning.recipe import CHOICES
from memknack.memory import Refused
from memknack.models import Model, ToolCall, frame
from memknack.roles.loop import Role, tool

MOST_EXAMPLES = 5000  # of a kind
# Narrower than a user's, since nobody checks these before hours are spent on them.
BOUNDS: Mapping[str, tuple[float, float]] = {
    "rank": (1, 256),
    "alpha": (1, 512),
    "dropout": (0.0, 0.3),
    "learning_rate": (1e-6, 2e-3),
    "epochs": (1, 8),
    "batch_size": (1, 128),
}
SETTINGS = (*BOUNDS, "modules", "schedule")
SHAPE = ("rank", "alpha", "modules")  # which an adapter keeps when it is trained on
_SAMPLE = 5


class ModelRecipeReviewer:
    def __init__(self, model: Model, record: Path, fixed: Collection[str] = ()) -> None:
        """Conversations go to the store `record`. The settings named in `fixed` are not the reviewer's to choose."""
        self.name = model.name
        self._model, self._record, self._fixed = model, record, fixed

    def propose(self, brief: Brief) -> Proposal:
        fixed = set(self._fixed)
        if accepted := [attempt.proposal.recipe for attempt in brief.ledger if attempt.verdict.accepted]:
            fixed |= set(SHAPE)
            recipe = replace(brief.default.recipe, **{name: getattr(accepted[0], name) for name in SHAPE})
            brief = replace(brief, default=replace(brief.default, recipe=recipe))
        desk = _Desk(brief, [name for name in SETTINGS if name not in fixed])
        asyncio.run(converse(self._model, desk, desk.briefing(), self._record, repeats=MOST_REPEATS))
        if desk.proposal is None:
            raise TrainingError(
                f"The reviewer {self.name} used its {desk.turns} turns without a valid proposal. Its replies are in "
                f"{self._record}. Run the command again, or name a stronger reviewer."
            )
        return desk.proposal


class _Desk(Role):
    """The reviewer's role."""

    name = "reviewer"
    turns = 8
    reminder = "Call a tool. To finish, call propose."

    def __init__(self, brief: Brief, free: Sequence[str]) -> None:
        self.proposal: Proposal | None = None
        self._brief, self._free = brief, free
        self._unseen = random.Random(0).sample(brief.candidates, len(brief.candidates))
        sound = Counter(each.kind for each in brief.candidates if not each.fault)
        self._bounds: dict[str, tuple[float, float]] = {
            kind: (0, min(sound[kind] * MOST_REPEATS, MOST_EXAMPLES)) for kind in KINDS
        }
        self._bounds |= {name: BOUNDS[name] for name in free if name in BOUNDS}
        text = {"type": "string"}
        numbers = {
            name: {"type": "integer" if type(low) is int else "number"} for name, (low, _) in self._bounds.items()
        }
        words = {name: {**text, "enum": list(CHOICES[name])} for name in free if name in CHOICES}
        sampling: dict[str, Any] = {"kind": {**text, "enum": list(KINDS)}, "faulty": {"type": "boolean"}}
        settling = "Settle the round. `why` goes into the ledger. `guidance` tells a model curator what to favour."
        self.tools = (
            tool("sample", f"Show {_SAMPLE} more decisions of a kind: sound ones, or faulty.", ["kind"], **sampling),
            tool("propose", settling, ["why"], why=text, **numbers, **words, guidance=text),
        )

    def answer(self, call: ToolCall) -> str:
        given = {name: value for name, value in call.arguments.items() if value is not None}
        if call.name == "sample":
            return self._sample(given.get("kind"), given.get("faulty") is True, _SAMPLE) or "No more."
        self.proposal, self.over = self._checked(given), True
        return "Settled."

    def briefing(self) -> str:
        brief, default = self._brief, self._brief.default
        told = {each.reference.role: each.instructions for each in brief.candidates}
        defaults = {kind: default.examples.get(kind, 0) for kind in KINDS} | _settings(default.recipe)
        ranges = {name: f"{low:g} to {high:g}" for name, (low, high) in self._bounds.items()}
        ranges |= {name: " or ".join(map(str, CHOICES[name])) for name in self._free if name in CHOICES}
        sections = {
            "The model": "\n".join(
                [
                    f"{brief.base}, on the task {brief.task}. It was told:",
                    *(frame("instructions", clip(text, LONG), role=role) for role, text in told.items()),
                ]
            ),
            "This round's decisions": "\n\n".join(self._describe(kind) for kind in KINDS),
            "The ledger": "\n\n".join(map(_recap, brief.ledger)) or "This is the first round.",
            "Your choices, with their defaults": "\n".join(
                f"- {name}: {value} ({ranges.get(name, 'fixed')})" for name, value in defaults.items()
            ),
        }
        return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items())

    def _describe(self, kind: Any) -> str:
        own = [each for each in self._brief.candidates if each.kind == kind]
        sound = [(each.observation, each.target) for each in own if not each.fault]
        faults = Counter(each.fault for each in own if each.fault)
        heading = f"{kind}, {KINDS[kind]}: {len(sound)} sound, of which {len(set(sound))} distinct."
        lines = [heading + (f" Faulty, and never used: {_counts(faults)}." if faults else "")]
        return "\n".join(filter(None, [*lines, self._sample(kind, False, 2), self._sample(kind, True, 1)]))

    def _sample(self, kind: object, faulty: bool, count: int) -> str:
        if kind not in list(KINDS):
            raise Refused(f"The kinds are: {', '.join(KINDS)}.")
        found: list[Candidate] = [each for each in self._unseen if (each.kind, bool(each.fault)) == (kind, faulty)]
        shown = {each.reference for each in found[:count]}
        self._unseen = [each for each in self._unseen if each.reference not in shown]
        return "\n".join(show(each, role=each.reference.role) for each in found[:count])

    def _checked(self, given: dict[str, Any]) -> Proposal:
        faults = [
            f"{name} must be {' or '.join(map(str, CHOICES[name]))}"
            for name in given
            if name in CHOICES and given[name] not in CHOICES[name]
        ]
        for name in [name for name in self._bounds if name in given]:
            (low, high), value = self._bounds[name], given[name]
            whole = type(low) is int
            if type(value) not in (int, float) or not low <= value <= high or (whole and value % 1):
                faults.append(f"{name} must be a {'whole ' * whole}number from {low:g} to {high:g}")
            else:
                given[name] = type(low)(value)
        default = self._brief.default
        examples = {kind: count for kind in KINDS if (count := given.get(kind, default.examples.get(kind)))}
        why, guidance = (" ".join(str(given.get(name, "")).split())[:2000] for name in ("why", "guidance"))
        faults += ["ask for at least one example"] * (not examples) + ["say why"] * (not why)
        if faults:
            raise Refused(f"Not settled: {'; '.join(faults)}.")
        recipe = replace(default.recipe, **{name: given[name] for name in self._free if name in given})
        return Proposal(examples=examples, recipe=recipe, guidance=guidance, why=why)


def _settings(recipe: Recipe) -> dict[Any, object]:
    return {name: getattr(recipe, name) for name in SETTINGS} | {"alpha": recipe.alpha or "twice the rank"}


def _counts(counts: Mapping[Any, int]) -> str:
    return "; ".join(f"{name} ({count})" for name, count in Counter(counts).most_common(8)) or "none"


def _recap(attempt: Attempt) -> str:
    verdict, proposal = attempt.verdict, attempt.proposal
    moves = [f"{name} {_figure(attempt.before.get(name))} -> {_figure(after)}" for name, after in attempt.after.items()]
    lines = {
        "Why": proposal.why,
        "Guidance": proposal.guidance,
        "Examples": _counts(attempt.examples),
        "Left out": _counts(attempt.rejected),
        "Settings": ", ".join(f"{name} {value}" for name, value in _settings(proposal.recipe).items()),
        "Loss": "{:.3g} -> {:.3g}".format(*attempt.loss),
        "Behaviour": "; ".join(moves),
        "Gate": f"{verdict.outcome}, {verdict.gain:+.1f} points on {verdict.pairs} pairs: {verdict.reason}",
    }
    start = f"round {attempt.start}'s adapter" if attempt.start else "the untrained model"
    heading = f"Round {attempt.round}, from {start}: {'ACCEPTED' if verdict.accepted else 'NOT ACCEPTED'}"
    return "\n".join([heading, *(f"- {name}: {text}" for name, text in lines.items() if text)])


def _figure(value: float | None) -> str:
    return "none" if value is None else f"{value:.3g}"
