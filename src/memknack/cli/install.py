"""Coding agents: install, uninstall and status."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm

from memknack.cli.calling import model_option
from memknack.cli.opening import store_path
from memknack.cli.options import AsJson, DryRun, LogOnly, StorePath, Withhold, Yes
from memknack.cli.output import answer
from memknack.errors import MemknackError, MissingExtra
from memknack.ui.place import same_place
from memknack.ui.terminal import show

if TYPE_CHECKING:
    from memknack.connect.coding.installing import Settings

Agent = Annotated[str, Argument(metavar="AGENT", help="claude-code or codex.")]
OneProject = Annotated[bool, Option("--project", help="In this checkout's settings, and not for all your projects.")]


def install(
    agent: Agent,
    project: OneProject = False,
    model: Annotated[
        str | None,
        model_option("The watcher and the writer of lessons: 'rules', or a model. By default the settings' watcher."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="DOLLARS", help="The most that the watcher may spend on one session.")
    ] = None,
    withhold: Withhold = 0.0,
    log_only: LogOnly = False,
    server: Annotated[str | None, Option(metavar="URL", help="A team's `memknack serve`, in place of a store.")] = None,
    space: Annotated[
        str | None, Option(metavar="NAME", help="The space on that server, if your token has several.")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Give Claude Code or Codex a memory for each project.

    It adds hooks and the MCP server to the agent's settings, and shows the change first.
    """
    from memknack.connect.coding.installing import check_usable
    from memknack.connect.coding.options import RULES, Options
    from memknack.connect.coding.team import Team
    from memknack.memory.location import absolute
    from memknack.models import model_for
    from memknack.ui.coding import options_line, team_line

    settings, path = _settings(agent, project), absolute(store_path(store))
    options = Options((model or RULES) if server else model_for("watcher", model), withhold, log_only, budget)
    if server:
        if not project:
            raise MemknackError("--server needs --project, or the sessions of all your projects would go to the team")
        if options != Options():
            raise MemknackError("with --server, the model and the watcher's options are those of `memknack serve`")
        settings.join(team := Team.reached(server, space or ""))
        kept = team_line(team)
    else:
        if space:
            raise MemknackError("--space is for --server; in a store, each project has a space of its own")
        if not find_spec("mcp"):
            raise MissingExtra.needed_for("A coding agent's memory", "mcp")
        check_usable(store_path(store), options, create=not dry_run)
        settings.install(path, options)
        kept = options_line(path, options)
    client, undo = settings.client, f"memknack uninstall {settings.client.name}{' --project' * project}"
    done = [
        f"Installed for {client.title}." if _has_edits(settings) else "The agent's settings are up to date.",
        kept,
        f"{client.next_step}, and then check with: memknack status",
        *([] if server else [f"In a project, read what it learns with: memknack lessons{same_place(store, '.')}"]),
        f"To undo this: {undo}",
    ]
    _carry_out(settings, done, yes, dry_run, as_json)


def uninstall(
    agent: Agent, project: OneProject = False, yes: Yes = False, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Take memknack out of a coding agent's settings.

    Its memory is kept.
    """
    from memknack.connect.coding.listener import empty_inbox

    settings = _settings(agent, project)
    store = settings.found().store
    settings.uninstall()
    if _has_edits(settings):
        done = f"Removed from {settings.client.title}.{f' Its memory stays in {store}.' * bool(store)}"
    else:
        hint = "Without --project" if project else "With --project"
        done = f"There is nothing to remove from {settings.hooks.path}. {hint}, the other settings are looked in."
    _carry_out(settings, [done], yes, dry_run, as_json)
    if store and not dry_run:
        empty_inbox(store, settings.client)


def status(
    agent: Annotated[str | None, Argument(metavar="AGENT", help="claude-code or codex. By default, both.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show whether a coding agent's memory works in this project.

    Exits with 1 if the installation has a fault.
    """
    from memknack.connect.coding.clients import CLIENTS, client_named
    from memknack.connect.coding.status import status_of
    from memknack.ui.coding import status_lines

    found = [status_of(client, Path.cwd()) for client in ([client_named(agent)] if agent else CLIENTS.values())]
    lines = (line for each in found for line in status_lines(each, CLIENTS[each.client].next_step))
    answer(as_json, {"agents": found}, lines)
    raise Exit(1 if any(each.faults for each in found) else 0)


def _settings(agent: str, project: bool) -> "Settings":
    from memknack.connect.coding.clients import client_named
    from memknack.connect.coding.installing import Settings
    from memknack.connect.coding.project import checkout_of

    return Settings(client_named(agent), Path(checkout_of(".")) if project else None)


def _has_edits(settings: "Settings") -> bool:
    return any(file.edits for file in settings.files)


def _carry_out(settings: "Settings", done: list[str], yes: bool, dry_run: bool, as_json: bool) -> None:
    from memknack.ui.coding import edit_lines

    asks = _has_edits(settings) and not (yes or dry_run) and sys.stdin.isatty()
    if asks or not as_json:
        show(edit_lines(settings.files), aside=as_json)
    if asks:
        confirm("Make these changes?", default=True, abort=True, err=True)
    if not dry_run:
        settings.save()
    files = [{"path": file.path, "edits": file.edits} for file in settings.files if file.edits]
    data = {"agent": settings.client.name, "files": files, "done": not dry_run}
    answer(as_json, data, ["This was a dry run, and nothing was changed."] if dry_run else done)
