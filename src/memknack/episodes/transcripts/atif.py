"""The Agent Trajectory Interchange Format, which Harbor defines: any 1.x version in, and 1.8 out."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from memknack.episodes.transcripts.fields import as_arguments, as_dict, as_list, as_name, as_text, as_time
from memknack.episodes.transcripts.joining import Part, Result, join, survey
from memknack.episodes.transcripts.labels import read_labels, read_times, short
from memknack.episodes.transcripts.messages import SOURCES, tokens
from memknack.episodes.transcripts.turns import Call, Skip, Transcript, Turn

FORMAT = "atif"
VERSION = "ATIF-v1.8"


def is_trajectory(value: Any) -> bool:
    record = as_dict(value)
    first = as_dict(next(iter(as_list(record.get("steps"))), None))
    return as_name(record.get("schema_version")).upper().startswith("ATIF") or {"step_id", "source"} <= first.keys()


def read(record: dict[str, Any], path: Path, skip: Skip, wrapper: dict[str, Any] | None = None) -> Iterator[Transcript]:
    """The trajectory, then those of its subagents."""
    version = as_name(record.get("schema_version")).upper().removeprefix("ATIF").lstrip("-_ V")
    if version.partition(".")[0] not in ("", "1"):
        return skip(f"ATIF version {version[:20]}; only 1.x is known")
    agent = as_dict(record.get("agent"))
    task, turns = survey(lambda told: _parts(record, as_name(agent.get("model_name")), told), skip)
    score, labels = read_labels({**record, **(_harbor_trial(path) if wrapper is None else wrapper)})
    session = "/".join(filter(None, (as_name(record.get(key)) for key in ("session_id", "trajectory_id"))))
    labels |= {name: short(value) for name, value in (("session", session), ("agent", agent.get("name"))) if value}
    extra = as_dict(record.get("extra"))
    yield Transcript(FORMAT, task, turns, score, labels, *read_times(extra), as_name(extra.get("episode")))
    for subagent in as_list(record.get("subagent_trajectories")):
        yield from read(as_dict(subagent), path, skip, {})


def _harbor_trial(path: Path) -> dict[str, Any]:
    """Harbor keeps a trial's trajectory in agent/, and its outcome in result.json beside that folder."""
    if (path := path.absolute()).parts[-2:] == ("agent", "trajectory.json"):
        with suppress(OSError, ValueError, RecursionError):
            trial = as_dict(json.loads((path.parent.parent / "result.json").read_bytes()))
            reward = as_dict(as_dict(trial.get("verifier_result")).get("rewards")).get("reward")
            found = {"reward": reward, "task_name": trial.get("task_name"), "trial": trial.get("trial_name")}
            return {name: value for name, value in found.items() if value is not None}
    return {}


def _parts(record: dict[str, Any], model: str, skip: Skip) -> Iterator[Part]:
    for step in map(as_dict, as_list(record.get("steps"))):
        source, time = SOURCES.get(as_name(step.get("source")).strip().lower()), as_time(step.get("timestamp"))
        text, results = as_text(step.get("message") or ""), _results(step.get("observation"))
        if source is None:
            skip("a step has no known source")
        elif source != "agent":
            if text or not results:
                yield Turn(source, text, time=time)
            yield from (Turn("tool", result.text, time=time) for result in results)
        elif step.get("is_copied_context"):
            skip("a step was copied from an earlier trajectory")
        else:
            calls = tuple(map(_call, as_list(step.get("tool_calls"))))
            thinking, name = as_text(step.get("reasoning_content")), as_name(step.get("model_name")) or model
            turn = Turn("agent", text, calls, time, thinking, name, *tokens(as_dict(step.get("metrics"))))
            if len(calls) > 1 and len(results) == 1 and not results[0].call_id:  # a terminal, after all the keys
                results = [replace(results[0], call_id=calls[-1].id)]
            yield from join([turn, *(replace(result, time=time) for result in results)])


def _call(value: Any) -> Call:
    call = as_dict(value)
    name = as_name(call.get("function_name") or call.get("name")) or "unnamed"
    return Call(name, as_arguments(call.get("arguments")), id=as_name(call.get("tool_call_id") or call.get("id")))


def _results(observation: Any) -> list[Result]:
    listed = observation.get("results", observation.get("content")) if isinstance(observation, dict) else observation
    results = []
    for item in as_list(listed) or [listed] * bool(listed):
        fields = item if isinstance(item, dict) else {"content": item}
        extra = as_dict(fields.get("extra"))
        flags = (fields.get("is_error"), extra.get("is_error"), extra.get("tool_result_is_error"))
        failed = next((flag for flag in flags if isinstance(flag, bool)), None)
        results.append(Result(as_text(fields.get("content")), as_name(fields.get("source_call_id")), failed=failed))
    return results


def write(transcript: Transcript, episode_id: str, file: TextIO) -> None:
    """One step to a line, written as it is read. What ATIF has no field for is under `extra`."""
    labels = dict(transcript.labels)
    if transcript.score is not None and transcript.score != read_labels(labels)[0]:  # as after a reported outcome
        labels["reward"] = transcript.score / 100
    models = (turn.model for turn in islice(transcript.turns, 100) if turn.model)
    agent = {"name": str(labels.pop("agent", transcript.format)), "version": "unknown", "model_name": next(models, "")}
    root = {
        "schema_version": VERSION,
        "session_id": str(labels.pop("session", episode_id)),
        "agent": _filled(agent),
        "extra": _filled({"episode": episode_id, "started": _iso(transcript.started), "ended": _iso(transcript.ended)})
        | labels,
    }
    file.write(json.dumps(root, ensure_ascii=False).removesuffix("}") + ', "steps": [')
    for number, turn in enumerate(transcript.turns, 1):
        file.write("," * (number > 1) + "\n" + json.dumps(_step(number, turn), ensure_ascii=False))
    file.write("\n]}\n")


def _step(number: int, turn: Turn) -> dict[str, Any]:
    results: list[dict[str, Any]]
    if turn.source == "tool":
        source, text, ids, results = "system", "", [], [{"content": turn.text}]
    else:
        source, text, ids = turn.source, turn.text, [call.id for call in turn.calls]
        if "" in ids or len(set(ids)) < len(ids):
            ids = [f"call_{number}_{place}" for place in range(len(ids))]
        results = [
            {"source_call_id": id, "content": call.result, "extra": {"is_error": call.failed}}
            for id, call in zip(ids, turn.calls, strict=True)
            if call.result is not None
        ]
    optional = {
        "timestamp": _iso(turn.time),
        "model_name": turn.model,
        "reasoning_content": turn.thinking,
        "tool_calls": [
            {"tool_call_id": id, "function_name": call.name, "arguments": call.arguments}
            for id, call in zip(ids, turn.calls, strict=True)
        ],
        "observation": _filled({"results": results}),
        "metrics": _filled({"prompt_tokens": turn.input_tokens, "completion_tokens": turn.output_tokens}),
    }
    return {"step_id": number, "source": source, "message": text, **_filled(optional)}


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _iso(time: float | None) -> str | None:
    return None if time is None else datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
