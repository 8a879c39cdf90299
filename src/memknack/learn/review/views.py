"""Any part of an episode as a page of text, for people and model reviewers alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from memknack.episodes import EpisodeReader, Step
from memknack.errors import MemknackError
from memknack.learn.review.traces import Traces
from memknack.memory import OPERATIONS, Event
from memknack.models import Message, ToolCall, format_call
from memknack.roles.watcher import decisions_beside
from memknack.tasks.replay import playing

PAGE_CHARS = 12_000
_MATCHES_SHOWN = 40
_LIKE_SHOWN = 5
_LONG_LINE = 100
_OUTLINE_CHARS = 60
_FULL_SCORE = 100


def list_traces(traces: Traces) -> str:
    return "\n".join(_summary(name, episode) for name, episode in traces)


def show_endings(traces: Traces) -> str:
    """The last observations of the episodes that scored lowest, taking each subtask's lowest first. No win is one."""
    by_subtask = defaultdict(list)
    for name, episode in traces:
        if episode.step_count and episode.info.score != _FULL_SCORE:
            seen = _cut(episode.step(episode.step_count - 1).observation, PAGE_CHARS // 4)
            ending = f"--- {_summary(name, episode)}\n{seen}"
            by_subtask[episode.info.details.get("subtask")].append((episode.info.score or 0, ending))
    ranked = sorted((rank, *ending) for endings in by_subtask.values() for rank, ending in enumerate(sorted(endings)))
    return "\n".join(ending for _, _, ending in ranked[: min(max(3, len(by_subtask)), 6)]) or "No episode fell short."


def show_outline(episode: EpisodeReader, first: int, last: int, room: int = PAGE_CHARS) -> str:
    """A line for each step, with its place or else the start of its observation. A page holds hundreds of them."""
    _check_range(episode, first, last)
    lines: list[str] = []
    for step in episode.steps(first, last):
        where = " ".join((step.place or step.observation).split())[:_OUTLINE_CHARS]
        line = f"{step.number}. {where} -> {' '.join(_action(step).split())[:_OUTLINE_CHARS]}"
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*lines, f"[the page is full; go on from step {step.number}]"])
        lines.append(line)
    return "\n".join(lines)


def show_steps(episode: EpisodeReader, first: int, last: int, room: int = PAGE_CHARS) -> str:
    """Each step's observation, memory operations and action, for as many steps as fit."""
    _check_range(episode, first, last)
    blocks: list[str] = []
    watched, before = _watcher_lines(episode), ""
    for step, events in _with_events(episode, first, last):
        lines = [f"--- step {step.number} ({step.input_tokens:,} input tokens)", *_news(step.observation, before)]
        lines += [*_operation_lines(events), *watched[step.number], f"action: {_action(step)}"]
        before = step.observation
        block = "\n".join([*lines, *_needs(episode, step)])
        if blocks and len(block) > room:
            return "\n".join([*blocks, f"[the page is full; go on from step {step.number}]"])
        blocks.append(_cut(block, room))
        room -= len(block) + 1
    return "\n".join(blocks)


def show_decisions(episode: EpisodeReader, step: int, room: int = 2 * PAGE_CHARS) -> str:
    """The step's model calls, verbatim. A later turn shows only what was added to the conversation."""
    episode.step(step)
    blocks: list[str] = []
    for decision in episode.decisions(step, step):
        blocks.append(f"##### {decision.role}, turn {decision.turn + 1}, {decision.model}")
        if decision.turn == 0:
            blocks += [f"=== {message.role} ===\n{message.text}" for message in decision.request.messages]
            if decision.request.tools:
                blocks.append(f"=== tools ===\n{', '.join(tool.name for tool in decision.request.tools)}")
        blocks.append(f"=== reply ===\n{_reply_text(decision.reply.message)}")
        calls = zip(decision.reply.message.calls, decision.results, strict=True)
        blocks += [f"=== result of {call.name} ===\n{result}" for call, result in calls]
    return "\n".join(_share_room(blocks, room)) or f"No model was called at step {step}."


def show_memory(episode: EpisodeReader, step: int, room: int = PAGE_CHARS) -> str:
    """The files as they stood when the step's action was taken, rebuilt from the log."""
    blocks = []
    for path, entries in episode.space.snapshot(episode.step(step).log_position).items():
        lines = [entry.text if entry.key is None else f"{entry.key}: {entry.text}" for entry in entries]
        blocks.append("\n".join([f"=== {path} ({len(entries)} entries) ===", *lines]))
    return "\n".join(_share_room(blocks, room)) or "There were no files."


def search_traces(traces: Traces, text: str) -> str:
    """The steps whose observation, action or memory operations hold `text`, in any case."""
    if not (wanted := text.strip().casefold()):
        raise MemknackError("give some text to search for")
    share = max(_MATCHES_SHOWN // len(traces.names), 2)
    lines, total = [], 0
    for name, episode in traces:
        runs: list[tuple[int, int, str]] = []
        for step, events in _with_events(episode, 0, episode.step_count):
            parts = (*step.observation.splitlines(), f"action: {step.action or ''}", *map(_event_line, events))
            parts += tuple(_needs(episode, step))
            if (line := next((part for part in parts if wanted in part.casefold()), None)) is None:
                continue
            total += 1
            if runs and runs[-1][1] == step.number - 1:
                runs[-1] = (runs[-1][0], step.number, runs[-1][2])
            else:
                start = max(line.casefold().find(wanted) - 80, 0)
                runs.append((step.number, step.number, line[start : start + 200]))
        # Spread over the episode, so that a long one shows more than its start.
        for first, last, line in runs[:: -(-len(runs) // share) or 1]:
            lines.append(f"{name} step{f' {first}' if first == last else f's {first}-{last}'}: {line}")
    return _cut("\n".join([f"Steps that match: {total:,}." + " Some of them:" * bool(lines), *lines]), PAGE_CHARS)


def _summary(name: str, episode: EpisodeReader) -> str:
    info = episode.info
    outcome = {"running": "unfinished", "crashed": "crashed"}.get(info.status, "no score")
    outcome = outcome if info.score is None else f"score {info.score:g}"
    return f"{name}: {outcome}, steps 0-{max(episode.step_count - 1, 0)}"


def _check_range(episode: EpisodeReader, first: int, last: int) -> None:
    episode.step(first)
    if last < first:
        raise MemknackError(f"the last step, {last}, comes before the first, {first}")


def _action(step: Step) -> str:
    return "(the end)" if step.action is None else step.action + " (invalid)" * step.invalid


def _with_events(episode: EpisodeReader, first: int, last: int) -> Iterator[tuple[Step, Iterable[Event]]]:
    after = episode.step(first - 1).log_position if first else 0
    groups = groupby(episode.space.events(episode.info.id, after), lambda event: event.author.step or 0)
    number, events = next(groups, (None, iter(())))
    for step in episode.steps(first, last):
        while number is not None and number < step.number:
            number, events = next(groups, (None, iter(())))
        yield step, list(events) if number == step.number else ()


def _news(observation: str, before: str) -> Iterator[str]:
    """Its lines. A long one that the step before also had, such as an inventory, is cut short."""
    old = set(before.split("\n"))
    for line in observation.split("\n"):
        yield f"{line[:30]} [as before]" if len(line) > _LONG_LINE and line in old else line


def _operation_lines(events: Iterable[Event]) -> Iterator[str]:
    """A hook may make a hundred writes in a step, so of each run of like operations only the first few are shown."""
    for _, like in groupby(events, lambda event: (event.author.actor, event.operation, event.error)):
        lines = list(map(_event_line, like))
        yield from (f"  {line}" for line in lines[:_LIKE_SHOWN])
        if len(lines) > _LIKE_SHOWN:
            yield f"  [and {len(lines) - _LIKE_SHOWN} more such operations]"


def _watcher_lines(episode: EpisodeReader) -> dict[int, list[str]]:
    lines: dict[int, list[str]] = defaultdict(list)
    for each in decisions_beside(episode):
        if each.verdict in ("sent", "logged", "withheld", "capped", "error"):
            lines[each.step].append(f"  watcher: {each.verdict} ({each.why}) {each.text}".rstrip())
    return lines


def _needs(episode: EpisodeReader, step: Step) -> list[str]:
    """In a replay, the verdicts on the values that the step's action needed."""
    decisions = episode.decisions(step.number, step.number) if episode.info.details.get("subtask") == "replay" else ()
    return [line for each in decisions if each.role == playing.ROLE for line in each.reply.message.text.splitlines()]


def _event_line(event: Event) -> str:
    call = _cut(format_call(ToolCall(event.operation, event.arguments)), 400)
    if event.error:
        outcome = f"refused: {event.error}"
    elif event.operation in OPERATIONS and not OPERATIONS[event.operation].writes:
        outcome = f"{len(event.read)} entries"
    else:
        outcome = f"+{len(event.added)} -{len(event.removed)}" if event.added or event.removed else "no change"
    return f"{event.author.actor}: {call} -> {outcome}"


def _reply_text(message: Message) -> str:
    calls = () if message.calls_in_text else map(format_call, message.calls)
    return "\n".join(filter(None, [message.text, *calls]))


def _share_room(blocks: list[str], room: int) -> list[str]:
    """Short blocks stay whole, and the long ones share what is left."""
    most = room
    for left, size in zip(range(len(blocks), 0, -1), sorted(map(len, blocks)), strict=True):
        if size * left > room:
            most = max(room // left, 200)
            break
        room -= size
    return [_cut(block, most) for block in blocks]


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return f"{text[: room // 2]}\n[{len(text) - room:,} characters left out]\n{text[-(room // 2) :]}"
