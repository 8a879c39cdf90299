import textwrap
from contextlib import closing

import pytest

from memknack.scaffold import HookError, Hooks
from memknack.scaffold.sandbox import function_signatures


def call(body, seed=0, times=1):
    source = "def sync(step, state):\n" + textwrap.indent(body, "    ")
    with closing(Hooks(source, seed)) as hooks:
        return [hooks.call("sync", {"number": number}) for number in range(times)]


def test_state_lasts_for_one_episode():
    body = "state['seen'] = state.get('seen', []) + [step['number']]\nreturn state['seen']"
    assert call(body, times=3) == [[0], [0, 1], [0, 1, 2]]
    assert call(body) == [[0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while True:\n    pass", "time limit"),
        ("while True:\n    try:\n        sum(range(10**12))\n    except BaseException:\n        pass", "time limit"),
        ("return len('x' * 10**9)", "memory limit"),
        ("kept = []\nwhile True:\n    kept.append('x' * 10**6 + str(len(kept)))", "memory limit"),
        ("return sync(step, state)", "RecursionError"),
        ("import os\nreturn os.getenv('HOME')", "outside the sandbox"),
        ("import socket", "ModuleNotFoundError"),
        ("import memknack", "ModuleNotFoundError"),
        ("return 'x' * 40_000", "at most 32,000 characters"),
        ("return {1, 2}", "TypeError"),
        ("x = 1\nreturn step['score']", r"hooks.py, line 3: sync\(\) raised KeyError"),
    ],
)
def test_a_bad_hook_is_an_error_and_the_next_one_runs(body, message):
    with pytest.raises(HookError, match=message):
        call(body)
    assert call("return 1") == [1]


@pytest.mark.parametrize(
    "reach",
    ["open({path!r}).read()", "open({path!r}, 'w').write('lost')", "pathlib.Path({path!r}).read_text()"],
)
@pytest.mark.parametrize("name", ["mine.txt", "mine.py"])
def test_opening_a_file_is_an_error_even_if_the_hook_catches_it(tmp_path, reach, name):
    (tmp_path / name).write_text("private")
    body = (
        f"import pathlib\ntry:\n    return {reach.format(path=str(tmp_path / name))}\nexcept Exception:\n    return 0"
    )
    with pytest.raises(HookError, match="outside the sandbox"):
        call(body)
    assert (tmp_path / name).read_text() == "private"


def test_chance_comes_from_the_seed_and_the_clock_stands_still():
    body = "import datetime, random\nreturn [random.random(), str(datetime.datetime.now())]"
    assert call(body, seed=1) == call(body, seed=1) != call(body, seed=2)


def test_prints_go_nowhere(capfd):
    assert call("print('hello')") == [None]
    assert capfd.readouterr() == ("", "")


def test_the_modules_that_the_reference_promises_are_there():
    body = "import collections, json, math, re\nreturn [collections.deque([1]).pop(), math.floor(2.5), json.loads('3')]"
    assert call(body) == [[1, 2, 3]]


def test_pythons_parser_does_not_warn_the_user_of_a_hooks_source(recwarn):
    assert function_signatures("def sync(step):\n    return 1if step else 2") == {"sync": ["step"]}
    assert call(r"return '\d'") == [r"\d"]
    assert not recwarn.list
