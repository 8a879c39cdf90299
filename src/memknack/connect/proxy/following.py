"""Tells conversations apart, gives each one's news to the watcher, and decides what a request is to carry."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memknack.connect._failures import log_failure
from memknack.connect.live import Conversation, Conversations, episode_id
from memknack.connect.proxy.apis import CHAT, RESPONSES, Api, Item
from memknack.connect.proxy.body import Body
from memknack.connect.proxy.history import History, Marks, digest
from memknack.connect.proxy.ledger import Exchange, Insertion, Ledger
from memknack.episodes.transcripts import Turn
from memknack.episodes.transcripts.fields import as_dict, as_name, as_text
from memknack.episodes.transcripts.joining import Fragment, Part, join
from memknack.episodes.transcripts.messages import message_parts, tokens
from memknack.episodes.transcripts.turns import ignore
from memknack.memory import NotFound, StoreError

_MOST_UNWRITTEN = 1000


@dataclass(frozen=True, slots=True)
class Names:
    """What the request says of itself, which may be nothing but its space."""

    space: str
    conversation: str = ""
    session: str = ""  # one trial, of any number of conversations
    agent: str = ""  # the session's conversation that this is, if its history does not tell
    token: str | None = None  # the name of the one that it came with


@dataclass(slots=True)
class Plan:
    history: History
    changes: dict[int, Sequence[Item]] = field(default_factory=dict)
    talk: Conversation | None = None
    exchange: Exchange | None = None  # None if the ledger has no row for this request


@dataclass(frozen=True, slots=True)
class _Place:
    """Where a request belongs. `known` is the exchange that it repeats, and `covered` the last item of the parent's."""

    episode: str
    known: Exchange | None = None
    parent: Exchange | None = None
    covered: int = -1
    seen: int | None = None  # the last item that the watcher has had, if the ledger missed that request


class Follower:
    """With `transient`, a reminder is shown once where the API allows it."""

    def __init__(self, conversations: Conversations, host: str, transient: bool = False) -> None:
        self._conversations, self._host, self._transient = conversations, host, transient
        self._ledger = Ledger(conversations.store.path, conversations.may_write)
        self._deciding: dict[str, asyncio.Event] = {}  # by episode
        self._under_way: Counter[int] = Counter()  # by exchange
        self._unwritten: dict[bytes, str] = {}  # the episodes of requests that the ledger could not take, by point

    async def plan(self, api: Api, body: Body, names: Names, is_step: bool = True) -> Plan | None:
        """Never raises. A request that is no step gets only the earlier reminders. Call `release` after the answer."""
        if is_step:
            try:
                return await self._step(api, body, names)
            except Exception as error:
                self._conversations.fail(error, "a request goes on with its earlier reminders only")
        try:
            await self._ledger.wait_if_away()
            return self._replay(api, body, names)
        except Exception as error:
            self._conversations.fail(error, "a request goes on as it came, since its earlier reminders cannot be found")
            return None

    async def answered(self, plan: Plan, response: Item, whole: bool) -> None:
        """Never raises. It notes what tells this reply from others, or a part of one, which a client may keep."""
        history, exchange = plan.history, plan.exchange
        try:
            reply = history.api.replied(response)
            marks = history.marks(reply)
            if reply_id := as_name(response.get("id")):
                marks = marks.with_mark(history.mark_of_id(reply_id))
            await self._note_reply(plan, marks, whole, history.api.waits(reply))
            if whole and plan.talk and not (exchange and exchange.continued):
                plan.talk.replied(_as_turn(response, reply))
        except Exception as error:
            self._conversations.fail(error, "a reply was passed on but could not be recorded")

    async def expect_no_reply(self, plan: Plan) -> None:
        """For a host that may not see it. Or a later run that opens alike would be taken for a retry of this one."""
        await self._note_reply(plan, Marks(), answered=True, waits=False)

    def release(self, plan: Plan) -> None:
        if plan.exchange:
            self._under_way -= Counter([plan.exchange.id])

    def episode_of(self, history: History) -> str | None:
        found = self._ledger.parent_of(history, None, of_all=True)
        return found[0].episode if found else None

    def close(self) -> None:
        self._ledger.close()

    async def _note_reply(self, plan: Plan, marks: Marks, answered: bool, waits: bool) -> None:
        try:
            if plan.exchange:
                await self._ledger.note_reply(plan.exchange, marks, answered, waits)
        except StoreError as error:
            self._conversations.fail(error, "a reply is missing from the ledger")

    def _replay(self, api: Api, body: Body, names: Names) -> Plan:
        """The earlier reminders, and nothing new. It writes nothing."""
        history = History(api, body.items, names.space, api.follows(body.fields), body.memo)
        found = self._ledger.parent_of(history, None, of_all=True)
        return Plan(history, self._changes(history, self._ledger.insertions(found[0]) if found else [], own=False))

    async def _step(self, api: Api, body: Body, names: Names) -> Plan:
        held, kept_as = api.follows(body.fields), api.kept_as(body.fields)
        name = names.conversation or kept_as
        named = episode_id(names.space, name) if name else None
        before = self._ledger.latest(names.space, named, answered=True) if named and kept_as else None
        after = f"{kept_as} {before and before.id}" if kept_as else held
        history = History(api, body.items, names.space, after, body.memo)
        if not history.points:
            return Plan(history)
        before = self._ledger.marked(history.mark_of_id(held)) if held else before
        while busy := self._deciding.get((place := self._place(history, names, named, before)).episode):
            await busy.wait()
        place = self._after_unwritten(history, place, named)

        kin = place.parent.episode if place.parent else episode_id(names.space, names.session or name or place.episode)
        labels = {"api": api.name, "model": as_name(body.fields.get("model"))[:100]}
        talk = Conversation(self._conversations, names.space, place.episode, self._host, kin, labels, names.token)
        exchange = place.known
        if exchange is None:
            done = self._deciding[place.episode] = asyncio.Event()
            try:
                exchange = await self._decide(history, body, talk, place, is_held=bool(held or kept_as))
            finally:
                del self._deciding[place.episode]
                done.set()
        insertions = self._ledger.insertions(last) if (last := exchange or place.parent) else []
        plan = Plan(history, self._changes(history, insertions, own=exchange is not None), talk, exchange)
        if exchange:
            self._under_way[exchange.id] += 1
        return plan

    def _place(self, history: History, names: Names, named: str | None, before: Exchange | None) -> _Place:
        """`before` is the parent, if the provider holds the history."""
        ledger = self._ledger
        agent = episode_id(names.space, names.agent) if names.agent else None
        if history.ends_in_a_reply:  # a paused turn, or one that the client has begun for the model
            found = ledger.parent_of(history, named or agent, of_all=True)
            if found and found[1] == history.points[-1].index and named in (None, found[0].episode):
                return _Place(found[0].episode, known=found[0])
        same = [exchange for exchange in ledger.at(history.points[-1]) if named in (None, exchange.episode)]
        found = (before, -1) if before else ledger.parent_of(history, named or agent, of_all=False)
        parent, covered = found or (None, -1)
        if agent and not parent:
            same = [exchange for exchange in same if exchange.episode == agent]

        if failed := [each for each in same if not (each.answered or each.continued or self._under_way[each.id])]:
            return _Place(failed[0].episode, known=failed[0])
        # Trials of one task open alike, so an opening that was answered begins a new conversation when it comes again.
        is_repeat = parent.continued if parent else named or agent or history.has_calls
        if same and (is_repeat or named):
            known = next((exchange for exchange in same if parent and exchange.parent == parent.id), same[0])
            return _Place(known.episode, known=known)
        if parent and not named and (not parent.continued or parent.episode == agent):
            return _Place(parent.episode, None, parent, covered)
        return _Place(named or agent or uuid.uuid4().hex[:12], None, parent, covered)

    def _after_unwritten(self, history: History, place: _Place, named: str | None) -> _Place:
        for point in reversed(history.points) if self._unwritten and not place.known else ():
            if point.index > place.covered and (episode := self._unwritten.pop(point.digest, None)):
                return replace(place, episode=episode, seen=point.index) if named in (None, episode) else place
        return place

    async def _decide(
        self, history: History, body: Body, talk: Conversation, place: _Place, is_held: bool
    ) -> Exchange | None:
        api, parent, tip = history.api, place.parent, history.points[-1]
        latest = parent if parent and parent.episode == talk.episode else self._ledger.latest(talk.space, talk.episode)
        if place.seen is not None:
            start, instructions = place.seen + 1, ""
        elif latest is None:
            start, instructions = 0, as_text(api.instructions(body.fields))
        else:
            start, instructions = 0 if is_held else _start_of_news(history, place), ""
        parts: list[Part] = [Turn("system", instructions)] if instructions else []
        parts += (part for item in history.items[start : tip.index + 1] for part in message_parts(item, ignore))
        if is_held:
            waits = bool(parent and parent.waits)
            compacted = False
        else:
            waits = api.waits(history.items)
            compacted = latest is not None and (parent is None or 2 * len(history.items) <= latest.length)
        speak = api.takes_text_after(history.items[tip.index]) and not (waits or history.ends_in_a_reply)
        token = digest(tip.digest.hex(), parent and parent.id).hex()
        reminder = await talk.aobserve(parts, speak=speak, compacted=compacted, token=token)
        try:
            if reminder is None:
                return await self._ledger.add(history, talk.episode, parent)
            lessons = [int(key[1:]) for key in reminder.cites if key[0] == "l" and key[1:].isdecimal()]
            transient = self._transient and api is not RESPONSES
            return await self._ledger.add(history, talk.episode, parent, reminder.text, lessons, transient)
        except StoreError as error:  # what could not be put back later must not go in now
            self._conversations.fail(
                error, "a request goes on with no new reminder, since the ledger cannot be written"
            )
            if len(self._unwritten) < _MOST_UNWRITTEN:
                self._unwritten[tip.digest] = talk.episode
            return None

    def _changes(self, history: History, insertions: list[Insertion], own: bool) -> dict[int, Sequence[Item]]:
        """A reminder whose prefix the client has since rewritten has no place, and nothing depends on it any more."""
        api, changes = history.api, dict[int, Sequence[Item]]()
        places = {point.digest: point.index for point in history.points} if insertions else {}
        for insertion in insertions:
            if (index := places.get(insertion.point)) is None:
                continue
            if not insertion.text:
                log_failure("the provider may refuse a request's thinking", NotFound("a reminder in it was forgotten"))
            elif not (insertion.transient and api is CHAT) or (own and index == history.points[-1].index):
                changes[index] = api.with_text(history.items[index], insertion.text, insertion.transient)
        return changes


def _start_of_news(history: History, place: _Place) -> int:
    """In a conversation of which something is recorded."""
    parent = place.parent
    if parent and parent.episode == place.episode and not parent.continued:
        return place.covered + 1
    # It was rewound or compacted, and only its end is new. A reply that has been followed is recorded already.
    replies = [index for index, side in enumerate(history.sides[: history.points[-1].index]) if side == "reply"]
    if not replies:
        return history.points[0].index
    follows = history.last_reply_follows()
    return follows + 1 if parent is None and follows is not None else replies[-1] + 1


def _as_turn(response: Item, reply: Sequence[Item]) -> Turn:
    """One turn, however many items the API has made of it."""
    opening = Turn("agent", "", (), None, "", as_name(response.get("model")), *tokens(as_dict(response.get("usage"))))
    parts = [part for item in reply for part in message_parts(item, ignore)]
    said = (part.turn if isinstance(part, Fragment) else part for part in parts)
    return next(join(Fragment(turn) for turn in (opening, *said) if isinstance(turn, Turn) and turn.source == "agent"))
