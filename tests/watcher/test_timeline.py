"""What the viewer is given of the watcher at one step."""

import pytest
from watching import idle, play, ran, user

from memknack.episodes import EpisodeReader, Recorder
from memknack.roles.watcher import Watcher
from memknack.roles.watcher.timeline import watch_at


@pytest.fixture
def episode(space):
    recorder, failing = Recorder(space, "Serve."), ran("serve", "Error: taken")
    notes = play(Watcher(space, recorder.id), user("Serve."), failing, failing, *idle(5), failing)
    assert list(notes) == [2, 8]
    return EpisodeReader(space.store, recorder.id)


def test_it_gives_one_steps_decisions_and_the_steps_of_all_reminders(space, episode):
    assert [[each.verdict for each in watch_at(episode, step).decisions] for step in (1, 2, 9)] == [
        ["silent"],
        ["sent"],
        [],
    ]
    assert watch_at(episode, 1).reminded == [2, 8]
    assert watch_at(EpisodeReader(space.store, Recorder(space, "Unwatched.").id), 0) is None


@pytest.mark.sqlite
def test_it_reads_no_other_steps_decisions(space, episode, monkeypatch):
    execute, plans = space.store.execute, []

    def explaining(sql, parameters=()):
        if "FROM entries" in sql:
            plans.append(execute(f"EXPLAIN QUERY PLAN {sql}", parameters)[0][-1])
        return execute(sql, parameters)

    monkeypatch.setattr(type(space.store), "execute", lambda store, *given: explaining(*given))
    watch_at(episode, 2)
    assert [plan.partition("INDEX ")[2] for plan in plans] == [
        "watcher_entries (file=? AND <expr>=? AND step=?)",
        "watcher_entries (file=? AND <expr>=?)",
    ]
