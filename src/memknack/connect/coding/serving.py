"""The MCP server that a coding agent starts: its project's memory as tools, with a listener for the hooks."""

import os
from contextlib import ExitStack
from pathlib import Path

from memknack.api import Memory
from memknack.connect.coding import hook
from memknack.connect.coding.clients import CLAUDE_CODE, Client
from memknack.connect.coding.listener import listening
from memknack.connect.coding.project import space_of
from memknack.memory.location import Location


def serve_client(store: Location, client: Client, *, read_only: bool, untrusted: bool) -> None:
    folder = Path((client is CLAUDE_CODE and os.environ.get("CLAUDE_PROJECT_DIR")) or Path.cwd())
    is_lost = folder == folder.parent  # started in no project, so what it saved would never come back
    os.environ[hook.SWITCH] = "off"  # a `command:` model may be a coding agent, whose hooks would wake it again
    with ExitStack() as stack:
        memory = stack.enter_context(Memory(store, space_of(str(folder))))
        stack.enter_context(listening(store, client))
        from memknack.connect.mcp import serve_stdio  # slow to import, so the hooks are answered meanwhile

        serve_stdio(memory, read_only=read_only or is_lost, untrusted=untrusted, close=stack.close)
