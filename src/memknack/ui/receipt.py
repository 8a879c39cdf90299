"""Receipts as text for a terminal."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from memknack.audit.receipts import LaterAction, ModelUse, Operation, Reading, Receipt
from memknack.episodes import EpisodeInfo
from memknack.memory import Entry, FileRule, Policy
from memknack.memory.types import ORIGINS
from memknack.ui.entries import FORGOTTEN, brief, counted, entry_line, id_list, quoted, when
from memknack.ui.terminal import printable

T = TypeVar("T")


def receipt_text(receipt: Receipt, most: int) -> str:
    """Each list shows its latest `most` items."""
    step, read = receipt.step, receipt.read
    if step is None:
        readings = {"Read": read}
    else:
        readings = {
            "Read at this step": tuple(each for each in read if each.last_step == step),
            "Read only at earlier steps": tuple(each for each in read if each.last_step != step),
        }
    sections = [_heading(receipt)]
    sections += [_section(title, items, _reading, most, _origins(items)) for title, items in readings.items()]
    sections += [
        _section("Searches", receipt.searches, _search, most),
        _section("Changes", receipt.changes, lambda change: _change(change, most), most),
        _section("Refused or held", receipt.refused, _refusal, most),
    ]
    if receipt.unattributed:
        operations = counted(receipt.unattributed, "operation")
        sections.append([f"Not shown: {operations} on this space meanwhile, made outside any episode. See the log."])
    sections += [
        ["Versions", f"scaffold: {receipt.episode.scaffold or 'none'}", *map(model_line, receipt.models)],
        ["Allowed", *(f"{role}: {', '.join(names) or 'nothing'}" for role, names in receipt.operations.items())],
        ["Rules", *rule_lines(receipt.rules)],
    ]
    return _page(sections)


def actions_text(entry: Entry, actions: Sequence[LaterAction], most: int) -> str:
    by_episode: dict[str, list[LaterAction]] = {}
    for action in actions:
        by_episode.setdefault(action.episode, []).append(action)
    total = f"{counted(len(actions), 'action')} in {counted(len(by_episode), 'episode')} came after reading it"
    sections = [[entry_line(entry), total]]
    for episode, later in by_episode.items():
        lines = [f"Episode {episode}"]
        for action in later[:most]:
            read = "read at this step" if action.read_at == action.step else f"last read at step {action.read_at}"
            lines.append(f"step {action.step}: {quoted(action.action)} ({read})")
        sections.append(lines + [f"and {len(later) - most:,} more; --all shows them"] * (len(later) > most))
    return _page(sections)


def episode_line(info: EpisodeInfo) -> str:
    return f"{info.id}  {when(info.started)}  {_outcome(info)}  {quoted(info.task, 60)}"


def _outcome(info: EpisodeInfo) -> str:
    return info.status + ("" if info.score is None else f", score {info.score:g}")


def _page(sections: Iterable[list[str]]) -> str:
    return printable("\n\n".join("\n  ".join(lines) for lines in sections))


def _section(title: str, items: Sequence[T], show: Callable[[T], list[str]], most: int, note: str = "") -> list[str]:
    lines = [f"{title}: {len(items):,}{note}" if items else f"{title}: none"]
    if len(items) > most:
        lines.append(f"the last {most}; --all shows the rest")
    return lines + [line for item in items[-most:] for line in show(item)]


def _heading(receipt: Receipt) -> list[str]:
    info = receipt.episode
    lines = [
        f"Receipt for {'' if receipt.step is None else f'step {receipt.step} of '}episode {info.id}",
        f"space: {info.space}",
        f"task: {quoted(info.task)}",
        f"episode: began {when(info.started)}, steps 0 to {max(receipt.steps - 1, 0)}, {_outcome(info)}",
    ]
    if receipt.observation is not None:
        action = "none" if receipt.action is None else quoted(receipt.action, 300)
        lines += [f"saw: {quoted(receipt.observation, 300)}", f"action: {action}"]
    return lines


def _origins(readings: Sequence[Reading]) -> str:
    counts = Counter(each.entry.author.origin for each in readings)
    return f" ({', '.join(f'{counts[origin]:,} {origin}' for origin in ORIGINS if origin in counts)})"


def _reading(reading: Reading) -> list[str]:
    first, last = reading.first_step, reading.last_step
    return [f"{f'step {first}' if first == last else f'steps {first}-{last}'}: {entry_line(reading.entry)}"]


def _by(operation: Operation) -> str:
    return f"step {operation.step}, event {operation.position}, {operation.actor}:"


def _call(operation: Operation) -> str:
    paths = " to ".join(brief(path, 260) for path in (operation.path, operation.new_path) if path)
    return f"{_by(operation)} {brief(operation.name)} {paths}".rstrip()


def _search(search: Operation) -> list[str]:
    query = FORGOTTEN if search.query is None else quoted(search.query)
    where = f" in {brief(search.path, 260)}" if search.path else ""
    outcome = f"found {id_list(search.found)}" if search.found else "gave the agent nothing"
    return [f"{_by(search)} {query}{where} {outcome}"]


def _change(change: Operation, most: int) -> list[str]:
    lines = [f"  - {entry_line(entry)}" for entry in change.removed[:most]]
    if len(change.removed) > most:
        lines.append(f"  - and {len(change.removed) - most:,} more")
    return [_call(change), *lines, *(f"  + {entry_line(entry)}" for entry in change.written)]


def _refusal(refusal: Operation) -> list[str]:
    outcome = f"refused: {brief(refusal.error, 200)}" if refusal.error else "held for approval"
    return [f"{_call(refusal)} {outcome}"]


def model_line(use: ModelUse) -> str:
    adapter = f"adapter {use.adapter} ({use.adapter_version or 'version unknown'})" if use.adapter else "no adapter"
    calls = "" if use.role == "agent" else f", {counted(use.calls, 'call')}"  # the user's own agent makes its own
    return f"{use.role} model: {brief(use.model, 200)}, {adapter}{calls}"


def rule_lines(policy: Policy) -> Iterator[str]:
    for path, rule in policy.files.items():
        yield f"{path}: {_retention(rule)}"
    others = "other files" if policy.files else "every file"
    yield f"{others}: {_retention(policy.undeclared)}" + "; agents may not make one" * (not policy.new_files)
    writing = [origin for origin in ORIGINS if origin in policy.origins - policy.approval]
    yield f"origins that may write lasting memory: {', '.join(writing) or 'none'}"
    yield f"origins that wait for approval: {', '.join(o for o in ORIGINS if o in policy.approval) or 'none'}"
    yield f"may view: {_who(policy.viewers)}; may edit: {_who(policy.editors)}; may export: {_who(policy.exporters)}"


def _retention(rule: FileRule) -> str:
    parts = ["outlives the episode" if rule.lasting else "ends with the episode"]
    parts.append(f"entries expire after {rule.ttl:,g} s" if rule.ttl else "no expiry")
    sizes = {"entries": rule.max_entries, "characters": rule.max_chars}
    if caps := " and ".join(f"{size:,} {unit}" for unit, size in sizes.items() if size):
        parts.append(f"at most {caps}, then {'writes are refused' if rule.when_full == 'refuse' else 'the oldest go'}")
    if rule.writers is not None:
        parts.append(f"written by {_who(rule.writers)}")
    return ", ".join(parts)


def _who(actors: frozenset[str] | None) -> str:
    return "anyone" if actors is None else " or ".join(sorted(actors)) or "no one"
