"""Receipts: what the memory did for an action or an episode, and which actions followed the reading of an entry."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from memknack.episodes import EpisodeInfo, EpisodeReader, find_episode, list_episodes
from memknack.episodes.adapters import split_model
from memknack.episodes.records import Setting
from memknack.memory import OPERATIONS, Author, Entry, Event, Policy, Space
from memknack.memory.space import USER

FORMAT = 1
_ON_FILES = ("create", "delete", "rename")  # changes that may touch no entry


@dataclass(frozen=True, slots=True)
class Reading:
    entry: Entry
    times: int
    first_step: int
    last_step: int


@dataclass(frozen=True, slots=True)
class Operation:
    """A search, a change, or an attempt at one."""

    position: int
    step: int
    actor: str
    name: str
    path: str | None  # this and the next two are None where they do not apply, and once forgotten
    new_path: str | None
    query: str | None
    found: tuple[int, ...]  # the ids of the entries that it returned
    written: tuple[Entry, ...]
    removed: tuple[Entry, ...]  # overwritten, deleted, or dropped by a cap
    error: str | None
    held: bool  # put up for approval


@dataclass(frozen=True, slots=True)
class ModelUse:
    role: str
    model: str
    adapter: str | None
    adapter_version: str | None
    calls: int


@dataclass(frozen=True, slots=True)
class Receipt:
    """For one action, `read` reaches back to the episode's start, and the other lists hold only its own step."""

    format: int
    episode: EpisodeInfo
    steps: int
    step: int | None  # this and the next two are None for a whole episode
    observation: str | None
    action: str | None
    read: tuple[Reading, ...]
    searches: tuple[Operation, ...]
    changes: tuple[Operation, ...]
    refused: tuple[Operation, ...]  # or held for approval
    unattributed: int  # operations on the space meanwhile that belong to no episode
    models: tuple[ModelUse, ...]
    operations: Mapping[str, Sequence[str]]  # those allowed, by role
    rules: Policy
    outlives_episode: bool  # whether any file does; `rules` says which


@dataclass(frozen=True, slots=True)
class LaterAction:
    episode: str
    step: int
    action: str
    read_at: int  # the latest step, up to this one, at which the entry was read


def receipt(space: Space, episode: str | None = None, step: int | None = None, author: Author = USER) -> Receipt:
    space.require("read", author)
    reader = EpisodeReader(space.store, find_episode(space, episode))
    info, setting, policy = reader.info, reader.setting(), reader.policy
    own = None if step is None else reader.step(step)
    start = reader.step(step - 1).log_position if step else setting.log_position

    times: Counter[int] = Counter()
    first_steps: dict[int, int] = {}
    last_steps: dict[int, int] = {}
    notable: list[Event] = []
    unattributed, seen = 0, setting.log_position
    for event in space.events(after=setting.log_position, until=own.log_position if own else None):
        if event.author.episode == info.id:
            at = event.author.step or 0
            times.update(event.read)
            if len(times) > len(first_steps):
                first_steps.update((id, at) for id in event.read if id not in first_steps)
            last_steps.update(dict.fromkeys(event.read, at))
            if step in (None, at) and _is_notable(event):
                notable.append(event)
        elif info.ended is not None and event.time > info.ended and own is None:
            break
        elif event.author.episode is None and event.author.actor != "store" and event.position > start:
            unattributed += 1
        seen = event.position
    if any(event.held for event in notable):  # one that is approved is made in its writer's name, however late
        later = space.events(info.id, after=seen)
        notable += (event for event in later if step in (None, event.author.step or 0) and _is_notable(event))

    entries = space.lookup(chain(times, *((*event.added, *event.removed) for event in notable)))
    operations = [_operation(event, entries) for event in notable]
    return Receipt(
        format=FORMAT,
        episode=info,
        steps=reader.step_count,
        step=step,
        observation=own.observation if own else None,
        action=own.action if own else None,
        read=tuple(Reading(entries[id], times[id], first_steps[id], last_steps[id]) for id in times),
        searches=tuple(each for each in operations if each.name == "search" and not each.error),
        changes=tuple(each for each in operations if each.written or each.removed or _changes_files(each)),
        refused=tuple(each for each in operations if each.error or each.held),
        unattributed=unattributed,
        models=_models(info, setting, reader.calls() if step is None else reader.calls(step, step)),
        operations=_allowed(info, setting, policy),
        rules=policy,
        outlives_episode=any(rule.lasting for rule in (*policy.files.values(), policy.undeclared)),
    )


def actions_after(space: Space, entry_id: int, author: Author = USER) -> list[LaterAction]:
    """In each episode that read the entry, every action from the first reading on."""
    space.require("read", author)
    readings: dict[str | None, set[int]] = defaultdict(set)
    for event in space.events(after=space.entry(entry_id).added):
        if entry_id in event.read:
            readings[event.author.episode].add(event.author.step or 0)
    actions = []
    for episode in filter(readings.__contains__, list_episodes(space.store, space.name)):
        read_at = min(steps := readings[episode])
        for step in EpisodeReader(space.store, episode).steps(read_at):
            read_at = step.number if step.number in steps else read_at
            if step.action is not None:
                actions.append(LaterAction(episode, step.number, step.action, read_at))
    return actions


def _is_notable(event: Event) -> bool:
    return bool(event.added or event.removed or event.error or event.held or event.operation in ("search", *_ON_FILES))


def _changes_files(operation: Operation) -> bool:
    return operation.name in _ON_FILES and not (operation.error or operation.held)


def _operation(event: Event, entries: Mapping[int, Entry]) -> Operation:
    def found(ids: Iterable[int]) -> tuple[Entry, ...]:
        return tuple(entries[id] for id in ids)

    def text(argument: str) -> str | None:
        return value if isinstance(value := event.arguments.get(argument), str) else None

    return Operation(
        position=event.position,
        step=event.author.step or 0,
        actor=event.author.actor,
        name=event.operation,
        path=text("path"),
        new_path=text("new_path"),
        query=text("query"),
        found=event.read,
        written=found(event.added),
        removed=found(event.removed),
        error=event.error,
        held=event.held,
    )


def _models(info: EpisodeInfo, setting: Setting, calls: Mapping[tuple[str, str], int]) -> tuple[ModelUse, ...]:
    return tuple(
        ModelUse(role, *split_model(model), setting.adapters.get(model), count)
        for (role, model), count in {**dict.fromkeys(info.models.items(), 0), **calls}.items()
    )


def _allowed(info: EpisodeInfo, setting: Setting, policy: Policy) -> dict[str, Sequence[str]]:
    """A role with no model never ran. Where no model plans, the user's own agent acts, and only the rules bind it."""
    offered = {role: names for role, names in setting.operations.items() if role in info.models}
    if "plan" not in info.models:
        offered["agent"] = tuple(OPERATIONS)

    def may(role: str, name: str) -> bool:
        if name not in OPERATIONS:  # the scaffold's own, whose parts are each checked as they run
            return True
        actors = policy.editors if OPERATIONS[name].writes else policy.viewers
        return actors is None or role in actors

    return {role: tuple(name for name in names if may(role, name)) for role, names in offered.items()}
