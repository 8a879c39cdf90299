"""Whether a client's hooks are installed, whether their events arrive, and whether those are understood."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from memknack.connect.coding import hook
from memknack.connect.coding.clients import CODEX, Client
from memknack.connect.coding.installing import Found, Settings, hook_command, team_command
from memknack.connect.coding.listener import catch_up
from memknack.connect.coding.options import Options
from memknack.connect.coding.project import checkout_of, space_of
from memknack.connect.coding.tally import Count, Tally
from memknack.connect.coding.team import Team
from memknack.errors import MemknackError
from memknack.memory import Store
from memknack.memory.location import Location

_EDITED = "The hooks run another copy of memknack than this one, or were edited."


@dataclass
class Status:
    client: str
    title: str
    space: str
    installed: bool = False
    files: list[Path] = field(default_factory=list)
    store: Location | None = None
    team: Team | None = None  # a server in the place of a store, if it answers
    options: Options | None = None
    listening: bool = False
    entries: int = 0
    events: list[Count] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the installation


def status_of(client: Client, folder: Path) -> Status:
    """If nothing listens, the events that wait are taken first."""
    status = Status(client.name, client.title, space_of(str(folder)))
    try:
        scopes = [Settings(client, checkout) for checkout in (Path(checkout_of(str(folder))), None)]
        if scopes[0].hooks.path.resolve() == scopes[1].hooks.path.resolve():  # in the home folder
            del scopes[0]
        ours = [(scope, found) for scope in scopes if (found := scope.found()).commands or found.server]
        if not ours:
            return status
        settings, found = ours[0]
        status.installed, status.files, status.store = True, [file.path for file in settings.files], found.store
        status.faults += _faults(settings, found)
        status.faults += (fault for scope in scopes for fault in _switched_off(scope))
        if len(ours) > 1:
            status.faults.append(
                f"It is installed both everywhere and here. Run: memknack uninstall {client.name} --project"
            )
        if team := found.team:
            status.space, status.team = team.space, Team.reached(team.url, team.space)
        elif found.store and client.folder(found.store).is_dir():
            _read_store(status, client, found.store)
    except MemknackError as error:
        status.faults.append(str(error).replace(", so nothing was changed", ""))
    return status


def _read_store(status: Status, client: Client, path: Location) -> None:
    status.options = Options.load(client.folder(path))
    status.listening = not catch_up(path, client)
    with Store(path) as store:
        status.events = Tally(store, client.name).counts(status.space)
        status.entries = sum(file.entries for file in store.space(status.space).files())


def _faults(settings: Settings, found: Found) -> Iterator[str]:
    client = settings.client
    mend = f"Run: memknack install {client.name}{' --project' * bool(settings.checkout)}"
    if team := found.team:
        mend += f" --server {shlex.quote(team.url)} --space {shlex.quote(team.space)}"
    if missing := [event for event in client.events if event not in found.commands]:
        yield f"There is no hook for {', '.join(missing)}. {mend}"
    if team:
        if set(found.commands.values()) - {team_command(team)}:
            yield f"{_EDITED} {mend}"
    elif not (found.server and found.store):
        yield f"The MCP server, which takes the hooks' events, is not in {settings.servers.path}. {mend}"
    elif not shutil.which(str(found.server.get("command"))):
        yield f"The Python that it was installed with is gone. {mend}"
    elif not (client.folder(found.store) / hook.INBOX).is_dir():
        yield f"The folder {client.folder(found.store)} is gone. {mend}"
    elif set(found.commands.values()) - {hook_command(client.folder(found.store))}:
        yield f"{_EDITED} {mend}"


def _switched_off(settings: Settings) -> Iterator[str]:
    with suppress(MemknackError):  # a switch that is no flag
        if settings.client is not CODEX and settings.hooks.get(("disableAllHooks",), bool):
            yield f"disableAllHooks is set in {settings.hooks.path}."
        for place in (("features", "hooks"), ("features", "codex_hooks"), ("mcp_servers", "memknack", "enabled")):
            if settings.client is CODEX and settings.servers.get(place, bool) is False:
                yield f"{'.'.join(place)} is false in {settings.servers.path}."
    if not settings.checkout and os.environ.get(hook.SWITCH, "").lower() in hook.OFF:
        yield f"{hook.SWITCH} is off in this shell, and so for any agent that starts from it."
    if not settings.checkout and not re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*|", os.environ.get(hook.OWN_WAIT, "")):
        yield f"{hook.OWN_WAIT} is not a number of seconds in this shell, so its agents' hooks fail."
