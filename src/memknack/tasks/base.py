"""The Task protocol: what our agent plays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from memknack.errors import MemknackError

if TYPE_CHECKING:
    from memknack.tasks.replay.corpus import Corpus


class TaskError(MemknackError):
    """A task cannot be found or set up, or broke the protocol."""


@dataclass(frozen=True, slots=True)
class Observation:
    text: str
    score: float = 0.0  # of the episode so far, from 0 to 100; the agent never sees it
    done: bool = False
    invalid: bool = False  # the action was not understood; for tasks that do not list their actions
    place: str | None = None  # where the agent stands; only diagnosis uses it, to tell moving from being stuck
    screen: bytes = field(default=b"", repr=False)  # a built-in game's, for the viewer; see `games.screens`


class Task(Protocol):
    """One object plays one episode. If it has a `close` method, that is called at the end.

    It may have `check_note(note, observation) -> bool`, by which training picks notes. That is called without `reset`.
    It may have `solution()`, which is called after `reset` and gives the actions of a gold path.
    """

    @property
    def instructions(self) -> str:
        """The goal and the rules. Read after `reset`."""

    @property
    def actions(self) -> Mapping[str, str]:
        """Each valid action with a description, which may be empty. Read at every step. If empty, any text goes."""

    @property
    def max_steps(self) -> int: ...

    def reset(self, seed: int) -> Observation: ...

    def step(self, action: str) -> Observation: ...


@dataclass(frozen=True)
class Suite:
    """What a task name on the command line stands for."""

    name: str
    subtasks: Mapping[str, Callable[[], Task]] = field(default_factory=dict)
    # In place of subtasks: the user's `function(episode, seed) -> score`, sync or async, which runs their own agent.
    own_agent: Callable[..., Any] | None = None
    replay: "Corpus | None" = None  # in place of both: transcripts of an agent that is not run again
    episodes: int = 10  # the default for each subtask
    player: str = "random"  # the scripted player that `reference` stands for
    left_out: Sequence[str] = ()  # subtasks that the user did not name
    file: Path | None = None  # the user's, if it came from one
    source_digest: str | None = None  # of the user's file, or of a list of games
    # Given a subtask and a seed, after how many seeds in a row the episodes repeat. None if they never do.
    variations: Callable[[str, int], int] | None = None

    @contextmanager
    def new_task(self, subtask: str) -> Iterator[Task]:
        task = self.subtasks[subtask]()
        try:
            yield task
        finally:
            getattr(task, "close", lambda: None)()


def choose_subtasks(game: str, typed: Sequence[str], known: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of the `known` that were typed, in lower case, and the rest. Both keep their usual order."""
    wanted = {name.strip() for name in typed} - {""}
    if (unknown := wanted - {name.lower() for name in known}) or not wanted:
        raise TaskError(f"{game} has no subtask called {min(unknown, default='')!r}. Choose from {', '.join(known)}.")
    return [name for name in known if name.lower() in wanted], [name for name in known if name.lower() not in wanted]
