"""How commands find a store, and open a space of it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from memknack.errors import MemknackError
from memknack.ui.terminal import show

if TYPE_CHECKING:
    from memknack.api import Memory
    from memknack.memory.location import Locatable, Location
    from memknack.scaffold import Scaffold

_MOST_NAMED = 10


def store_path(given: "Locatable | None") -> "Location":
    from memknack.api import usual_store
    from memknack.memory.location import locate

    return locate(usual_store() if given is None else given)


@contextmanager
def opened(
    store: "Locatable | None",
    space: str = "default",
    scaffold: str | None = None,
    *,
    create: bool = False,
    quiet: bool = False,
) -> "Iterator[Memory]":
    """Unless `quiet`, it points out a space that is probably not the one meant."""
    from memknack.api import Memory
    from memknack.memory.store import store_exists

    path = store_path(store)
    if isinstance(path, Path) and path.is_dir():
        raise MemknackError(
            f"{path} is a folder, and a store is one file; a run has one for each episode, ending in .db"
        )
    if not (create or store_exists(path)):
        raise MemknackError(f"there is no store at {path}; name yours with --store or MEMKNACK_STORE")
    with Memory(path, space, scaffold) as memory:
        spaces = memory.space.store.spaces()
        if spaces and memory.space.name not in spaces and not (create or quiet):
            others = ", ".join(spaces[:_MOST_NAMED]) + ", ..." * (len(spaces) > _MOST_NAMED)
            show([f"note: the space '{space}' has no files; --space can name {others}"], aside=True)
        yield memory


def same_place(store: str | None, space: str) -> str:
    """The options that a suggested command needs, or it would act on another store than this one did."""
    words = [] if store in (None, os.environ.get("MEMKNACK_STORE")) else ["--store", str(store_path(store))]
    words += [] if space == "default" else ["--space", space]
    return "".join(f" {shlex.quote(word)}" for word in words)


def with_bank(scaffold: "Scaffold", store: str | None, space: str) -> "Scaffold":
    """The scaffold, with the lessons of the store that `--bank` names."""
    if store is None:
        if space != "default":
            raise MemknackError("--space says where in the store of --bank the lessons are, so it needs --bank")
        return scaffold
    from memknack.learn.banks.stocked import Stocked
    from memknack.roles.bank import Bank

    with opened(store, space) as memory:
        if not (lessons := Bank(memory.space).lessons()):
            filling = f"memknack dream{same_place(store, space)}"
            raise MemknackError(f"the bank in {memory.space.store.path} is empty; `{filling}` fills it")
    return Stocked(scaffold, lessons)
