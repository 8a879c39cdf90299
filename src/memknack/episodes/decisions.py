"""A decision's stored form: JSON in which every text is replaced by its reference."""

import json
import re
from typing import Any

from memknack.episodes.records import Decision
from memknack.episodes.texts import Convert, TextWriter
from memknack.models import Message, Reply, Request, Tool, ToolCall, Usage

# The only other strings in the stored form are the names of its fields and of the messages' roles.
REFERENCE = re.compile(r'(?<=")[-0-9 ]+(?=")')

_USAGE = ("calls", "input_tokens", "output_tokens", "cached_tokens", "cost", "unpriced_calls", "estimated_calls")

_to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=dict).encode


def pack(decision: Decision, texts: TextWriter) -> str:
    request, reply, reference = decision.request, decision.reply, texts.reference
    answer = _pack_message(reply.message, texts)  # first, since its calls may reveal a secret in the other texts
    body = {
        "messages": [_pack_message(message, texts) for message in request.messages],
        "tools": [
            [reference(tool.name), reference(tool.description), reference(_to_json(tool.parameters))]
            for tool in request.tools
        ],
        "seed": request.seed,
        "reply": answer,
        "usage": [getattr(reply.usage, name) for name in _USAGE],
        "truncated": reply.truncated,
        "results": [reference(result) for result in decision.results],
    }
    return _to_json(body)


def unpack(step: int, role: str, turn: int, model: str, packed: str, text: Convert) -> Decision:
    body = json.loads(packed)
    tools = tuple(Tool(text(name), text(about), _schema(text(schema))) for name, about, schema in body["tools"])
    request = Request(tuple(_unpack_message(message, text) for message in body["messages"]), tools, body["seed"])
    usage = Usage(**dict(zip(_USAGE, body["usage"], strict=True)))
    reply = Reply(_unpack_message(body["reply"], text), usage, body["truncated"])
    return Decision(step, role, turn, model, request, reply, tuple(text(result) for result in body["results"]))


def _pack_message(message: Message, texts: TextWriter) -> list[Any]:
    if not (message.calls or message.calls_in_text or message.answers):
        return [message.role, texts.reference(message.text)]
    calls = [pack_call(call, texts) for call in message.calls]
    answers = message.answers and pack_call(message.answers, texts)
    return [message.role, texts.reference(message.text), calls, message.calls_in_text, answers]


def _unpack_message(packed: list[Any], text: Convert) -> Message:
    if len(packed) == 2:
        return Message(packed[0], text(packed[1]))
    role, reference, calls, calls_in_text, answers = packed
    unpacked_calls = tuple(unpack_call(call, text) for call in calls)
    return Message(role, text(reference), unpacked_calls, calls_in_text, answers and unpack_call(answers, text))


def pack_call(call: ToolCall, texts: TextWriter) -> list[Any]:
    # A text argument is stored as itself, not as JSON, so that redaction and erasure see it as it was written.
    labels = {"text": str(call.arguments["key"])} if "key" in call.arguments else {}  # a row's key labels its text
    arguments = [
        [texts.reference(name), True, texts.reference(texts.labelled(labels.get(name, name), value))]
        if isinstance(value, str)
        else [texts.reference(name), False, texts.reference(_to_json(value))]
        for name, value in call.arguments.items()
    ]
    return [texts.reference(call.name), arguments, texts.reference(call.id), texts.reference(call.error)]


def unpack_call(packed: list[Any], text: Convert) -> ToolCall:
    name, arguments, call_id, error = packed
    values = {text(key): text(value) if is_text else _from_json(text(value)) for key, is_text, value in arguments}
    return ToolCall(text(name), values, text(call_id), text(error))


def _from_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:  # redaction or erasure cut through it
        return text


def _schema(text: str) -> dict[str, Any]:
    return schema if isinstance(schema := _from_json(text), dict) else {}
