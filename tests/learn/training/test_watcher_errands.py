"""Surveys and branches as a cluster plays them: pickled, and each with only what it takes along."""

import asyncio
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from memknack.learn.runs.jobs import Case, Setup
from memknack.learn.runs.rollout import Cast, Rollout
from memknack.learn.runs.runner import Crashed
from memknack.learn.training.rewarded import Reciter
from memknack.learn.training.watcher.branching import Brancher
from memknack.learn.training.watcher.errands import Errands, remembering
from memknack.learn.training.watcher.problems import Judge, Problem
from memknack.learn.training.watcher.survey import survey
from memknack.learn.training.watcher.teachers import RulesTeacher
from memknack.models import Message, Reply, Usage
from memknack.scaffold import load_scaffold
from memknack.tasks import Suite, load_suite
from memknack.tasks.players import Player

RELEASE = load_suite(f"{Path(__file__).parents[3] / 'examples' / 'release.py'}:agent")
SHORT, CASE = load_scaffold("watch-short"), Case(5, "agent")
WORK = [(CASE, partial(survey, case=CASE))]


class Elsewhere:
    """In place of a runner."""

    setup, on_crash = Setup("any"), "stop"

    def __init__(self, suite=RELEASE, teacher=None):
        self.suite, self.cast, self.batches = suite, Cast(Player("random"), teacher=teacher), []

    def run_errands(self, label, jobs):
        self.batches.append(len(jobs))
        for job in jobs:
            playing = Rollout(pickle.loads(pickle.dumps(job)), self.suite, self.cast).play()
            with ThreadPoolExecutor(1) as thread:
                yield job, pickle.loads(pickle.dumps(thread.submit(asyncio.run, playing).result()))


class Fickle:
    """It never gives one reply twice."""

    name, native_tools = "fickle", False

    def __init__(self):
        self.calls = itertools.count()

    async def complete(self, request):
        return Reply(Message("assistant", f'save_attempt(text="try {next(self.calls)}")'), Usage(1))


def here():
    return Brancher(RELEASE, SHORT, Player("random"), RulesTeacher(SHORT))


def test_the_branches_of_a_step_go_together_and_earn_what_they_would_here(tmp_path):
    errands = Errands(runner := Elsewhere(), SHORT, lambda case: tmp_path)
    ((_, found),) = errands.run("", WORK)
    assert found == asyncio.run(survey(here(), CASE))
    problem = Problem(found, next(move for move in reversed(found.moves) if move.phase == "speak"))

    async def rewards(judge):
        replies = ("stay_silent()", "nonsense", "stay_silent()")
        return await asyncio.gather(*(judge.play(problem, Reciter(reply), 0) for reply in replies))

    assert asyncio.run(rewards(Judge(errands, 10))) == asyncio.run(rewards(Judge(here(), 10)))
    assert runner.batches == [1, 2]


def test_remembered_replies_come_back_and_go_out_again(tmp_path):
    ((_, found),) = Errands(Elsewhere(teacher=Fickle()), SHORT, lambda case: tmp_path).run("", WORK)
    kept, unasked = (tmp_path / "teacher.jsonl").read_bytes(), Fickle()
    ((_, again),) = Errands(Elsewhere(teacher=unasked), SHORT, lambda case: tmp_path).run("", WORK)
    assert found == again == asyncio.run(survey(remembering(here(), unasked, tmp_path), CASE))
    assert next(unasked.calls) == 0 and (tmp_path / "teacher.jsonl").read_bytes() == kept


def test_a_crash_there_is_a_crash_here(tmp_path):
    broken = Suite("own.py:agent", own_agent=lambda episode, seed: 1 / 0)
    with pytest.raises(Crashed, match="ZeroDivisionError"):
        list(Errands(Elsewhere(broken), SHORT, lambda case: tmp_path).run("", WORK))
