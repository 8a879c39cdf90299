"""From a name such as `alfworld/heat,cool@dev` to its tasks."""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from memknack.errors import MissingExtra
from memknack.tasks.base import Suite, Task, TaskError, choose_subtasks
from memknack.tasks.worlds import alfworld_games, scienceworld
from memknack.tasks.worlds.alfworld import AlfWorld
from memknack.tasks.worlds.variations import SPLITS, Split, Variations

_PACKAGES = {"scienceworld": ("scienceworld",), "alfworld": ("textworld", "fast_downward")}
WORLDS = tuple(_PACKAGES)


def load_world(name: str) -> Suite:
    rest, at, scored = name.lower().partition("@")
    world, slash, listing = rest.partition("/")
    split = next((split for split in SPLITS if split == (scored.strip() if at else "test")), None)
    if split is None:
        raise TaskError(f"{world} has no split called {scored!r}. Choose from {', '.join(SPLITS)}.")
    known = tuple(scienceworld.VARIATIONS if world == "scienceworld" else alfworld_games.KINDS)
    chosen, left_out = choose_subtasks(world, listing.split(",") if slash else known, known)
    if not all(map(find_spec, _PACKAGES[world])):
        raise MissingExtra.needed_for(f"The task '{world}'", world)
    variations, make, digest = (_scienceworld if world == "scienceworld" else _alfworld)(chosen, split)
    return Suite(
        world + f"/{','.join(chosen)}" * bool(left_out) + f"@{split}" * (split != "test"),
        {subtask: partial(make, subtask, variations[subtask]) for subtask in chosen},
        episodes=2 if world == "scienceworld" else 10,
        player="follower",
        left_out=left_out,
        source_digest=digest,
        variations=lambda subtask, seed: variations[subtask].count(seed),
    )


_Loaded = tuple[Mapping[str, Variations[Any]], Callable[..., Task], str | None]


def _scienceworld(chosen: Sequence[str], scored: Split) -> _Loaded:
    if not shutil.which("java"):
        raise TaskError("scienceworld needs Java 8 or newer, and there is no 'java' on the PATH.")
    return {task: Variations(scienceworld.splits(task), scored) for task in chosen}, scienceworld.ScienceWorld, None


def _alfworld(chosen: Sequence[str], scored: Split) -> _Loaded:
    games = alfworld_games.Games.find()
    names = {kind: games.splits(kind) for kind in chosen}
    digest = hashlib.sha256(repr(names).encode()).hexdigest()[:12]
    return {kind: Variations(names[kind], scored) for kind in chosen}, lambda kind, own: AlfWorld(games, own), digest
