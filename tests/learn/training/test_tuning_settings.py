"""What needs no training library."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.errors import MissingExtra
from memknack.learn.training.tuning import Card, Example, Recipe, TrainingError, amend_card, grpo, read_card, sft
from memknack.learn.training.tuning.card import write_card
from memknack.learn.training.tuning.packing import Call, pack
from memknack.models import Message, Request, Tool, ToolCall

ASKED, SAID = Message("user", "Where?"), Message("assistant", "Here.")


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("rank", 0),
        ("rank", 8.5),
        ("rank", True),
        ("rank", None),
        ("learning_rate", float("nan")),
        ("learning_rate", "1e-4"),
        ("group_size", 1),
        ("temperature", 0),
        ("schedule", "Cosine"),
        ("modules", ["q_proj"]),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, value):
    with pytest.raises(TrainingError, match=f"recipe's {setting} must be"):
        Recipe(**{setting: value})


@pytest.mark.parametrize(
    ("messages", "targets", "cause"),
    [
        ((ASKED, SAID), (), "at least one"),
        ((ASKED, SAID), (1, 1), "twice"),
        ((ASKED, SAID), (0,), "not a reply"),
        ((ASKED, SAID), (-1,), "not a reply"),
        ((ASKED, SAID), (2,), "not a reply"),
        ((ASKED, Message("tool", "ok"), SAID), (2,), "spelled out"),
        ((ASKED, Message("assistant", "", (ToolCall("read", {}),))), (1,), "spelled out"),
    ],
)
def test_a_bad_example_is_refused(messages, targets, cause):
    with pytest.raises(TrainingError, match=cause):
        Example(messages, targets)


def test_an_example_of_a_call_spells_out_its_tools():
    example = Example.of(Request((ASKED,), (Tool("look", "Look.", {"type": "object", "properties": {}}),)), "look()")
    assert [message.role for message in example.messages] == ["system", "user", "assistant"]
    assert "look()" in example.messages[0].text
    assert example.targets == (2,)


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "trl", None)
    with pytest.raises(MissingExtra, match=r"pip install 'memknack\[train\]'"):
        sft("base", [Example((ASKED, SAID), (1,))], Recipe(), tmp_path / "out")
    with pytest.raises(MissingExtra, match="train"):
        grpo("base", ["problem"], None, Recipe(), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_importing_the_trainers_loads_no_pytorch():
    code = "import sys, memknack.learn.training.tuning; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


tokens = st.lists(st.integers(0, 2), min_size=1, max_size=6)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.builds(Call, tokens, tokens), min_size=1, max_size=8), st.integers(0, 20))
def test_packs_hold_every_call_whole_and_each_shared_start_once(calls, spare):
    packs = pack(calls, spare)
    assert sorted(id(call) for each in packs for call in each.calls) == sorted(map(id, calls))
    for each in packs:
        for call, path in zip(each.calls, each.paths, strict=True):
            assert [each.tokens[place] for place in path] == call.inputs
            assert [each.positions[place] for place in path] == list(range(len(path)))
        starts = {tuple(call.inputs[: end + 1]) for call in each.calls for end in range(len(call.inputs))}
        longest = max(map(len, each.paths))
        assert len(starts) == len(each.tokens) <= longest + spare
        assert each.branches == (len(each.tokens) > longest)


@pytest.fixture
def adapter(tmp_path):
    write_card(tmp_path, Card(base="org/base", method="sft", start=None, recipe=Recipe(rank=4), training={"steps": 3}))
    return tmp_path


def test_a_card_takes_what_the_role_knows_and_keeps_it_as_text(adapter):
    known = {"scaffold": "ab12", "episodes": ["e`1\n# <b>"], "seeds": {"gate": [7, 9]}, "result": {"trained": 61.5}}
    card = amend_card(adapter, **known)
    assert card == read_card(adapter)
    assert (card.recipe.rank, card.scaffold, card.result) == (4, "ab12", {"trained": 61.5})
    readme = (adapter / "README.md").read_text()
    for shown in ('base_model: "org/base"', "`ab12`", "`` e`1 # <b> ``", "`[7, 9]`", "`61.5`", "`rank`: `4`"):
        assert shown in readme


def test_a_newer_card_is_refused(adapter):
    (adapter / "card.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(TrainingError, match="format 2"):
        read_card(adapter)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("constant", [1, 1, 1]), ("linear", [1, 2 / 3, 1 / 3]), ("cosine", [1, 0.75, 0.25])],
)
def test_no_step_has_a_rate_of_nothing(schedule, shares):
    recipe = Recipe(schedule=schedule, warmup=0.25)
    assert [recipe.rate_share(step, 4) for step in range(4)] == pytest.approx([0.5, *shares])
