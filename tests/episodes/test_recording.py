import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memknack import MemknackError
from memknack.episodes import Decision, EpisodeReader, Recorder, Step, list_episodes, texts
from memknack.episodes.adapters import split_model
from memknack.memory import FileRule, Policy, Store, StoreError
from memknack.models import Message, Reply, Request, Tool, ToolCall, Usage

KEY = "sk-ant-api03-" + "Ab1" * 12

line = st.text(max_size=30) | st.sampled_from(
    ["", "\0\1\2\2\3", "0", "1 2", "-1", '"3"', "a line that many texts share " * 3]
)
text = line | st.lists(line, max_size=25).map("\n".join)
value = st.recursive(
    st.none() | st.booleans() | st.integers() | line,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(line, inner, max_size=2),
    max_leaves=3,
)
call = st.builds(ToolCall, line, st.dictionaries(line, value, max_size=2), line, line)
message = st.builds(
    Message,
    st.sampled_from(["system", "user", "assistant", "tool"]),
    text,
    st.lists(call, max_size=2).map(tuple),
    st.booleans(),
    st.none() | call,
    st.none(),
)
tool = st.builds(Tool, line, line, st.dictionaries(line, value, max_size=2))
request = st.builds(Request, st.tuples(message) | st.tuples(message, message), st.tuples() | st.tuples(tool))
reply = st.builds(Reply, message, st.builds(Usage, st.just(1), st.integers(0, 10**6)), st.booleans())
decision = st.builds(
    Decision, st.just(0), st.just("plan"), st.integers(0, 9), st.just("m"), request, reply, st.tuples(text)
)
step = st.builds(Step, st.just(0), text, st.none() | text, st.just(1.5), st.just(0), st.booleans(), st.none() | line)


@pytest.fixture
def store(location):
    with Store(location, durable=False) as store:
        yield store


def said(step, prompt, answer=None):
    return Decision(
        step,
        "plan",
        0,
        "m",
        Request((Message("user", prompt),)),
        Reply(answer or Message("assistant", "ok"), Usage(1, 5)),
        (),
    )


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(text, st.lists(st.tuples(step, st.lists(decision, max_size=2)), max_size=3))
def test_what_is_recorded_is_read_back(location, task, played):
    steps = [replace(step, number=number) for number, (step, _) in enumerate(played)]
    decisions = [replace(each, step=number) for number, (_, made) in enumerate(played) for each in made]
    with Store(location, durable=False, redact=False) as store:
        recorder = Recorder(store.space("s"), task)
        for step in steps:
            for each in decisions:
                if each.step == step.number:
                    recorder.add_decision(each)
            recorder.add_step(step)
        recorder.finish("finished", 50.0)
        reader = EpisodeReader(store, recorder.id)
        assert (reader.info.task, list(reader.steps()), list(reader.decisions())) == (task, steps, decisions)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(text)
def test_pieces_join_to_the_text(whole):
    assert "\n".join(texts.split_into_pieces(whole)) == whole


def test_an_episode_keeps_its_outline_and_its_policy(store):
    policy = Policy({"a.md": FileRule(ttl=5.0, writers=frozenset({"log"}))}, approval=frozenset({"untrusted"}))
    first = Recorder(store.space("one", policy), "go", scaffold="abc", models={"plan": "m"}, details={"seed": 3})
    second = Recorder(store.space("two"), "stay")
    first.add_decision(said(0, "lost with no step"))
    first.finish("crashed", error="boom")

    assert list_episodes(store) == [first.id, second.id]
    assert list_episodes(store, "two") == [second.id]
    reader = EpisodeReader(store, first.id)
    info = reader.info
    assert (info.scaffold, info.models, info.details) == ("abc", {"plan": "m"}, {"seed": 3})
    assert (info.status, info.score, info.error, reader.policy) == ("crashed", None, "boom", policy)
    assert list(reader.decisions()) == [said(0, "lost with no step")]
    assert EpisodeReader(store, second.id).info.status == "running"


def test_asking_for_what_is_not_there_names_it_and_writes_nothing(store):
    assert list_episodes(store) == []
    with pytest.raises(MemknackError, match="no episode 'x'"):
        EpisodeReader(store, "x")
    assert store.execute("SELECT component FROM formats") == [("memory",)]
    recorder = Recorder(store.space("s"), "go")
    recorder.add_step(Step(0, "seen", None, 0.0, 0))
    with pytest.raises(MemknackError, match="no step 1: the steps run from 0 to 0"):
        EpisodeReader(store, recorder.id).step(1)


def test_a_newer_format_is_refused(store):
    Recorder(store.space("s"), "go")
    store.execute("UPDATE formats SET version = 99 WHERE component = 'episodes'")
    with pytest.raises(StoreError, match="newer memknack"):
        list_episodes(store)


def test_no_secret_reaches_the_disk(store, stored_bytes):
    recorder = Recorder(store.space("s"), f"use {KEY}", models={"plan": f"command:llm --key {KEY}"})
    calls = (
        ToolCall("login", {"password": "correct-horse", "nested": {"token": KEY}}),
        ToolCall("upsert", {"path": "db.md", "key": "db password", "text": "battery-staple9"}),
    )
    answer = Message("assistant", 'upsert("db.md", "db password", "battery-staple9")', calls, calls_in_text=True)
    recorder.add_decision(replace(said(0, f"the key is {KEY}", answer), results=(KEY,), model=f"command:x {KEY}"))
    recorder.add_decision(replace(said(0, ""), request=Request((answer, Message("tool", "ok", answers=calls[1])))))
    recorder.add_step(Step(0, f"KEY={KEY}", f"echo {KEY}", 0.0, 0, place=KEY))
    recorder.finish("crashed", error=f"401 for {KEY}")

    for secret in (KEY, "correct-horse", "battery-staple9"):
        assert secret.encode() not in stored_bytes()
    assert EpisodeReader(store, recorder.id).step(0).action == "echo [REDACTED]"


def test_a_store_that_does_not_redact_keeps_the_text():
    with Store(":memory:", redact=False) as store:
        assert EpisodeReader(store, Recorder(store.space("s"), KEY).id).info.task == KEY


def test_half_a_surrogate_pair_does_not_stop_the_record(store):
    assert EpisodeReader(store, Recorder(store.space("s"), "a\ud83db").id).info.task == "a?b"


def test_a_step_that_is_rolled_back_leaves_the_next_whole(store):
    recorder = Recorder(store.space("s"), "go")
    with pytest.raises(ZeroDivisionError), store.transaction():
        recorder.add_step(Step(0, "a dark room", "wait", 0.0, 0))
        raise ZeroDivisionError
    recorder.add_step(Step(0, "a dark room", "leave", 0.0, 0))
    assert EpisodeReader(store, recorder.id).step(0) == Step(0, "a dark room", "leave", 0.0, 0)


@pytest.mark.sqlite
def test_a_long_episode_takes_linear_disk_and_bounded_memory(store, monkeypatch):
    monkeypatch.setattr(texts, "_REMEMBERED_CHARS", 50_000)
    instructions = "".join(f"Rule {number}: never do what this rule forbids.\n" for number in range(60))
    recorder = Recorder(store.space("s"), "go")
    sizes, held = [], []
    tracemalloc.start()
    for number in range(1200):
        window = "".join(f"At step {past} I saw room {past}.\n\n" for past in range(number - 10, number))
        recorder.add_decision(said(number, instructions + window))
        recorder.add_step(Step(number, f"room {number}", "north", 0.0, 0))
        if number % 400 == 399:
            sizes.append(store.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0]) < 400 * len(instructions) / 2
    assert max(held) < 400_000
    reader = EpisodeReader(store, recorder.id)
    assert [step.number for step in reader.steps(498, 1001)] == list(range(498, 1002))
    assert next(reader.decisions(1199)) == said(1199, instructions + window)


def test_an_adapter_is_known_by_its_files(store, tmp_path):
    weights = tmp_path / "lora" / "adapter_model.safetensors"
    weights.parent.mkdir()
    model, versions = f"local:base+{weights.parent}", []
    for content in (b"first", b"trained again", b"first"):
        weights.write_bytes(content)
        recorder = Recorder(store.space("s"), "go", models={"log": model, "plan": "openai:a+b"})
        [version] = EpisodeReader(store, recorder.id).setting().adapters.values()
        versions.append(version)
    assert versions[0] == versions[2] != versions[1]
    assert split_model(model) == ("local:base", str(weights.parent))


def test_a_task_that_is_set_later_is_redacted_and_replaces_the_first(store):
    recorder = Recorder(store.space("s"), "A case.")
    recorder.set_task(f"Log in with {KEY}")
    assert EpisodeReader(store, recorder.id).info.task == "Log in with [REDACTED]"
