"""A model whose replies are valid calls with a few mutations."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

from fuzz_mutations import mutate_text, mutate_tree

from memknack.models import Message, Reply, Request, Tool, ToolCall, Usage, parse_calls

Call = tuple[str, dict[str, Any]]

OPERATION_CALLS: list[Call] = [
    ("create", {"path": "places.md", "kind": "table"}),
    ("upsert", {"path": "places.md", "key": "3,4", "text": "door to the east"}),
    ("append", {"path": "log.md", "text": "port 8080 is taken\nuse 8081"}),
    ("write", {"path": "goal.md", "text": "ship it"}),
    ("insert", {"path": "goal.md", "after": 1, "text": "test it"}),
    ("replace", {"path": "goal.md", "old": "ship", "new": "sell"}),
    ("read", {"path": "places.md", "key": "3,4"}),
    ("read", {"path": "log.md", "start": 1}),
    ("search", {"query": 'which "port" OR door', "limit": 3}),
    ("tail", {"path": "log.md", "limit": 2}),
    ("count", {"path": "log.md"}),
    ("rename", {"path": "log.md", "new_path": "old/log.md"}),
    ("delete", {"path": "places.md", "key": "3,4"}),
    ("list", {}),
]
_LESSON = {"kind": "workflow", "name": "Add a {A}", "summary": "Migrate.", "details": ["No edits"], "steps": ["ls {A}"]}
ROLE_CALLS: list[Call] = [
    ("act", {"action": "north"}),
    ("add_lesson", _LESSON),
    ("add_lesson", {"kind": "pitfall", "name": "pytest fails: no such column", "summary": "Number the migration."}),
    ("search", {"query": "column"}),
    ("read", {"lessons": [1, 2]}),
    ("open_episode", {"lesson": 1, "number": 1}),
    ("synthesize", {"sources": [1, 2], **_LESSON}),
    ("finish", {"keep": [1]}),
    ("save_requirement", {"quote": "Never edit db/schema.sql"}),
    ("save_fact", {"text": "Migrations are numbered", "step": 1}),
    ("save_attempt", {"action": "pytest -q", "outcome": "no such column", "failed": True, "step": 3}),
    ("delete", {"key": "k1"}),
    ("set_status", {"text": "The tests fail."}),
    ("remind", {"text": "Migrations are numbered.", "cites": "k1 a1", "why": "out of view"}),
    ("stay_silent", {"why": "all is well"}),
    ("done", {}),
]
_SPELLINGS: list[Callable[[str, dict[str, Any]], str]] = [
    lambda name, given: f"{name}({', '.join(f'{key}={json.dumps(value)}' for key, value in given.items())})",
    lambda name, given: f"I'll do this:\n- {name.title()}({', '.join(map(repr, given.values()))})",
    lambda name, given: f"```\n{name}({', '.join(map(str, given.values()))})\n```",
    lambda name, given: "{}({})".format(name, ", ".join(f'r"""{value}"""' for value in given.values())),
    lambda name, given: f"<tool_call>{json.dumps({'name': name, 'arguments': given})}</tool_call>",
    lambda name, given: f"<think>not {name}(x)</think>\n{name} {' '.join(map(str, given.values()))}",
]


class Replies:
    """Half the time it has tool calling, so that its arguments skip the parser and may be of any type."""

    name = "fuzz"

    def __init__(self, dice: Random, folder: Path, calls: Sequence[Call], also_parsed: Sequence[Tool] = ()) -> None:
        self.native_tools = dice.random() < 0.5
        self._dice, self._kept, self._calls, self._also_parsed = dice, folder / "replies.jsonl", calls, also_parsed

    async def complete(self, request: Request) -> Reply:
        listed = re.findall(r"(?m)^(\w+)\(", request.messages[0].text)
        names = [tool.name for tool in request.tools] or listed
        offered = [call for call in self._calls if call[0] in names]
        for _ in range(10 if self._also_parsed else 0):  # parsing is far cheaper than running, so it gets more replies
            parse_calls(self._text(offered), self._also_parsed)
        if not self.native_tools:
            return Reply(Message("assistant", self._text(offered)), Usage(1))
        calls = self._keep(self._mutated(offered))
        return Reply(Message("assistant", "", tuple(ToolCall(*call) for call in calls)), Usage(1))

    def _mutated(self, offered: Sequence[Call]) -> list[Call]:
        dice, calls = self._dice, []
        for name, arguments in dice.choices(offered, k=dice.randint(1, 8)):
            given = mutate_tree(arguments, dice, [call[1] for call in offered]) if dice.random() < 0.4 else arguments
            calls.append((name, given if isinstance(given, dict) else {next(iter(arguments), "path"): given}))
        return calls

    def _text(self, offered: Sequence[Call]) -> str:
        dice = self._dice
        text = dice.choice(("\n", "\n", "; ")).join(dice.choice(_SPELLINGS)(*call) for call in self._mutated(offered))
        for _ in range(dice.randint(0, 3)):
            text = mutate_text(text, dice)
        return self._keep(text)

    def _keep(self, reply: Any) -> Any:
        with self._kept.open("a", encoding="utf-8") as file:
            print(json.dumps(reply), file=file)
        return reply

    async def close(self) -> None: ...
