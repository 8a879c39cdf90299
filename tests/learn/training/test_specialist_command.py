"""`memknack train` for the specialist, with real optimiser steps on a tiny model with random weights."""

import json
import sys
from pathlib import Path

import pytest
from in_process import run_command
from mock_providers import Say, mock_provider
from playing import memknack, result
from tiny_model import greedy, save_tiny_model

from memknack.learn.training.session import Settings, read_recipe_changes
from memknack.learn.training.tuning import read_card, read_curve

TASK = """
from memknack import Observation

class Word:
    instructions, actions, max_steps = "Say the word again.", {}, 2

    @staticmethod
    def check_note(note, observation):
        return note == (observation if "word" in observation else "")

    def reset(self, seed):
        self.word, self.asked = f"word{seed}", False
        return Observation(self.word)

    def step(self, action):
        print(action, file=open("actions.txt", "a"))
        won, self.asked = self.asked and action == self.word, True
        return Observation("What was it?", 100 * won)
"""
SCAFFOLD = """format: 1
files: {notes: {}}
roles: {log: {operations: [append], turns: 1, line_tokens: 8}, plan: {operations: [count], turns: 1, line_tokens: 8}}
pins: [{file: notes}]
"""
# Programs stand in for models. When it is asked, the actor says the first word in its prompt.
ACTOR = """echo "act($(tr '\\n' ' ' | grep 'What was it' | grep -o 'word[0-9][0-9]*' || echo nothing))" """
KEEPER = """prompt=$(cat); word=$(echo "$prompt" | grep -o -m1 'word[0-9][0-9]*')
case "$prompt" in
  *PLAN*) echo 'act("the specialist acted")' ;;
  *word*) case "$1$word" in good*|*[0]) echo "append(notes, $word)" ;; *) echo 'append(notes, junk)' ;; esac ;;
  *) echo 'done()' ;;
esac
"""
PLAY = ("word.py:Word", "--scaffold", "mine", "--workers", 1)
TRAIN = (*PLAY, "--agent", "command:sh actor.sh", "--out", "out", "--recipe", "rank=2,epochs=1,batch_size=4")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prompts = {"log": "LOG {{ observation }}", "plan": "PLAN {{ pins }} {{ observation }}"}
    files = {"word.py": TASK, "actor.sh": ACTOR, "keeper.sh": KEEPER, "mine/scaffold.yaml": SCAFFOLD}
    Path("mine/prompts").mkdir(parents=True)
    for path, text in (files | {f"mine/prompts/{role}.md": text for role, text in prompts.items()}).items():
        Path(path).write_text(text)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("base"))


@pytest.fixture
def train(monkeypatch, capsys):
    """In this process, which has loaded the libraries already. Returns stdout, or stderr after an error."""

    def run(*arguments, status=0):
        printed = run_command(monkeypatch, capsys, ["train", *arguments], status)
        return printed.err if status else printed.out

    return run


@pytest.fixture
def learns(monkeypatch):
    """Random weights never win. So here programs play for them: a poor one untrained, and a good one trained."""

    def model_name(self, adapter):
        return f"command:sh keeper.sh {'good' if adapter else 'poor'}"

    monkeypatch.setattr(Settings, "model_name", model_name)


def record_run(keeper="good"):
    models = ("--model", "command:sh actor.sh", "--memory-model", f"command:sh keeper.sh {keeper}")
    result("run", *PLAY, *models, "--episodes", 4, "--seed", 1, "--out", "played")


@pytest.mark.extras
def test_the_command_trains_a_local_model_on_recorded_episodes(base, train):
    record_run()
    before = greedy(base, "Hello")
    sizes = ("--episodes", 2, "--gate-episodes", 1, "--from", "played", "--recipe", "learning_rate=0.05")
    report = json.loads(train("log", *TRAIN, "--model", f"local:{base}", "--method", "SFT", *sizes, "--json"))
    assert {"untrained", "trained", "alone", "none"} == set(report["held_out"])
    assert all({"score": 0, "stderr": 0, "n": 2}.items() <= arm.items() for arm in report["held_out"].values())
    assert report == json.loads(Path("out/result.json").read_text())
    adapter = Path(report["adapter"])
    assert [point["step"] for point in read_curve(adapter)] == [1, 2]
    assert greedy(base, "Hello") == before != greedy(f"{base}+{adapter.resolve()}", "Hello")
    assert not report["accepted"]
    assert not Path("out/adapter").exists()
    card = read_card(adapter)
    assert (card.role, card.scaffold, card.episodes[0]) == ("log", report["scaffold"], "Word-1")
    assert card.result["held_out"] == report["held_out"]


@pytest.mark.extras
@pytest.mark.usefixtures("learns")
def test_rounds_go_through_the_gate_and_resume(base, train, monkeypatch):
    arguments = ("specialist", *TRAIN, "--model", base, "--episodes", 10, "--gate-episodes", 10, "--collect", 10)
    data = Path(train(*arguments, "--data-only").strip())
    whole = data.read_text()
    assert "append(notes, junk)" not in whole
    assert "the specialist acted" not in whole
    assert Path("out/rounds/1/rejected.jsonl").read_text().count("a note failed the task's check") == 9
    data.write_text(whole.replace("append(notes", "append(Notes", 1))
    assert "this is not a decision as it is recorded" in train(*arguments, status=2)
    assert not Path("out/rounds/1/adapter").exists()
    data.write_text(whole)

    with monkeypatch.context() as patch:
        patch.setattr("memknack.learn.training.specialist.rounds.gate", lambda *_: sys.exit(130))
        train(*arguments, "--rounds", 2, status=130)
    first = {path: path.stat().st_mtime_ns for path in Path("out").rglob("Word-*.json")}
    weights = Path("out/rounds/1/adapter/adapter_model.safetensors")
    first[weights] = weights.stat().st_mtime_ns
    report = json.loads(train(*arguments, "--rounds", 2, "--json"))
    assert {path: path.stat().st_mtime_ns for path in first} == first

    scores = {name: arm["score"] for name, arm in report["held_out"].items()}
    assert scores == {"untrained": 10, "trained": 100, "alone": 0, "none": 0}
    rounds = [(each["start"], each["verdict"]["outcome"], each["rejected"]) for each in report["rounds"]]
    assert [each[:2] for each in rounds] == [(0, "better"), (1, "rejected")]
    assert "a note failed the task's check" not in rounds[1][2]
    assert Path("out/adapter/adapter_model.safetensors").read_bytes() == weights.read_bytes()
    assert read_card(Path("out/rounds/2/adapter")).start.endswith("1/adapter")
    spans = [*read_card(Path("out/adapter")).seeds.values(), *read_card(Path("out/rounds/2/adapter")).seeds.values()]
    seeds = [seed for first, last in spans for seed in range(first, last + 1)]
    assert len(set(seeds)) == len(seeds) == 50
    assert "the specialist acted" not in Path("actions.txt").read_text()
    shown = train(*arguments, "--rounds", 2)
    assert "Repeated writes" in shown
    assert "The gate accepted the adapter" in shown


@pytest.mark.extras
def test_an_empty_selection_or_a_long_example_stops_it_before_training(base, train):
    Path("keeper.sh").write_text("echo 'append(notes, junk)'")
    record_run()
    error = train("log", *TRAIN, "--model", base, "--from", "played", status=2)
    assert "No decision was selected" in error
    assert "8: a note failed the task's check" in error
    Path("keeper.sh").write_text("echo 'done()'")
    Path("played").rename("junk")
    record_run()
    longer = ("--out", "long", "--recipe", "max_tokens=50")
    assert "Examples are never cut" in train("log", *TRAIN, "--model", base, "--from", "played", *longer, status=2)
    assert not list(Path().rglob("curve.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("writer", "maze", "--model", "x"), "no trainer for the role 'writer'. These have one: specialist (sft)"),
        (("LOG", "maze", "--model", "x", "--method", "grpo"), "The role log is trained by sft, not by grpo"),
        (("log", "maze", "--model", "x", "--warm-start", 0), "takes no --warm-start"),
        (("log", "maze", "--model", "openai:gpt-5"), "Only a local model can be trained"),
        (("log", "maze", "--model", "reference"), "has no weights to train"),
        (("log", "maze", "--model", "local:x+nowhere"), "no adapter folder"),
        (("log", "maze", "--model", "x", "--recipe", "rnak=4"), "nor NAME=VALUE for one of: rank"),
        (("log", "maze", "--model", "x", "--recipe", "rank=0.5"), "rank must be a whole number"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(train, arguments, message):
    assert message in train(*arguments, status=2)
    assert not Path("runs").exists()


def test_a_missing_extra_is_named(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "trl", None)
    assert "needs the 'train' extra" in train("log", "maze", "--model", "local:any", status=2)
    assert not Path("runs").exists()


@pytest.mark.extras
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("log", "maze", "--scaffold", "window"), "It needs a log role"),
        (("plan", "maze"), "specialist: false"),
        (("log", "maze", "--from", "nowhere"), "neither a run's folder nor a store"),
    ],
)
def test_a_scaffold_or_a_source_with_nothing_to_learn_from(train, arguments, message):
    assert message in train(*arguments, "--model", "any", status=2)


def test_a_later_recipe_setting_overrides_an_earlier():
    changes = read_recipe_changes(["AutoMem", " rank = 8, learning-rate=1e-3", "alpha=none"])
    assert (changes["rank"], changes["learning_rate"], changes["alpha"], changes["epochs"]) == (8, 1e-3, None, 3)


def test_a_server_is_asked_for_the_adapter_by_name_and_only_the_base_acts():
    def vllm(request):
        prompt, tools = str(request["messages"]), [tool["function"]["name"] for tool in request["tools"]]
        if request["model"] == "base":
            return Say(calls=[("act", {"action": "word7" if "word7" in prompt else "nothing"})])
        assert request["model"] == "keeper"
        if "act" in tools:
            return Say(calls=[("count", {"path": "notes"}), ("act", {"action": "the specialist acted"})])
        return Say(calls=[("append", {"path": "notes", "text": "word7"})])

    with mock_provider(vllm) as server:
        models = ("--model", "openai:base", "--memory-model", "openai:keeper", "--base-url", f"{server.url}/v1")
        ran = memknack("run", *PLAY, *models, "--episodes", 1, "--seed", 7, "--json")
    assert json.loads(ran.stdout)["score"] == 100
    assert [request["model"] for request in server.requests] == ["keeper", "keeper", "base"] * 2
    assert Path("actions.txt").read_text().split() == ["word7"] * 2
    assert "the specialist acted" not in str(server.requests)
