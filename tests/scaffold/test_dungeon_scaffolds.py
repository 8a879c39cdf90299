"""The scaffolds `minihack` and `nethack`, checked against the games themselves."""

import random
import re
from contextlib import ExitStack, closing

import pytest

from memknack.episodes import Recorder
from memknack.learn.smoke import Sample, smoke_run
from memknack.memory import Store
from memknack.roles import Notebook
from memknack.scaffold import load_arm, load_scaffold
from memknack.tasks.games.commands import MOVES
from memknack.tasks.games.minihack import Boxoban, Staircase
from memknack.tasks.games.nethack import NetHack

WAY = re.compile(r"The way to [^:]*: (?:\d+ )?(?!you)([a-z]+)")
MAZE = [f"At {x},5: north wall, east open, south wall, west open." for x in (4, 5)]
CRAFTER = [
    f"At {x},32, facing east: grass.\nAround: north tree; east grass\nIn view: tree at {x},31 (1 north)"
    for x in (32, 33)
]


class Playing:
    """A game, and the memory that a scaffold keeps of it."""

    def __init__(self, game, notebook, seed):
        self.game, self.notebook, self.seen = game, notebook, game.reset(seed)
        notebook.observe(self.seen.text)

    def play(self, *actions):
        for action in actions:
            self.seen = self.game.step(action)
            self.notebook.commit(action, self.seen.invalid)
            self.notebook.observe(self.seen.text)

    def follow_advice(self):
        advice = self.notebook.advice()
        if "door is locked" in self.seen.text:
            self.play("kick")
        elif "Prompt: choose a direction" in self.seen.text:
            self.play(self.heading)
        elif way := WAY.search(advice):
            self.heading = way[1]
            self.play(self.heading)
        else:
            self.play("down" if "stairs" in advice else "long search" if "long" in advice else "search")

    def rows(self, path):
        return {entry.key: entry.text for entry in self.notebook.space.entries(path)}

    def refusals(self):
        return [event.error for event in self.notebook.space.events() if event.error]


@pytest.fixture
def start(tmp_path):
    with Store(tmp_path / "games.db", durable=False) as store, ExitStack() as stack:

        def start(name, game, seed):
            scaffold = load_scaffold(name)
            space = store.space(f"game-{len(store.spaces())}", scaffold.policy)
            notebook = stack.enter_context(closing(Notebook(space, scaffold, Recorder(space, name), name, seed)))
            return Playing(stack.enter_context(closing(game)), notebook, seed)

        yield start


@pytest.mark.parametrize("subtask", ["MazeWalk-9x9", "Corridor-R3"])
def test_following_the_advice_finds_the_stairs(start, subtask):
    playing = start("minihack", Staircase(subtask), 1)
    while not playing.seen.done:
        playing.follow_advice()
    assert playing.seen.score == 100 and not playing.refusals()


def test_an_opening_is_listed_from_when_it_is_passed_until_it_is_taken(start):
    playing = start("minihack", Staircase("MazeWalk-9x9"), 11)
    playing.play(*["west"] * 6)
    assert playing.rows("unexplored.md") == {"40,12": "floor", "36,12": "floor"}
    playing.play("north", "south")
    assert list(playing.rows("unexplored.md")) == ["40,12", "36,11"]
    assert list(playing.rows("trail.md").items())[-2:] == [("36,12", "x1"), ("36,13", "x2")]


def test_a_pack_of_monsters_is_met_with_the_way_back_to_the_corridor(start):
    playing = start("minihack", Staircase("CorridorBattle-Dark"), 11)
    playing.play(*["east"] * 16)
    assert playing.seen.text.count("giant rat at") == 3
    while "you are there" not in (advice := playing.notebook.advice()) and "a corridor" in advice:
        playing.follow_advice()
    assert "Around: north rock; northeast wall; east giant rat; southeast wall; south rock;" in playing.seen.text


def test_a_corridor_that_opens_on_the_dark_is_held_for_a_while(start):
    playing = start("minihack", Staircase("CorridorBattle-Dark"), 11)
    while not (veto := playing.notebook.veto("east")):
        playing.play("east")
    assert "Stay in the corridor" in veto and not playing.notebook.veto("west")
    playing.play(*["north"] * 17)  # into the rock, so that no turn passes and no monster comes
    assert not playing.notebook.veto("east")


def test_boxoban_keeps_a_covered_fountain_and_vetoes_only_a_push_that_fails_or_loses(start):
    class OneLevel:
        def pick(self, seed):
            return ["########", "#.$@$.##", "#  $   #", "#  $ $ #", "#   .. #", "########"]

    playing = start("minihack", Boxoban(OneLevel()), 0)
    vetoes = {side: playing.notebook.veto(side) for side in ("north", "east", "south", "west")}
    assert "iron bars" in vetoes["north"] and "not free" in vetoes["south"]
    assert not vetoes["west"] and not vetoes["east"]  # into corners, but onto fountains
    fountains = playing.rows("map.md")
    playing.play("west")
    assert playing.seen.text.count("fountain") == 3 and playing.rows("map.md") == fountains
    assert list(fountains.values()) == ["fountain"] * 4
    playing.play("east", "east", "south", "south", "east", "north", "east")
    assert "corner with no fountain" in playing.notebook.veto("south")


def test_the_nethack_map_keeps_levels_apart(start):
    playing = start("nethack", NetHack(), 11)
    playing.play("west", *["northwest"] * 3, "far west", "southwest", "west", "west", "travel", "stairs down", "select")
    assert playing.game._engine.on_stairs_down and playing.rows("trail.md")["44,7"] == "x1, stairs down"
    assert "the stairs down (44,7): you are there" in playing.notebook.advice()
    assert "70,15" not in playing.rows("unexplored.md")  # it was run through
    playing.play("down")
    level, below = playing.seen.place.split()
    assert level == "Dungeon:2" and list(playing.rows("trail.md")) == [below]
    kept = {"Dungeon:1 75,18": "stairs up", "Dungeon:1 44,7": "stairs down", f"Dungeon:2 {below}": "stairs up"}
    assert kept.items() <= playing.rows("map.md").items()
    assert playing.rows("progress.md")["character"] == "a lawful female human Samurai"
    playing.play("up", "long search")
    assert re.fullmatch(r"x2, stairs down, searched \d+", playing.rows("trail.md")["44,7"]) and not playing.refusals()


def test_the_advice_leads_down_and_a_vetoed_move_would_have_gone_nowhere(start):
    playing, dice, verdicts = start("nethack", NetHack(), 1), random.Random(0), []
    for _ in range(150):
        playing.follow_advice()
        place, side = playing.seen.place, dice.choice(list(MOVES))
        if veto := playing.notebook.veto(side):
            playing.play(side)
            assert playing.seen.place == place, veto
            verdicts.append(veto)
    assert {"There is wall there.", "There is rock there.", "You cannot pass a door diagonally."} <= set(verdicts)
    assert "Dungeon:2" in playing.rows("progress.md") and not playing.refusals()


def test_a_long_run_through_a_dark_level_stays_within_the_limits_of_a_hook():
    def seen(x):
        rows = "".join(f"\n{y:02} {'.' * 78}" for y in (9, 10, 11))
        return f"At {x},10 on Mines:5, turn {x}.\nStatus: HP 9/9\nMap, from x=0:{rows}"

    shown = smoke_run(load_scaffold("nethack"), None, Sample("", [(seen(1), "far east"), (seen(76), "wait")]))
    assert "\n77,11: floor" in shown and "\n2,9: floor" not in shown


@pytest.mark.parametrize(
    ("health", "turn", "advice"),
    [("9/40", 500, "HP is low"), ("5/40", 500, "Pray now"), ("8/60", 500, "Pray now"), ("5/40", 50, "too soon")],
)
def test_prayer_is_advised_when_it_would_help(start, health, turn, advice):
    playing = start("nethack", NetHack(), 11)
    playing.notebook.commit("wait")
    playing.notebook.observe(playing.seen.text.replace("15/15", health).replace("turn 1.", f"turn {turn}."))
    assert advice in playing.notebook.advice()
    assert bool(playing.notebook.veto("pray")) == (advice == "HP is low")


def test_a_prayer_is_remembered(start):
    playing = start("nethack", NetHack(), 11)
    assert "ends the game" in playing.notebook.veto("up")
    playing.play("pray", "y")
    assert playing.rows("progress.md")["last prayer"].startswith("turn ")
    playing.notebook.commit("wait")
    playing.notebook.observe(re.sub(r"Message.*\n|(?<=, turn )", "", playing.seen.text).replace("15/15", "2/15"))
    assert "too soon" in playing.notebook.advice()


@pytest.mark.parametrize("name", ["minihack", "nethack"])
def test_its_task_help_comes_off_and_it_runs_on_other_games(name):
    assert load_scaffold(name).parts == ("memory", "knowledge", "advice", "guards")
    assert load_arm(f"{name}:memory").parts == ("memory",)
    for observations in (CRAFTER, MAZE, ["A kitchen.", "A hall."]):
        smoke_run(load_scaffold(name), None, Sample("", [(text, "east") for text in observations]))
