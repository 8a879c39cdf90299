"""The rounds of an evolution. Each step is journalled before the next, so a resumed run retraces the same path."""

import hashlib
import shutil
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from memknack.learn.compare import compare
from memknack.learn.evolution.evidence import Evidence, Reviewer
from memknack.learn.evolution.held_out import measure_held_out
from memknack.learn.evolution.journal import JOURNAL, MEMORY_ALONE, Attempt, Journal, Proposal
from memknack.learn.gate import Rule
from memknack.learn.review.traces import Traces
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Crashed, Runner
from memknack.learn.runs.seeds import cases, fresh_cases, subtask_names
from memknack.learn.smoke import Sample, check_playable, sample_by_chance, smoke_run
from memknack.scaffold import Scaffold, ScaffoldError, diff_texts, save_scaffold
from memknack.tasks.seeds import Purpose

REVIEWED_EPISODES = 10


@dataclass(frozen=True)
class Plan:
    start: Scaffold
    start_name: str
    episodes: int  # for each subtask, in each gate and in the held-out test; 0 until `sized`, for the usual
    seed: int
    rounds: int
    candidates: int  # at most, in a round
    margin: float | None = None
    rule: Rule = "paired"
    submitted: Mapping[str, dict[str, str]] = field(default_factory=dict)  # texts, by their folder
    others: Mapping[str, Scaffold] = field(default_factory=dict)  # only for the held-out test, so they may come later

    @property
    def identity(self) -> dict[str, object]:
        """What a resumed evolution must share with the first."""
        digests = [hashlib.sha256(repr(texts).encode()).hexdigest()[:12] for texts in self.submitted.values()]
        plain = ("episodes", "rounds", "candidates", "margin", "rule")
        return {"scaffold": self.start.id, "submitted": digests, **{name: getattr(self, name) for name in plain}}

    def sized(self, usual_episodes: int) -> "Plan":
        return replace(self, episodes=self.episodes or usual_episodes)


class Evolution:
    def __init__(self, runner: Runner, plan: Plan, reviewer: Reviewer) -> None:
        self._runner = runner
        self._plan = plan
        self._reviewer = reviewer
        self._folder = runner.folder.path
        self._versions = [plan.start]
        self._done = 0  # how many of the journal's attempts this process has been through
        # Whoever saw one experiment's episodes and starts another from it meets new seeds.
        self._experiment = repr((plan.seed, plan.start.id, list(plan.submitted.values())))
        if (self._folder / JOURNAL).exists():
            self.journal = Journal.load(self._folder)
        else:
            proposer = reviewer.name if plan.rounds else "none"
            self.journal = Journal(
                runner.suite.name, plan.start_name, runner.played_by, proposer, plan.rule, runner.notes
            )

    def run(self) -> Journal:
        plan = self._plan
        for scaffold in (plan.start, *plan.others.values()):
            check_playable(scaffold, self._runner.suite)
        self._save_best()
        self._runner.progress.say(self._outline())
        for folder, texts in plan.submitted.items():
            propose = partial(Proposal, "It was submitted as it stands.", texts, f"The folder {folder}")
            self._attempt(0, "submitted", propose, partial(sample_by_chance, self._runner.suite))
        for number in range(1, plan.rounds + 1):
            if not self._play_round(number):
                break
        best, measured = self._versions[-1], self.journal.held_out
        has_both = "memory" in best.parts and len(best.parts) > 1
        others = {**({MEMORY_ALONE: best.memory_alone()} if has_both else {}), **plan.others}
        wanted = [(name, scaffold.id) for name, scaffold in others.items()]
        if measured is None or [(arm.name, arm.scaffold) for arm in measured.others] != wanted:
            chosen = self._cases("held-out", plan.episodes)
            self.journal.held_out = measure_held_out(self._runner, self._versions, others, chosen)
            self.journal.save(self._folder)
        return self.journal

    def _outline(self) -> str:
        plan = self._plan
        pairs, held_out = (len(self._cases(purpose, plan.episodes)) for purpose in ("gate", "held-out"))
        most = plan.rounds * plan.candidates + len(plan.submitted)
        plays = self._reviewer.plays if plan.rounds else 0
        drafts = f" Each review may play up to {plays} episodes of its drafts." if plays else ""
        return (
            f"Up to {most} candidate{'s' * (most != 1)}, each judged on up to {pairs} pair{'s' * (pairs != 1)} "
            f"of episodes; then {held_out} held-out episode{'s' * (held_out != 1)} for each version.{drafts}"
        )

    def _play_round(self, number: int) -> bool:
        """False if the reviewer has nothing more to offer."""
        evidence: Evidence | None = None

        def gathered() -> Evidence:
            nonlocal evidence
            evidence = evidence or self._gather(number)
            evidence.history = self.journal.attempts[: self._done]
            return evidence

        for _ in range(self._plan.candidates):
            attempt = self._attempt(
                number, self._reviewer.name, lambda: self._reviewer.propose(gathered()), lambda: gathered().sample
            )
            if attempt.accepted or attempt.proposal.texts is None:
                return attempt.accepted
        return True

    def _gather(self, number: int) -> Evidence:
        runner, incumbent = self._runner, self._versions[-1]
        count = min(self._plan.episodes, -(-REVIEWED_EPISODES // len(subtask_names(runner.suite))))
        chosen = self._cases("review", count, number)
        runner.play(f"Round {number}: episodes to review", [incumbent], chosen)
        runner.progress.show(f"Round {number}: {self._reviewer.name} reviews", 0, 0)
        traces = Traces.of_files(runner.folder.store_path(incumbent, case) for case in chosen)
        named = {runner.folder.store_path(incumbent, case).stem: case for case in chosen}

        def play(draft: Scaffold, names: Sequence[str]) -> list[Path]:
            wanted = [named[name] for name in names]
            runner.play(f"Round {number}: the reviewer's draft", [draft], wanted, draft)
            return [runner.folder.store_path(draft, case) for case in wanted]

        return Evidence(incumbent, runner.suite, traces, [], len(self._cases("gate", self._plan.episodes)), play)

    def _attempt(
        self, number: int, proposer: str, propose: Callable[[], Proposal], sample: Callable[[], Sample]
    ) -> Attempt:
        attempts, incumbent = self.journal.attempts, self._versions[-1]
        if self._done == len(attempts):
            proposal = propose()
            diff = "" if proposal.texts is None else diff_texts(incumbent.texts, proposal.texts)
            attempts.append(Attempt(number, proposer, proposal, diff))
            self.journal.save(self._folder)
        attempt = attempts[self._done]
        if (texts := attempt.proposal.texts) is not None:
            if not (attempt.fault or attempt.comparison):
                self._judge(attempt, texts, sample())
                self.journal.save(self._folder)
            if attempt.accepted:
                self._versions.append(Scaffold(texts))
                self._save_best()
        self._done += 1
        self._runner.progress.say(_announcement(attempt))
        return attempt

    def _judge(self, attempt: Attempt, texts: dict[str, str], sample: Sample) -> None:
        plan, runner, incumbent = self._plan, self._runner, self._versions[-1]
        try:
            candidate = Scaffold(texts)
            if candidate.id == incumbent.id:
                raise ScaffoldError("it is the same as the scaffold that it would replace")
            smoke_run(candidate, runner.suite, sample)
            label = f"Round {attempt.round}: gate" if attempt.round else "Submitted folder: gate"
            chosen = self._cases("gate", plan.episodes, self._done)
            attempt.comparison = compare(runner, incumbent, candidate, chosen, label, plan.margin, plan.rule)
            attempt.subtasks = self._by_subtask(incumbent, candidate, chosen[: attempt.comparison.verdict.pairs])
        except ScaffoldError as error:
            attempt.fault = str(error)
        except Crashed as crashed:
            if crashed.scaffold_at_fault is None:
                raise
            attempt.fault = next(result.crash for result in crashed.crashes if result.scaffold_at_fault)

    def _by_subtask(self, old: Scaffold, new: Scaffold, played: Sequence[Case]) -> dict[str, tuple[float, float]]:
        def mean(scaffold: Scaffold, subtask: str) -> float:
            results = (self._runner.folder.result(scaffold, case) for case in played if case.subtask == subtask)
            return statistics.fmean((result and result.score) or 0.0 for result in results)  # a crash is not saved

        return {name: (mean(old, name), mean(new, name)) for name in dict.fromkeys(case.subtask for case in played)}

    def _cases(self, purpose: Purpose, count: int, block: int = 0) -> list[Case]:
        plan = self._plan
        if plan.rule == "paper" and purpose != "held-out":  # the paper reviews and judges on one fixed set of seeds
            return cases(self._runner.suite, range(plan.seed, plan.seed + plan.episodes), "review")
        return fresh_cases(self._runner.suite, purpose, self._experiment, count, block)

    def _save_best(self) -> None:
        shutil.rmtree(self._folder / "best", ignore_errors=True)
        save_scaffold(self._versions[-1].texts, self._folder / "best")


def _announcement(attempt: Attempt) -> str:
    when = f"Round {attempt.round}" if attempt.round else "Submitted"
    if attempt.proposal.texts is None:
        return f"{when}: no candidate. {attempt.proposal.reason}"
    verdict = f"accepted as {attempt.outcome}" if attempt.accepted else attempt.outcome
    return f"{when}: {attempt.proposal.title}\n  {verdict}: {attempt.verdict}"
