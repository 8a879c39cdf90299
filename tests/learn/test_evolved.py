from pathlib import Path

import pytest

from memknack.learn.smoke import sample_by_chance, smoke_run
from memknack.scaffold import load_scaffold
from memknack.tasks import load_suite

EVOLVED = Path(__file__).parents[2] / "benchmarks" / "evolved"


@pytest.mark.parametrize(
    ("task", "measured", "pinned"),
    [
        ("crafter", "edd2b1c1c001", "trail.md"),
        ("minihack/Corridor-R3", "e44568718869", "explored.md"),
        ("nethack", "32c3b7009991", "explored.md"),
    ],
)
def test_an_evolved_scaffold_is_the_one_measured_and_still_reads_its_game(task, measured, pinned):
    scaffold, suite = load_scaffold(EVOLVED / task.partition("/")[0]), load_suite(task)
    assert scaffold.id == measured
    assert f'<memory file="{pinned}">' in smoke_run(scaffold, suite, sample_by_chance(suite, 10))
