"""What holds in all three frameworks."""

import asyncio
import runpy
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from framework_agents import INSTRUCTIONS, TAKEN
from mock_providers import Raw, Say, mock_provider

from memknack import MemknackError
from memknack.connect.tools import MemoryTools
from memknack.episodes import list_episodes
from memknack.episodes.transcripts import read_episode

pytestmark = pytest.mark.extras
TASK = "Start the staging server."


def transcripts(memory):
    store = memory.space.store
    return [read_episode(store, id) for id in list_episodes(store, memory.space.name)]


def reminders(request):
    return [text for message in request["messages"] if "<reminder" in (text := str(message.get("content")))]


def test_a_repeated_failure_brings_a_reminder_and_the_run_is_recorded(framework, provider, memory):
    with framework.watcher(memory) as watcher:
        result = framework.run(framework.agent(watcher), TASK)
        watcher.outcome(result, True)
        assert watcher.failure is None
    assert [len(reminders(request)) for request in provider.requests] == [0, 0, 1, 1]
    reminder = provider.requests[2]["messages"][-1]
    assert reminder["role"] == "user"
    assert reminder["content"].startswith("<reminder ")
    assert TAKEN in reminder["content"]
    assert "<reminder" not in framework.history(result)
    [transcript] = transcripts(memory)
    turns = list(transcript.turns)
    assert (transcript.task, transcript.score) == (TASK, 100)
    assert [(turn.source, turn.text) for turn in turns if turn.text] == [
        *(("system", INSTRUCTIONS), ("user", TASK), ("system", reminder["content"]), ("agent", "Done."))
    ]
    assert [(call.arguments["port"], call.failed) for turn in turns for call in turn.calls] == [
        *((8080, True), (8080, True), (8081, False))
    ]


def test_each_request_extends_the_last_across_runs_and_restarts(framework, provider, memory):
    result = None
    for prompt in (TASK, "Thanks.", "Thanks again."):
        with framework.watcher(memory) as watcher:
            result = framework.run(framework.agent(watcher), prompt, after=result)
    sent = [request["messages"] for request in provider.requests]
    assert len(reminders(provider.requests[-1])) == 1
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    [transcript] = transcripts(memory)
    assert [turn.text for turn in transcript.turns][-5:] == ["Done.", "Thanks.", "Done.", "Thanks again.", "Done."]


def test_runs_that_open_alike_at_the_same_time_are_kept_apart(framework, provider, memory):
    async def four(agent):
        return await asyncio.gather(*(framework.arun(agent, TASK) for _ in range(4)))

    with framework.watcher(memory) as watcher:
        results = asyncio.run(four(framework.agent(watcher)))
        episodes = [watcher.outcome(result, score) for score, result in enumerate(results)]
    assert len(transcripts(memory)) == 4
    for score, (episode, result) in enumerate(zip(episodes, results, strict=True)):
        transcript = read_episode(memory.space.store, episode)
        ids = [call.id for turn in transcript.turns for call in turn.calls]
        assert (transcript.score, len(ids)) == (score, 3)
        assert all(f"'{id}'" in framework.history(result) for id in ids)


def test_a_lesson_of_one_conversation_comes_in_the_next(framework, provider, memory):
    with framework.watcher(memory, learn="rules") as watcher:
        watcher.outcome(framework.run(framework.agent(watcher), TASK), True)
    assert "8081" in memory.lessons(TASK)
    provider.requests.clear()
    with framework.watcher(memory) as watcher:
        framework.run(framework.agent(watcher), TASK)
    assert "lessons of earlier episodes" in reminders(provider.requests[-1])[0]
    assert len(provider.requests) < 4


@pytest.mark.parametrize("options", [{"log_only": True}, {"withhold": 1.0}], ids=["log only", "withheld"])
def test_a_run_can_be_recorded_and_told_nothing(framework, provider, memory, options):
    with framework.watcher(memory, **options) as watcher:
        framework.run(framework.agent(watcher), TASK)
    assert not any(map(reminders, provider.requests))
    assert [sum(len(turn.calls) for turn in each.turns) for each in transcripts(memory)] == [4]


def test_the_agent_carries_on_if_the_watchers_model_or_the_store_fails(framework, provider, memory, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with (
        mock_provider(lambda request: Raw(400, "no such model")) as broken,
        framework.watcher(memory, f"openai:any@{broken.url}/v1", blocking=True) as watcher,
    ):
        agent = framework.agent(watcher)
        assert "Done." in framework.history(framework.run(agent, TASK))
        assert "no such model" in str(watcher.failure)
        memory.space.store.execute("DROP TABLE proxy_marks")
        assert "Done." in framework.history(framework.run(agent, TASK))
        assert "proxy_marks" in str(watcher.failure)


def test_the_agents_own_failure_reaches_its_caller(framework, provider, memory):
    provider.respond = lambda request: Raw(400, "out of credit")
    with framework.watcher(memory) as watcher, pytest.raises(Exception, match="out of credit"):
        framework.run(framework.agent(watcher), TASK)
    assert watcher.failure is None


def test_a_forgotten_reminder_is_not_sent_again(framework, provider, memory):
    with framework.watcher(memory) as watcher:
        agent = framework.agent(watcher)
        result = framework.run(agent, TASK)
        memory.forget(everything=True)
        framework.run(agent, "Thanks.", after=result)
    assert reminders(provider.requests[-2])
    assert not reminders(provider.requests[-1])


def test_the_memorys_tools(framework, provider, memory):
    calls = [("memory_append", {"path": "ports.md", "text": "staging: 8081"}), ("memory_read", {"path": "none.md"})]
    replies = iter([Say(calls=calls), Say("Done.")])
    provider.respond = lambda request: next(replies)
    with framework.watcher(memory) as watcher:
        framework.run(framework.agent(watcher, framework.adapter.as_tools(MemoryTools(memory))), TASK)
    assert [(hit.text, hit.origin) for hit in memory.search("staging")] == [("staging: 8081", "agent")]
    assert [call.failed for turn in transcripts(memory)[0].turns for call in turn.calls] == [False, True]


def test_mistakes_are_named(framework, open_memory, memory):
    with pytest.raises(MemknackError, match="takes a Memory"):
        framework.watcher("notes.db")
    for wrong, cause in (({"cooldwn": 2}, "cooldwn"), ({"seed": 1}, "seed"), ({"learn": "gpt"}, "gpt")):
        with pytest.raises(MemknackError, match=cause):
            framework.watcher(memory, **{"learn": "rules"} | wrong)
    with framework.watcher(memory) as watcher, framework.watcher(open_memory(space="other")) as other:
        result = framework.run(framework.agent(watcher), "Thanks.")
        for owner, given, score, cause in (
            (watcher, result, 101, "from 0 to 100"),
            (watcher, 7, True, "what the run returned"),
            (other, result, True, "not watched in the space 'other'"),
        ):
            with pytest.raises(MemknackError, match=cause):
                owner.outcome(given, score)
    with pytest.raises(MemknackError, match="is closed"):
        watcher.outcome("last", True)


@pytest.mark.parametrize(
    ("library", "module"), [("langchain", "langchain"), ("pydantic_ai", "pydantic_ai"), ("agents", "openai_agents")]
)
def test_a_missing_library_names_its_extra_and_the_server_is_not_needed(library, module):
    program = (
        f"import sys; sys.modules[{library!r}] = sys.modules['starlette'] = None; import memknack.connect.{module}"
    )
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install 'memknack[{module.replace('_', '-')}]'" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["langchain_middleware", "pydantic_ai_capability", "openai_agents_filter"])
def test_an_example_fails_less_often_when_it_is_run_again(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    failures = []
    for _ in range(2):
        runpy.run_path(str(Path(__file__).parents[3] / "examples" / f"{name}.py"))
        failures.append(capsys.readouterr().out.count("error: port 8080 is taken\n"))
    assert 2 >= failures[0] > failures[1]
