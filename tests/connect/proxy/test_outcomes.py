"""The loop closes: episodes, outcomes, withholding, and the effect."""

import json
import random
import shlex
import sys
import time

import pytest
from mock_providers import Say
from postgres_server import PASSWORD
from sdk_agents import FAILURE, TASK, Chat, http_client

from memknack import Memory
from memknack.cli import main
from memknack.connect.live import Conversations, report_outcome
from memknack.episodes import EpisodeReader
from memknack.episodes.transcripts import Call, Turn, read_episode
from memknack.episodes.transcripts.joining import Result
from memknack.errors import MemknackError
from memknack.learn.effect import Trial, measure_effect, trials_in
from memknack.memory.location import locate
from memknack.roles.bank import Bank
from memknack.roles.dreamer.unattended import Learning
from memknack.ui.effect import effect_lines

FAILED = Turn("agent", "", (Call("bash", {"command": "make"}, FAILURE, True),))


@pytest.fixture
def run(path, monkeypatch, capsys):
    def running(command, status=0):
        monkeypatch.setenv("MEMKNACK_STORE", str(path))
        monkeypatch.setattr(sys, "argv", ["memknack", *shlex.split(command)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == status, err
        return out + err * bool(status)

    return running


@pytest.fixture
def memory(path):
    with Memory(path, durable=False) as memory:
        yield memory


def test_the_effect_of_memory_is_found_on_the_proxys_traffic(serve, upstream, run):
    """This agent succeeds exactly when it was reminded."""
    server, client, reminded = serve(mode="selective", withhold=0.5, seed=1), http_client(), []
    assert "No conversation has been part of a draw" in run("effect")
    for _ in range(12):
        agent = Chat(server.url).run(3)
        reminded.append(bool(upstream.last.reminders))
        assert client.post(f"{server.url}/outcomes", json={"episode": agent.episode, "score": reminded[-1]}).is_success
    effect = json.loads(run("effect --json"))
    assert (effect["with_memory"]["score"]["n"], effect["withheld"]["score"]["mean"]) == (sum(reminded), 0)
    assert 0 < effect["gain"]["low"] < effect["gain"]["mean"] == 100
    assert "Memory helps: +100.0" in run("effect")
    assert "No conversation has" in run("effect --since 2999-01-01")


def test_an_outcome_is_reported_by_name_id_or_last(serve, run):
    server = serve()
    agent = Chat(server.url, headers={"x-memknack-conversation": "job 1"}).run(2)
    server.episodes()
    for command, score in [("'job 1' PASS", 100), (f"{agent.episode[:6]} 42.5", 42.5), ("last fail", 0)]:
        assert json.loads(run(f"outcome {command} --json")) == {"episode": agent.episode, "score": score}
        info = EpisodeReader(server.memory.space.store, agent.episode).info
        assert (info.status, info.score, info.task) == ("finished", score, TASK)
    assert "not 'good'" in run("outcome last good", 2)
    assert "100" in run("outcome last nan", 2)
    assert "no conversation named" in run("outcome 12 pass", 2)


def test_the_proxys_episodes_feed_the_writer_and_replay(serve, upstream, run, path, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    server = serve(log_only=True)
    for number in range(4):
        commands = ["make", "ls logs", "pwd", "id", "date", "uname", "whoami", "df", f"cat logs/build-{number}731.txt"]
        upstream.script = [*(Say(calls=[("bash", {"command": command})]) for command in commands), Say("Done.")]
        agent = Chat(server.url)
        for result in [FAILURE, f"the newest is logs/build-{number}731.txt", *["fine"] * 8]:
            agent.step(result)
        server.episodes()
        run(f"outcome {agent.episode} pass")
    serve()
    run("dream")
    assert "Seen in 4 episodes" in run("cat bank/lessons.md")
    replayed = json.loads(run(f"run replay:{locate(path)} --episodes 1 --out {tmp_path / 'run'} --json"))
    assert replayed["episodes"][0]["steps"]


def test_what_one_conversation_taught_reaches_the_next(serve, upstream, run, monkeypatch):
    monkeypatch.setattr("memknack.connect.server.parts.LEARNING_SECONDS", 0.01)
    server = serve(mode="selective", learning=Learning("rules", 0))
    commands = ["make build", "make build CC=clang"]
    upstream.script = [*(Say(calls=[("bash", {"command": command})]) for command in commands), Say("Done.")]
    first = Chat(server.url)
    for result in (FAILURE, "built", ""):
        first.step(result)
    assert not Bank(server.memory.space).lessons()
    run(f"outcome {first.episode} pass")
    deadline = time.monotonic() + 60
    while not Bank(server.memory.space).lessons() and time.monotonic() < deadline:
        time.sleep(0.01)
    Chat(server.url).run(2)
    assert "An earlier episode taught" in upstream.last.reminders[0] and "clang" in upstream.last.reminders[0]


def test_a_family_is_drawn_for_once_and_counts_once(memory):
    store, spoken = memory.space.store, {}
    for seed in (0, 1):  # a restart draws no second time
        with Conversations(store, withhold=0.5, seed=seed, mode="always", patience=30) as conversations:
            for family in range(12):
                talk = conversations.get(f"{family}/{seed}", family=str(family))
                told = (talk.observe([Turn("user", TASK), FAILED]) is not None, talk.show(lambda *_: "notes") != "")
                spoken.setdefault(family, set()).update(told)
                conversations.report("default", talk.episode, 100 * seed).result()
    trials = trials_in(memory.space)
    assert [{not trial.withheld} for trial in trials] == list(spoken.values())
    assert {(trial.withheld, trial.score) for trial in trials} == {(True, 50), (False, 50)}


def test_news_is_recorded_once_and_a_reply_waits_for_its_results(memory):
    with Conversations(memory.space.store, patience=30) as conversations:
        talk = conversations.get("any")
        for _ in range(2):
            talk.observe([Turn("user", TASK)], token="first")
        talk.replied(Turn("agent", "", (Call("bash", {}, id="1"),)))
        talk.observe([Result("done", "1")])
    turns = list(read_episode(memory.space.store, talk.episode).turns)
    assert [(turn.source, [call.result for call in turn.calls]) for turn in turns] == [
        ("user", []),
        ("agent", ["done"]),
    ]


def test_silence_ends_an_episode_and_news_resumes_it(memory):
    def info():
        return EpisodeReader(memory.space.store, talk.episode).info

    with Conversations(memory.space.store, idle_seconds=0.02, patience=30) as conversations:
        talk = conversations.get("any")
        talk.observe([Turn("user", TASK), FAILED])
        while info().status == "running":
            time.sleep(0.005)
    with Conversations(memory.space.store, patience=30) as conversations:
        assert conversations.get("any").observe([FAILED]) and info().status == "running"
    assert EpisodeReader(memory.space.store, talk.episode).step_count == 3


def test_an_episode_of_another_program_is_not_ended_by_an_outcome(memory):
    with memory.episode("a task") as episode, pytest.raises(MemknackError, match="still running"):
        report_outcome(memory.space, episode.id, 1)


@pytest.mark.parametrize(
    "options", [{"withhold": 20}, {"withhold": float("nan")}, {"withhold": 0.5, "log_only": True}, {"idle_seconds": 0}]
)
def test_senseless_settings_are_refused(memory, options):
    with pytest.raises(MemknackError):
        Conversations(memory.space.store, **options)


@pytest.mark.parametrize(("given", "withheld", "n"), [(0.5, 0.5, 40), (0.95, 0.95, 20), (0.7, 0.4, 60)])
def test_the_interval_holds_the_true_effect(given, withheld, n):
    draw, held = random.Random(0).random, []
    for _ in range(400):
        groups = [draw() < 0.3 for _ in range(n)]
        trials = [Trial(0.3, group, 100.0 * (draw() < (withheld if group else given))) for group in groups]
        if gain := measure_effect(trials).gain:
            held.append(gain.low <= 100 * (given - withheld) <= gain.high)
    assert sum(held) / len(held) > 0.93


def test_a_change_of_share_is_not_taken_for_an_effect():
    easy = [Trial(0.1, number < 10, 100.0) for number in range(100)]
    hard = [Trial(0.9, number < 90, 0.0) for number in range(100)]
    effect = measure_effect([*easy, *hard, Trial(0.0, False, 100.0)])
    assert (effect.gain.mean, effect.not_drawn) == (0, 1)


def test_outcomes_that_are_missing_unevenly_are_pointed_out():
    trials = [Trial(0.5, False, 100.0)] * 30 + [Trial(0.5, True, 100.0)] * 10 + [Trial(0.5, True, None)] * 20
    assert any(line.startswith("warning") for line in effect_lines(measure_effect(trials)))
