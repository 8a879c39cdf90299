import asyncio
from collections import Counter

import pytest

from memknack.models import Message, Request, frame
from memknack.tasks.games.commands import COMMANDS, OFFSETS
from memknack.tasks.players import Player
from memknack.tasks.players.maze import TEXT_BUDGET

WEST_IS_DONE = "19,10: east corridor; west corridor\n18,10: east corridor"


def seen(nearby="nothing", row="#@#", status="HP 14/14", message="", **beside):
    around = dict.fromkeys(OFFSETS, "rock") | {"east": "corridor", "west": "corridor"} | beside
    return (
        f"{message}At 20,10 on Dungeon:2, turn 500.\nStatus: {status}\nInventory: f - a food ration\n"
        f"Around: {'; '.join(map(' '.join, around.items()))}\n"
        f"Nearby: {nearby}\nMap, from x=19:\n10 {row}"
    )


def replies(*parts):
    requests = (Request((Message("user", "\n".join(parts)),), seed=seed) for seed in range(40))
    return Counter(asyncio.run(Player("dungeon").complete(request)).message.text for request in requests)


def choices(observation, memory="", last="west", tag="memory", actions=COMMANDS):
    offered = (frame("actions", "\n".join(actions)), "act(action)")
    given = replies(*offered, frame(tag, memory), f'Your last action: "{last}"', frame("observation", observation))
    return {text[12:-2] for text in given}


def test_without_memory_it_follows_the_wall_and_with_no_heading_it_goes_by_the_requests_seed():
    assert choices(seen()) == {"west"}
    assert choices(seen(), last="wait") == {"east", "west"}


@pytest.mark.parametrize(
    ("tag", "memory"),
    [
        ("memory", WEST_IS_DONE),
        ("result", "Dungeon:2 19,10: east corridor; west corridor\nDungeon:2 18,10: east corridor"),
        ("past", "At 19,10 on Dungeon:2, turn 9.\nAround: west corridor\nAt 18,10 on Dungeon:2, turn 10."),
        ("memory", "22,10: corridor\n23,10: stairs down"),
        ("memory", "corridor at 22,10; stairs down at 23,10"),
    ],
)
def test_it_turns_back_for_what_any_form_of_memory_shows(tag, memory):
    assert choices(seen(), memory, tag=tag) == {"east"}


def test_it_ignores_other_levels_and_text_past_the_budget():
    assert choices(seen(), f"Dungeon:1\n{WEST_IS_DONE}") == {"west"}
    assert choices(seen(), WEST_IS_DONE + "\n70,1: north wall" * (TEXT_BUDGET // 16)) == {"west"}


def test_it_sees_only_what_is_near():
    assert choices(seen("stairs down at 24,10 (4 east)", "#@###>")) == {"east"}
    assert choices(seen("stairs down at 25,10 (5 east)", "#@####>")) == {"west"}


def test_it_takes_stairs_without_memory():
    assert choices(seen(east="stairs down")) == {"far east"}
    assert choices(seen(), last="far east") == {"down"}


def test_it_fights_eats_and_kicks():
    assert choices(seen(row="#@d", east="jackal")) == {"east"}
    assert choices(seen(row="#@d", east="tame little dog")) == {"west"}
    assert choices(seen(status="HP 14/14; hungry")) == {"eat"}
    question = "Message: What do you want to eat? [f or ?*]\nPrompt: answer the question in the message.\n"
    assert choices(seen(message=question), actions=["f", "esc"]) == {"f"}
    assert choices(seen(message="Message: This door is locked.\n", west="closed door")) == {"kick"}


def test_it_notes_its_level_its_place_and_the_lasting_things_in_sight():
    nearby = "newt at 21,11 (1 east, 1 south); doorway at 23,10 (3 east); stairs down at 40,10 (20 east)"
    (note,) = replies("- map.md (log, 0 entries)", "append(path, text)", frame("observation", seen(nearby)))
    assert '"Dungeon:2 20,10: north rock; northeast rock; east corridor;' in note
    assert note.endswith('northwest rock; doorway at 23,10")\ndone()')
