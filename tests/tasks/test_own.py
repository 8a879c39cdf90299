import asyncio
import re
import sys
from pathlib import Path

import pytest

from memknack.tasks import Observation, TaskError, load_suite

TASK = """\
from __future__ import annotations
from dataclasses import dataclass
from memknack.tasks import Observation

@dataclass
class Echo:
    max_steps: int = 3
    actions = {}

    def reset(self, seed):
        self.instructions = f"Say {seed}."
        return Observation("ready")

    def step(self, action):
        return Observation(action, score=100 / len(action), done=True)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_and_load(source, name, file="mine.py"):
        (tmp_path / file).write_bytes(source.encode())
        return load_suite(f"{file}:{name}")

    return write_and_load


def play(suite):
    (make,) = suite.subtasks.values()
    task = make()
    task.reset(4)
    return task.instructions, task.actions, task.max_steps, task.step("four")


@pytest.mark.parametrize("source", [TASK, "\ufeff" + TASK.replace("\n", "\r\n")])
@pytest.mark.parametrize("file", ["mine.py", "My Task.PY", "dataclasses.py"])
def test_a_class_is_a_task(load, source, file):
    suite = load(source, "Echo", file)
    assert (suite.name, list(suite.subtasks), suite.own_agent) == (f"{file}:Echo", ["Echo"], None)
    assert play(suite) == ("Say 4.", {}, 3, Observation("four", 25, done=True))


def test_a_dict_is_several_subtasks_and_the_folder_is_importable(load, tmp_path):
    (tmp_path / "beside_the_task.py").write_text("LONG = 9")
    source = TASK + "from beside_the_task import LONG\nALL = {'short': Echo, 'long': lambda: Echo(LONG)}"
    assert {name: make().max_steps for name, make in load(source, "ALL").subtasks.items()} == {"short": 3, "long": 9}


def test_a_function_of_episode_and_seed_is_an_agent(load):
    source = "def plain(episode, seed): return seed\nasync def later(episode, seed): return seed + 1"
    assert load(source, "plain").own_agent(None, 5) == 5
    suite = load(source, "later")
    assert asyncio.run(suite.own_agent(None, 5)) == 6 and not suite.subtasks


def test_close_is_passed_on(load):
    task = load(TASK + "    def close(self): open('closed', 'w').close()", "Echo").subtasks["Echo"]()
    task.close()
    assert Path("closed").exists()


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (TASK, "", r"Say what to load.* It defines: Echo\."),
        (TASK, "echo", r"nothing called 'echo'\. It defines: Echo\."),
        ("import json", "", r"defines no Task class, and no function of \(episode, seed\)"),
        ("x = 1\ndef broken(:\n", "x", r"mine\.py, line 2: SyntaxError"),
        ("import json\n\njson.loads('{')", "x", r"mine\.py, line 3: JSONDecodeError"),
        ("import not_installed", "x", r"mine\.py, line 1: ModuleNotFoundError"),
        ("raise SystemExit(2)", "x", r"mine\.py, line 1: SystemExit"),
        ("class Empty: pass", "Empty", r"lacks reset\(seed\) and step\(action\)"),
        (TASK.replace("def step", "async def step"), "Echo", "step must be a plain method"),
        (TASK.replace("int = 3", "int"), "Echo", "no arguments"),
        (TASK + "one = Echo()", "one", "of type Echo. Name a Task class"),
        ("def agent(seed): pass", "agent", r"must take \(episode, seed\)"),
        ("ALL = {}", "ALL", "one or more"),
        ("ALL = {'a': 3}", "ALL", r"ALL\['a'\] is of type int"),
    ],
)
def test_a_mistake_is_named_when_the_file_is_loaded(load, source, name, message):
    with pytest.raises(TaskError, match=message):
        load(source, name)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("actions = {}", "", "lacks actions"),
        ("actions = {}", "actions = ['go']", "actions must be a dict"),
        ("int = 3", "int = 0", "max_steps must be a whole number above 0, not 0"),
        ('f"Say {seed}."', "None", "instructions must be text"),
        ('Observation("ready")', '"ready"', "reset must return an Observation"),
        ("100 /", "1000 /", "score 250.0, and scores run from 0 to 100"),
        ("100 /", "float('nan') /", "score nan"),
        ("len(action)", "0", r"mine\.py, line 15: ZeroDivisionError"),
    ],
)
def test_a_mistake_is_named_when_the_task_is_played(load, right, wrong, message):
    suite = load(TASK.replace(right, wrong), "Echo")
    with pytest.raises(TaskError, match=message):
        play(suite)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TaskError, match=r"Cannot read .*absent\.py: No such file"):
        load_suite(f"{tmp_path}/absent.py:Task")


@pytest.mark.parametrize("remembers", [True, False])
def test_the_example_is_won_only_by_remembering(remembers, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    vault = load_suite(f"{Path(__file__).parents[2]}/examples/own_task.py:Vault").subtasks["Vault"]()
    scores = []
    for seed in range(20):
        observation, notes = vault.reset(seed), {}
        while not observation.done:
            if remembers:
                notes.update(re.findall(r"the (\w+) password: (\w+)", observation.text))
            known = [word for colour, word in notes.items() if f"The {colour} lock" in observation.text]
            observation = vault.step([*known, *vault.actions][0])
        scores.append(observation.score)
    assert min(scores) == 100 if remembers else max(scores) <= 20
