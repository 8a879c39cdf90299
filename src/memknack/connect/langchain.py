"""The watcher as LangChain middleware, and the memory as LangChain tools."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from memknack.connect._watching import Request, Watching, apart, reply_item, result_item
from memknack.connect.proxy.apis import Item
from memknack.connect.tools import MemoryTools
from memknack.errors import MissingExtra
from memknack.roles.background import in_background

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, merge_message_runs
    from langchain_core.tools import BaseTool, StructuredTool, ToolException
except ImportError as error:
    raise MissingExtra.needed_for("The LangChain middleware", "langchain") from error

__all__ = ["WatcherMiddleware", "as_tools"]


class WatcherMiddleware(Watching, AgentMiddleware[Any, Any, Any]):
    """Pass it in `create_agent(middleware=[...])`."""

    _HOST = "langchain"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        watched, response = in_background(self._before(*_asked(request))).result(), None
        try:
            return (response := handler(_reminded(request, watched)))
        finally:
            in_background(self._after(watched, _answered(response))).result()

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        watched, response = await apart(self._before(*_asked(request))), None
        try:
            return (response := await handler(_reminded(request, watched)))
        finally:
            await apart(self._after(watched, _answered(response)))

    def _items_of(self, result: Mapping[str, Any]) -> Sequence[Item]:
        return list(map(_item, result["messages"]))


def as_tools(tools: MemoryTools) -> list[BaseTool]:
    """For `create_agent(tools=[...])`."""

    def tool(name: str, description: str, input_schema: dict[str, Any]) -> BaseTool:
        def run(**arguments: Any) -> str:
            if not (outcome := tools.run(name, arguments)).ok:
                raise ToolException(outcome.text)
            return outcome.text

        return StructuredTool(
            name=name, description=description, args_schema=input_schema, func=run, handle_tool_error=True
        )

    return [tool(**schema) for schema in tools.schemas("anthropic")]


def _asked(request: ModelRequest[Any]) -> tuple[list[Item], str, str]:
    model = getattr(request.model, "model_name", None) or getattr(request.model, "model", "")
    return list(map(_item, request.messages)), request.system_message.text if request.system_message else "", str(model)


def _reminded(request: ModelRequest[Any], watched: Request) -> ModelRequest[Any]:
    messages: list[Any] = []
    for index, message in enumerate(request.messages):
        text = watched.reminders.get(index)
        # Some chat templates refuse two user messages in a row.
        messages += merge_message_runs([message, HumanMessage(text)], chunk_separator="\n\n") if text else [message]
    return request.override(messages=messages)


def _answered(response: ModelResponse[Any] | None) -> Item | None:
    if response is None or not (replies := [each for each in response.result if isinstance(each, AIMessage)]):
        return None
    model = replies[0].response_metadata.get("model_name")
    return {"output": list(map(_item, replies)), "model": model, "usage": replies[0].usage_metadata}


def _item(message: BaseMessage) -> Item:
    if isinstance(message, AIMessage):
        calls = (*message.tool_calls, *message.invalid_tool_calls)
        return reply_item(message.text, ((call["id"], call["name"] or "", call["args"]) for call in calls), message.id)
    if isinstance(message, ToolMessage):
        return result_item(message.tool_call_id, message.text, message.status == "error")
    # A summary holds tools' output, which must not pass for the user's words.
    is_users = isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs
    return {"role": "user" if is_users else "system" if message.type == "system" else "tool", "content": message.text}
