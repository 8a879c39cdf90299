"""MCP over HTTP. It is stateless: a client outlasts a restart, and there is no session for another to take over."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from memknack.api import Memory
from memknack.connect.mcp import server_over
from memknack.connect.server import Needs, Part
from memknack.connect.tools import MemoryTools
from memknack.memory import Author


class _Mcp:
    """`memory` gives the store and the scaffold. A grant to read has a server that offers nothing else."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._tools = lru_cache(maxsize=256)(self._open)
        self._managers = {
            write: StreamableHTTPSessionManager(
                server_over(MemoryTools(memory, read_only=not write), self._tools_for),
                json_response=True,
                stateless=True,
            )
            for write in (False, True)
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._managers[False].run(), self._managers[True].run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._managers[scope["state"]["grant"].write].handle_request(scope, receive, send)

    def _tools_for(self, context: Any) -> MemoryTools:
        state = context.request.state
        return self._tools(state.space, state.grant.actor, state.grant.write)

    def _open(self, name: str, actor: str, write: bool) -> MemoryTools:
        own, scaffold = self._memory.space, self._memory._scaffold
        space = own if name == own.name else own.store.space(name, scaffold.policy if scaffold else None)
        if scaffold and write and space is not own:
            scaffold.install(space)
        return MemoryTools(Memory._over(space, scaffold, lambda: Author(actor)), read_only=not write)


def mcp(memory: Memory) -> Part:
    served = _Mcp(memory)
    return Part([Route("/mcp", served)], served.running, Needs.READING)
