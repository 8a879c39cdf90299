import json
import re
import signal
from pathlib import Path

import pytest
from playing import TASK, WALK, memknack, result, started, stop_midway

from memknack.scaffold import load_scaffold, save_scaffold

V0 = load_scaffold("v0").texts
# The margin is wide so that eight pairs can show a saving.
EVOLVE = ("evolve", WALK, "--episodes", 8, "--margin", 60, "--workers", 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk.py").write_text(TASK)
    return tmp_path


def test_an_evolution_uses_each_seed_for_one_purpose_and_ends_the_same_after_kill_9(folder):
    whole = result(*EVOLVE, "--out", "whole")
    assert [each["outcome"] for each in whole["candidates"]] == ["cheaper"]
    held_out = whole["held_out"]
    assert held_out["best"]["input_tokens_per_step"] < held_out["start"]["input_tokens_per_step"]
    assert load_scaffold(whole["best"]).id == held_out["best"]["scaffold"]

    seeds = started(folder)
    journal = json.loads(Path("whole/evolution.json").read_text())
    ranges = [journal["attempts"][0]["comparison"]["seeds"], journal["held_out"]["seeds"]]
    gated, tested = ({str(seed) for seed in range(first, last + 1)} for first, last in ranges)
    reviewed = set(seeds[:8])
    assert not (gated & tested or reviewed & gated or reviewed & tested)
    last_choice = max(place for place, seed in enumerate(seeds) if seed not in tested)
    assert tested.isdisjoint(seeds[:last_choice])

    (folder / "started.txt").unlink()
    assert stop_midway(folder, 13, signal.SIGKILL, *EVOLVE, "--out", "killed")[0] == -signal.SIGKILL
    resumed = result(*EVOLVE, "--out", "killed")
    assert len(started(folder)) == len(seeds) + 1
    assert (resumed["held_out"], resumed["candidates"]) == (held_out, whole["candidates"])
    assert Path("killed/report.html").read_text() == Path("whole/report.html").read_text()


HOOKS = {
    "loops": ("while True: pass", "time limit"),
    "eats": ("return ['x' * 10**9]", "memory limit"),
    "opens": ("return open('walk.py').read()", "outside the sandbox"),
    # Sound in the smoke run, whose episode has seed 0, and broken in the gate.
    "late": ("return 1 / (random.random() == FIRST) and None if step['number'] == 0 else None", "ZeroDivisionError"),
}


def test_bad_hooks_get_their_candidates_rejected_and_the_run_goes_on(folder):
    from memknack.scaffold import Hooks

    first = Hooks("import random\ndef first(step, state): return random.random()", 0).call("first", {})
    for name, (body, _) in HOOKS.items():
        source = f"import random\nFIRST = {first!r}\ndef sync(step, state):\n    {body}"
        save_scaffold(V0 | {"hooks.py": source}, folder / name)
    save_scaffold(V0 | {"scaffold.yaml": "format: 1\nwindow: <script>"}, folder / "broken")
    save_scaffold(load_scaffold("none").texts, folder / "lean")
    evolved = result(*EVOLVE, *(part for name in (*HOOKS, "broken", "lean") for part in ("--submit", name)))
    *bad, good = evolved["candidates"]
    for candidate, cause in zip(bad, [*(cause for _, cause in HOOKS.values()), "scaffold.yaml: window"], strict=True):
        assert candidate["outcome"] == "broken" and cause in candidate["reason"]
    assert good["accepted"] and "smoke run" not in bad[3]["reason"]
    assert len(list(Path(evolved["folder"], "episodes").iterdir())) == 3  # of the bad ones, only the late one played
    report = Path(evolved["report"]).read_text()
    assert "&lt;script&gt;" in report and "<script" not in report and "http" not in report.replace("http-equiv", "")


def test_the_gain_is_split_between_memory_and_task_help(folder):
    guard = "def guard(action, step, state):\n    return 'Go right.' if action == 'left' else None"
    save_scaffold(V0 | {"hooks.py": guard, "knowledge/a.md": "Right is right."}, folder / "guarded")
    agent = """command:sh -c 'grep -q vetoed && echo "act(right)" || echo "act(left) done()"'"""
    evolve = ("evolve", WALK, "--scaffold", "guarded", "--rounds", 0, "--episodes", 2, "--model", agent, "--out", "run")
    evolved = result(*evolve)
    assert {part: gain["points"] for part, gain in evolved["parts"].items()} == {
        "memory": 0,
        "knowledge": 0,
        "guards": 100,
    }

    others = result(*evolve, "--also", "window", "--also", "guarded", "--also", "guarded:memory")["others"]
    gains = {name: arm["over_none"]["points"] for name, arm in others.items()}
    assert gains == {"best:memory": 0, "window": 0, "guarded": 100, "guarded:memory": 0}
    assert len(list(Path("run/episodes").glob("*/*.json"))) == 7 * 2
    assert "With its task help off it scores 0.0: not clearly" in Path("run/report.html").read_text()


def test_the_papers_rule_reviews_and_judges_on_fixed_seeds(folder):
    ran = memknack(*EVOLVE, "--rule", "paper", "--rounds", 1)
    assert {seed for seed in started(folder) if len(seed) < 9} == set(map(str, range(42, 50)))
    assert "Trust only the held-out test" in ran.stdout


def test_a_failing_reviewer_ends_the_run_with_its_error():
    ran = memknack(*EVOLVE, "--reviewer", "command:sh -c 'echo out of quota >&2; exit 1'", status=2)
    assert "out of quota" in ran.stderr and not ran.stdout


def test_the_reviewer_is_told_each_subtasks_score_and_plays_a_draft(folder):
    short = "class Short(Walk):\n    max_steps = 2\nboth = {'long': Walk, 'short': Short}\n"
    (folder / "walk.py").write_text(TASK + short)
    guard = "def guard(action, step, state):\n    return 'Go right.' if action == 'left' else None"
    save_scaffold(load_scaffold("none").texts | {"hooks.py": guard}, folder / "guarded")
    agent = """command:sh -c 'grep -q vetoed && echo "act(right)" || echo "act(left)"'"""
    (folder / "reviewer.sh").write_text("""
        cat > asked.txt
        grep -q "Plays left" asked.txt && echo "give_up(Enough)" && exit
        echo 'start_from(1)'
        echo "play($(grep -o -m 1 '^short-[0-9]*' asked.txt))"
    """)
    options = ("--scaffold", "none", "--submit", "guarded", "--rounds", 1, "--episodes", 1, "--workers", 1)
    result("evolve", "walk.py:both", *options, "--model", agent, "--reviewer", "command:sh reviewer.sh")
    asked = (folder / "asked.txt").read_text()
    assert "By subtask: long 0 to 100; short 0 to 50." in asked
    assert re.search(r"\n(short-\d+): score 0, .*\n\1-draft1: score 50, ", asked, re.DOTALL)
