import json
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from deploys import Says, releases
from in_process import run_command
from mock_providers import Say, mock_provider

from memknack.models import register_backend


@pytest.fixture
def run(location, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMKNACK_STORE", str(location))

    def running(command, status=0):
        out, err = run_command(monkeypatch, capsys, shlex.split(command), status)
        return json.loads(out) if "--json" in command else out + err

    Path("runs.json").write_text(json.dumps(releases()))
    running("import runs.json")
    return running


def test_import_then_dream_names_the_failure_and_links_to_its_episodes(run):
    done = run("dream --json")
    assert done["episodes"] == 3 and done["applied"] and done["tokens_after"] < done["tokens_before"]
    listed = run("lessons --json")
    pitfall = listed["lessons"][0]
    assert listed["tokens"] == done["tokens_after"] and len(pitfall["episodes"]) == 2
    assert pitfall["name"] == "deploy fails: image {A} is not signed" and "first using sign" in pitfall["details"][0]
    assert "is not signed" in run(f"review --episode {pitfall['episodes'][0]} --search signed")
    assert "Episodes: " + " ".join(pitfall["episodes"]) in run(f"lessons --id {pitfall['id']}")
    assert "nothing new" in run("dream")


def test_a_dry_run_shows_a_diff_and_an_undo_puts_the_bank_back(run):
    shown = run("dream --dry-run")
    assert (
        "Pitfall: deploy fails: image img-41 is not signed" in shown and "\n+ Pitfall: deploy fails: image {A}" in shown
    )
    assert "The bank is empty" in run("lessons")
    done, undone = run("dream --json"), run("dream --undo --json")
    assert (undone["tokens_before"], undone["tokens_after"]) == (done["tokens_after"], done["tokens_before"])
    assert "no dream to undo" in run("dream --undo", 2)


@pytest.mark.parametrize(("answer", "status", "lessons"), [("y", 0, 2), ("n", 1, 4)])
def test_ask_shows_the_change_first(run, monkeypatch, answer, status, lessons):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.readline", lambda: answer)
    assert "This would rewrite 4 lessons as 2" in run("dream --ask", status)
    assert len(run("lessons --json")["lessons"]) == lessons


def test_lessons_are_added_pinned_and_dropped(run):
    [mine] = run("lessons --add 'Guide: Fridays\nNo release. \x1b[2J' --json")["lessons"]
    assert (mine["kind"], mine["pinned"]) == ("guide", True) and "\x1b" not in run("lessons friday")
    [free] = run(f"lessons --unpin {mine['id']} --json")["lessons"]
    [pinned] = run(f"lessons --pin {free['id']} --json")["lessons"]
    assert (free["pinned"], pinned["pinned"]) == (False, True)
    dropped = run(f"lessons --drop {pinned['id']} --json")
    assert "No lesson matches" in run("lessons friday")
    run(f"undo {dropped['position']}")
    assert run("lessons --json")["lessons"] == [pinned]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("dream --dry-run --undo", "choose one"),
        ("dream --ask", "needs a terminal"),
        ("dream --model gpt", "Unknown model"),
        ("dream --store none.db", "no store"),
        ("dream --episodes 3", "are for --gate"),
        ("dream --reread", "needs a model"),
        ("dream --reread --dry-run", "cannot go with"),
        ("lessons tea --pin 1", "give one of"),
        ("lessons --add ' '", "needs the lesson's text"),
        ("lessons --drop 99", "no lesson 99"),
        ("lessons --id 99", "99"),
    ],
)
def test_bad_input_names_its_cause(run, command, cause):
    assert cause in run(command, 2)


def test_a_model_that_says_nothing_fails_the_command_and_loses_nothing(run):
    register_backend("mute", lambda rest, options: Says(*[""] * 9))
    assert run("dream --model mute:x", 1).count("stays unwritten") == 3
    done = run("dream --model mute:x --writer rules --json", 1)
    assert "4 lessons stay as they were" in done["problems"][0] and done["tokens_after"] == done["tokens_before"]


def test_a_model_can_reread_what_the_rules_have_read(run):
    run("dream")
    register_backend("brief", lambda rest, options: Says(*["done()"] * 3))
    assert "--reread" in run("dream --writer brief:x")
    assert run("dream --writer brief:x --reread --json")["episodes"] == 3


@pytest.mark.parametrize(
    "name", ["openai:gpt-4o-mini@{}/v1", "openai-responses:gpt-5.4-mini@{}/v1", "anthropic:claude-haiku-4-5@{}"]
)
def test_a_hosted_model_writes_and_dreams_with_its_own_tool_calls(run, monkeypatch, name):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "test")
    lesson = {"kind": "workflow", "name": "Release", "summary": "Sign first.", "steps": ["sign", "deploy"]}
    dreaming = [
        Say(calls=[("synthesize", lesson | {"sources": [1, 2, 3]}), ("finish", {})], truncated=True),
        Say(calls=[("open_episode", {"lesson": 1}), ("read", {"lessons": [2]})]),
        Say(calls=[("synthesize", lesson | {"sources": [1, 2, 3]}), ("finish", {})]),
    ]

    def respond(body):
        return dreaming.pop(0) if "synthesize" in str(body["tools"]) else Say(calls=[("add_lesson", lesson)])

    with mock_provider(respond) as server:
        assert "cut off" in run(f"dream --model {name.format(server.url)}", 1)
        [added] = run(f"dream --model {name.format(server.url)} --json")["added"]
    assert (added["steps"], added["support"], server.refusals) == (["sign", "deploy"], 3, [])


def test_the_replies_that_a_large_model_wrote_to_these_prompts(run):
    """Each reply stands under the words that the newest message held when it was written."""
    recorded = (Path(__file__).parent / "replies" / "bank.txt").read_text().split("END\n")[:-1]
    replies = dict(each.removeprefix("TO ").split("\n", 1) for each in recorded)

    def reply(request):
        return replies.pop(next(cue for cue in reversed(replies) if cue in request.messages[-1].text))

    register_backend("large", lambda rest, options: Says(*[reply] * 5))
    done = run("dream --model large:x --json")
    assert (replies, len(done["removed"]), done["spent"]["calls"]) == ({}, 4, 5)
    release = run("lessons 'Release ledger 7.1 to canary.' --json")["lessons"][0]
    assert release["steps"][1:] == ["sign(image)", 'deploy(image, cluster="canary")'] and release["support"] == 2
    assert "Drain the cluster" in run("lessons 'roll back search'")  # from a failure that showed no error


def test_the_example_makes_its_mistake_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lessons.py", str(tmp_path / "m.db")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lessons.py"), run_name="__main__")
    out = capsys.readouterr().out
    assert (out.count("1 failed"), out.count("0 failed")) == (1, 3) and "deploy payroll canary --port 8081" in out
