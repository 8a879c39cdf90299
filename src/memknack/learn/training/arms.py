"""Plays the task with one memory model or another beside the frozen model. Each arm has a run folder of its own."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from memknack.learn.review.diagnosis import count, diagnose
from memknack.learn.review.traces import Traces
from memknack.learn.runs.folder import RunFolder
from memknack.learn.runs.jobs import Case, Result
from memknack.learn.runs.runner import Runner, scores
from memknack.learn.training.outcome import Arm
from memknack.scaffold import Scaffold

CONCURRENCY = 64  # as many as a local model takes in one batch
_MEASURES = ("writes_per_search", "writes_per_lookup", "repeated_writes", "empty_searches")


@dataclass(frozen=True)
class Played:
    results: Sequence[Result]
    traces: Traces

    def arm(self, about: str = "") -> Arm:
        measured = diagnose(count(self.traces)).measures
        return Arm(scores(self.results), about, {name: getattr(measured, name) for name in _MEASURES})


class Arms:
    """Only the latest runner is kept open: it holds a model's weights, and what it has read of the prompts."""

    def __init__(self, alone: Runner) -> None:
        self._alone = alone
        self.concurrency = alone.concurrency or (1 if alone.setup.relayed else CONCURRENCY)
        self._open = ExitStack()
        self._runner: Runner | None = None

    def play(
        self, label: str, place: Path, specialist: str | None, scaffold: Scaffold, cases: Sequence[Case]
    ) -> Played:
        if self._runner is None or self._runner.folder.path != place:
            self.close()
            self._runner = self._open_runner(place, specialist)
        (results,) = self._runner.play(label, [scaffold], cases)
        return Played(results, Traces.of_files(self._runner.folder.store_path(scaffold, case) for case in cases))

    def close(self) -> None:
        self._runner = None
        self._open.close()

    def _open_runner(self, place: Path, specialist: str | None) -> Runner:
        alone = self._alone
        setup = replace(alone.setup, memory_model=specialist)
        # An adapter is known by its place in the run, and not by its path, so that the run can be moved.
        identity = setup.identity(alone.suite) | {"memory_model": specialist and specialist.rpartition("/")[2]}
        folder = RunFolder(place, {"command": "run", **identity})
        self._open.callback(folder.close)
        runner = alone.another(setup, folder, self.concurrency if specialist else None)
        self._open.callback(runner.close)
        return runner
