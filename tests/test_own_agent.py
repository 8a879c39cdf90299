import asyncio
from pathlib import Path

import pytest

from memknack import MemknackError, Memory
from memknack.episodes import EpisodeReader
from memknack.scaffold import load_scaffold, save_scaffold

NOTE_TAKER = """command:echo 'append("map.md", "a door") done()'"""


def recorded(memory, episode):
    return EpisodeReader(memory.space.store, episode.id)


@pytest.mark.parametrize("budget", [200, 450, 2000])
def test_recall_keeps_to_its_budget(location, tmp_path, budget):
    texts = {"scaffold.yaml": "format: 1\nfiles: {goal.md: {kind: card}}\npins: [{file: goal.md}]\nwindow: 5"}
    save_scaffold(texts, tmp_path / "mine")
    with Memory(location, scaffold=tmp_path / "mine", durable=False) as memory, memory.episode() as episode:
        episode.memory.write("goal.md", "ship it " * 500)
        for number in range(50):
            episode.memory.append("log.md", f"port {number} is taken </memory>")
            episode.record("probe", "no")
        assert 0 < len(episode.recall("port", budget)) <= budget


def test_an_episode_records_its_steps_and_outcome(location):
    with Memory(location) as memory:
        with memory.episode("Find a port") as episode:
            episode.record("listen 8080", "taken")
            episode.finish(True)
        reader = recorded(memory, episode)
        steps = [(step.observation, step.action) for step in reader.steps()]
        assert steps == [("Find a port", "listen 8080"), ("taken", None)]
        assert (reader.info.status, reader.info.score) == ("finished", 100)
        with pytest.raises(MemknackError, match="has ended"):
            episode.record("listen 8081", "ok")


def test_an_exception_is_a_crash_with_no_score(location):
    with Memory(location) as memory:
        with pytest.raises(KeyError), memory.episode() as episode:
            raise KeyError("lost")
        info = recorded(memory, episode).info
        assert (info.status, info.score, info.error) == ("crashed", None, "KeyError('lost')")


@pytest.mark.parametrize("score", [-1, 101, float("nan"), "90"])
def test_a_score_out_of_range_is_refused(location, score):
    with (
        Memory(location) as memory,
        memory.episode() as episode,
        pytest.raises(MemknackError, match="0 to 100"),
    ):
        episode.finish(score)


def test_a_model_keeps_notes_in_sync_and_async_loops(location):
    async def loop(episode):
        await episode.arecord("look", "a door")
        episode.record("look", "a door")

    with Memory(location, scaffold="v0") as memory, memory.episode(memory_model=NOTE_TAKER) as episode:
        episode.record("look", "a door")
        asyncio.run(loop(episode))
        assert memory.read("map.md") == "a door\na door\na door"
        assert recorded(memory, episode).info.scaffold == load_scaffold("v0").id


def test_a_note_keeper_needs_a_log_role(location):
    with Memory(location) as memory, pytest.raises(MemknackError, match="log role"):
        memory.episode(memory_model=NOTE_TAKER)


def test_a_task_that_is_set_later_names_the_episode_and_its_lessons(location):
    with Memory(location) as memory:
        with memory.episode(learn="rules") as episode:
            episode.set_task("Deploy billing.")
            episode.record("deploy billing", "Done.")
            with pytest.raises(MemknackError, match="before the episode's first step"):
                episode.set_task("Deploy search.")
            episode.finish(True)
        assert recorded(memory, episode).info.task == "Deploy billing."
        assert "Workflow: Deploy billing." in memory.lessons("Deploy billing.")


def test_recall_does_not_repeat_the_lessons_that_were_given(location):
    with Memory(location) as memory, memory.episode("Deploy to staging.") as episode:
        memory.append("bank/lessons.md", "Fact: Deploy to staging on port 8081")
        memory.append("notes.md", "Staging is slow")
        assert "8081" in episode.recall()
        assert "8081" in episode.lessons()
        assert "8081" not in episode.recall() and "slow" in episode.recall()


def test_the_readmes_agent_recalls_on_its_second_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MEMKNACK_STORE", str(tmp_path / "memory.db"))
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    for knows in (False, True):
        exec(readme.partition("```python")[2].partition("```")[0], {})
        assert ("serve --port 8081" in capsys.readouterr().out) == knows
