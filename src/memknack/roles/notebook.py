"""One episode's memory under a scaffold: what the roles are shown, and what their calls do."""

import hashlib
import json
import time
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from memknack.episodes import Recorder, Step
from memknack.memory import OPERATIONS, Author, Entry, Outcome, Space
from memknack.models import Tool, ToolCall, Usage, estimated_tokens, frame
from memknack.roles.bank import BANK_FILE, Bank, Briefing
from memknack.roles.hooked import as_operations, as_text
from memknack.roles.loop import Conversation, text_tool
from memknack.scaffold import HookRaised, Hooks, Scaffold
from memknack.scaffold.spec import RoleName

READ_CHARS = 8000
INDEX_FILES = 100


class Notebook:
    """Each step goes: `observe`, the roles, `commit`."""

    def __init__(self, space: Space, scaffold: Scaffold, recorder: Recorder, task: str, seed: int) -> None:
        self.space = space
        self.scaffold = scaffold
        self.step = 0
        self.observation = ""
        self.reminder = ""  # the watcher's, for this step
        self.recorder = recorder
        self.task = task
        self._seed = seed
        self._actions: Mapping[str, str] = {}
        self._last_action: str | None = None
        self._invalid = False
        self._unchanged = 0
        self._tokens_before_step = 0
        self._entries: dict[str, list[Entry]] = {}
        self._past: deque[str] = deque(maxlen=scaffold.spec.window)
        self._briefing = Briefing(Bank(space, lambda: self.author("recall")), task, scaffold.spec.bank)
        self._tools: dict[str, tuple[Tool, ...]] = {
            role: tuple(map(self._tool, spec.operations)) for role, spec in scaffold.spec.roles.items()
        }
        recorder.allow({role: spec.operations for role, spec in scaffold.spec.roles.items()})
        uses_hooks = scaffold.hooks or scaffold.spec.operations
        self._hooks = Hooks(scaffold.texts["hooks.py"], seed) if uses_hooks else None

    def observe(self, observation: str, actions: Mapping[str, str] | None = None) -> None:
        self._unchanged = self._unchanged + 1 if self.step and observation == self.observation else 0
        self.observation, self._actions = observation, actions or {}
        if "sync" in self.scaffold.hooks:
            for name, arguments in as_operations("sync", self._call_hook("sync")):
                self.space.apply(name, arguments, Author("hook", "observed", self.recorder.id, self.step), READ_CHARS)

    def commit(self, action: str, invalid: bool = False, place: str | None = None, screen: bytes = b"") -> None:
        """Record the step, and move to the next."""
        self._record(self.observation, action, invalid, place, screen)
        if self._past.maxlen:
            outcome = f"Action: {_quoted(action)}{' (not valid)' if invalid else ''}"
            past = frame("past", f"{self.observation}\n{outcome}", step=self.step)
            self._past.append(f"{self.reminder}\n{past}" if self.reminder else past)
        self._last_action, self._invalid, self.reminder = action, invalid, ""
        self.step += 1

    def end(self, observation: str, place: str | None = None, screen: bytes = b"") -> None:
        """Record the last observation, on which no action is taken."""
        self._record(observation, None, False, place, screen)
        policy = self.space.policy
        if not all(rule.lasting for rule in (*policy.files.values(), policy.undeclared)):
            self.space.end_episode(Author("scaffold", episode=self.recorder.id, step=self.step))

    def drop_notes(self) -> None:
        for file in self.space.files():
            if file.entries and file.path not in (*self.scaffold.knowledge, BANK_FILE):
                ids = [entry.id for entry in self.space.entries(file.path)]
                self.space.remove(ids, author=Author("scaffold", episode=self.recorder.id, step=self.step))

    def count_recalled(self, text: str) -> None:
        """What an outside agent recalls goes into its prompt, so it counts as input."""
        self.recorder.usage += Usage(input_tokens=estimated_tokens(text))

    def author(self, actor: str) -> Author:
        return Author(actor, "agent", self.recorder.id, self.step)

    def tools(self, role: str) -> tuple[Tool, ...]:
        return self._tools[role]

    def conversation(self, role: RoleName) -> Conversation:
        prompt = self.scaffold.prompts[role]
        used = prompt.variables
        system, user = prompt.render(
            {
                "task": frame("task", self.task),
                "actions": _action_list(tuple(self._actions.items())) if "actions" in used else "",
                "observation": frame("observation", self.observation),
                "last_action": _quoted(self._last_action) if self._last_action else "",
                "invalid": self._invalid,
                "unchanged": self._unchanged,
                "noted": "noted" in used and self._is_noted(),
                "step": self.step,
                "index": self._index() if "index" in used else "",
                "pins": self._pins(role),
                "window": "\n\n".join(self._past) if "window" in used else "",
                "advice": self.advice() if role == "plan" else "",
                "reminder": self.reminder,
                "lessons": self._briefing.at(self.step, self.observation) if "lessons" in used else "",
            }
        )
        # The seed leaves out the turn and the scaffold, so that two scaffolds meet the same luck.
        digest = hashlib.blake2s(f"{self._seed} {self.step} {role}".encode(), digest_size=4).digest()
        seed, spec = int.from_bytes(digest) >> 1, self.scaffold.spec.roles[role]
        return Conversation(system, user, self.recorder, self.step, seed, line_tokens=spec.line_tokens)

    def read_pinned(self, path: str, chars: int) -> str:
        return frame("memory", self.space.apply("read", {"path": path}, self.author("pin"), chars).text, file=path)

    def window(self) -> list[str]:
        return list(self._past)

    def advice(self) -> str:
        text = as_text("advise", self._call_hook("advise")) if "advise" in self.scaffold.hooks else ""
        return text and frame("advice", text)

    def veto(self, action: str) -> str:
        return as_text("guard", self._call_hook("guard", action)) if "guard" in self.scaffold.hooks else ""

    def listed_form(self, action: str) -> str:
        """The action as the task lists it, if it differs only in case, spacing or a full stop."""
        if not self._actions or action in self._actions:
            return action
        wanted = " ".join(action.split()).casefold().removesuffix(".")
        matches = [listed for listed in self._actions if listed.casefold() == wanted]
        return matches[0] if len(matches) == 1 else action

    def perform(self, role: str, call: ToolCall) -> Outcome:
        if call.name in OPERATIONS:
            return self.space.apply(call.name, call.arguments, self.author(role), READ_CHARS)
        try:
            operations = self.expand(call.name, call.arguments)
        except HookRaised as error:  # most likely the model's arguments were not what the function expects
            return Outcome(f"{call.name} failed, so check its arguments. {error}", ok=False)
        outcomes = [self.space.apply(name, arguments, self.author(role), READ_CHARS) for name, arguments in operations]
        text = "\n".join(outcome.text for outcome in outcomes)[:READ_CHARS] or "Nothing to do."
        return Outcome(text, all(outcome.ok for outcome in outcomes))

    def expand(self, name: str, arguments: Mapping[str, object]) -> list[tuple[str, dict[str, Any]]]:
        """The basic operations that one of the scaffold's own stands for."""
        values = (str(arguments[parameter]) for parameter in self.scaffold.spec.operations[name].arguments)
        return as_operations(name, self._call_hook(name, *values))

    def close(self) -> None:
        if self._hooks:
            self._hooks.close()

    def _record(self, observation: str, action: str | None, invalid: bool, place: str | None, screen: bytes) -> None:
        chars = sum(file.chars for file in self.space.files() if file.path not in (*self.scaffold.knowledge, BANK_FILE))
        tokens = self.recorder.usage.input_tokens - self._tokens_before_step
        with self.space.store.transaction():
            position = self.space.position
            self.recorder.add_step(
                Step(self.step, observation, action, time.time(), position, invalid, place, tokens, chars), screen
            )
        self._tokens_before_step += tokens

    def _is_noted(self) -> bool:
        """Whether a note quotes the observation whole. The role is shown no note, so this is not logged as a read."""
        seen = " ".join(self.observation.split()).removesuffix(".")
        notes = (entry for file in self.space.files() for entry in self._entries_of(file.path))
        return any(seen in " ".join(entry.text.split()) for entry in notes)

    def _entries_of(self, path: str) -> list[Entry]:
        self._entries[path] = self.space.entries_again(path, self._entries.get(path, ()))
        return self._entries[path]

    def _pins(self, role: str) -> str:
        pins = [pin for pin in self.scaffold.spec.pins if role in pin.roles]
        filled = {file.path for file in self.space.files() if file.entries} if pins else set()
        return "\n\n".join(self.read_pinned(pin.file, pin.chars) for pin in pins if pin.file in filled)

    def _call_hook(self, name: str, *leading: object) -> object:
        assert self._hooks is not None
        step = {
            "number": self.step,
            "observation": self.observation,
            "last_action": self._last_action,
            "invalid": self._invalid,
            "unchanged": self._unchanged,
        }
        return self._hooks.call(name, step, *leading)

    def _tool(self, name: str) -> Tool:
        if basic := OPERATIONS.get(name):
            return Tool(name, basic.description, basic.parameters)
        own = self.scaffold.spec.operations[name]
        return text_tool(name, own.about, own.arguments)

    def _index(self) -> str:
        files, declared = self.space.files(), self.scaffold.spec.files
        lines = []
        for file in files[:INDEX_FILES]:
            about = declared[file.path].about if file.path in declared else ""
            size = "read-only" if file.path in self.scaffold.knowledge else f"{file.kind}, {file.entries} entries"
            lines.append(f"- {file.path} ({size}){about and ': '}{about}")
        if len(files) > INDEX_FILES:
            lines.append(f"and {len(files) - INDEX_FILES} more files")
        return "\n".join(lines)


@lru_cache(maxsize=32)
def _action_list(actions: tuple[tuple[str, str], ...]) -> str:
    lines = (f"{name}: {about}" if about else name for name, about in actions)
    return frame("actions", "\n".join(lines)) if actions else ""


def _quoted(action: str) -> str:
    """An action may be any text of the model's, so it is kept to one line that cannot pass for a frame."""
    return json.dumps(action[:500], ensure_ascii=False).replace("<", "\\u003c")
