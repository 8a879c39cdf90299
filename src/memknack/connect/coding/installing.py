"""Plans the edits that put our hooks and MCP server into a client's settings, and those that take them out."""

import asyncio
import os
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from memknack.connect.coding import hook, remote
from memknack.connect.coding.clients import CODEX, Client
from memknack.connect.coding.folder import Damaged, load_record, prepare, save_record
from memknack.connect.coding.options import Options
from memknack.connect.coding.settings.files import SettingsFile, save
from memknack.connect.coding.settings.json_text import Place
from memknack.connect.coding.team import Team
from memknack.errors import MemknackError
from memknack.memory import Store, StoreError
from memknack.memory.location import Location, Url, locate
from memknack.memory.store import store_exists
from memknack.models import open_model

_OURS = re.compile(r"memknack/connect/coding/(hook|remote)\.py\b")
_TIMEOUT = 3  # seconds, and the most that Codex allows at a session's end
_WERE_EMPTY = "were-empty.json"
_FOR_POSTGRESQL = ("PGPASSWORD", "PGPASSFILE", "XDG_DATA_HOME")  # the last says where the hooks' folder is


@dataclass(frozen=True, slots=True)
class Found:
    """What of ours is in one scope of a client's settings."""

    commands: dict[str, str]  # by event
    server: dict[str, Any] | None

    @property
    def store(self) -> Location | None:
        arguments = self.server.get("args", []) if self.server else []
        return locate(arguments[arguments.index("--store") + 1]) if "--store" in arguments[:-1] else None

    @property
    def team(self) -> Team | None:
        return Team.in_entry(self.server or {})


class Settings:
    """One scope of a client's settings. Nothing is written before `save`."""

    def __init__(self, client: Client, checkout: Path | None) -> None:
        self.client, self.checkout = client, checkout
        places = client.places(checkout)
        self.hooks, self.servers, self._server = SettingsFile(places.hooks), SettingsFile(places.servers), places.server
        self.files = (self.hooks, self.servers)
        self._installing: tuple[Path, Options] | None = None

    def found(self) -> Found:
        commands = {str(place[1]): self.hooks.get(place, dict)["command"] for place in self._our_hooks()}
        server = self.servers.get(self._server, dict) or {}
        is_ours = Team.in_entry(server) or (
            isinstance(arguments := server.get("args"), list) and "--hooks" in arguments
        )
        return Found(commands, server if is_ours else None)

    def install(self, store: Location, options: Options) -> None:
        folder, found = self.client.folder(store), self.found()
        with suppress(Damaged):  # installing mends that, but must not overwrite a newer version's
            Options.load(folder)
        self._installing = (folder, options)
        self._set(hook_command(folder), self._server_entry(store, options, {} if found.team else found.server or {}))

    def join(self, team: Team) -> None:
        """As `install`, with a server in the place of a store."""
        self._set(team_command(team), team.entry(self.client))

    def _set(self, command: str, server: dict[str, Any]) -> None:
        if self.checkout == Path.home().resolve():
            raise MemknackError("your home folder is no project. Go to one, or leave out --project")
        if self.checkout and Settings(self.client, None).found().commands:  # Codex would run each hook twice
            name = self.client.name
            raise MemknackError(f"it is installed for all your projects already. First run: memknack uninstall {name}")
        handler = {"type": "command", "command": command, "timeout": _TIMEOUT}
        self._remove_hooks([], spared=self.client.events)
        ours = {place[1]: place for place in self._our_hooks()}
        for event in self.client.events:
            if event in ours:
                self.hooks.set(ours[event], self.hooks.get(ours[event], dict) | handler, handler["command"])
            else:  # last, since Codex knows a trusted hook by its position
                end = len(self.hooks.get(("hooks", event), list) or ())
                self.hooks.set(("hooks", event, end), {"hooks": [handler]}, handler["command"])
        if self.servers.get(self._server, dict) is not None and self.found().server is None:
            raise MemknackError(
                f"{self.servers.path} has an MCP server of your own named memknack, so nothing was changed. "
                "Rename or remove it, and try again."
            )
        self.servers.set(self._server, server, _shown(server))

    def uninstall(self) -> None:
        found = self.found()
        were_empty = _were_empty(self.client.folder(found.store)) if found.store else {}
        self._remove_hooks(were_empty.get(str(self.hooks.path), []))
        if found.server:
            self.servers.remove(self._server, were_empty.get(str(self.servers.path), []), _shown(found.server))

    def save(self) -> None:
        if self._installing:
            folder, options = self._installing
            prepare(folder)
            were_empty = _were_empty(folder)
            for file in self.files:
                known = were_empty.setdefault(str(file.path), [])
                known += [place for place in file.were_empty if place not in known]
            save_record(folder / _WERE_EMPTY, {"files": were_empty})
            options.save(folder)
        save(self.files)
        if self.checkout and not self._installing:
            with suppress(OSError):  # it holds something else
                self.hooks.path.parent.rmdir()

    def _server_entry(self, store: Location, options: Options, earlier: dict[str, Any]) -> dict[str, Any]:
        # -P keeps a project's own modules, such as a json.py, from being imported in place of the real ones.
        arguments = ["-P", "-m", "memknack", "mcp", "--hooks", self.client.name, "--store", str(store)]
        server = earlier | {"command": sys.executable, "args": arguments}
        if self.client is not CODEX:
            return {"type": "stdio"} | server
        if self.checkout:
            server["cwd"] = str(self.checkout)
        # Codex passes on only those that are named.
        if variables := [*options.variables, *_FOR_POSTGRESQL * isinstance(store, Url)]:
            server["env_vars"] = list(dict.fromkeys((*server.get("env_vars", ()), *variables)))
        return server

    def _our_hooks(self) -> list[Place]:
        return [
            ("hooks", event, group_number, "hooks", number)
            for event, groups in (self.hooks.get(("hooks",), dict) or {}).items()
            for group_number, group in _objects(groups)
            for number, handler in _objects(group.get("hooks"))
            if _OURS.search(str(handler.get("command")))
        ]

    def _remove_hooks(self, kept: list[Place], spared: tuple[str, ...] = ()) -> None:
        """One hook is spared for each of these events."""
        unseen = set(spared)
        for place in reversed(self._our_hooks()):
            if place[1] in unseen:
                unseen.remove(str(place[1]))
            else:
                is_alone = len(self.hooks.get(place[:-1], list)) == 1
                self.hooks.remove(place[:-2] if is_alone else place, kept, self.hooks.get(place, dict)["command"])


def check_usable(store: Location, options: Options, *, create: bool) -> None:
    """Within the client, a bad store or model would fail unseen."""
    if options.has_model:
        asyncio.run(open_model(options.model).close())
    if isinstance(store, Url) and store.secrets:
        store_exists(store)  # so that a fault of another kind is named as that
        try:
            store_exists(Url(str(store)))
        except StoreError:
            raise MemknackError(
                "a password is never written to the agent's settings, and this server asks for one, so nothing was "
                "changed. Add the line HOST:PORT:DATABASE:USER:PASSWORD to ~/.pgpass, chmod 600 it, and try again"
            ) from None
    if create or (store_exists(store) if isinstance(store, Url) else store.exists()):
        Store(store).close()


def hook_command(folder: Path) -> str:
    return _command(hook.__file__, folder.as_posix())


def team_command(team: Team) -> str:
    return _command(remote.__file__, team.url, team.space)


def _command(script: str, *arguments: str) -> str:
    """Python exits with 2 when its script is gone, as after `pip uninstall`, and that would block the agent."""
    words = [Path(sys.executable).as_posix(), "-I", "-S", Path(script).as_posix(), *arguments]
    quoted = [f'"{word}"' if " " in word else word for word in words] if os.name == "nt" else map(shlex.quote, words)
    return f"{' '.join(quoted)} || exit 0"


def _objects(values: Any) -> list[tuple[int, dict[str, Any]]]:
    return [pair for pair in enumerate(values) if isinstance(pair[1], dict)] if isinstance(values, list) else []


def _shown(server: dict[str, Any]) -> str:
    return shlex.join(map(str, (server.get("url") or server.get("command"), *server.get("args", ()))))


def _were_empty(folder: Path) -> dict[str, list[Place]]:
    """By file. Without the record, an uninstall only removes what is left empty."""
    with suppress(Damaged):
        return load_record(folder / _WERE_EMPTY, TypeAdapter(dict[str, dict[str, list[Place]]])).get("files", {})
    return {}
