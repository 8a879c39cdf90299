"""`memknack train watcher`, with real optimiser steps on a tiny model."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from tiny_model import save_tiny_model
from typer.testing import CliRunner

from memknack.cli.app import app
from memknack.errors import MemknackError
from memknack.learn.training.tuning import read_card, read_curve
from memknack.learn.training.watcher.school import School
from memknack.learn.training.watcher.sizes import BRIEF
from memknack.scaffold import load_scaffold, save_scaffold

pytestmark = pytest.mark.extras

EXAMPLES = Path(__file__).parents[3] / "examples"
RELEASE = f"{EXAMPLES / 'release.py'}:agent"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("base"), hidden_size=96)


def train(base, out, *options, task=RELEASE, scaffold="watch-short"):
    given = ["train", "watcher", task, "--model", base, "--scaffold", scaffold, "--out", out, "--json", *options]
    ran = CliRunner().invoke(app, list(map(str, given)), catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def test_sft_then_grpo_then_the_gate_and_a_stopped_run_goes_on(base, tmp_path, monkeypatch):
    recipe = "epochs=24,steps=3,batch_size=6,group_size=4,checkpoint_steps=2,max_reply_tokens=16"
    options = ["--collect", 4, "--gate-episodes", 2, "--episodes", 3, "--max-output-tokens", 16, "--recipe", recipe]
    # Random weights need a higher rate to learn even to stay silent.
    quick = replace(BRIEF, sft=replace(BRIEF.sft, learning_rate=1e-2, schedule="constant"))
    monkeypatch.setattr("memknack.learn.training.watcher.course.BRIEF", quick)
    play, plays = School.play, []

    async def failing_once(*arguments):
        plays.append(arguments)
        if len(plays) == 3 * 6 * 4:
            raise MemknackError("the power went")
        return await play(*arguments)

    monkeypatch.setattr(School, "play", failing_once)
    with pytest.raises(MemknackError, match="the power went"):
        train(base, tmp_path, *options)
    kept = [tmp_path / "surveys" / "0.json", tmp_path / "warm-start" / "adapter_model.safetensors"]
    written = [path.stat().st_mtime_ns for path in kept]
    result = train(base, tmp_path, *options)
    assert [path.stat().st_mtime_ns for path in kept] == written and len(plays) == 4 * 6 * 4

    adapter, arms = Path(result["adapter"]), result["held_out"]
    warming, curve = read_curve(tmp_path / "warm-start"), read_curve(adapter)
    assert warming[-1]["loss"] < warming[0]["loss"] / 2
    assert len(curve) == 3 and any(point["reward_spread"] for point in curve)
    assert (adapter / "adapter_model.safetensors").read_bytes() != kept[1].read_bytes()
    assert list(arms) == ["no_watcher", "rules", "untrained", "warm_start", "trained"]
    assert arms["untrained"]["measures"]["reward"] == pytest.approx(arms["no_watcher"]["score"] - 20)
    assert result["gate"]["pairs"] == 2 and not result["accepted"]
    review, gate, held_out = (read_card(adapter).seeds[purpose] for purpose in ("review", "gate", "held-out"))
    assert review[-1] < gate[0] <= gate[-1] < held_out[0]


def test_the_examples_alone_can_be_had_as_chat_lines(base, tmp_path):
    lines = Path(train(base, tmp_path, "--collect", 4, "--data-only")["data"]).read_text().splitlines()
    calls = {json.loads(line)["messages"][-1]["content"].partition("(")[0] for line in lines}
    assert calls == {"save_attempt", "remind", "stay_silent"}
    assert not (tmp_path / "warm-start").exists()


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"scaffold": "window"}, [], "no watcher section"),
        ({"task": f"replay:{EXAMPLES / 'transcript.json'}"}, [], "cannot react"),
        ({}, ["--speaking-cost", "nan"], "from 0 to 100"),
        ({}, ["--method", "sft", "--warm-start", 0], "leaves no examples"),
        ({}, ["--teacher", "nobody"], "Unknown model"),
        ({}, ["--curator", "rules"], "takes no --curator"),
    ],
)
def test_what_cannot_work_is_refused_before_training(base, tmp_path, settings, options, cause):
    with pytest.raises(MemknackError, match=cause):
        train(base, tmp_path, *options, **settings)


def test_a_watcher_that_does_not_choose_is_refused(base, tmp_path):
    texts = load_scaffold("watch").texts
    save_scaffold(texts | {"scaffold.yaml": texts["scaffold.yaml"].replace("selective", "always")}, tmp_path / "mine")
    with pytest.raises(MemknackError, match="mode selective"):
        train(base, tmp_path / "run", scaffold=tmp_path / "mine")
