"""format-1.db.gz is a store as the first release writes it. Every later one must read it, so never write it again."""

import gzip
import json
from pathlib import Path

import pytest

from memknack.audit import insertions, utility
from memknack.audit.erasure import forget
from memknack.episodes import Decision, EpisodeReader, Recorder, Step, list_episodes, live
from memknack.episodes.transcripts import import_paths, read_episode
from memknack.memory import Author, AwaitingApproval, FileRule, Policy, Store, StoreError
from memknack.memory.tokens import Tokens
from memknack.models import Message, Reply, Request, Tool, ToolCall, Usage

POLICY = Policy({"log.md": FileRule(unique=True, max_entries=50)}, approval=frozenset({"untrusted"}))
CALL = ToolCall("tail", {"path": "log.md", "limit": 2}, "c1")
DECISION = Decision(
    *(0, "plan", 0, "scripted"),
    Request((Message("user", "Go."),), (Tool("tail", "Reads.", {"type": "object"}),), 7),
    Reply(Message("assistant", "Looking.", (CALL,)), Usage(1, 20, 3, 4, 0.5, 6, 7)),
    ("note 19",),
)
MESSAGES = [
    {"role": "user", "content": "Refund it."},
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "refund", "arguments": '{"order": 1}'}}]},
    {"role": "tool", "tool_call_id": "c", "content": "Error: too late"},
]


def fill(store, folder):
    """How the sample was made."""
    space = store.space("default", POLICY)
    for number in range(20):
        space.append("log.md", f"note {number}")
    space.upsert("map.md", "3,4", "parseHttpResponse 在東京")
    space.write("secret.md", "to be forgotten")
    forget(space, "secret.md")
    space.delete("map.md", "3,4")
    space.undo()
    with pytest.raises(AwaitingApproval):
        space.append("log.md", "from the web", author=Author("agent", "untrusted"))
    assert space.read("log.md") and space.search("note")
    recorder = Recorder(space, "Get out.", models={"plan": "scripted"})
    recorder.add_decision(DECISION)
    recorder.add_step(Step(0, "A hall.", "north", 1.0, space.position), b"screen one")
    recorder.add_step(Step(1, "A yard.", None, 2.0, space.position), b"screen two")
    recorder.finish("finished", 100.0)
    (folder / "log.json").write_text(json.dumps({"reward": 0, "messages": MESSAGES}))
    import_paths(space, [folder / "log.json"])
    Tokens(store).create("ada", ["default"])
    utility.keep_utilities(space, [utility.Utility(1, "maze", 1.0, "essential", 17.0, 9.0, 25.0, 40, None)])
    live.require_tables(store)
    insertions.require_tables(store)


@pytest.fixture
def released(tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress(Path(__file__).with_name("format-1.db.gz").read_bytes()))
    with Store(tmp_path / "old.db", durable=False) as store:
        yield store


def test_its_memory_verifies_and_goes_on(released):
    released.verify()
    space = released.space("default", POLICY)
    assert [file.path for file in space.files()] == ["log.md", "map.md"]
    assert [[hit.key for hit in space.search(query)] for query in ("http responses", "東京")] == [["3,4"]] * 2
    assert next(event for event in space.events() if event.operation == "read").read == tuple(range(1, 21))
    space.approve(space.pending()[0].position)
    assert space.read("log.md").endswith("note 19\nfrom the web")
    assert [token.spaces for token in Tokens(released).all()] == [("default",)]
    assert [each.points for each in utility.utilities_of(space, [1])] == [17]
    released.verify()


def test_its_episodes_read_back_and_are_known_to_an_import(released, tmp_path):
    recorded, imported = list_episodes(released)
    reader = EpisodeReader(released, recorded)
    assert (reader.info.task, reader.policy, list(reader.decisions())) == ("Get out.", POLICY, [DECISION])
    assert (reader.step(1).observation, reader.screen(1)) == ("A yard.", b"screen two")
    [call] = list(read_episode(released, imported).turns)[1].calls
    assert (str(call), call.result, call.failed) == ('refund({"order": 1})', "Error: too late", True)
    (tmp_path / "again.json").write_text(json.dumps({"reward": 0, "messages": MESSAGES}))
    assert import_paths(released.space("default"), [tmp_path / "again.json"]).already_imported == 1


def test_no_table_changes_without_a_new_version(released, tmp_path):
    def layout(store):
        tables = sorted(" ".join(statement.split()) for statement in store._database.definitions())
        return tables, store.execute("SELECT * FROM formats ORDER BY 1")

    with Store(":memory:") as new:
        fill(new, tmp_path)
        assert layout(new) == layout(released)


@pytest.mark.parametrize(
    ("component", "use"),
    [
        ("episodes", lambda space: forget(space, "map.md")),
        ("proxy", lambda space: forget(space, everything=True)),
        ("live", lambda space: live.has_tables(space.store)),
        ("tokens", lambda space: Tokens(space.store)),
        ("utility", lambda space: utility.utilities_of(space, [1])),
    ],
)
def test_a_newer_component_is_refused_by_name(released, component, use):
    released.execute("UPDATE formats SET version = 2 WHERE component = ?", (component,))
    space = released.space("default")
    with pytest.raises(StoreError, match=f"its {component} in format 2; this memknack reads 1. .* newer memknack"):
        use(space)
    assert "東京" in space.read("map.md")
