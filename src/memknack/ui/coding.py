"""What installing for a coding agent changes, and how the installation stands, in words."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from memknack.memory.location import Location
from memknack.ui.entries import counted
from memknack.ui.place import same_place

_MARKS = {"add": "+", "change": "~", "remove": "-"}


def edit_lines(files: Iterable[Any]) -> Iterator[str]:
    """Hooks that run the same command share a line."""
    for file in (file for file in files if file.edits):
        yield str(file.path)
        grouped: dict[tuple[str, bool, str], list[str]] = {}
        for edit in file.edits:
            is_hook = edit.place[0] == "hooks"
            grouped.setdefault((edit.action, is_hook, edit.value), []).append(edit.place[1 if is_hook else -1])
        for (action, is_hook, command), names in grouped.items():
            yield f"  {_MARKS[action]} {'hooks on' if is_hook else 'MCP server'} {', '.join(sorted(names))}"
            yield f"      {command}"


def options_line(store: Location, options: Any) -> str:
    parts = [f"Memory is kept in {store}, in a space for each project. Watcher: {options.model}."]
    if options.max_dollars is not None:
        parts.append(f"It spends at most ${options.max_dollars:g} a session.")
    if options.log_only:
        parts.append("It only logs, and the hooks tell the agent nothing.")
    if options.withhold:
        parts.append(f"Memory is withheld from {options.withhold:.0%} of sessions.")
    return " ".join(parts)


def team_line(team: Any) -> str:
    by = f", by the token {team.token}, which must be in MEMKNACK_TOKEN where the agent starts" * bool(team.token)
    return f"Sessions and memory go to the space '{team.space}' at {team.url}{by}."


def status_lines(status: Any, next_step: str) -> Iterator[str]:
    if status.installed:
        yield f"{status.title}: installed in {' and '.join(map(str, status.files))}"
    elif not status.faults:
        yield f"{status.title}: not installed. Run: memknack install {status.client}"
    else:
        yield f"{status.title}:"
    yield from (f"  FAULT: {fault}" for fault in status.faults)
    if status.team:
        yield f"  The server answers. {team_line(status.team)}"
    if status.options is None:
        return
    yield f"  {options_line(status.store, status.options)}"
    yield f"  This project's space is {status.space}, with {counted(status.entries, 'entry', 'entries')}."
    yield f"  To see them: memknack ls{same_place(status.store, '.')}"
    yield "  A session is running now." if status.listening else "  No session is running now."
    if not status.events:
        yield f"  No event has arrived from this project. {next_step}."
        return
    yield f"  {'Event':<20}{'Count':>7}{'With memory':>13}  Latest"
    for each in status.events:
        row = f"  {each.event:<20}{each.count:>7,}{each.answered:>13,}  {_ago(each.last)}"
        yield f"{row}  PROBLEM: {each.problem}" if each.problem else row
    if not any(each.problem for each in status.events):
        yield "  Every event was understood."


def _ago(moment: float) -> str:
    seconds = max(time.time() - moment, 0)
    size, unit = next(
        (pair for pair in ((86400, "day"), (3600, "hour"), (60, "minute")) if seconds >= pair[0]), (1, "second")
    )
    return f"{counted(int(seconds // size), unit)} ago"
