"""ALFWorld: household chores in a room of numbered things."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from memknack.tasks.base import Observation, TaskError
from memknack.tasks.worlds.alfworld_games import Games
from memknack.tasks.worlds.variations import Variations

if TYPE_CHECKING:
    from memknack.tasks.worlds.alfworld_engine import Engine

_GOAL = "Your task is to: "
_idle: "list[Engine]" = []  # loading a game takes longer than playing it, and a later episode often has the same one
_MOST_IDLE = 32  # of about 10 MB each


class AlfWorld:
    max_steps = 50

    def __init__(self, games: Games, variations: Variations[str]) -> None:
        self.instructions = ""
        self._games = games
        self._variations = variations
        self._engine: Engine | None = None

    @property
    def actions(self) -> Mapping[str, str]:
        return dict.fromkeys(self._playing.commands, "")

    def reset(self, seed: int) -> Observation:
        self.close()
        name = self._variations.pick(seed)
        self._engine = engine = _take_engine(name)
        if engine.name != name:
            engine.load(name, self._games.read(name))
        room, found, goal = engine.start().partition(_GOAL)
        if not found:
            raise TaskError(f"the ALFWorld game {name} states no task")
        self.instructions, self._place = _GOAL + goal.strip(), "the middle of the room"
        return self._observe(room.strip().rpartition("\n\n")[2])

    def step(self, action: str) -> Observation:
        if action not in self._playing.commands:
            return self._observe("Nothing happens.", invalid=True)
        if action.startswith("go to "):
            self._place = action.removeprefix("go to ")
        return self._observe(self._playing.play(action))

    def solution(self) -> Iterator[str]:
        """The planner's, which knows where everything is."""
        return iter(self._playing.plan())

    def close(self) -> None:
        if self._engine is not None:
            _idle.append(self._engine)
            self._engine = None

    @property
    def _playing(self) -> "Engine":
        assert self._engine is not None, "call reset first"
        return self._engine

    def _observe(self, text: str, invalid: bool = False) -> Observation:
        won = self._playing.won
        return Observation(text, 100.0 * won, won, invalid, self._place)


def _take_engine(name: str) -> "Engine":
    from memknack.tasks.worlds.alfworld_engine import Engine

    loaded = next((place for place, engine in enumerate(_idle) if engine.name == name), None)
    return Engine() if loaded is None and len(_idle) < _MOST_IDLE else _idle.pop(loaded or 0)
