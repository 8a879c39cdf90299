import subprocess
import sys

import pytest

from memknack.errors import MissingExtra
from memknack.tasks import TaskError, load_suite


@pytest.mark.parametrize(
    ("name", "subtasks", "episodes", "steps"),
    [("maze", 1, 20, 100), ("minihack", 8, 5, 100), ("crafter", 1, 10, 2000), ("nethack", 1, 5, 100_000)],
)
def test_the_protocol_of_each_game(boxoban_data, name, subtasks, episodes, steps):
    suite = load_suite(f" {name.upper()} ")
    assert (suite.name, suite.episodes, list(suite.left_out)) == (name, episodes, [])
    assert [make().max_steps for make in suite.subtasks.values()] == [steps] * subtasks
    assert suite.player == (name if name in ("maze", "crafter") else "dungeon")


@pytest.mark.parametrize(
    "name",
    [
        "minihack/Corridor-R3,Quest-Easy",
        "MiniHack/quest-easy, CORRIDOR-r3,",
        "minihack/Quest-Easy,minihack/MiniHack-Corridor-R3-v0,quest-easy",
    ],
)
def test_named_subtasks_need_no_data_and_the_rest_are_listed_as_left_out(name, monkeypatch):
    monkeypatch.delenv("MEMKNACK_DATA", raising=False)
    suite = load_suite(name)
    assert suite.name == "minihack/Corridor-R3,Quest-Easy"
    assert list(suite.subtasks) == ["Corridor-R3", "Quest-Easy"]
    assert len(suite.left_out) == 6 and "Boxoban-Hard" in suite.left_out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mase", "no task called 'mase'.*maze"),
        ("maze/15", "no task called"),
        ("", "no task called"),
        ("minihack/Quest-Hard", "no subtask called 'quest-hard'.*Quest-Easy"),
        ("minihack/", "no subtask"),
    ],
)
def test_an_unknown_name_gets_the_choices(name, message):
    with pytest.raises(TaskError, match=message):
        load_suite(name)


def test_missing_boxoban_levels_fail_with_both_ways_on(boxoban_data, monkeypatch):
    (boxoban_data / "boxoban/hard/000.txt").unlink()
    with pytest.raises(TaskError, match=r"Boxoban-Hard .* no \.txt file in .*hard"):
        load_suite("minihack")
    monkeypatch.delenv("MEMKNACK_DATA")
    with pytest.raises(TaskError, match=r"(?s)MEMKNACK_DATA is not set.*google-deepmind/boxoban-levels") as caught:
        load_suite("minihack")
    assert len(load_suite(str(caught.value).split()[-1]).subtasks) == 6


def test_a_broken_level_file_fails_before_any_episode(boxoban_data):
    (boxoban_data / "boxoban/hard/001.TXT").write_text("404: Not Found")
    with pytest.raises(TaskError, match=r"001\.TXT, line 1"):
        load_suite("minihack")


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [("maze", "nle", "nethack"), ("minihack", "minihack", "nethack"), ("crafter", "crafter", "crafter")],
)
def test_a_missing_game_names_its_extra(name, package, extra, monkeypatch):
    for module in [module for module in sys.modules if module.startswith("memknack.tasks.games.")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(MissingExtra, match=f"'{name}' needs the '{extra}' extra"):
        load_suite(name)


def test_importing_the_package_loads_no_game():
    code = "import sys, memknack.tasks; print({'numpy', 'nle', 'crafter'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
