"""examples/together.py at its smallest, with a tiny model as the watcher."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_model import save_tiny_model

from memknack.scaffold import load_scaffold

pytestmark = pytest.mark.extras

EXAMPLE = Path(__file__).parents[2] / "examples" / "together.py"


def test_each_stage_builds_on_what_the_last_one_made(tmp_path):
    smallest = ["--episodes", "5", "--gate-episodes", "1", "--method", "sft", "--max-output-tokens", "4"]
    options = ["--watcher", save_tiny_model(tmp_path / "base"), "--out", tmp_path, "--recipe", "epochs=1"]
    ran = subprocess.run([sys.executable, EXAMPLE, *smallest, *options], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr

    dreamt, trained = (json.loads((tmp_path / stage / "result.json").read_text()) for stage in ("dream", "train"))
    alone, with_bank = (dreamt["held_out"][arm]["score"] for arm in ("none", "dreamed"))
    assert with_bank - alone == pytest.approx(100 / 3)
    assert "5 lessons became 1" in ran.stdout and "the gate kept: Pin notes.md" in ran.stdout
    # With no watcher, two of the three things are right only if both the bank and the evolved scaffold arrived.
    assert trained["held_out"]["no_watcher"]["score"] > 66
    card = json.loads((Path(trained["adapter"]) / "card.json").read_text())
    assert card["scaffold"] == load_scaffold(tmp_path / "evolve" / "best").id
    assert "did not accept" in ran.stdout and f"+{trained['adapter']}" in ran.stdout
