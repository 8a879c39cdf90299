"""Gets the results of scaffolds on cases, playing only what the run's folder does not hold yet."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, Protocol

from memknack.errors import MemknackError
from memknack.learn.runs.cluster import cluster_pool
from memknack.learn.runs.folder import RunFolder
from memknack.learn.runs.jobs import Case, Job, Result, Setup
from memknack.learn.runs.pool import Pool
from memknack.learn.runs.process import Process
from memknack.learn.runs.worker import load_here
from memknack.learn.stats import Estimate, estimate, estimate_score
from memknack.models import Budget, Usage, runs_in_one_process
from memknack.roles.bank import Lesson
from memknack.scaffold import Scaffold, load_scaffold
from memknack.tasks import Suite
from memknack.tasks.players import REFERENCE, describe_player

OnCrash = Literal["stop", "zero"]


class Progress(Protocol):
    def show(self, label: str, done: int, total: int, steps_under_way: int = 0) -> None: ...

    def say(self, message: str) -> None: ...


class Crashed(MemknackError):
    """Episodes crashed, so there is no honest mean. `results` are all that were played, scaffold by scaffold."""

    def __init__(self, results: Sequence[Result], scaffold_at_fault: Scaffold | None = None) -> None:
        self.results = results
        self.scaffold_at_fault = scaffold_at_fault
        self.crashes = [result for result in results if result.crash]
        lines = [f"  {result.case}, {result.crash}" for result in self.crashes[:5]]
        super().__init__(
            "\n".join(
                [
                    f"{len(self.crashes)} of {len(results)} episodes crashed, so there is no score:",
                    *lines,
                    "The same command tries them again. With --on-crash zero they count as 0.",
                ]
            )
        )


@dataclass(frozen=True)
class Summary:
    score: Estimate
    input_tokens_per_step: Estimate
    usage: Usage
    crashed: int

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Summary":
        whole = [result for result in results if not result.crash] or results
        return cls(
            estimate_score(scores(results)),
            estimate([result.input_tokens_per_step for result in whole]),
            sum((result.usage for result in results), Usage()),
            sum(bool(result.crash) for result in results),
        )


def scores(results: Sequence[Result]) -> list[float]:
    assert all(result.score is not None for result in results), "the runner lets no unscored episode through"
    return [result.score or 0.0 for result in results]


class Runner:
    def __init__(
        self,
        setup: Setup,
        suite: Suite,
        folder: RunFolder,
        progress: Progress,
        *,
        budget: Budget,
        workers: int | None = None,
        concurrency: int | None = None,
        on_crash: OnCrash = "stop",
    ) -> None:
        if setup.max_steps and not suite.subtasks:
            raise MemknackError(f"--max-steps cannot cut off the episodes of {suite.name}, whose steps are its own")
        self.setup = setup
        self.suite = suite
        self.folder = folder
        self.progress = progress
        self.budget = budget
        self.on_crash = on_crash
        self.concurrency = concurrency  # as the user asked, as is the next
        self._workers = workers
        self._crashes: dict[tuple[str, Case], Result] = {}  # not saved, so that a later command tries them again
        self._closing = ExitStack()
        concurrency = concurrency or _usual_concurrency(setup)
        if setup.ray is None:
            start = partial(Process, partial(load_here, setup, budget), setup.max_steps, concurrency)
            self._pool = Pool(start, workers or _usual_workers(setup, _cores()), concurrency, progress.say)
        else:
            for_cores = partial(_usual_workers, setup)
            pool = cluster_pool(setup, suite, budget, workers, for_cores, concurrency, progress.say)
            self._pool = self._closing.enter_context(pool)
        self._closing.callback(self._pool.close)

    def another(self, setup: Setup, folder: RunFolder, concurrency: int | None = None) -> "Runner":
        """For other models on the same task, within the same budget. The user's `concurrency` overrides this one."""
        sizes = {"workers": self._workers, "concurrency": self.concurrency or concurrency}
        return Runner(setup, self.suite, folder, self.progress, budget=self.budget, on_crash=self.on_crash, **sizes)

    @property
    def played_by(self) -> str:
        """What produced the figures, in words."""
        model, specialist = (
            describe_player(self.suite.player) if name == REFERENCE else name
            for name in (self.setup.model, self.setup.memory_model)
        )
        if self.suite.own_agent or self.suite.replay:
            model = "the recorded agent" if self.suite.replay else "your own agent"
            specialist = next(
                (name for name in (self.setup.memory_model, self.setup.model) if name not in (None, REFERENCE)), None
            )
        return f"{model}, with memory kept by {specialist}" if specialist else str(model)

    @property
    def notes(self) -> list[str]:
        """What a reader of the scores must know."""
        notes = [f"Left out of every mean: {', '.join(self.suite.left_out)}."] if self.suite.left_out else []
        notes += self.suite.replay.notes if self.suite.replay else []
        if self.setup.max_steps:
            notes.append(f"Episodes were cut off after {self.setup.max_steps:,} steps.")
        if count := len(self.setup.lessons):
            notes.append(f"Every arm with memory could recall from a bank of {count:,} lesson{'s' * (count > 1)}.")
        return notes

    def play(
        self, label: str, scaffolds: Sequence[Scaffold], cases: Sequence[Case], on_trial: Scaffold | None = None
    ) -> list[list[Result]]:
        """Each scaffold's results, in the order of `cases`. A fault of the scaffold `on_trial` stops the batch."""
        played = self.play_each(label, [(scaffold, case) for scaffold in scaffolds for case in cases], on_trial)
        return [played[row * len(cases) : (row + 1) * len(cases)] for row in range(len(scaffolds))]

    def play_each(
        self, label: str, pairs: Sequence[tuple[Scaffold, Case]], on_trial: Scaffold | None = None
    ) -> list[Result]:
        """A result for each pair. Those of one case are played in a row, so that a world need load it only once."""
        distinct = {(scaffold.id, case): scaffold for scaffold, case in pairs}
        for scaffold in {scaffold.id: scaffold for scaffold in distinct.values()}.values():
            self.folder.prepare(scaffold)
        known: dict[tuple[str, Case], Result] = {}
        jobs: dict[Case, list[Job]] = {case: [] for _, case in pairs}
        for (_, case), scaffold in distinct.items():
            if result := self._crashes.get((scaffold.id, case)) or self.folder.result(scaffold, case):
                known[scaffold.id, case] = result
            else:
                store = str(self.folder.store_path(scaffold, case))
                jobs[case].append(Job(scaffold, case, store, lessons=self._lessons_for(scaffold)))
        waiting = deque(job for own in jobs.values() for job in own)
        total, faulty = len(distinct), False

        def show(steps_under_way: int = 0) -> None:
            self.progress.show(label, len(known), total, steps_under_way)

        show()
        for job, result in self._pool.play(waiting, show):
            known[job.scaffold.id, job.case] = result
            if result.crash:
                self._crashes[job.scaffold.id, job.case] = result
                faulty |= result.scaffold_at_fault and job.scaffold is on_trial
            else:
                self.folder.save_result(job.scaffold, result)
            if faulty:
                waiting.clear()
            show()
        played = [known[scaffold.id, case] for scaffold, case in pairs if (scaffold.id, case) in known]
        if faulty or (self.on_crash == "stop" and any(result.crash for result in played)):
            raise Crashed(played, on_trial if faulty else None)
        return [replace(result, score=0.0) if result.crash else result for result in played]

    def run_errands(self, label: str, jobs: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
        """Yield each as it ends. The folder keeps nothing of them."""
        self.progress.show(label, 0, len(jobs))
        for done, (job, result) in enumerate(self._pool.play(deque(jobs), lambda steps: None), 1):
            self.progress.show(label, done, len(jobs))
            yield job, result

    def close(self) -> None:
        self._closing.close()

    def _lessons_for(self, scaffold: Scaffold) -> tuple[Lesson, ...]:
        """The arms that stand for no memory get no bank."""
        if not self.setup.lessons or "memory" in scaffold.off or scaffold.id == _none_id():
            return ()
        return self.setup.lessons


@cache
def _none_id() -> str:
    return load_scaffold("none").id


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _usual_workers(setup: Setup, cores: int) -> int:
    """Processes are for what needs the CPU."""
    if not setup.models:
        return cores
    return 1 if setup.relayed or any(map(runs_in_one_process, setup.models)) else min(cores, 2)


def _usual_concurrency(setup: Setup) -> int:
    """Concurrent episodes are for what waits on a model."""
    if not setup.models or setup.relayed:
        return 1
    return 16 if any(map(runs_in_one_process, setup.models)) else 8
