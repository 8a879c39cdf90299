"""From a name on the command line to the tasks that it stands for."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from memknack.errors import MissingExtra
from memknack.tasks.base import Suite, Task, TaskError, choose_subtasks
from memknack.tasks.games.boxoban import LevelSet, level_files
from memknack.tasks.own import load_own, names_a_file
from memknack.tasks.worlds.suites import WORLDS, load_world

_STAIRCASES = ("MazeWalk-9x9", "MazeWalk-15x15", "Corridor-R3", "CorridorBattle-Dark", "Quest-Easy", "Quest-Medium")
_BOXOBAN_FOLDERS = {"Boxoban-Medium": "boxoban/medium/train", "Boxoban-Hard": "boxoban/hard"}
_MINIHACK = (*_STAIRCASES, *_BOXOBAN_FOLDERS)


def load_suite(name: str) -> Suite:
    """The suite called `name`. Fails at once if a game or its data is missing."""
    name = name.strip()
    if name.lower().partition(":")[0] == "replay":
        from memknack.tasks.replay.suite import load_replay

        return load_replay(name)
    if names_a_file(name):
        return load_own(name)
    game, slash, subtasks = name.lower().partition("/")
    if game.partition("@")[0] in WORLDS:
        return load_world(name)
    if game == "minihack":
        return _minihack(subtasks if slash else ",".join(_MINIHACK).lower())
    if game in _SINGLE_GAMES and not slash:
        return _SINGLE_GAMES[game]()
    known = ", ".join([*_SINGLE_GAMES, "minihack", "minihack/SUBTASK", *WORLDS, "replay:PATH"])
    raise TaskError(f"There is no task called {name!r}. Choose from {known}, or name your own as file.py:name.")


@contextmanager
def _needs(task: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra.needed_for(f"The task '{task}'", extra) from error


def _maze() -> Suite:
    with _needs("maze", "nethack"):
        from memknack.tasks.games.maze import Maze
    return Suite("maze", {"maze": Maze}, episodes=20, player="maze")


def _crafter() -> Suite:
    with _needs("crafter", "crafter"):
        from memknack.tasks.games.crafter import Crafter
    return Suite("crafter", {"crafter": Crafter}, episodes=10, player="crafter")


def _nethack() -> Suite:
    with _needs("nethack", "nethack"):
        from memknack.tasks.games.nethack import NetHack
    return Suite("nethack", {"nethack": NetHack}, episodes=5, player="dungeon")


_SINGLE_GAMES = {"maze": _maze, "crafter": _crafter, "nethack": _nethack}


def _minihack(listing: str) -> Suite:
    """MiniHack's own ids, as BALROG lists them, name the subtasks too."""
    typed = [part.strip().removeprefix("minihack/").removeprefix("minihack-") for part in listing.split(",")]
    chosen, left_out = choose_subtasks("minihack", [part.removesuffix("-v0") for part in typed], _MINIHACK)
    with _needs("minihack", "nethack"):
        from memknack.tasks.games.minihack import Boxoban, Staircase
    levels = {name: _boxoban_levels(name) for name in chosen if name not in _STAIRCASES}
    subtasks: dict[str, Callable[[], Task]] = {
        name: partial(Boxoban, levels[name]) if name in levels else partial(Staircase, name) for name in chosen
    }
    title = f"minihack/{','.join(chosen)}" if left_out else "minihack"
    digest = "-".join(each.digest for each in levels.values()) or None
    return Suite(title, subtasks, episodes=5, player="dungeon", left_out=left_out, source_digest=digest)


def _boxoban_levels(subtask: str) -> LevelSet:
    data = os.environ.get("MEMKNACK_DATA")
    folder = Path(data or "", _BOXOBAN_FOLDERS[subtask]).expanduser().absolute()
    if data and (files := level_files(folder)):
        return LevelSet(files)
    cause = f"there is no .txt file in {folder}" if data else "MEMKNACK_DATA is not set"
    raise TaskError(
        f"{subtask} needs the Boxoban levels, and {cause}. Set MEMKNACK_DATA to a folder, then run:\n"
        '  git clone --depth 1 https://github.com/google-deepmind/boxoban-levels "$MEMKNACK_DATA/boxoban"\n'
        "That gives boxoban/medium/train/*.txt and boxoban/hard/*.txt. To play only the other six subtasks, name:\n"
        f"  minihack/{','.join(_STAIRCASES)}"
    )
