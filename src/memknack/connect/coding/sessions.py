"""Turns a client's events into watched conversations, one for each session and subagent, and makes the replies."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from memknack.connect._failures import log_failure
from memknack.connect.coding.events import TAKES_CONTEXT, UNNAMED, Event, NotUnderstood, read_event
from memknack.connect.coding.notes import Shown, notes_to_show, reply
from memknack.connect.coding.project import space_of
from memknack.connect.coding.recall import Recall
from memknack.connect.coding.tally import Tally
from memknack.connect.live import Conversation, Conversations, Learner
from memknack.episodes.transcripts import Call, Turn
from memknack.episodes.transcripts.claude_code import attributed
from memknack.errors import MemknackError
from memknack.memory import redact

_MOST_HELD = 256


@dataclass
class _Agent:
    talk: Conversation
    has_begun: bool  # its episode. One that never works or is told anything leaves none.
    notes_due: bool
    has_worked: bool  # until then the watcher could only repeat the lessons that were just shown
    recall: Recall = field(default_factory=Recall)
    prompt: str = ""  # the latest, until memory has been searched for it
    shown_by_hook: Shown = field(default_factory=dict)
    failures: dict[str, Call] = field(default_factory=dict)  # until their batch comes
    compaction_told: bool = False
    unsent: dict[str, str] = field(default_factory=dict)  # what a hook did not wait for
    forgets: object = None
    token: str = ""  # of the latest event


@dataclass(frozen=True, slots=True)
class Taken:
    """An event that can be answered."""

    name: str
    agent: _Agent


class Sessions:
    """For one thread at a time. All its sessions are in `space`, or without one, each in its project's."""

    def __init__(
        self,
        conversations: Conversations,
        client: str,
        learner: Learner | None,
        space: str | None = None,
        token_name: str | None = None,
    ) -> None:
        self.tally = Tally(conversations.store, client)
        self._conversations, self._store = conversations, conversations.store
        self._client, self._learner = client, learner
        self._space, self._token_name = space, token_name
        self._agents: dict[tuple[str, str], _Agent] = {}  # the least lately heard from first

    def take(self, content: bytes) -> Taken | None:
        """From the inbox. A failure is counted for `memknack status`, and never reaches the agent."""
        event = None
        try:
            return self.accept(event := read_event(content))
        except NotUnderstood as refusal:
            self.tally.add(refusal.folder and space_of(refusal.folder), refusal.name, str(refusal))
        except Exception as error:
            self.fail(space_of(event.folder) if event else "", event.name if event else UNNAMED, error)
        return None

    def accept(self, event: Event) -> Taken | None:
        agent = self._agent(event)
        self._apply(event, agent)
        self.tally.add(agent.talk.space, event.name, answered=bool(event.shown))
        self._count_failure(agent.talk.space)
        return Taken(event.name, agent) if event.name in TAKES_CONTEXT else None

    def answer(self, taken: Taken) -> tuple[bytes, Callable[[], None]]:
        """The reply, and what to call if it does not arrive, so that the next one carries it."""
        agent, talk = taken.agent, taken.agent.talk
        forgets = self._store.execute("SELECT forgot FROM spaces WHERE name = ?", (talk.space,))
        parts, agent.unsent = agent.unsent, {}
        if parts and forgets != agent.forgets:
            agent.notes_due, parts = agent.notes_due or "notes" in parts, {}
        if agent.notes_due and (agent.has_begun or notes_to_show(self._store.execute, talk.space)[0]):
            parts["notes"], agent.has_begun = talk.show(agent.recall.notes), True
        if agent.prompt and (matches := talk.show(partial(agent.recall.matches, agent.prompt))):
            parts["matches"] = matches
        if agent.has_worked and (reminder := talk.observe([], token=agent.token)):
            parts["reminder"] = reminder.text
        agent.notes_due, agent.prompt, agent.forgets = False, "", forgets
        self._count_failure(talk.space)
        if not (context := "\n\n".join(filter(None, parts.values()))):
            return b"", lambda: None
        self.tally.add(talk.space, taken.name, count=0, answered=1)

        def keep() -> None:
            agent.unsent = parts | agent.unsent
            self.tally.add(talk.space, taken.name, count=0, answered=-1)

        return reply(taken.name, context), keep

    def fail(self, space: str, what: str, error: Exception) -> None:
        """Only the start of a message is kept, since the rest may quote text that is later forgotten."""
        log_failure(what, error)
        is_ours = isinstance(error, MemknackError)
        self.tally.add(space, what, redact(str(error).partition(": ")[0])[:200] if is_ours else type(error).__name__)

    def _count_failure(self, space: str) -> None:
        """Not in a server, where it may be any space's."""
        if not self._space and (failure := self._conversations.failure):
            self._conversations.failure = None
            self.fail(space, "watcher", failure)

    def _agent(self, event: Event) -> _Agent:
        if (agent := self._agents.pop((event.session, event.agent), None)) is None:
            talk = self._conversations.get(
                "/".join(filter(None, (event.session, event.agent))),
                space=self._space or space_of(event.folder),
                host=self._client,
                family=event.session,
                token_name=self._token_name,
            )
            has_begun = bool(self._store.execute("SELECT 1 FROM episodes WHERE id = ?", (talk.episode,)))
            # The notes are due at any first event, since the hooks may have come on in the middle of a session.
            agent = _Agent(talk, has_begun, notes_due=not has_begun, has_worked=has_begun)
        self._agents[event.session, event.agent] = agent
        if len(self._agents) > _MOST_HELD:
            del self._agents[next(iter(self._agents))]
        return agent

    def _apply(self, event: Event, agent: _Agent) -> None:
        if event.name == "PostToolUseFailure":
            agent.failures[event.calls[0].id or str(len(agent.failures))] = event.calls[0]
            return
        calls = tuple(replace(c, failed=True) if agent.failures.pop(c.id, None) else c for c in event.calls)
        turns = [Turn("agent", "", (call,), model=event.model) for call in agent.failures.values()]
        agent.failures = {}
        if calls:
            turns.append(Turn("agent", "", calls, model=event.model))
        elif event.name == "UserPromptSubmit":
            turns.append(turn := attributed(Turn("user", event.text), {}))
            agent.prompt = event.text if turn.source == "user" else agent.prompt
        elif event.text and agent.has_begun:
            turns.append(Turn("agent", event.text, model=event.model))
        compacted = self._note_start(event, agent) and agent.has_begun
        if turns or compacted:
            if shown := agent.shown_by_hook:
                agent.talk.show(partial(agent.recall.shown_by_hook, shown))
            agent.token = _token(calls)
            agent.talk.observe(turns, speak=False, compacted=compacted, token=agent.token)
            agent.has_begun, agent.shown_by_hook = True, {}
            agent.has_worked |= compacted or turns[-1].source == "agent"
        if event.name in ("SessionEnd", "SubagentStop"):
            self._end(event)

    def _note_start(self, event: Event, agent: _Agent) -> bool:
        """Returns whether the agent has just lost its earlier turns. Codex tells of that twice."""
        if event.name not in ("SessionStart", "SubagentStart", "PostCompact"):
            return False
        was_told = agent.compaction_told and event.source == "compact"
        agent.compaction_told = event.name == "PostCompact"
        if not was_told:
            agent.recall, agent.notes_due, agent.unsent = Recall(), True, {}
        if event.shown:  # the notes stay due, since the last session's lessons may have been written since
            agent.shown_by_hook = event.shown
        return not was_told and (event.source == "compact" or event.name == "PostCompact")

    def _end(self, event: Event) -> None:
        """A session's end is that of its subagents too."""
        for key in [key for key in self._agents if key[0] == event.session and event.agent in ("", key[1])]:
            agent = self._agents.pop(key)
            if agent.has_begun:
                agent.talk.end().result()
        if self._learner:
            self._learner.wake()


def _token(calls: tuple[Call, ...]) -> str:
    """An event comes twice if it has two hooks, or if a listener died before it had removed the file."""
    ids = [call.id for call in calls]
    return hashlib.sha256(ascii(ids).encode()).hexdigest()[:32] if ids and all(ids) else ""
