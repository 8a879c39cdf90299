import pytest

from memknack.episodes import EpisodeReader, Recorder, Step
from memknack.episodes.browsing import Outline, outline
from memknack.memory import Store


def recorded(store, steps, invalid=()):
    recorder = Recorder(store.space("s"), "go")
    with store.transaction():
        for number in range(steps):
            recorder.add_step(Step(number, "seen", "act", 0.0, 0, number in invalid, memory_chars=10 * number))
    return EpisodeReader(store, recorder.id)


def test_an_outline_has_even_points_and_the_first_invalid_step_of_each_stretch(location):
    with Store(location, durable=False) as store:
        assert outline(recorded(store, 11, {1, 2, 9}), 3) == Outline([(0, 0), (4, 40), (8, 80), (10, 100)], [1, 9])
        assert outline(recorded(store, 1), 3) == Outline([(0, 0)], [])
        assert outline(recorded(store, 0), 3) == Outline([], [])


@pytest.mark.parametrize("share", [0, 1])
def test_an_outline_takes_the_same_work_however_long_the_episode(share):
    work = []
    with Store(":memory:") as store:
        for steps in (101, 1001):
            reader, ticks = recorded(store, steps, range(share * steps)), []
            store._database._cursor.connection.set_progress_handler(lambda ticks=ticks: ticks.append(1), 1)
            outline(reader, 10)
            work.append(len(ticks))
    assert 0 < work[0] == work[1]
