"""The owner's controls: undo, forget, and the approvals."""

import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option, confirm

from memknack.cli.opening import opened
from memknack.cli.options import AsJson, DryRun, RowKey, SpaceName, StorePath, Yes
from memknack.cli.output import answer
from memknack.errors import MemknackError
from memknack.ui.place import same_place
from memknack.ui.terminal import show

Waiting = Annotated[int, Argument(metavar="POSITION", help="The change's position, as `pending` shows it.")]


def undo(
    position: Annotated[
        int | None, Argument(metavar="POSITION", help="As `log` shows it. By default, the latest change that stands.")
    ] = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Reverse a change.

    The undo is logged, and can itself be undone.
    """
    from memknack.ui.entries import change_lines

    with opened(store, space) as memory:
        event = memory.undo(position)
        answer(as_json, {"event": event}, change_lines(memory.space, event))


def forget(
    path: Annotated[str | None, Argument(metavar="FILE", help="A file, with all that it has ever held.")] = None,
    key: RowKey = None,
    ids: Annotated[list[int] | None, Option("--id", help="An entry, as `cat -l` numbers it. Repeatable.")] = None,
    text: Annotated[str | None, Option(help="Every entry that holds this text, and its quotes in episodes.")] = None,
    everything: Annotated[bool, Option("--everything", help="The whole space, and its episodes' text.")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Erase text for good.

    It goes from the memory, its history, its log and its episodes, and there is no undo.
    """
    from memknack.ui.erasure import erasure_data, erasure_lines

    if (path is not None) + bool(ids) + (text is not None) + everything != 1:
        raise MemknackError("say what to forget: a file (and perhaps a key), --id, --text or --everything")
    place = same_place(store, space)
    with opened(store, space) as memory:
        erase = partial(memory.forget, path, key, ids=ids or (), text=text, everything=everything)
        if not (yes or dry_run) and sys.stdin.isatty():
            show(erasure_lines(erase(dry_run=True), False, place), aside=True)
            confirm("Erase this for good?", abort=True, err=True)
        elif everything and not (yes or dry_run):
            raise MemknackError("with no terminal to ask at, --everything needs --yes")
        forgotten = erase(dry_run=dry_run)
    answer(as_json, erasure_data(forgotten, not dry_run), erasure_lines(forgotten, not dry_run, place))


def pending(store: StorePath = None, space: SpaceName = "default", as_json: AsJson = False) -> None:
    """List the changes that wait for your approval, in full."""
    from memknack.ui.entries import request_in_full

    with opened(store, space) as memory:
        events = memory.space.pending()
    answer(as_json, {"events": events}, map(request_in_full, events), "Nothing waits for approval.")


def approve(position: Waiting, store: StorePath = None, space: SpaceName = "default", as_json: AsJson = False) -> None:
    """Make a change that was waiting.

    It keeps its writer and its origin.
    """
    from memknack.ui.entries import change_lines

    with opened(store, space) as memory:
        event = memory.space.approve(position)
        answer(as_json, {"event": event}, change_lines(memory.space, event))


def reject(position: Waiting, store: StorePath = None, space: SpaceName = "default", as_json: AsJson = False) -> None:
    """Turn down a change that was waiting.

    Its text stays in the log.
    """
    from memknack.ui.entries import event_line

    with opened(store, space) as memory:
        event = memory.space.reject(position)
    answer(as_json, {"event": event}, [event_line(event)])
