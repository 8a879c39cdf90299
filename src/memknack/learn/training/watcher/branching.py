"""Plays an episode under a real watcher whose answers are a teacher's, but for chosen departures."""

import asyncio
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from memknack.learn.review.traces import Traces
from memknack.learn.runs.jobs import Case, Job
from memknack.learn.runs.rollout import Cast, Rollout
from memknack.learn.runs.runner import Crashed, OnCrash
from memknack.learn.training.rewarded import Reciter
from memknack.learn.training.watcher.answers import SILENCE, Answer, written
from memknack.learn.training.watcher.reward import Tally, tallies
from memknack.learn.training.watcher.teachers import Teacher
from memknack.models import Model, Reply, Request
from memknack.roles.bank import Lesson
from memknack.roles.watcher.phases import Phase
from memknack.roles.watcher.view import View
from memknack.scaffold import Scaffold
from memknack.tasks import Suite

Point = tuple[int, Phase]  # one decision of an episode
# The steps at which the teacher is overruled: it must speak, in one of its ways, or for None stay silent. A forced
# reminder is made afresh from the bank as it then is, and that is how an earlier edit of the bank gets its credit.
Overruled = Mapping[int, int | None]


@dataclass(frozen=True)
class Move:
    phase: Phase
    view: View
    answer: Answer

    @property
    def point(self) -> Point:
        return self.view.step, self.phase


@dataclass(frozen=True)
class Branch:
    outcome: Tally
    moves: Mapping[Point, Move]


@dataclass
class Brancher:
    """`player` must give one reply to one request, or two branches would differ before the step that they test."""

    suite: Suite
    scaffold: Scaffold
    player: Model
    teacher: Teacher
    max_steps: int | None = None
    concurrency: int = 1
    on_crash: OnCrash = "stop"
    lessons: tuple[Lesson, ...] = ()
    _room: asyncio.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._room = asyncio.Semaphore(self.concurrency)

    async def play(self, case: Case, overruled: Overruled, given: Mapping[Point, Answer] | None = None) -> Branch:
        stand_in = _StandIn(self.teacher, overruled, given or {})
        return Branch(await self.play_under(stand_in, case), stand_in.moves)

    async def play_under(self, watcher: Model, case: Case) -> Tally:
        async with self._room:
            with tempfile.TemporaryDirectory() as folder:
                store = Path(folder, "branch.db")
                job = Job(self.scaffold, case, str(store), lessons=self.lessons)
                result = await Rollout(job, self.suite, Cast(self.player, watcher), self.max_steps).play()
                if result.crash and self.on_crash == "stop":
                    raise Crashed([result])
                return tallies([replace(result, score=result.score or 0.0)], Traces.of_files([store]))[0]


class _StandIn:
    """The watcher's model. Its replies are read and checked as any model's are."""

    name, native_tools = "teacher", False

    def __init__(self, teacher: Teacher, overruled: Overruled, given: Mapping[Point, Answer]) -> None:
        self.moves: dict[Point, Move] = {}
        self._teacher = teacher
        self._overruled = overruled
        self._given = given

    def attend(self, phase: Phase, view: View) -> None:
        self._asked = phase, view

    async def complete(self, request: Request) -> Reply:
        phase, view = self._asked
        move = self.moves[view.step, phase] = Move(phase, view, await self._answer(phase, view))
        return await Reciter(written(move.answer, view)).complete(request)

    async def close(self) -> None:
        """The teacher outlives the episode."""

    async def _answer(self, phase: Phase, view: View) -> Answer:
        if (view.step, phase) in self._given:
            return self._given[view.step, phase]
        if phase == "speak" and view.step in self._overruled:
            way = self._overruled[view.step]
            return SILENCE if way is None else await self._teacher.forced(view, way)
        return await self._teacher.answer(phase, view)
