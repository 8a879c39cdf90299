"""`memknack replicate`, cut down, with the real SDK against a mock that finds adapters as vLLM's resolver does."""

import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from in_process import run_command
from mock_providers import Raw, mock_provider
from tiny_model import save_tiny_model

from memknack.learn.replication import paper
from memknack.learn.replication.estimate import estimate
from memknack.learn.replication.experiment import Arm, Replicated
from memknack.learn.replication.plan import Plan, as_in_the_paper, entries_for
from memknack.learn.replication.serving import Server
from memknack.learn.review.diagnosis import Measures
from memknack.learn.review.traces import Traces
from memknack.learn.runs.jobs import Case, Result, Setup
from memknack.learn.runs.runner import Summary
from memknack.learn.training.specialist.collection import Source, screen
from memknack.learn.training.tuning import TrainingError
from memknack.models import ModelOptions
from memknack.ui.replication import result_lines

QWEN = f"openai:{paper.MODEL}@http://localhost:8000/v1"
SMALL = ("minihack/MazeWalk-9x9", "--episodes", 2, "--max-steps", 2, "--workers", 1, "--out", "out")
PUBLISHED = ("Paper", "27.50", "27.5,", "2.89")


@pytest.fixture
def replicate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        printed = run_command(monkeypatch, capsys, ["replicate", *arguments], status)
        return printed.err if status else printed.out

    return run


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("base"))


@contextmanager
def vllm(base, folder, most_rank=2):
    """Serves `base` under the paper's name."""

    def respond(request):
        if request["model"] != paper.MODEL:
            adapter = Path(folder, request["model"])
            files = [adapter / f"adapter_{name}" for name in ("config.json", "model.safetensors")]
            config = json.loads(files[0].read_text()) if all(file.exists() for file in files) else {}
            if (config.get("peft_type"), config.get("base_model_name_or_path")) != ("LORA", base):
                return Raw(404, f"The model `{request['model']}` does not exist.")
            if config["r"] > most_rank:
                return Raw(400, f"LoRA rank {config['r']} is greater than max_lora_rank {most_rank}.")
        if "act(" not in request["messages"][0]["content"]:
            return f'append("map.md", "seen {request["seed"]}")\ndone()'
        return 'act("east")' if request["model"] == paper.MODEL else 'act("adapter acted")'

    with mock_provider(respond) as server:
        yield server


def plan_of(model=QWEN, tasks=(), episodes=None, max_steps=None, options=None, **changes):
    setup = as_in_the_paper(Setup.of("", model, None, options or ModelOptions(), max_steps))
    advisers = {"reviewer": "anthropic:claude-opus-4-6", "curator": "anthropic:claude-opus-4-6"}
    return Plan(entries=entries_for(tasks, episodes, None), setup=setup, **advisers | changes)


def test_the_defaults_are_the_papers(replicate):
    report = json.loads(replicate("--estimate", "--model", QWEN, "--reviewer", "anthropic:claude-opus-4-6", "--json"))
    assert report["departures"] == {"crafter": [], "minihack": [], "nethack": []}
    # 65 evaluations and 5 collections, of 10 and 100, 40 and 400, and 5 and 50 episodes.
    assert [cost["episodes"] for cost in report["estimate"].values()] == [1150, 4600, 575]
    crafter = report["estimate"]["crafter"]
    assert (crafter["steps"], crafter["agent_dollars"]) == (345_000, None)
    assert crafter["adviser_dollars"] == pytest.approx((48_000_000 * 5 + 1_200_000 * 25) / 1e6)
    assert not list(Path().iterdir())


def test_an_estimate_follows_the_prices_and_the_cuts():
    plan = plan_of(max_steps=10, options=ModelOptions(input_price=1, output_price=10), trials=0, reviewer="rules")
    cost = estimate(plan, plan.entries[0])
    assert (cost.steps, cost.agent_dollars, cost.adviser_dollars) == (4700, pytest.approx(4700 * 0.006), 0)


@pytest.mark.parametrize(
    ("changes", "departure"),
    [
        ({"model": "Reference"}, "a scripted player plays"),
        ({"model": QWEN.replace("Instruct", "Instruct-AWQ")}, "the model is not"),
        ({"model": f"local:{paper.MODEL}+adapter"}, "the model is not"),
        ({"model": f"command:cat {paper.MODEL}"}, "the model is not"),
        ({"weights": "Qwen/Qwen2.5-7B-Instruct"}, "the model is not"),
        ({"tasks": ["minihack/Quest-Easy"]}, "the number of subtasks is 1, not 8"),
        ({"episodes": 3}, "--episodes is 3, not 10"),
        ({"max_steps": 500}, "cut off after 500 steps"),
        ({"options": ModelOptions(temperature=0)}, "--temperature is 0, not 1"),
        ({"options": ModelOptions(max_output_tokens=64)}, "replies are cut off"),
        ({"seed": 1}, "--seed is 1"),
        ({"rounds": 1}, "--rounds is 1"),
        ({"candidates": 1}, "--candidates is 1"),
        ({"trials": 1}, "--trials is 1"),
        ({"reviewer": "Rules"}, "the reviewer is rules"),
        ({"curator": "rules"}, "the curator is rules"),
        ({"recipe_changes": {"rank": 8}}, "the recipe's rank is 8"),
        ({"recipe_changes": {"last_layers": None}}, None),
        ({"recipe_changes": {"rank": 256, "processes": 4}}, None),
        ({"trials": 0, "curator": "rules"}, None),
        ({"model": "local:/models/qwen2.5-32b-instruct/"}, None),
    ],
)
def test_each_departure_from_the_paper_is_named(changes, departure):
    plan = plan_of(**changes)
    assert [departure in each for each in plan.departures(plan.entries[0])] == [True] * bool(departure)


def test_the_papers_figures_stand_beside_ours():
    fixed, held_out = (Summary.of([Result(Case(0, "x"), score) for score in each]) for each in ((20, 30), (10, 12)))
    arm = Arm(fixed, held_out, Measures(*[1] * 13))
    result = Replicated("crafter", [], paper.GAMES["crafter"], "Qwen", dict.fromkeys(("none", "v0", "loop1"), arm))
    rows = [" ".join(line.split()) for line in result_lines({"crafter": result}) if "---" not in line]
    assert rows[:5] == [
        "crafter Paper Fixed seeds Held out",
        "no memory * 25.00 ± 5.00 11.00 ± 1.00",
        "v0 25.00 ± 5.50 25.00 ± 5.00 11.00 ± 1.00",
        "+ loop 1 47.27 ± 2.05 25.00 ± 5.00 11.00 ± 1.00",
        "writes per search, + loop 1 0.84 1.00",
    ]
    assert "47.27" not in "".join(result_lines({"crafter": replace(result, published=None)}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("maze",), "the paper has no game 'maze'"),
        (("crafter", "Crafter"), "crafter is named twice"),
        (SMALL, "Name it as openai:NAME@URL or local:NAME. Or leave loop 2 out with --trials 0"),
        ((*SMALL, "--model", QWEN), "Loop 2 needs --adapters"),
        ((*SMALL, "--model", QWEN, "--curator", "opus"), "Unknown model 'opus'"),
        (("crafter", "minihack/Nowhere", "--trials", 0), "no subtask called 'nowhere'"),
    ],
)
def test_what_would_fail_later_is_refused_before_any_play(replicate, arguments, message):
    assert message in replicate(*arguments, status=2)
    assert not list(Path().iterdir())


def test_without_the_train_extra_the_error_offers_loop_1_alone(replicate, monkeypatch):
    monkeypatch.setattr("memknack.learn.training.tuning.libraries.find_spec", lambda name: None)
    error = replicate(*SMALL, "--model", QWEN, "--adapters", "adapters", status=2)
    assert "needs the 'train' extra" in error and "--trials 0" in error


def test_a_scripted_players_scores_stand_alone(replicate):
    shown = replicate(*SMALL, "--trials", 0, "--rounds", 1, "--candidates", 1)
    assert "+ loop 1, task help off" in shown
    assert "its figures are not shown: a scripted player plays; episodes are cut off" in shown
    assert not any(text in shown + Path("out/minihack/replication.json").read_text() for text in PUBLISHED)


def test_a_model_that_cannot_act_is_pointed_out_and_a_misspelt_one_binds_no_folder(replicate):
    sizes = (*SMALL, "--trials", 0, "--rounds", 0, "--episodes", 1, "--max-steps", 1)
    with mock_provider(lambda body: 'act("jump")' if body["model"] == "right" else Raw(404)) as server:
        assert "404" in replicate(*sizes, "--model", f"openai:wrong@{server.url}/v1", status=2)
        shown = replicate(*sizes, "--model", f"openai:right@{server.url}/v1")
    assert "100% of the actions under v0 were invalid" in shown
    assert "Loop 1 had no candidate, so its scaffold is still v0." in shown


@pytest.mark.extras
def test_a_server_that_could_not_play_an_adapter_is_found_out_at_once(base, tmp_path):
    def check(url, weights=base, rank=2, folder=tmp_path / "adapters"):
        Server("openai", paper.MODEL, f"{url}/v1", folder).check(weights, rank, ModelOptions())

    with vllm(base, tmp_path / "adapters") as server:
        with pytest.raises(TrainingError, match=r"(?s)did not load a test adapter.*does not exist"):
            check(server.url, folder=tmp_path / "elsewhere")
        with pytest.raises(TrainingError, match=r"(?s)--max-lora-rank 4 .*greater than max_lora_rank"):
            check(server.url, rank=4)
        with pytest.raises(TrainingError, match="Give its folder or hub name as --weights"):
            check(server.url, weights=str(tmp_path))
        check(server.url)
    with mock_provider(lambda request: "yes") as server, pytest.raises(TrainingError, match="does not exist, so"):
        check(server.url)


@pytest.mark.extras
def test_both_loops_on_a_server_stop_at_the_budget_and_resume(replicate, base, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "open-sesame")
    with vllm(base, "adapters") as server:
        arguments = (
            *(*SMALL, "--model", f"openai:{paper.MODEL}@{server.url}/v1#SERVER_KEY", "--weights", base),
            *("--adapters", "adapters", "--rounds", 1, "--candidates", 1, "--trials", 1, "--collect", 1),
            *("--recipe", "rank=2,epochs=1,last_layers=1"),
        )
        assert "The budget of 2,000 tokens is spent" in replicate(*arguments, "--budget-tokens", 2000, status=2)
        kept = {path: path.stat().st_mtime_ns for path in Path("out").rglob("MazeWalk*.json")}
        report = json.loads(replicate(*arguments, "--json"))
        asked = len(server.requests)
        shown = replicate(*arguments)
    assert kept
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert len(server.requests) - asked == 3  # only the server is checked again
    game = report["games"]["minihack"]
    assert list(game["arms"]) == ["none", "window", "v0", "loop1", "loop1_memory", "untrained", "loop2"]
    assert game["published"] is None
    assert "two models, untrained" in shown
    assert not any(text in shown for text in PUBLISHED)
    assert len(list(Path("out").rglob("MazeWalk*.db"))) <= report["estimate"]["minihack"]["episodes"]

    weights = Path("out/minihack/loop2/rounds/1/adapter/adapter_model.safetensors").read_bytes()
    (served,) = (path.parent.name for path in Path("adapters").glob("*/*.safetensors") if path.read_bytes() == weights)
    (trained,) = Path("out/minihack").glob("trained-*")
    specialist = json.loads((trained / "run.json").read_text())["settings"]["memory_model"]
    assert specialist == f"openai:{served}@{server.url}/v1#SERVER_KEY"
    assert screen(Source({"": Traces.at(trained)}, ["log"], specialist)).candidates  # as a later round would collect
    assert {"MazeWalk-9x9-42.db", "MazeWalk-9x9-43.db"} < {path.name for path in trained.rglob("*.db")}
    assert any(request["model"] == served for request in server.requests)
    assert game["arms"]["loop2"]["measures"]["invalid_actions"] == 0  # the adapter's actions were dropped
    assert {headers["authorization"] for headers in server.headers} == {"Bearer open-sesame"}
    assert not server.refusals
    assert not any("tools" in request for request in server.requests)
