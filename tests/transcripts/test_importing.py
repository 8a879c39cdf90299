import json
import os
from pathlib import Path

import pytest
from playing import memknack, result
from recorded_runs import as_lines, call, claude_row, claude_session, refund, says, tool_use, user

from memknack import Memory
from memknack.episodes import EpisodeReader, list_episodes
from memknack.episodes.transcripts import ACT, Call, import_paths, read_episode, read_file, saving
from memknack.episodes.transcripts.exporting import export_episodes
from memknack.memory import Author, Policy, Refused


@pytest.fixture
def memory(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMKNACK_STORE", str(location))
    with Memory(location, durable=False) as opened:
        yield opened


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def bring(memory, log):
    def bringing(rows, **options):
        log.write_text(as_lines(rows), encoding="utf-8")
        return import_paths(memory.space, [log], **options)

    return bringing


def stored(memory):
    return [read_episode(memory.space.store, id) for id in list_episodes(memory.space.store, memory.space.name)]


def steps(memory):
    reader = EpisodeReader(memory.space.store, list_episodes(memory.space.store)[-1])
    return [(step.observation, step.action) for step in reader.steps()]


def test_an_episode_reads_back_as_it_was_with_its_times(memory, bring, log):
    bring(claude_session(2))
    [episode], [original] = stored(memory), read_file(log)
    assert list(episode.turns) == list(original.turns)
    assert (episode.task, episode.started, episode.ended) == ("Tidy the cellar.", 1740819600, 1740819603)
    assert steps(memory) == [
        ("Tidy the cellar.", 'Bash({"command": "sweep 0"})'),
        ("swept corner 0", 'Bash({"command": "sweep 1"})'),
        ("swept corner 1", None),
    ]
    assert memory.receipt(step=1)


def test_without_times_an_episode_takes_its_files(memory, log):
    log.write_text(as_lines(refund(1)))
    os.utime(log, (1e9, 1e9))
    import_paths(memory.space, [log])
    assert (stored(memory)[0].started, next(iter(stored(memory)[0].turns)).time) == (1e9, None)


def test_importing_twice_adds_nothing_even_from_a_copy(memory, bring, tmp_path):
    records = [{"trial": trial, "reward": 1, "traj": refund(1)} for trial in (0, 1)]
    assert bring(records).episodes == 2
    (tmp_path / "copy.json").write_text(json.dumps(records, indent=2))
    again = import_paths(memory.space, [tmp_path / "copy.json", tmp_path / "log.jsonl"])
    assert (again.episodes, again.tool_calls, again.already_imported, len(stored(memory))) == (0, 0, 4, 2)
    assert import_paths(memory.space.store.space("other"), [tmp_path / "copy.json"]).episodes == 2


def test_a_session_that_went_on_extends_its_episode(memory, bring, log):
    rows = claude_session(3)
    rows.insert(3, claude_row("assistant", tool_use("late", "Glob"), 59, "m0"))
    imports = [bring(rows[:length]) for length in range(2, len(rows) + 1)]
    [episode], [original] = stored(memory), read_file(log)
    assert list(episode.turns) == list(original.turns)
    assert [sum(getattr(each, name) for each in imports) for name in ("episodes", "extended", "tool_calls")] == [
        1,
        6,
        4,
    ]
    assert [observation for observation, _ in steps(memory)][1:] == [f"swept corner {n}" for n in range(3)]


def test_two_runs_that_share_a_session_id_stay_two(memory, bring):
    for answer in ("Yes.", "No."):
        turns = [{"source": "user", "message": "Well?"}, {"source": "agent", "message": answer}]
        bring([{"schema_version": "ATIF-v1.4", "session_id": "same", "steps": turns}])
    assert [list(each.turns)[-1].text for each in stored(memory)] == ["Yes.", "No."]


@pytest.mark.parametrize("stop_at", range(8, 15))
def test_an_interrupted_import_goes_on(memory, bring, log, monkeypatch, stop_at):
    monkeypatch.setattr(saving, "_BATCH_CHARS", 600)
    ticks = iter(range(1, 100))

    def interrupt(*progress):
        if next(ticks) == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bring(claude_session(6), show=interrupt)
    assert EpisodeReader(memory.space.store, list_episodes(memory.space.store)[0]).info.status == "running"
    assert bring(claude_session(6)).episodes == 1
    [episode], [original] = stored(memory), read_file(log)
    assert (episode.task, list(episode.turns), len(steps(memory))) == (original.task, list(original.turns), 7)


def test_of_two_imports_at_once_one_finishes_the_episode(memory, bring, log, monkeypatch):
    monkeypatch.setattr(saving, "_BATCH_CHARS", 600)
    ticks = iter(range(100))
    first = bring(claude_session(6), show=lambda *_: next(ticks) == 10 and import_paths(memory.space, [log]))
    assert [each.reason for each in first.skipped] == ["another import or a forget took the episode over"]
    assert [list(each.turns) for each in stored(memory)] == [list(each.turns) for each in read_file(log)]


def test_secrets_never_reach_the_disk(memory, bring, stored_bytes):
    key = "sk-" + "proj-" + "Ab3" * 12
    messages = [user(f"Use {key}"), *call("login", "tulip-4471 was accepted", password="tulip-4471")]
    messages += call("send", f"echo {key}", headers={"api_key": "zq81xkq0193ma7"})
    bring([{"task_id": key, "messages": messages}])
    assert not any(secret.encode() in stored_bytes() for secret in (key, "tulip-4471", "zq81xkq0193ma7"))
    assert list(stored(memory)[0].turns)[2].calls[0].arguments == {"headers": {"api_key": "[REDACTED]"}}


def test_forget_reaches_an_imported_episode_and_a_second_import_does_not_undo_it(memory, bring, stored_bytes):
    address = "14 Quince Lane"
    rows = [user(f"Send it to {address}."), *call("ship", f"sent to {address}", to={"street": address}), says(address)]
    bring(rows)
    memory.append("people.md", address)
    assert len(memory.forget("people.md").episodes) == 1
    assert bring(rows).episodes == 0
    assert b"Quince" not in stored_bytes()
    assert list(stored(memory)[0].turns)[1].calls[0].result == "sent to [forgotten]"


def test_a_short_text_is_forgotten_only_at_the_step_that_it_came_from(memory, bring):
    bring([user("Go."), *call("a", "Omar"), *call("b", "-"), *call("c", "-"), *call("d", "Omar")])
    [id] = list_episodes(memory.space.store)
    memory.space.append("names.md", "Omar", author=Author("writer", "agent", id, 0))
    memory.forget("names.md")
    results = [each.result for turn in stored(memory)[0].turns for each in turn.calls]
    assert (results[0], results[-1]) == ("[forgotten]", "Omar")


def test_forgetting_the_space_leaves_no_text_and_no_digest(memory, bring, stored_bytes):
    bring(refund(1))
    memory.forget(everything=True)
    assert b"kettle" not in stored_bytes() and b"log.jsonl" not in stored_bytes()
    assert bring(refund(1)).episodes == 1


def test_an_episode_recorded_here_reads_as_calls(memory):
    with memory.episode("Find the key.") as episode:
        episode.record("open drawer", "Error: stuck")
        episode.record("lift mat", "a key")
        episode.finish(True)
    [transcript] = stored(memory)
    assert (transcript.task, transcript.score) == ("Find the key.", 100)
    assert [turn.calls for turn in transcript.turns] == [
        (),
        (Call(ACT, {"action": "open drawer"}, "Error: stuck", True),),
        (Call(ACT, {"action": "lift mat"}, "a key"),),
    ]


def test_atif_carries_an_episode_to_another_store(memory, bring, tmp_path):
    bring([{"task_id": 4, "reward": 0.5, "traj": [*refund(1), {"role": "tool", "content": "stray"}]}])
    bring([*claude_session(2), claude_row("assistant", tool_use("cut", "Glob"), 50, "m")])
    names = export_episodes(memory.space, tmp_path / "out")
    with Memory("other.db", durable=False) as other:
        import_paths(other.space, [tmp_path / "out" / name for name in names])
        for before, after in zip(stored(memory), stored(other), strict=True):
            assert list(after.turns) == list(before.turns)
            assert (after.task, after.score) == (before.task, before.score)
            assert (after.started, after.ended) == pytest.approx((before.started, before.ended), abs=1e-3)
            assert before.labels.items() <= after.labels.items()
    assert import_paths(memory.space, [tmp_path / "out"]).already_imported == 2


def test_atif_keeps_to_the_specification(memory, tmp_path):
    with memory.episode("Find the key.") as episode:
        episode.record("lift mat", "a key")
    [name] = export_episodes(memory.space, tmp_path)
    root = json.loads((tmp_path / name).read_text())
    asked, acted = root["steps"]
    assert root.keys() == {"schema_version", "session_id", "agent", "steps", "extra"}
    assert asked.keys() == {"step_id", "source", "message", "timestamp"}
    assert [(step["step_id"], step["source"]) for step in root["steps"]] == [(1, "user"), (2, "agent")]
    assert acted["tool_calls"] == [
        {"tool_call_id": "call_2_0", "function_name": "act", "arguments": {"action": "lift mat"}}
    ]
    assert acted["observation"]["results"][0]["source_call_id"] == "call_2_0"


def test_export_obeys_the_policy(memory, bring, tmp_path):
    bring(refund(1))
    with pytest.raises(Refused):
        export_episodes(memory.space.store.space("default", Policy(exporters=frozenset({"auditor"}))), tmp_path)


def test_the_commands(memory, tmp_path):
    (tmp_path / "logs/deep").mkdir(parents=True)
    (tmp_path / "logs/deep/A.JSON").write_text(json.dumps(refund(1, 0)))
    (tmp_path / "logs/notes.txt").write_text("hello")
    (tmp_path / "logs/quiet.json").write_text(json.dumps([user("Anyone?")]))
    imported = result("import", "logs", "logs/deep/A.JSON")
    assert (imported["episodes"], imported["tool_calls"]) == (1, 2)
    assert [(each["path"], each["reason"]) for each in imported["skipped"]] == [
        ("logs/notes.txt", "not a .json, .jsonl, .ndjson or .traj file"),
        ("logs/quiet.json", "the agent never speaks or acts in it"),
    ]
    assert "Skipped 1: already imported" in memknack("import", "logs").stdout
    assert "there is no nowhere" in memknack("import", "logs", "nowhere", status=2).stderr
    [id] = list_episodes(memory.space.store)
    assert result("export", "out", "--format", "atif", "--episode", id[:4])["files"] == [f"{id}.json"]
    assert "has no episode 'zz'" in memknack("export", "out", "--format", "atif", "--episode", "zz", status=2).stderr


def test_an_export_is_private_and_gives_the_score_as_it_is_now(memory, bring, tmp_path):
    bring([{"reward": 0, "messages": [user("Refund it."), says("Done.")]}])
    memory.space.store.execute("UPDATE episodes SET score = 80")
    [name] = export_episodes(memory.space, tmp_path / "out")
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "out").iterdir()] == [0o600]
    assert [run.score for run in read_file(tmp_path / "out" / name)] == [80]


def test_a_name_that_only_looks_like_a_home_folder_is_a_file(memory, tmp_path):
    (tmp_path / "~$log.json").write_text(json.dumps([user("Refund it."), says("Done.")]))
    assert import_paths(memory.space, [Path("~$log.json")]).episodes == 1
