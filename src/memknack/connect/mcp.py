"""An MCP server over one memory. It packs the basic operations into four tools, since every request pays for them."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from memknack.api import Memory
from memknack.connect.tools import PREFIX, MemoryTools
from memknack.errors import MemknackError, MissingExtra
from memknack.memory import OPERATIONS, Operation, Outcome
from memknack.memory.operations import excerpt

try:
    import anyio
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
except ImportError as error:
    raise MissingExtra.needed_for("The MCP server", "mcp") from error

__all__ = ["build_server"]

# The two commonest have a tool each, so that a user can allow adding to the memory without allowing edits.
_ALONE = ("search", "append")


def build_server(memory: Memory, *, read_only: bool = False, untrusted: bool = False) -> Server[Any]:
    """A server for any transport: `Client(server)` in this process, or `server.streamable_http_app()`."""
    tools = MemoryTools(memory, read_only=read_only, untrusted=untrusted)
    return server_over(tools, lambda context: tools)


def server_over(offered: MemoryTools, tools_for: Callable[[Any], MemoryTools]) -> Server[Any]:
    """It describes the `offered` tools, and runs a call with those for its request. `tools_for` may use the store."""
    groups: dict[str, list[Operation]] = {}
    for name, operation in OPERATIONS.items():
        if PREFIX + name in offered:
            group = name if name in _ALONE else "edit" if operation.writes else "read"
            groups.setdefault(PREFIX + group, []).append(operation)
    in_order = anyio.CapacityLimiter(1)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(name, group) for name, group in groups.items()])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            outcome = await anyio.to_thread.run_sync(
                lambda: _run(tools_for(context), groups, params.name, params.arguments or {}), limiter=in_order
            )
        except MemknackError as failure:  # as a protocol error, the model would never learn that its write failed
            outcome = Outcome(str(failure), ok=False)
        return types.CallToolResult(content=[types.TextContent(text=outcome.text)], is_error=not outcome.ok)

    return Server(
        "memknack",
        version=version("memknack"),
        instructions=offered.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _describe(name: str, group: Sequence[Operation]) -> types.Tool:
    first = group[0]
    description, schema = first.description, dict(first.parameters)
    if len(group) > 1:
        description = "\n".join(["Operations:", *(f"{_signature(each)} {each.description}" for each in group)])
        properties = {"operation": {"type": "string", "enum": [operation.name for operation in group]}}
        for operation in group:
            properties |= operation.parameters["properties"]
        always = [key for key in first.parameters["required"] if all(key in o.parameters["required"] for o in group)]
        schema |= {"properties": properties, "required": ["operation", *always]}
    return types.Tool(
        name=name,
        description=f"Your memory across conversations. {description}",
        input_schema=schema,
        annotations=types.ToolAnnotations(
            read_only_hint=not first.writes,
            destructive_hint=len(group) > 1 if first.writes else None,
            open_world_hint=False,
        ),
    )


def _signature(operation: Operation) -> str:
    required = operation.parameters["required"]
    names = (name if name in required else f"{name}?" for name in operation.parameters["properties"])
    return f"{operation.name}({', '.join(names)})"


def _run(tools: MemoryTools, groups: Mapping[str, Sequence[Operation]], name: str, given: Mapping[str, Any]) -> Outcome:
    if name not in groups:
        return tools._refuse(name, given, f"There is no tool {excerpt(name, 40)!r}. Tools: {', '.join(groups)}")
    group = groups[name]
    if len(group) == 1:
        return tools.run(PREFIX + group[0].name, given)
    for operation in group:
        if operation.name == given.get("operation"):
            # Some models fill in every property of the shared schema, with blanks for those that they do not mean.
            own = operation.parameters["properties"]
            meant = {key: value for key, value in given.items() if key in own or value not in (None, "")}
            del meant["operation"]
            if operation.name == "delete" and (meant.get("key") or meant.get("text")):
                meant = {key: value for key, value in meant.items() if value != ""}
            return tools.run(PREFIX + operation.name, meant)
    return tools._refuse(name, given, f"Set operation to one of: {', '.join(map(_signature, group))}")


def serve_stdio(memory: Memory, *, read_only: bool, untrusted: bool, close: Callable[[], None] | None = None) -> None:
    """Serves until the client closes the pipe or sends a signal. It takes over the process."""
    server = build_server(memory, read_only=read_only, untrusted=untrusted)

    def stop(*_: object) -> None:
        (close or memory.close)()  # waits for the operation in hand, and logs the last reads
        os._exit(0)  # the thread that waits on stdin cannot be woken

    async def serve() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        anyio.run(serve)
    except* (BrokenPipeError, anyio.BrokenResourceError):
        pass  # the client left before its answer
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # `stop` must not close the store in the middle of its closing
