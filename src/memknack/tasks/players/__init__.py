"""Scripted players: measuring instruments that stand in for a model.

A player sees only the prompt's text and the request's sampling seed. It holds no state between calls.
"""

import random
from collections.abc import Callable

from memknack.models import Message, Reply, Request, Usage
from memknack.tasks.players import crafter, dungeon, follower, maze, uniform
from memknack.tasks.players.prompt import Prompt

REFERENCE = "reference"
_SCRIPTS: dict[str, tuple[Callable[[Prompt, random.Random], str], str]] = {
    "maze": (maze.reply, "the scripted maze player"),
    "crafter": (crafter.reply, "the scripted Crafter player"),
    "dungeon": (dungeon.reply, "the scripted MiniHack and NetHack player"),
    "follower": (follower.reply, "the scripted player that follows recalled workflows, and otherwise explores"),
    "random": (
        uniform.reply,
        "a scripted player taking seeded random valid actions, as this task has no player of its own",
    ),
}


def describe_player(script: str) -> str:
    return _SCRIPTS[script][1]


class Player:
    native_tools = False

    def __init__(self, script: str) -> None:
        self.name = f"{REFERENCE}:{script}"
        self._script = _SCRIPTS[script][0]

    async def complete(self, request: Request) -> Reply:
        text = self._script(Prompt(request), random.Random(request.seed))
        return Reply(Message("assistant", text), Usage.estimate(request, text))

    async def close(self) -> None:
        """A player holds nothing."""
