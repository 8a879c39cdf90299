import pytest

from memknack.learn.runs.seeds import fresh_seeds
from memknack.tasks import load_suite
from memknack.tasks.base import TaskError
from memknack.tasks.worlds.scienceworld import VARIATIONS, splits
from memknack.tasks.worlds.variations import Variations

FIND = "scienceworld/find-non-living-thing"


def test_learning_and_the_gate_never_reach_a_test_variation():
    for task in VARIATIONS:
        own = splits(task)
        variations = Variations(own, "test")
        for purpose, split in (("review", "train"), ("gate", "dev"), ("held-out", "test")):
            seeds = fresh_seeds(purpose, task, len(own[split]))
            assert sorted(map(variations.pick, seeds)) == list(own[split])
        assert variations.pick(42) in own["test"] and Variations(own, "dev").pick(42) in own["dev"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("scienceworld@final", "no split called 'final'"),
        ("scienceworld/boil,fry", "no subtask called 'fry'"),
        ("alfworld/", "no subtask called ''"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(name, cause):
    with pytest.raises(TaskError, match=f"{cause}. Choose from"):
        load_suite(name)


@pytest.mark.extras
def test_without_java_it_stops_at_once(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(TaskError, match="needs Java"):
        load_suite("scienceworld")


@pytest.mark.extras
def test_the_splits_are_the_simulators_own(make_task):
    task = make_task(FIND)
    task.reset(0)
    simulator = task._simulator
    assert {name: simulator.getTaskMaxVariations(name) for name in simulator.getTaskNames()} == VARIATIONS
    for name in ("identify-life-stages-1", "boil"):
        simulator.load(name, 0, "easy", False)
        theirs = simulator.getVariationsTrain(), simulator.getVariationsDev(), simulator.getVariationsTest()
        assert list(map(list, theirs)) == list(map(list, splits(name).values()))


@pytest.mark.extras
def test_the_gold_path_wins_and_a_seed_gives_one_episode(make_task):
    task = make_task(FIND)
    first = task.reset(3)
    path = list(task.solution())
    seen = [task.step(action) for action in path]
    assert (seen[-1].score, seen[-1].done) == (100, True) and not any(each.invalid for each in seen)
    task.reset(4)
    assert task.reset(3) == first
    assert [task.step(action).score for action in path] == [each.score for each in seen]


@pytest.mark.extras
def test_things_of_one_name_keep_their_order_whatever_was_played_before(make_task):
    task = make_task("scienceworld/boil")

    def play():
        task.reset(3)
        return tuple(task.step(action).text for action in ("teleport to art studio", "look around", "pick up wood cup"))

    episodes = {play() for _ in range(5)}
    assert len(episodes) == 1
    assert episodes.pop()[1].count("a wood cup") == 3


@pytest.mark.extras
def test_nonsense_is_invalid_and_a_wrong_focus_loses(make_task):
    task = make_task("scienceworld/boil")
    task.reset(0)
    assert task.step("teleport to kitchen").place == "kitchen"
    assert "stove" in task.actions["THING"]
    assert task.step("juggle the stove").invalid and task.step("reset task").invalid
    lost = task.step("focus on stove")
    assert (lost.score, lost.done) == (0, True)
