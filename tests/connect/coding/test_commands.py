import json
import shlex
import shutil

import pytest
from coding_clients import Session, settings_paths
from typer.testing import CliRunner

from memknack import MemknackError, Memory
from memknack.cli.app import app
from memknack.connect.coding.clients import CLIENTS


@pytest.fixture(autouse=True)
def chosen_store(home, store, monkeypatch):
    monkeypatch.setenv("MEMKNACK_STORE", str(store))


def run(*words, code=0):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


@pytest.mark.sqlite
def test_a_dry_run_shows_the_change_and_makes_none(client, home):
    shown = run("install", client, "--dry-run")
    assert all(str(path) in shown for path in settings_paths(client))
    assert all(event in shown for event in CLIENTS[client].events)
    assert "+ MCP server memknack" in shown
    assert list(home.iterdir()) == []


def test_from_install_to_uninstall(client, project, store, memory):
    assert "not installed" in run("status", client)
    assert json.loads(run("install", client.upper(), "--json"))["done"]
    assert "up to date" in run("install", client)
    assert "No event has arrived" in run("status")
    Session(client, project).prompt("Ship it.")
    shown = run("status", client)
    assert "UserPromptSubmit" in shown
    assert "Every event was understood." in shown
    memory.append("ports.md", "staging: 8081")
    assert "ports.md" in run(*shlex.split(shown.partition("To see them: memknack ")[2].splitlines()[0]))
    [status] = json.loads(run("status", client, "--json"))["agents"]
    assert (status["installed"], status["listening"], status["events"][0]["count"]) == (True, False, 1)
    Session(client, project).end()
    assert f"Its memory stays in {store}" in run("uninstall", client)
    assert not list((CLIENTS[client].folder(store) / "inbox").iterdir())
    assert "nothing to remove" in run("uninstall", client)


def test_status_names_an_event_that_was_not_understood(project):
    run("install", "codex")
    Session("codex", project).send("UserPromptSubmit", message="Ship it.")
    assert "PROBLEM: its prompt is missing" in run("status")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('"Stop"', '"Later"', "no hook for Stop"),
        (" -S ", " ", "were edited"),
        ('"hooks": {', '"disableAllHooks": true, "hooks": {', "disableAllHooks is set"),
        ('"hooks": {', '"hooks": {,', "not valid JSON"),
    ],
)
@pytest.mark.sqlite
def test_status_finds_faults_in_the_settings(old, new, fault):
    run("install", "claude-code")
    hooks = settings_paths("claude-code")[0]
    hooks.write_text(hooks.read_text().replace(old, new))
    assert fault in run("status", code=1)


def test_installing_again_mends_a_folder_that_is_gone(store):
    run("install", "codex")
    shutil.rmtree(CLIENTS["codex"].folder(store))
    assert "is gone. Run: memknack install codex" in run("status", code=1)
    run("install", "codex")
    run("status")


@pytest.mark.parametrize("name", ["options.json", "were-empty.json"])
@pytest.mark.sqlite
def test_installing_again_mends_a_damaged_record_and_leaves_a_newer_one(store, name):
    run("install", "codex")
    record = CLIENTS["codex"].folder(store) / name
    for damage in ("{", "[]", '{"format": 1, "files": 7, "withhold": "all"}'):
        record.write_text(damage)
        run("install", "codex")
        run("status")
    record.write_text('{"format": 2}')
    with pytest.raises(MemknackError, match="has format 2, newer than 1"):
        run("install", "codex")
    assert record.read_text() == '{"format": 2}'


@pytest.mark.sqlite
def test_status_finds_a_wait_that_is_no_number(monkeypatch):
    run("install", "codex")
    monkeypatch.setenv("MEMKNACK_HOOK_WAIT", "500ms")
    assert "MEMKNACK_HOOK_WAIT is not a number of seconds" in run("status", code=1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("cursor", "claude-code and codex"),
        ("codex --withhold 20", "between 0 and 1"),
        ("codex --withhold 0.2 --log-only", "nothing to withhold"),
        ("codex --budget nan", "0 or more"),
        ("codex --model gpt", "gpt"),
    ],
)
@pytest.mark.sqlite
def test_a_bad_choice_is_refused_before_anything_is_written(home, words, cause):
    with pytest.raises(MemknackError, match=cause):
        run("install", *words.split())
    assert list(home.iterdir()) == []


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "words", [("lessons",), ("lessons", "--add", "Be brief."), ("forget", "--id", "1", "--dry-run")]
)
def test_a_command_that_passes_over_the_projects_memory_says_so(memory, store, words):
    with Memory(store) as usual:
        for each in (usual, memory):
            each.append("ports.md", "staging: 8081")
    notes = [
        CliRunner().invoke(app, [*words, *space], catch_exceptions=False).stderr for space in ([], ["--space", "."])
    ]
    assert ["add --space ." in note for note in notes] == [True, False]
