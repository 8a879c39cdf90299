"""Claude Code's session files, and the stream that it prints with `--output-format stream-json`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from memknack.episodes.transcripts.fields import as_dict, as_name, as_text, as_time
from memknack.episodes.transcripts.joining import Fragment, Part, Result, survey
from memknack.episodes.transcripts.labels import short
from memknack.episodes.transcripts.messages import message_parts
from memknack.episodes.transcripts.turns import Rows, Skip, Transcript, Turn, ignore

FORMAT = "claude-code"
# The program writes these in the user's name.
_NOTICE = re.compile(r"\s*(?:<system-reminder>|<local-command-caveat>|<ide_|Caveat: The messages below)")
_BARE_COMMAND = re.compile(r"\s*<command-(?:name|message)>(?!.*<command-args>\s*[^<\s])", re.DOTALL)
_OUTPUT = re.compile(r"\s*<(?:local-command-std(?:out|err)|bash-std(?:out|err)|task-notification)>")
_MOST_REMEMBERED = 200_000
_MOST_SUBAGENT_CHARS = 50_000_000


def is_row(value: Any) -> bool:
    row = as_dict(value)
    return row.get("type") in ("user", "assistant") and "message" in row


def read(rows: Rows, skip: Skip) -> Iterator[Transcript]:
    """The session, then each subagent whose rows stand among its own, as they did in older versions."""
    first = next(filter(is_row, rows(ignore)))
    session = "/".join(filter(None, (as_name(first.get(key)) for key in ("sessionId", "session_id", "agentId"))))
    subagents = _Subagents()

    def own_rows(told: Skip) -> Iterator[Any]:
        for row in rows(told):
            if _is_subagent(first) or not _is_subagent(as_dict(row)):
                yield row
            elif told is first_pass:
                subagents.add(row, skip)

    first_pass = partial(skip)  # a new object, by which `own_rows` knows the one pass that should gather them
    yield _transcript(session, own_rows, first_pass)
    for name, its_rows in subagents.rows.items():
        yield _transcript(f"{session}/{name}", partial(_listed, its_rows), skip)


def _transcript(session: str, rows: Rows, skip: Skip) -> Transcript:
    task, turns = survey(lambda told: _parts(rows(told), told), skip)
    return Transcript(FORMAT, task, turns, None, {"session": short(session)} if session else {})


def _listed(rows: list[Any], skip: Skip) -> list[Any]:
    return rows


def _is_subagent(row: dict[str, Any]) -> bool:
    return bool(row.get("isSidechain") or row.get("parent_tool_use_id"))


class _Subagents:
    def __init__(self) -> None:
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self._names: dict[str, str] = {}  # by row, since the oldest versions link them by their parents alone
        self._chars = 0

    def add(self, row: dict[str, Any], skip: Skip) -> None:
        self._chars += len(str(row))
        if self._chars > _MOST_SUBAGENT_CHARS:
            skip("a subagent's row, past 50 MB of them in one session's file")
            return
        own, parent = as_name(row.get("uuid")), as_name(row.get("parentUuid"))
        name = as_name(row.get("agentId") or row.get("parent_tool_use_id")) or self._names.get(parent) or own
        self._names[own] = name
        self.rows[name].append(row)


def _parts(rows: Iterable[Any], skip: Skip) -> Iterator[Part]:
    """In the file's order. Following the rows' parents would lose the results of parallel calls."""
    seen: set[int] = set()
    for row in map(as_dict, rows):
        kind, time, attachment = row.get("type"), as_time(row.get("timestamp")), as_dict(row.get("attachment"))
        if is_row(row):
            mark = hash((as_name(row.get("uuid")), time, str(row["message"])[:2000]))
            if mark in seen and row.get("uuid"):
                skip("a row repeats an earlier one")
                continue
            if len(seen) == _MOST_REMEMBERED:
                seen.clear()
            seen.add(mark)
            yield from _message(row, time, skip)
        elif kind == "system" and row.get("content"):
            yield Turn("system", as_text(row["content"]), time=time)
        elif attachment.get("type") == "queued_command":  # typed while the agent was at work
            yield attributed(Turn("user", as_text(attachment.get("prompt")), time=time), row)
        else:
            skip("a row holds no message")


def _message(row: dict[str, Any], time: float | None, skip: Skip) -> Iterator[Part]:
    message = {"role": row["type"], **as_dict(row["message"])}
    if row["type"] == "user" and isinstance(blocks := message.get("content"), list):
        # A notice may share a message with what the user typed.
        messages = [message | {"content": [block]} for block in blocks]
    else:
        messages = [message]
    for part in (part for each in messages for part in message_parts(each, skip, time)):
        if isinstance(part, Result):
            yield replace(part, failed=bool(part.failed))  # it flags every failure
        elif isinstance(part, Fragment) or part.source == "agent":
            reply_id = as_name(message.get("id") or row.get("requestId"))
            turn = part.turn if isinstance(part, Fragment) else part
            yield Fragment(turn, reply_id) if reply_id else turn
        else:
            yield attributed(part, row)


def attributed(turn: Turn, row: dict[str, Any]) -> Turn:
    if _OUTPUT.match(turn.text):
        return replace(turn, source="tool")
    if row.get("isMeta") or row.get("isCompactSummary") or _NOTICE.match(turn.text) or _BARE_COMMAND.match(turn.text):
        return replace(turn, source="system")
    return turn
