"""Surveys and branches on a cluster. Each takes along the replies remembered for its case, and brings back new ones."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from memknack.learn.banks.judging import interruptible
from memknack.learn.runs.jobs import Case, Job, Result
from memknack.learn.runs.rollout import Cast
from memknack.learn.runs.runner import Crashed, OnCrash, Runner
from memknack.learn.training.watcher.answers import Answer
from memknack.learn.training.watcher.branching import Branch, Brancher, Overruled, Point
from memknack.learn.training.watcher.remembering import Remembering
from memknack.learn.training.watcher.teachers import ModelTeacher, RulesTeacher
from memknack.models import Model
from memknack.models.recorded import append_lines
from memknack.scaffold import Scaffold
from memknack.tasks import Suite
from memknack.tasks.players import REFERENCE

Work = Callable[[Brancher], Awaitable[Any]]
_GATHER_SECONDS = 0.05  # answers that were sampled together arrive one by one


def remembering(brancher: Brancher, teacher: Model | None, folder: Path) -> Brancher:
    """For one case, whose replies are kept in `folder`. It shares the limit on episodes at a time."""
    own = copy(brancher)
    if not own.player.name.startswith(REFERENCE):
        own.player = Remembering(own.player, folder / "actor.jsonl")
    if teacher:
        own.teacher = ModelTeacher(Remembering(teacher, folder / "teacher.jsonl"), own.scaffold)
    return own


@dataclass(frozen=True)
class _Done(Result):
    found: Any = None
    replies: Mapping[str, bytes] = field(default_factory=dict)  # new lines, by file


@dataclass(frozen=True)
class _Errand:
    work: Work
    replies: Mapping[str, bytes]
    max_steps: int | None
    on_crash: OnCrash

    async def __call__(self, job: Job, suite: Suite, cast: Cast) -> Result:
        rules = RulesTeacher(job.scaffold)
        brancher = Brancher(suite, job.scaffold, cast.model, rules, self.max_steps, 1, self.on_crash, job.lessons)
        with tempfile.TemporaryDirectory() as folder:
            for name, lines in self.replies.items():
                Path(folder, name).write_bytes(lines)
            try:
                found = await self.work(remembering(brancher, cast.teacher, Path(folder)))
            except Crashed as crashed:
                return crashed.crashes[0]
            replies = {name: lines[len(self.replies.get(name, b"")) :] for name, lines in _read(Path(folder)).items()}
        return _Done(job.case, None, found=found, replies=replies)


class Errands:
    def __init__(self, runner: Runner, scaffold: Scaffold, folder_of: Callable[[Case], Path]) -> None:
        self.scaffold = scaffold
        self._runner = runner
        self._folder_of = folder_of
        self._waiting: dict[asyncio.Future[Branch], tuple[Case, Work]] = {}

    def run(self, label: str, works: Sequence[tuple[Case, Work]]) -> Iterator[tuple[int, Any]]:
        """What each found, with its place among `works`, as they end."""
        replies = {case: _read(self._folder_of(case)) for case in dict(works)}
        setup = self._runner.setup
        errand = partial(_Errand, max_steps=setup.max_steps, on_crash=self._runner.on_crash)
        jobs = [
            Job(
                self.scaffold,
                case,
                str(self._folder_of(case) / f"{place}.db"),
                errand(work, replies[case]),
                setup.lessons,
            )
            for place, (case, work) in enumerate(works)
        ]
        for job, result in self._runner.run_errands(label, jobs):
            if not isinstance(result, _Done):
                raise Crashed([result])
            for name, lines in result.replies.items():
                append_lines(self._folder_of(job.case) / name, lines)
            yield int(Path(job.store).stem), result.found

    async def play(self, case: Case, overruled: Overruled, given: Mapping[Point, Answer] | None = None) -> Branch:
        """As a `Brancher` does. The first of those asked for together has them all played."""
        played: asyncio.Future[Branch] = asyncio.Future()
        self._waiting[played] = (case, partial(_branch, case=case, overruled=overruled, given=given))
        if len(self._waiting) == 1:
            await asyncio.sleep(_GATHER_SECONDS)
            futures, works, self._waiting = list(self._waiting), list(self._waiting.values()), {}
            with interruptible():
                for place, branch in self.run("Branches", works):
                    futures[place].set_result(branch)
        return await played

    def close(self) -> None:
        self._runner.close()


async def _branch(brancher: Brancher, **which: Any) -> Branch:
    return replace(await brancher.play(**which), moves={})  # the reward needs only the outcome


def _read(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*.jsonl")}
