"""A coding agent whose memory is on a team's server."""

import json
import tomllib
from contextlib import contextmanager

import pytest
from coding_clients import Session
from serving import on_a_port
from typer.testing import CliRunner

from memknack import MemknackError, Memory
from memknack.cli.app import app
from memknack.connect.coding.clients import CLIENTS
from memknack.connect.live import Conversations
from memknack.connect.server import build_app
from memknack.connect.server.parts import all_parts
from memknack.connect.server.starting import door_for


def run(*words, code=0):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


@pytest.fixture
def served(tmp_path, monkeypatch):
    path = str(tmp_path / "team.db")
    monkeypatch.setenv("MEMKNACK_STORE", path)
    monkeypatch.setenv("MEMKNACK_TOKEN", run("token", "create", "ada", "--space", "the shop", "--write").strip())

    @contextmanager
    def served():
        with (
            Memory(path, "the shop", durable=False) as memory,
            Conversations(memory.space.store, patience=30) as conversations,
            door_for(memory.space, tokens=True) as door,
            on_a_port(build_app(all_parts(memory, conversations, None, door=door), door)) as url,
        ):
            memory.append("notes.md", "Deploys go through staging.")
            yield url

    return served


def test_from_install_to_revocation(client, project, home, served):
    places = CLIENTS[client].places(project)
    session = Session(client, project, places.hooks)
    with served() as url:
        run("install", client, "--project")
        assert "the space 'the shop'" in run("install", client, "--project", "--server", f"{url}/")
        assert "through staging" in session.start()
        assert "The server answers" in run("status", client)
        assert "agent+ada" in run("log", "--space", "the shop", "--json")
        written = places.servers.read_text()
        assert "mknk_" not in written + places.hooks.read_text()
        entry = tomllib.loads(written) if client == "codex" else json.loads(written)
        for key in places.server:
            entry = entry[key]
        assert entry["url"] == f"{url}/mcp" and "MEMKNACK_TOKEN" in str(entry) and "command" not in entry

        assert "REVOKED" in run("token", "revoke", "ada") and "REVOKED" in run("token", "list")
        refused = session.run("SessionStart", b"{}")
        assert not refused.stdout and b"revoked" in refused.stderr
        assert "revoked" in run("status", client, code=1)
    run("uninstall", client, "--project")
    assert not places.hooks.exists() and not places.servers.exists()


def test_an_install_that_could_not_work_changes_nothing(project, home, served, monkeypatch):
    def refused(cause, *words):
        with pytest.raises(MemknackError, match=cause):
            run("install", "codex", "--server", *words)

    with served() as url:
        refused("needs --project", url)
        refused("those of `memknack serve`", url, "--project", "--log-only")
        refused("does not reach that space", url, "--project", "--space", "lab")
        refused("with no password", url.replace("//", "//ada:word@"), "--project")
        refused("is named as https", url.removeprefix("http://"), "--project")
        monkeypatch.setenv("MEMKNACK_TOKEN", run("token", "create", "bob", "--space", "lab"))
        refused("may only read", url, "--project")
        monkeypatch.delenv("MEMKNACK_TOKEN")
        refused("Put yours in MEMKNACK_TOKEN", url, "--project")
    assert not (project / ".codex").exists()
