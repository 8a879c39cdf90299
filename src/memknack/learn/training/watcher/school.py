"""A run's training episodes: their surveys, kept in its folder, and the loop on which their branches are played."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from memknack.learn.runs.folder import file_name, read_json, write_whole
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.rollout import Cast
from memknack.learn.training.session import Training
from memknack.learn.training.tuning import Played
from memknack.learn.training.watcher.branching import Brancher
from memknack.learn.training.watcher.errands import Errands, remembering
from memknack.learn.training.watcher.problems import Judge, Problem
from memknack.learn.training.watcher.survey import Survey, survey
from memknack.learn.training.watcher.teachers import RulesTeacher
from memknack.models import Model, is_rules
from memknack.roles.background import LoopThread
from memknack.scaffold import Scaffold
from memknack.tasks.players import REFERENCE

_SURVEY = TypeAdapter(Survey)
_CONCURRENCY = 8


class School:
    """A hosted model's client keeps to one event loop, and this one lasts from the surveys to the end of GRPO."""

    def __init__(self, training: Training, scaffold: Scaffold, cost: float) -> None:
        self._runner = runner = training.runner
        self._folder = training.folder / "surveys"
        self._folder.mkdir(exist_ok=True)
        named = None if is_rules(training.settings.teacher) else training.settings.teacher
        setup = replace(runner.setup, teacher=named)
        self._cast = cast = Cast.open(setup, runner.suite, runner.budget)
        waits = named or setup.model != REFERENCE or runner.suite.own_agent
        self._concurrency = runner.concurrency or (_CONCURRENCY if waits else 1)
        self._brancher = Brancher(
            runner.suite,
            scaffold,
            cast.model,
            RulesTeacher(scaffold),
            setup.max_steps,
            self._concurrency,
            runner.on_crash,
            setup.lessons,
        )
        self._cost = cost
        self._judges: dict[Case, Judge] = {}
        self._errands: Errands | None = None
        if setup.ray is not None:
            self._errands = Errands(runner.another(setup, runner.folder), scaffold, self._replies)
        self._thread = LoopThread("memknack branches")
        # A user's agent takes a thread for each episode.
        self._thread.loop.set_default_executor(ThreadPoolExecutor(2 * self._concurrency + 4))

    def surveys(self, cases: Sequence[Case]) -> list[Survey]:
        missing = [place for place in range(len(cases)) if not self._path(place).exists()]
        if self._errands:
            works = [(cases[place], partial(survey, case=cases[place])) for place in missing]
            for number, found in self._errands.run("Surveying", works):
                write_whole(self._path(missing[number]), _SURVEY.dump_json(found))
        else:
            self._thread.start(self._survey_here(cases, missing)).result()
        return [read_json(self._path(place), _SURVEY) for place in range(len(cases))]

    async def play(self, problem: Problem, model: Model, seed: int) -> Played:
        away = self._errands if problem.move else None  # a whole episode needs the model in training, which is here
        if (case := problem.survey.case) not in self._judges:
            self._judges[case] = Judge(away or self._brancher_of(case), self._cost)
        playing = self._judges[case].play(problem, model, seed)
        return await (playing if away else asyncio.wrap_future(self._thread.start(playing)))

    def close(self) -> None:
        if self._errands:
            self._errands.close()
        self._thread.close(self._stop())

    async def _survey_here(self, cases: Sequence[Case], missing: Sequence[int]) -> None:
        waiting, done = iter(missing), len(cases) - len(missing)

        async def work() -> None:
            nonlocal done
            for place in waiting:
                found = await survey(self._brancher_of(cases[place]), cases[place])
                write_whole(self._path(place), _SURVEY.dump_json(found))
                done += 1
                self._runner.progress.show("Surveying", done, len(cases))

        self._runner.progress.show("Surveying", done, len(cases))
        await asyncio.gather(*(work() for _ in range(self._concurrency)))

    def _brancher_of(self, case: Case) -> Brancher:
        return remembering(self._brancher, self._cast.teacher, self._replies(case))

    def _replies(self, case: Case) -> Path:
        return self._folder / f"{file_name(case.subtask)}-{case.seed}"

    def _path(self, place: int) -> Path:
        return self._folder / f"{place}.json"

    async def _stop(self) -> None:
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
        await self._cast.close()
