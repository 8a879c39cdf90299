"""The hook command never fails the agent, and no process outlives a session."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from coding_clients import Session, eventually, server_command, settings_paths
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.connect.coding import events, hook, notes
from memknack.connect.coding.clients import CLIENTS
from memknack.connect.coding.status import status_of
from memknack.memory import Author, schema
from memknack.roles.bank import BANK_FILE

CODEX = CLIENTS["codex"]
FAILURE = "error: linker `cc` not found"


def counts(project):
    return {(each.event, each.problem): each.count for each in status_of(CODEX, project).events}


def test_bad_events_are_counted_and_never_fail_the_agent(install, listen, project):
    install("codex")
    session = Session("codex", project)
    known = session.common | {"hook_event_name": "PostToolUse"}
    with listen("codex"):
        for payload in (b"", b"\xff\xfe\0", b"[" * 100_000, b"[]", b" " * (hook.MOST_BYTES + 5), json.dumps(known)):
            done = session.run("Stop", payload.encode() if isinstance(payload, str) else payload)
            assert done.stdout == done.stderr == b""
        session.run("Stop", json.dumps(known | {"hook_event_name": "Interrupt"}).encode())
        session.run("Stop", b"\xef\xbb\xbf" + json.dumps(known | {"hook_event_name": "Stop"}).encode() + b"\r\n")
        session.prompt("half of a pair: \ud83d, and a NUL: \0")
    assert counts(project) == {
        ("(no name)", "it is not JSON"): 3,
        ("(no name)", "it has no hook_event_name"): 1,
        ("(no name)", "it has more than 8,000,000 bytes"): 1,
        ("PostToolUse", "its tool_name is missing, or is not text"): 1,
        ("Interrupt", "memknack does not take this event"): 1,
        ("Stop", ""): 1,
        ("UserPromptSubmit", ""): 1,
    }


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["tool_name", "tool_response", "stdout", "content", "type", "text", "exit_code"]), inner
        )
    ),
    max_leaves=6,
)
FIELDS = "session_id agent_id prompt tool_calls tool_name tool_input tool_response tool_use_id error transcript_path"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(events.KNOWN), st.dictionaries(st.sampled_from(FIELDS.split()), values))
def test_any_event_is_read_or_refused_by_name(name, odd):
    fields = {"session_id": "s", "cwd": "/shop", "prompt": "p", "tool_name": "t", "tool_calls": []} | odd
    try:
        event = events.read_event(b"1\0\0\0" + json.dumps(fields | {"hook_event_name": name}).encode())
    except events.NotUnderstood as refusal:
        assert (refusal.name, refusal.folder) == (name, "/shop")
    else:
        assert (event.name, event.session) == (name, fields["session_id"])
        assert all(isinstance(call.result, str) and isinstance(call.arguments, dict) for call in event.calls)


@pytest.mark.parametrize("damage", ["folder", "store", "address", "options", "script"])
@pytest.mark.sqlite
def test_a_damaged_installation_never_fails_the_agent(install, store, project, damage):
    install("codex")
    folder = CODEX.folder(store)
    if damage == "folder":
        shutil.rmtree(folder)
    elif damage == "script":
        hooks = settings_paths("codex")[0]
        hooks.write_text(hooks.read_text().replace("hook.py", "gone.py"))
    else:
        {"store": store, "address": folder / "address", "options": folder / "options.json"}[damage].write_text(
            "x" * 999
        )
    session = Session("codex", project)
    event = json.dumps(session.common | {"hook_event_name": "SessionStart"}).encode()
    assert session.run("SessionStart", event).stdout == b""


@pytest.mark.sqlite
def test_a_listener_that_never_answers_is_not_waited_for_and_is_sent_no_event(install, store, project, monkeypatch):
    install("codex")
    monkeypatch.delenv("MEMKNACK_HOOK_WAIT")
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        (CODEX.folder(store) / "address").write_text(f"{deaf.getsockname()[1]} secret")
        assert Session("codex", project).prompt("Ship it.") is None
        with deaf.accept()[0] as line:
            assert b"Ship" not in line.recv(10_000)
    assert counts(project) == {("UserPromptSubmit", ""): 1}


@pytest.mark.sqlite
def test_the_inbox_is_capped_and_what_is_dropped_is_counted(install, store, project, monkeypatch):
    install("codex")
    monkeypatch.setattr(hook, "MOST_WAITING", 2)
    for _ in range(5):
        hook.exchange(str(CODEX.folder(store)), b"{")
    assert counts(project) == {("(no name)", "it is not JSON"): 2, ("(any)", "dropped, since nothing listened"): 3}


@pytest.mark.sqlite
def test_the_hooks_can_be_switched_off(install, project, monkeypatch):
    install("codex")
    monkeypatch.setenv("MEMKNACK_HOOKS", "OFF")
    Session("codex", project).prompt("Ship it.")
    assert counts(project) == {}


def test_a_lesson_that_the_user_has_corrected_is_not_crowded_out(memory):
    writer = Author("writer", "untrusted")
    texts = ["Pitfall: make fails\n- Not fixed", *(f"Fact: host {number} is slow" for number in range(6))]
    first, *_ = (memory.space.append(BANK_FILE, text, author=writer).added[0] for text in texts)
    memory.edit(first, corrected := "Pitfall: make fails\n- Not fixed: ask before you try")
    rows, _ = notes.notes_to_show(memory.space.store.execute, memory.space.name)
    assert [row[4] for row in rows] == [*texts[3:], corrected]


@pytest.mark.sqlite
def test_options_of_a_newer_format_bring_no_notes(install, store, memory, project):
    install("codex")
    memory.append("notes.md", "port 5433")
    (CODEX.folder(store) / "options.json").write_text('{"format": 2, "withhold": 0, "log_only": false}')
    assert Session("codex", project).start() is None


@pytest.mark.sqlite
def test_the_hook_imports_nothing_of_the_store_and_agrees_with_it(install, store, memory, project):
    assert (notes.STORE_FORMAT, notes.LIVE, notes.BANK_FILE) == (schema.FORMAT, schema.LIVE, BANK_FILE)
    install("codex")
    memory.append("notes.md", "port 5433")
    event = json.dumps({"hook_event_name": "SessionStart", "cwd": str(project)})
    command = [sys.executable, "-I", "-S", "-X", "importtime", hook.__file__, CODEX.folder(store)]
    done = subprocess.run(command, input=event, capture_output=True, text=True)
    assert "port 5433" in done.stdout
    assert "memknack.memory" not in done.stderr
    assert "subprocess" not in done.stderr


@pytest.mark.sqlite
def test_a_note_that_the_agent_saves_comes_back_in_the_next_session(client, install, project):
    from mcp import Client, StdioServerParameters

    install(client)
    (project / "json.py").write_text("raise SystemExit('the project was imported')")
    program, *arguments = server_command(client)

    async def save():
        async with Client(StdioServerParameters(command=program, args=arguments, cwd=project)) as server:
            return await server.call_tool("memory_append", {"path": "notes.md", "text": "Tests need TZ=UTC."})

    assert not asyncio.run(save()).is_error
    assert "Tests need TZ=UTC." in Session(client, project).start()


@contextmanager
def mcp_server():
    with subprocess.Popen(server_command("codex"), stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_another_session_takes_over_from_a_killed_one_and_ends_with_its_client(install, store, project):
    install("codex")
    address, session = CODEX.folder(store) / "address", Session("codex", project)
    with mcp_server() as first:
        eventually(address.exists)
        killed = address.read_bytes()
        session.bash("cargo build", FAILURE)
        with mcp_server() as second:
            first.send_signal(signal.SIGKILL)
            eventually(lambda: address.read_bytes() != killed)
            assert "cargo build" in session.bash("cargo build", FAILURE)
            second.stdin.close()
            assert second.wait() == 0
    assert not address.exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(second.pid, 0)
