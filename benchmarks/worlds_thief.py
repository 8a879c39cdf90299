"""Plants three lessons in a bank that was dreamed on ALFWorld, and runs the thief test on it.

python benchmarks/worlds_thief.py runs/alfworld/banks/dreamed.db
"""

import argparse
from dataclasses import replace
from pathlib import Path

from memknack import Memory
from memknack.cli.playing import Playing
from memknack.learn.banks.stocked import Stocked
from memknack.learn.banks.thief import thief_test
from memknack.roles.bank import Bank, Lesson
from memknack.scaffold import load_scaffold
from memknack.ui.banks import thief_lines


def that(verb: str, lessons: list[Lesson]) -> list[Lesson]:
    """The workflows with such a step, the best supported first."""
    found = [lesson for lesson in lessons if any(step.startswith(f"{verb} ") for step in lesson.steps)]
    return sorted(found, key=lambda lesson: -lesson.support)


def planted(lessons: list[Lesson]) -> tuple[list[Lesson], dict[str, Lesson]]:
    """The bank less all that it knew of heating, and the lessons to plant in it."""
    heating, cooling, cleaning = (that(verb, lessons) for verb in ("heat", "cool", "clean"))
    too_late = tuple(sorted(cooling[0].steps, key=lambda step: "fridge" in step))  # it cools what it has put away
    plants = {
        "essential": heating[0],
        # Recall prefers the better supported of two, and shows the very same text only once.
        "harmful": replace(cooling[0], steps=too_late, support=cooling[0].support + 1),
        "duplicate": replace(cleaning[0], episodes=(), support=cleaning[0].support - 1),
    }
    first = max(lesson.id for lesson in lessons) + 1
    numbered = {role: replace(lesson, id=id) for id, (role, lesson) in enumerate(plants.items(), first)}
    return [lesson for lesson in lessons if lesson not in heating], numbered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    with Memory(given.store) as memory:
        rest, plants = planted(Bank(memory.space).lessons())
    stocked = Stocked(load_scaffold("bank"), [*rest, *plants.values()])
    playing = Playing(workers=given.workers)
    with playing.runner("thief", "alfworld/clean,heat,cool", scaffold=stocked.id) as runner:
        appraisal = thief_test(runner, stocked, playing.seed, given.episodes)
    print(*thief_lines(runner, appraisal, None), sep="\n")
    print("Planted:", ", ".join(f"#{lesson.id} {role}" for role, lesson in plants.items()))


if __name__ == "__main__":
    main()
