"""Auto-Dreamer's two protocols, each with three arms: no memory, the writer alone, and the writer with the dreamer."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from memknack.errors import MemknackError
from memknack.learn.banks.archive import Archive, Source, has_gold
from memknack.learn.banks.judging import BankGate
from memknack.learn.banks.stocked import Stocked, check_recalls
from memknack.learn.runs.folder import read_json, write_whole
from memknack.learn.runs.jobs import Case, Result
from memknack.learn.runs.runner import Runner, Summary, scores
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.stats import Estimate, estimate_score, estimate_score_gain
from memknack.models import RULES, Model
from memknack.roles.bank import tokens_of
from memknack.roles.dreamer import dream
from memknack.roles.dreamer.unattended import cast
from memknack.roles.writer import Ledger
from memknack.scaffold import Scaffold

NONE, WRITER, DREAMED = ARMS = ("none", "writer", "dreamed")
_JOURNAL = "study.json"


@dataclass(frozen=True)
class Plan:
    protocol: Literal["fixed", "online"]
    seed: int
    collect: int  # episodes of each subtask that a fixed bank is written from
    source: Source | None = None  # of those episodes; None is gold paths, if the task has them
    dream_every: int = 8  # in the stream
    writer: str = RULES
    dreamer: str = RULES
    gated: bool = False
    margin: float | None = None


@dataclass(frozen=True)
class Arm:
    results: Sequence[Result]
    wins: Sequence[float]  # 100 for each success, and 0 for each failure
    lessons: int
    tokens: int  # of the bank at the end
    store: Path | None
    scaffold: str  # its id, with the bank at the end

    @property
    def success(self) -> Estimate:
        return estimate_score(self.wins)

    @property
    def summary(self) -> Summary:
        return Summary.of(self.results)


@dataclass(frozen=True)
class Findings:
    plan: Plan
    arms: Mapping[str, Arm]
    source: Source
    learned_from: int  # episodes
    dreams: int  # that were applied
    problems: Sequence[str]

    @property
    def shrinkage(self) -> float | None:
        """How many times smaller the dreamed bank is than the writer's."""
        return self.arms[WRITER].tokens / self.arms[DREAMED].tokens if self.arms[DREAMED].tokens else None

    def gain(self, arm: str, over: str) -> Estimate:
        """In points of success, on paired cases."""
        return estimate_score_gain(self.arms[over].wins, self.arms[arm].wins)

    def score_gain(self, arm: str, over: str) -> Estimate:
        """The same in points of score, which tell more where an episode can be partly won."""
        return estimate_score_gain(scores(self.arms[over].results), scores(self.arms[arm].results))


@dataclass
class _Journal:
    """What a resumed study cannot work out again, since the banks have moved on."""

    format: Literal[1] = 1
    stream: list[tuple[Result, Result]] = field(default_factory=list)  # the writer's and the dreamed arm's
    dreamed: bool = False  # the fixed bank's one dream is over, whatever came of it
    dreams: int = 0
    problems: list[str] = field(default_factory=list)


def study(runner: Runner, scaffold: Scaffold, plan: Plan, episodes: int) -> Findings:
    """`episodes` is for each subtask, and is cut to the held-out variations that there are."""
    check_recalls(scaffold, runner.suite)
    cases = fresh_cases(runner.suite, "held-out", repr(plan.seed), episodes)
    options = runner.setup.for_others
    # One loop for the whole study, since a model's connections belong to the loop that opened them.
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        try:
            models = loop.run(stack.enter_async_context(cast(plan.dreamer, plan.writer, options, runner.budget)))
            course = _Course(runner, scaffold, plan, loop, *models)
            return course.fixed(cases) if plan.protocol == "fixed" else course.online(cases)
        finally:
            loop.run(stack.aclose())


class _Course:
    def __init__(
        self,
        runner: Runner,
        scaffold: Scaffold,
        plan: Plan,
        loop: asyncio.Runner,
        dreamer: Model | None,
        writer: Model | None,
    ) -> None:
        self._runner = runner
        self._scaffold = scaffold
        self._plan = plan
        self._loop = loop
        self._dreamer = dreamer
        self._writer = writer
        self._paths = {arm: runner.folder.path / "banks" / f"{arm}.db" for arm in (WRITER, DREAMED)}
        self._journal_path = runner.folder.path / _JOURNAL
        exists = self._journal_path.exists()
        self._journal = read_json(self._journal_path, TypeAdapter(_Journal)) if exists else _Journal()

    def fixed(self, cases: Sequence[Case]) -> Findings:
        """One bank is written from training variations, and dreamed once. Neither bank changes during the test."""
        runner, plan = self._runner, self._plan
        training = fresh_cases(runner.suite, "review", repr(plan.seed), plan.collect)
        source = self._source()
        with closing(Archive(self._paths[WRITER])) as written:
            if not self._paths[DREAMED].exists():
                written.add_cases(runner, self._scaffold, training, source)
                self._write(written)
                written.copy_to(self._paths[DREAMED])
            with closing(Archive(self._paths[DREAMED])) as dreamed:
                if not self._journal.dreamed:
                    self._dream(dreamed)
                    self._journal.dreamed = True
                    self._save()
                stocked = [self._stocked(written), self._stocked(dreamed)]
        played = runner.play("Held out", [self._scaffold, *stocked], cases)
        return self._findings(played, stocked, source, len(training))

    def online(self, cases: Sequence[Case]) -> Findings:
        """Both banks start empty. Each case is played once by each arm, which then learns from its own episode."""
        runner, stream = self._runner, self._journal.stream
        with closing(Archive(self._paths[WRITER])) as written, closing(Archive(self._paths[DREAMED])) as dreamed:
            archives, alone = (written, dreamed), []
            for place, case in enumerate(cases):
                label = f"Task {place + 1} of {len(cases)}"
                stocked = [self._stocked(archive) for archive in archives] if place == len(stream) else []
                (plain,), *rows = runner.play(label, [self._scaffold, *stocked], [case])
                alone.append(plain)
                if stocked:
                    stream.append((rows[0][0], rows[1][0]))
                    self._save()
                if place == len(stream) - 1:  # each part of this is skipped if an earlier command finished it
                    for archive, result in zip(archives, stream[place], strict=True):
                        self._learn(archive, result)
                    if Ledger(dreamed.bank.space).claim_dream(self._plan.dream_every):
                        self._dream(dreamed)
            stocked = [self._stocked(archive) for archive in archives]
        return self._findings([alone, *zip(*stream, strict=True)], stocked, "play", len(cases))

    def _source(self) -> Source:
        gold = self._plan.source != "play" and has_gold(self._runner.suite)
        if self._plan.source == "gold" and not gold:
            raise MemknackError(f"{self._runner.suite.name} has no gold paths; give it a method solution(), or play")
        return "gold" if gold else "play"

    def _learn(self, archive: Archive, result: Result) -> None:
        if result.case not in archive and not result.crash:
            played = self._runner.folder.store_path(self._stocked(archive), result.case)
            archive.add_played(self._runner.suite, result.case, played)
        self._write(archive)

    def _write(self, archive: Archive) -> None:
        def failed(problem: str) -> None:
            self._journal.problems.append(problem)
            self._save()

        self._loop.run(archive.write(self._writer, self._scaffold, self._runner.progress, failed))

    def _dream(self, archive: Archive) -> None:
        plan, show = self._plan, self._runner.progress.show
        judge = BankGate(self._runner, self._scaffold, plan.seed, margin=plan.margin) if plan.gated else None
        done = self._loop.run(dream(archive.bank, self._dreamer, self._scaffold, judge=judge, progress=show))
        self._journal.dreams += done.applied
        self._journal.problems += [*done.problems, *[f"a dream was not applied: {done.refusal}"] * bool(done.refusal)]
        self._save()

    def _stocked(self, archive: Archive) -> Stocked:
        return Stocked(self._scaffold, archive.bank.lessons())

    def _save(self) -> None:
        write_whole(self._journal_path, TypeAdapter(_Journal).dump_json(self._journal))

    def _findings(
        self, played: Sequence[Sequence[Result]], stocked: Sequence[Stocked], source: Source, learned_from: int
    ) -> Findings:
        least, arms = self._scaffold.spec.bank.success, {}
        for name, results, own in zip(ARMS, played, [Stocked(self._scaffold, ()), *stocked], strict=True):
            wins = [100.0 * (score >= least) for score in scores(results)]
            arms[name] = Arm(results, wins, len(own.lessons), tokens_of(own.lessons), self._paths.get(name), own.id)
        return Findings(self._plan, arms, source, learned_from, self._journal.dreams, self._journal.problems)
