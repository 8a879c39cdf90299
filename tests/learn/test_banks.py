import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from playing import memknack, result, stop_midway

from memknack import Memory
from memknack.learn.banks.credit import Mask, credit
from memknack.learn.banks.thief import reward
from memknack.learn.review.traces import Traces
from memknack.memory import Author
from memknack.roles.bank import Bank, Lesson

EXAMPLE = Path(__file__).parents[2] / "examples" / "errands.py"
ERRANDS, HOT = "errands.py:ERRANDS", "errands.py:Hot"
ONE = ("--workers", 1)
# It hits on the right port in one case of four. It can be made to wait, as `stop_midway` needs.
OWN_AGENT = """
import pathlib, time

def deploy(episode, seed):
    with open("started.txt", "a") as file:
        print(seed, file=file)
    limit = pathlib.Path("wait-after")
    while limit.exists() and len(pathlib.Path("started.txt").read_text().split()) > int(limit.read_text()):
        pathlib.Path("waiting").touch()
        time.sleep(0.05)
    service = f"service{seed % 1000}"
    episode.set_task(f"Deploy {service} to staging.")
    if "--port 8081" in episode.lessons() or seed % 4 == 3:
        episode.record(f"deploy {service} --port 8081", "Done.")
        return 100
    episode.record(f"deploy {service}", "Error: port 8080 is taken")
    return 0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, tmp_path)
    return tmp_path


def recipe(state, deed, tool, support=5):
    steps = ("go to {C}", "take {A} from {C}", f"go to {tool}", f"{deed} {{A}} with {tool}", "go to {B}")
    stores = {"C": ("shelf", "cupboard", "crate")}
    name = f"Put a {state} {{A}} on the {{B}}."
    return Lesson("workflow", name, steps=(*steps, "put {A} on {B}"), values=stores, support=support)


def stock(*lessons, author=None):
    with Memory("bank.db") as memory:
        return list(Bank(memory.space).add(lessons, author or Author("writer", "agent")).added)


def held():
    with Memory("bank.db") as memory:
        return [lesson.id for lesson in Bank(memory.space).lessons()]


def scores(found, arm):
    return [each["score"] for each in found["held_out"][arm]["episodes"]]


def test_a_fixed_bank_is_written_from_other_cases_dreamed_and_then_left_alone():
    found = result("study", ERRANDS, "--collect", 8, "--episodes", 3, "--out", "run", *ONE)
    arms = found["held_out"]
    assert (found["source"], found["learned_from"], found["dreams"]) == ("gold", 24, 1)
    assert [arms[arm]["lessons"] for arm in ("none", "writer", "dreamed")] == [0, 24, 3]
    assert found["shrinkage"] == arms["writer"]["bank_tokens"] / arms["dreamed"]["bank_tokens"] > 5
    assert scores(found, "dreamed") == [100] * 9 and found["gain"]["dreamed_over_none"]["interval"][0] > 0
    learned = {reader.info.details["seed"] for _, reader in Traces.at(Path(arms["dreamed"]["store"]))}
    assert len(learned) == 8 and learned.isdisjoint(each["seed"] for each in arms["dreamed"]["episodes"])

    shown = memknack("study", ERRANDS, "--collect", 8, "--episodes", 4, "--out", "run", *ONE).stdout
    assert "24 gold paths and 1 dream" in shown and "scripted player" in shown
    played = result("run", ERRANDS, "--bank", arms["dreamed"]["store"], "--episodes", 2, *ONE)
    assert played["score"] == 100


def test_a_stream_starts_empty_and_goes_on_alike_after_a_kill(folder):
    (folder / "agent.py").write_text(OWN_AGENT)
    arguments = ("study", "agent.py:deploy", "--protocol", "online", "--episodes", 12, "--dream-every", 4, *ONE)
    whole = result(*arguments, "--out", "whole")
    first_win = scores(whole, "none").index(100)
    for arm in ("writer", "dreamed"):
        assert scores(whole, arm)[: first_win + 1] == scores(whole, "none")[: first_win + 1]
        assert sum(scores(whole, arm)) > sum(scores(whole, "none"))
    assert whole["dreams"] >= 2 and whole["held_out"]["dreamed"]["lessons"] < whole["held_out"]["writer"]["lessons"]

    started = len((folder / "started.txt").read_text().split())
    (folder / "started.txt").unlink()
    stop_midway(folder, started - 8, signal.SIGKILL, *arguments, "--out", "cut")
    resumed = result(*arguments, "--out", "cut")
    for arm, found in whole["held_out"].items():
        assert [resumed["held_out"][arm][key] for key in ("episodes", "bank_tokens")] == [
            found[key] for key in ("episodes", "bank_tokens")
        ]


def test_an_own_agent_learns_from_its_own_episodes(folder):
    (folder / "agent.py").write_text(OWN_AGENT)
    found = result("study", "agent.py:deploy", "--collect", 8, "--episodes", 4, *ONE)
    assert found["source"] == "play"
    assert sum(scores(found, "none")) == 100 and sum(scores(found, "dreamed")) == 400
    lessons = result("lessons", "--store", found["held_out"]["dreamed"]["store"])["lessons"]
    assert "Deploy {A} to staging." in [lesson["name"] for lesson in lessons]


def test_a_models_failures_are_reported_and_a_refused_dream_leaves_the_writers_bank():
    arguments = ("study", HOT, "--collect", 2, "--episodes", 1, *ONE)
    babbled = result(*arguments, "--writer", "command:echo remember(")
    assert len(babbled["problems"]) == 2 and babbled["held_out"]["writer"]["lessons"] == 0
    assert "false" in memknack(*arguments, "--dreamer", "command:false", status=2).stderr
    gated = result(*arguments, "--gate", "--margin", 0)
    assert (gated["dreams"], gated["shrinkage"]) == (0, 1) and "the gate did not accept" in gated["problems"][0]


def test_the_thief_finds_planted_lessons_and_pruning_can_be_undone():
    cold = recipe("cold", "chill", "fridge")
    essential, original, duplicate, sound, harmful, idle = stock(
        recipe("clean", "rinse", "sink"),
        recipe("hot", "bake", "oven"),
        recipe("hot", "bake", "oven", support=4),
        cold,
        replace(cold, steps=(*cold.steps[:2], *cold.steps[4:]), support=9),
        Lesson("fact", "Zebras have stripes"),
    )
    arguments = ("thief", ERRANDS, "--store", "bank.db", "--episodes", 12, "--out", "run", *ONE)
    assert "To remove 1 harmful lesson" in memknack(*arguments).stdout and len(held()) == 6
    found = result(*arguments, "--prune", "harmful")
    by_id = {lesson["id"]: lesson for lesson in found["lessons"]}
    verdicts = [by_id[id]["verdict"] for id in (essential, original, duplicate, harmful, idle)]
    assert verdicts == ["helps", "helps", "repeats", "harms", "not recalled"]
    assert by_id[sound]["verdict"] in ("helps", "unclear")  # the harmful one hides it, which makes it no repeat
    assert by_id[duplicate]["repeats"] == original and abs(by_id[duplicate]["utility"]) < 3
    assert by_id[essential]["interval"][0] > 0 > by_id[harmful]["interval"][1]
    assert found["reward"]["mean"] == pytest.approx(1.5 * found["whole"]["mean"] - 0.5 * found["halved"]["mean"])
    assert found["pruned"] == [harmful] and found["gate"]["accepted"]
    assert held() == [essential, original, duplicate, sound, idle]
    memknack("undo", found["position"], "--store", "bank.db")
    assert len(held()) == 6


def test_a_users_lesson_is_appraised_but_never_pruned():
    stock(recipe("hot", "bake", "oven"))
    (pinned,) = stock(recipe("hot", "chill", "fridge", support=9), author=Author("user", "user"))
    found = result("thief", HOT, "--store", "bank.db", "--episodes", 10, "--prune", "harmful", *ONE)
    assert (found["lessons"][1]["verdict"], found["pruned"]) == ("harms", []) and pinned in held()


def examples(deed, tool, things):
    steps = ("go to shelf", "take {} from shelf", f"go to {tool}", f"{deed} {{}} with {tool}", "go to tray")
    return [
        Lesson(
            "workflow",
            f"Put a hot {thing} on the tray.",
            steps=tuple(s.format(thing) for s in (*steps, "put {} on tray")),
            support=1,
        )
        for thing in things
    ]


def test_a_dream_passes_the_gate_only_with_enough_evidence():
    before = stock(*examples("bake", "oven", ("mug", "pan", "jar", "cup")))
    arguments = ("dream", "--store", "bank.db", "--gate", HOT)
    refused = result(*arguments, "--episodes", 3, status=1)
    assert not refused["gate"]["accepted"] and held() == before
    accepted = result(*arguments, "--episodes", 12, "--margin", 40)
    assert accepted["gate"]["accepted"] and len(held()) == 1


def test_a_smaller_bank_that_plays_worse_is_refused():
    # The merged template takes the majority's tool, which is wrong, and the one sound example is lost.
    things = ("vase", "tin", "box", "tub", "can")
    before = stock(*examples("chill", "fridge", things), *examples("bake", "oven", ["pot"]))
    refused = result("dream", "--store", "bank.db", "--gate", HOT, "--episodes", 20, status=1)
    assert refused["gate"]["outcome"] == "rejected" and refused["gate"]["gain"] < 0 and held() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("study", HOT, "--scaffold", "v0"), "shows {{ lessons }}"),
        (("study", HOT, "--protocol", "online", "--collect", 3), "are for the fixed protocol"),
        (("study", "maze", "--source", "gold"), "has no gold paths"),
        (("thief", HOT, "--store", "bank.db"), "the bank is empty"),
        (("run", HOT, "--bank", "bank.db"), "is empty"),
    ],
)
def test_a_trial_that_could_show_nothing_is_refused(arguments, cause):
    Memory("bank.db").close()
    assert cause in memknack(*arguments, status=2).stderr


def masks_of(value, size, cases=30):
    """Every mask, in each of the cases, for a world in which `value(shown)` is the score."""
    subsets = [frozenset(place for place in range(size) if bits >> place & 1) for bits in range(2**size)]

    def mask(shown):
        swapped = {(old, new): value(shown - {old} | {new}) for old in shown for new in subsets[-1] - shown}
        return Mask(shown, value(shown), {place: value(shown - {place}) for place in shown}, swapped)

    return [list(map(mask, subsets))] * cases


def test_lessons_that_need_each_other_both_help_and_one_of_three_copies_keeps_the_credit():
    lessons = [Lesson("fact", f"Lesson {id}", id=id) for id in (1, 2, 3)]
    both = credit(lessons, masks_of(lambda shown: 100.0 * ({0, 1} <= shown), 3))
    assert [(each.verdict, each.utility.mean) for each in both] == [("helps", 50), ("helps", 50), ("no effect", 0)]
    copies = credit(lessons, masks_of(lambda shown: 100.0 * bool(shown), 3))
    assert [(each.verdict, each.utility.mean) for each in copies] == [("helps", 100), ("repeats", 0), ("repeats", 0)]
    assert [each.repeats for each in copies] == [None, lessons[0], lessons[0]]


def test_a_few_cases_cannot_show_that_a_lesson_has_no_effect():
    (found,) = credit([Lesson("fact", "Lesson", id=1)], masks_of(lambda shown: 100.0, 1, cases=5))
    assert (found.verdict, found.utility.mean) == ("unclear", 0)


def test_the_reward_is_the_papers():
    assert reward(60, [20, 40]) == 60 + 0.5 * (60 - 30)
