"""Turns in the store. Their stored form is JSON in which every text is replaced by its reference."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from memknack.episodes.decisions import pack_call, unpack_call
from memknack.episodes.reader import EpisodeReader
from memknack.episodes.rows import joined
from memknack.episodes.texts import Convert, TextReader, TextWriter
from memknack.episodes.transcripts.turns import Call, Lazy, Transcript, Turn, looks_failed
from memknack.memory import Store
from memknack.models import ToolCall

RECORDED = "memknack"  # the format of an episode that was not imported
ACT = "act"  # the tool that stands for such an episode's actions
_PAGE = 200


def read_episode(store: Store, episode_id: str) -> Transcript:
    """Any stored episode as turns. The agent's nth turn, counting from 0, is the episode's step n."""
    reader = EpisodeReader(store, episode_id)
    info = reader.info
    sql = "SELECT number, format FROM episodes JOIN episode_imports ON episode = number WHERE id = ?"
    if not (rows := store.execute(sql, (episode_id,))):
        turns = Lazy(lambda: _recorded(reader))
        return Transcript(RECORDED, info.task, turns, info.score, {}, info.started, info.ended)
    [(number, format)] = rows
    labels = {name: value for name, value in info.details.items() if name not in ("format", "source")}
    turns = Lazy(lambda: _imported(store, number))
    return Transcript(format, info.task, turns, info.score, labels, info.started, info.ended)


def _recorded(reader: EpisodeReader) -> Iterator[Turn]:
    yield Turn("user", reader.info.task, time=reader.info.started)
    if reader.step_count and (first := reader.step(0)).observation != reader.info.task:
        yield Turn("tool", first.observation, time=reader.info.started)
    last = None
    for step, last in pairwise(reader.steps()):
        call = Call(ACT, {"action": step.action}, last.observation, step.invalid or looks_failed(last.observation))
        yield Turn("agent", "", (call,), step.time, input_tokens=step.input_tokens)
    if reader.step_count and (last := last or reader.step(0)).action is not None:  # cut short, or still running
        yield Turn("agent", "", (Call(ACT, {"action": last.action}, None, last.invalid),), last.time)


def _imported(store: Store, episode: int) -> Iterator[Turn]:
    sql = (
        "SELECT step, number, body FROM episode_turns WHERE episode = ? AND (step, number) > (?, ?)"
        f" ORDER BY step, number LIMIT {_PAGE}"
    )
    after = (-1, -1)
    while rows := store.execute(sql, (episode, *after)):
        for *_, body in rows:  # a reader for each, since one for all would keep thousands of pieces of any size
            yield unpack(json.loads(body), TextReader(store, episode).text)
        after = rows[-1][:2]


def pack(turn: Turn, texts: TextWriter) -> dict[str, Any]:
    # The calls come first, since one may reveal a secret in the other texts.
    calls = [pack_call(ToolCall(call.name, call.arguments, call.id), texts) for call in turn.calls]
    body = {
        "source": turn.source,
        "text": texts.reference(turn.text),
        "calls": [
            [packed, None if call.result is None else texts.reference(call.result), call.failed]
            for packed, call in zip(calls, turn.calls, strict=True)
        ],
        "time": turn.time,
        "thinking": texts.reference(turn.thinking),
        "model": texts.reference(turn.model),
        "input_tokens": turn.input_tokens,
        "output_tokens": turn.output_tokens,
    }
    return {name: value for name, value in body.items() if value}


def action_of(turn: Turn, body: dict[str, Any], texts: TextWriter) -> str:
    """The reference of an agent's turn as a step's action: its words, and then its calls."""
    return joined([body.get("text"), *(texts.reference(str(call)) for call in turn.calls)])


def observed(observation: list[str], body: dict[str, Any]) -> list[str]:
    """The references of what the agent has seen since it last acted, after one more turn. The list may be reused."""
    if body["source"] == "agent":
        return [result for _, result, _ in body.get("calls", ())]
    if body["source"] != "system":
        observation.append(body.get("text", ""))
    return observation


def unpack(body: dict[str, Any], text: Convert) -> Turn:
    calls = []
    for packed, result, failed in body.get("calls", ()):
        call = unpack_call(packed, text)
        calls.append(Call(call.name, call.arguments, result and text(result), failed, call.id))
    said, thinking, model = (text(body.get(name, "")) for name in ("text", "thinking", "model"))
    counts = (body.get(name, 0) for name in ("input_tokens", "output_tokens"))
    return Turn(body["source"], said, tuple(calls), body.get("time"), thinking, model, *counts)
