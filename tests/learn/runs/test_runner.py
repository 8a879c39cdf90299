from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from memknack.errors import MemknackError
from memknack.learn.gate import describe_saving
from memknack.learn.runs.folder import RunFolder
from memknack.learn.runs.jobs import Case, Result, Setup
from memknack.learn.runs.runner import Crashed, Runner, scores
from memknack.learn.runs.seeds import cases, fresh_cases
from memknack.models import Budget
from memknack.roles.bank import Lesson
from memknack.scaffold import load_scaffold
from memknack.tasks import Suite, load_suite

QUIET = SimpleNamespace(show=lambda *_: None, say=lambda _: None)
AGENT = """import re

def deploy(episode, seed):
    if seed == 13:
        re.search("port", None)
    episode.set_task("Deploy billing to staging.")
    return "8081" in episode.lessons()
"""
PORT = Lesson("fact", "Deploy to staging on port 8081")


@contextmanager
def runner_of(folder, **settings):
    (folder / "agent.py").write_text(AGENT)
    setup = Setup(f"{folder / 'agent.py'}:deploy", **settings)
    suite = load_suite(setup.task)
    with (
        closing(RunFolder(folder / "run", setup.identity(suite))) as kept,
        closing(Runner(setup, suite, kept, QUIET, budget=Budget(), workers=1)) as runner,
    ):
        yield runner


def test_a_bank_reaches_every_arm_with_memory_and_a_crash_names_the_users_line(tmp_path):
    window = load_scaffold("window")
    with runner_of(tmp_path, lessons=(PORT,)) as runner:
        played = runner.play("", [window, load_scaffold("none"), window.without("memory")], [Case(1, "deploy")])
        assert list(map(scores, played)) == [[100], [0], [0]]
        with pytest.raises(Crashed, match=r"agent\.py, line 5: TypeError"):
            runner.play("", [window], [Case(13, "deploy")])
    with pytest.raises(MemknackError, match=r"bank was '.*' and is now None"), runner_of(tmp_path):
        pass


def test_an_own_agent_is_not_said_to_be_cut_off(tmp_path):
    with pytest.raises(MemknackError, match="--max-steps cannot cut off"), runner_of(tmp_path, max_steps=3):
        pass


def test_a_folder_is_bound_to_its_settings_only_by_finished_work(tmp_path):
    scaffold, case = load_scaffold("none"), Case(1, "walk")
    with closing(RunFolder(tmp_path, {"model": "misspelt"})) as folder:
        folder.prepare(scaffold)
        folder.store_path(scaffold, case).touch()
    with closing(RunFolder(tmp_path, {"model": "right"})) as folder:
        assert not folder.store_path(scaffold, case).exists()
        folder.prepare(scaffold)
        folder.save_result(scaffold, Result(case, 50))
    with pytest.raises(MemknackError, match="model was 'right' and is now 'other'"):
        RunFolder(tmp_path, {"model": "other"})
    with closing(RunFolder(tmp_path, {"model": "right"})) as folder:
        assert folder.result(scaffold, case).score == 50


def test_no_variation_is_judged_twice_though_a_run_comes_round_again():
    sizes = {"few": 2, "many": 9}
    suite = Suite("world", dict.fromkeys(sizes), variations=lambda subtask, seed: sizes[subtask])
    for chosen in (fresh_cases(suite, "gate", "any", 4), cases(suite, range(4), judged=True)):
        assert [case.subtask for case in chosen] == ["few", "many", "few", "many", "many", "many"]
    assert len(cases(suite, range(4))) == 8


def test_a_saving_that_rounds_to_nothing_has_no_sign_of_a_fall():
    assert [describe_saving(saving)[-4:].strip() for saving in (0.001, 0.25)] == ["+0%", "-25%"]
