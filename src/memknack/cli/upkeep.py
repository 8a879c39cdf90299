"""The set-up as a whole: settings, verify and copy."""

from typing import Annotated

from typer import Argument, Exit

from memknack.cli.opening import whole_store
from memknack.cli.options import AsJson, StorePath
from memknack.cli.output import answer


def settings(as_json: AsJson = False) -> None:
    """Show your settings file and store, and each role's model."""
    from memknack.ui.settings import settings_data, settings_lines

    data = settings_data()
    answer(as_json, data, settings_lines(data))


def verify(store: StorePath = None, as_json: AsJson = False) -> None:
    """Check that no event or entry in the store was altered.

    Exits with 1 if one was.
    """
    from memknack.audit.events import last_events
    from memknack.memory import Tampered
    from memknack.ui.entries import counted

    with whole_store(store) as whole:
        try:
            whole.verify()
        except Tampered as error:
            answer(as_json, {"ok": False, "error": str(error)}, [f"FAILED: {error}"])
            raise Exit(1) from None
        ends = last_events(whole).items()
    spaces = [{"name": name, "events": last.position, "digest": last.digest} for name, last in ends]
    lines = [f"{name}: {counted(last.position, 'event')}, digest {last.digest}" for name, last in ends]
    lines.append("OK: the log is unbroken, and the memory is as the log left it.")
    answer(as_json, {"ok": True, "spaces": spaces}, lines)


def copy(
    source: Annotated[str, Argument(metavar="SOURCE", help="A store: a file, or a postgresql:// URL.")],
    target: Annotated[str, Argument(metavar="TARGET", help="A new or empty store, of either kind.")],
    as_json: AsJson = False,
) -> None:
    """Copy a whole store, such as from a file to PostgreSQL.

    All of it arrives and verifies, or none.
    """
    from memknack.memory.copying import copy_store
    from memknack.memory.location import locate
    from memknack.ui.entries import counted
    from memknack.ui.progress import TerminalProgress

    old, new = locate(source), locate(target)
    with TerminalProgress() as progress:
        rows = copy_store(old, new, progress.show)
    spaces, events, episodes = (counted(rows.get(f"{kind}s", 0), kind) for kind in ("space", "event", "episode"))
    said = f"Copied {spaces}, {events} and {episodes} to {new}. The log verifies there."
    answer(as_json, {"source": old, "target": new, "rows": rows}, [said])
