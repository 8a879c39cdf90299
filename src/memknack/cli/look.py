"""The commands that look at memory: ls, cat, search, history and log."""

from typing import Annotated

from typer import Argument, Option

from memknack.cli.opening import opened, whole_store
from memknack.cli.options import AsJson, FilePath, Latest, RowKey, SpaceName, StorePath
from memknack.cli.output import answer


def ls(
    spaces: Annotated[bool, Option("--spaces", help="List the store's spaces instead.")] = False,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """List the files of a space."""
    from memknack.ui.entries import file_lines

    if spaces:
        with whole_store(store) as whole:
            names = whole.spaces()
        answer(as_json, {"spaces": names}, names, "No space has a file.")
    else:
        with opened(store, space) as memory:
            files = memory.files()
        answer(as_json, {"files": files}, file_lines(files), "No files.")


def cat(
    path: FilePath,
    key: RowKey = None,
    long: Annotated[bool, Option("--long", "-l", help="Show each entry's id, writer and origin.")] = False,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Print a file, or one row of a table."""
    from memknack.memory import Author
    from memknack.ui.entries import entry_in_full, keyed

    with opened(store, space) as memory:
        entries = memory.space.entries(path, key=key, author=Author())
    texts = [keyed(entry.key if key is None else None, entry.text) for entry in entries]
    lines = map(entry_in_full, entries) if long else (text.removesuffix("\n") for text in texts)
    answer(as_json, {"text": "\n".join(texts), "entries": entries}, lines)


def search(
    query: Annotated[list[str], Argument(metavar="QUERY", help="Any text. Put -- before one that starts with a dash.")],
    limit: Annotated[int, Option("--limit", "-n", min=1, help="The most hits to show.")] = 10,
    path: Annotated[str | None, Option(metavar="FILE", help="Search this file only.")] = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Find entries, best first."""
    from memknack.ui.entries import hit_line

    with opened(store, space) as memory:
        hits = memory.search(" ".join(query), limit, path=path)
    answer(as_json, {"hits": hits}, map(hit_line, hits), "No matches.")


def history(
    path: FilePath, key: RowKey = None, store: StorePath = None, space: SpaceName = "default", as_json: AsJson = False
) -> None:
    """Show every entry that a file or a row has held, oldest first."""
    from memknack.ui.entries import entry_in_full

    with opened(store, space) as memory:
        entries = memory.history(path, key)
    answer(as_json, {"entries": entries}, map(entry_in_full, entries), "No entries.")


def log(
    path: Annotated[str | None, Argument(metavar="FILE", help="Only the events on this file.")] = None,
    limit: Latest = 20,
    changes: Annotated[bool, Option("--changes", help="Leave out reads, searches and refusals.")] = False,
    episode: Annotated[str | None, Option(metavar="ID", help="Only this episode's events.")] = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Show the latest reads and writes, oldest first.

    The number before each is its position, which `undo` takes.
    """
    from memknack.audit.events import latest_events
    from memknack.ui.entries import event_line

    with opened(store, space) as memory:
        events = latest_events(memory.space, limit, path, episode, changes)
    answer(as_json, {"events": events}, map(event_line, events), "No events.")
