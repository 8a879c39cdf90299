import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from mock_providers import Say, mock_provider

from memknack import Memory

EXAMPLES = Path(__file__).parents[2] / "examples"
FACT = "staging listens on port 8081"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        with Memory("notes.db") as memory:
            assert memory.search("staging")[0].origin == "agent"
        return capsys.readouterr().out.splitlines()

    return run


def two_conversations(save, look_up, last_result):
    """A model that saves the fact, and later answers with whatever its look-up returned."""
    replies = iter([Say(calls=[save]), Say("Noted."), Say(calls=[look_up])])
    return lambda request: next(replies, None) or Say(last_result(request["messages"][-1]))


def test_function_calling(run_example, monkeypatch):
    model = two_conversations(
        ("memory_append", {"path": "ports.md", "text": FACT}),
        ("memory_search", {"query": "staging port"}),
        lambda message: message["content"],
    )
    with mock_provider(model) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        assert run_example("function_calling.py") == ["Noted.", f"[ports.md] {FACT}"]


def test_anthropic_memory_tool(run_example, monkeypatch):
    model = two_conversations(
        ("memory", {"command": "create", "path": "/memories/ports.md", "file_text": FACT}),
        ("memory", {"command": "view", "path": "/memories/ports.md"}),
        lambda message: message["content"][0]["content"],
    )
    with mock_provider(model) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        assert run_example("anthropic_memory_tool.py")[-1] == f"     1\t{FACT}"


@pytest.mark.extras
def test_mcp_client(tmp_path):
    # In a process of its own, since the client hands the real stderr to the server.
    ended = subprocess.run([sys.executable, EXAMPLES / "mcp_client.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.stdout.splitlines()[-1], ended.stderr) == ("[ports.md] staging: listens on port 8081", "")


@pytest.mark.extras
def test_langgraph_store(run_example):
    *_, ada, bob = run_example("langgraph_store.py")
    assert ada.endswith("You said: Staging listens on port 8081.")
    assert bob.endswith("I don't know.")


@pytest.mark.parametrize("extra", ["mcp", "langgraph", "anthropic"])
def test_a_missing_library_names_its_extra(extra):
    program = f"import sys; sys.modules[{extra!r}] = None; import memknack.connect.tools, memknack.connect.{extra}"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install 'memknack[{extra}]'" in ended.stderr.splitlines()[-1]
