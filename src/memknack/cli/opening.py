"""How commands find a store, and open a space of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from memknack.cli.options import space_named
from memknack.errors import MemknackError
from memknack.ui.place import same_place
from memknack.ui.terminal import show

if TYPE_CHECKING:
    from memknack.api import Memory
    from memknack.memory import Store
    from memknack.memory.location import Locatable, Location
    from memknack.roles.bank import Lesson
    from memknack.scaffold import Scaffold

_MOST_NAMED = 10


def store_path(given: "Locatable | None") -> "Location":
    from memknack.api import usual_store
    from memknack.memory.location import locate

    return locate(usual_store() if given is None else given)


def _found(store: "Locatable | None", create: bool) -> "Location":
    from memknack.memory.store import store_exists

    path = store_path(store)
    if isinstance(path, Path) and path.is_dir():
        raise MemknackError(
            f"{path} is a folder, and a store is one file; a run has one for each episode, ending in .db"
        )
    if not (create or store_exists(path)):
        first = "" if store else "an agent's first run, `memknack import` or `memknack install` makes it, or "
        raise MemknackError(f"there is no store at {path}; {first}name yours with --store or MEMKNACK_STORE")
    return path


def whole_store(store: str | None, create: bool = False) -> "Store":
    from memknack.memory import Store

    return Store(_found(store, create))


@contextmanager
def opened(
    store: "Locatable | None",
    space: str,
    scaffold: str | None = None,
    *,
    create: bool = False,
    quiet: bool = False,
) -> "Iterator[Memory]":
    """It points out a space that is probably not the one meant. With `quiet`, one without files may well be."""
    from memknack.api import Memory

    with Memory(_found(store, create), space, scaffold) as memory:
        spaces = memory.space.store.spaces()
        if passes_over_project(memory.space.store, space):
            show(["note: this is the space 'default'; for this project's own memory, add --space ."], aside=True)
        elif spaces and memory.space.name not in spaces and not (create or quiet):
            others = [name for name in spaces if not name.endswith("/watcher")] or spaces
            listed = ", ".join(others[:_MOST_NAMED]) + ", ..." * (len(others) > _MOST_NAMED)
            show([f"note: the space '{space}' has no files; --space can name {listed}"], aside=True)
        yield memory


def passes_over_project(store: "Store", space: str) -> bool:
    """Whether this is the usual space, though a coding agent keeps another for this folder."""
    return space == "default" and space_named(".") in store.spaces()


def lessons_of(bank: str | None, space: str) -> "tuple[Lesson, ...]":
    """Those in the store that `--bank` names, or none without that option."""
    if bank is None:
        if space != "default":
            raise MemknackError("--space says where in the store of --bank the lessons are, so it needs --bank")
        return ()
    from memknack.roles.bank import Bank

    store = None if bank == "." else bank
    with opened(store, space) as memory:
        if not (lessons := Bank(memory.space).lessons()):
            filling = f"memknack dream{same_place(store, space)}"
            raise MemknackError(f"the bank in {memory.space.store.path} is empty; `{filling}` fills it")
    return tuple(lessons)


def with_bank(scaffold: "Scaffold", bank: str | None, space: str) -> "Scaffold":
    from memknack.learn.banks.stocked import Stocked

    lessons = lessons_of(bank, space)
    return Stocked(scaffold, lessons) if lessons else scaffold
