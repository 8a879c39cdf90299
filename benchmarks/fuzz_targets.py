"""What fuzz.py tries. Each target makes one case in a folder, runs it, and says whether any of it was accepted."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from typing import Any

from fuzz_mutations import mutate_bytes, mutate_text, mutate_tree
from ruamel.yaml import YAML

from memknack.episodes import Recorder
from memknack.episodes.transcripts import import_paths
from memknack.episodes.transcripts.exporting import export_episodes
from memknack.errors import MemknackError
from memknack.learn.smoke import Sample, smoke_run
from memknack.memory import OPERATIONS, Store
from memknack.models import Message, Reply, Request, Usage, parse_calls
from memknack.roles import Notebook, keep_notes
from memknack.scaffold import BUILT_IN, Scaffold, load_scaffold
from memknack.tasks import load_suite

_CALLS: list[dict[str, Any]] = [
    {"name": name, "arguments": arguments}
    for name, arguments in [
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
]
_SPELLINGS: list[Callable[[str, dict[str, Any]], str]] = [
    lambda name, given: f"{name}({', '.join(f'{key}={json.dumps(value)}' for key, value in given.items())})",
    lambda name, given: f"I'll do this:\n- {name.title()}({', '.join(map(repr, given.values()))})",
    lambda name, given: f"```\n{name}({', '.join(map(str, given.values()))})\n```",
    lambda name, given: "{}({})".format(name, ", ".join(f'r"""{value}"""' for value in given.values())),
    lambda name, given: f"<tool_call>{json.dumps({'name': name, 'arguments': given})}</tool_call>",
    lambda name, given: f"<think>not {name}(x)</think>\n{name} {' '.join(map(str, given.values()))}",
]
_EVERY_OPERATION = Scaffold(
    {
        "scaffold.yaml": f"format: 1\nroles: {{log: {{operations: [{', '.join(OPERATIONS)}], turns: 10}}}}",
        "prompts/log.md": "{{ index }} {{ observation }}",
    }
)
_TRANSCRIPTS = [
    json.loads(line) for line in Path(__file__).with_name("fuzz_transcripts.jsonl").read_bytes().splitlines()
]
_SCAFFOLDS = [load_scaffold(name).texts for name in BUILT_IN]
_SETTINGS = [YAML(typ="safe").load(texts["scaffold.yaml"]) for texts in _SCAFFOLDS]
_STEPS = Sample("Find the key.", [("You are at (3, 4).", "north"), ("Error: no way north", "east")])


class _Replies:
    """A model with no tool calling, whose replies are mutated calls."""

    name, native_tools = "fuzz", False

    def __init__(self, dice: Random, folder: Path) -> None:
        self._dice, self._kept = dice, folder / "replies.jsonl"

    async def complete(self, request: Request) -> Reply:
        for _ in range(10):  # parsing is far cheaper than running, so it gets more replies
            parse_calls(self._reply(), request.tools)
        return Reply(Message("assistant", self._reply()), Usage(1))

    def _reply(self) -> str:
        dice, lines = self._dice, []
        for call in dice.sample(_CALLS, 5):
            given = mutate_tree(call["arguments"], dice, _CALLS) if dice.random() < 0.4 else call["arguments"]
            lines.append(dice.choice(_SPELLINGS)(call["name"], given if isinstance(given, dict) else {"path": given}))
        text = dice.choice(("\n", "\n", "; ")).join(lines)
        for _ in range(dice.randint(0, 3)):
            text = mutate_text(text, dice)
        with self._kept.open("a", encoding="utf-8") as file:
            print(json.dumps(text), file=file)
        return text

    async def close(self) -> None: ...


@contextmanager
def _never_refused() -> Iterator[None]:
    try:
        yield
    except MemknackError as error:
        raise AssertionError(f"even a clear error is a fault here: {error}") from error


def operations(dice: Random, folder: Path) -> bool:
    """Up to 110 replies are parsed, and 10 run, recorded and shown back. The store must then still verify."""
    with _never_refused(), Store(folder / "memory.db", durable=False) as store:
        space = store.space("default", _EVERY_OPERATION.policy)
        with closing(Notebook(space, _EVERY_OPERATION, Recorder(space, "fuzz"), "fuzz", 0)) as notebook:
            notebook.observe("A room.")
            asyncio.run(keep_notes(notebook, _Replies(dice, folder)))
            notebook.commit("wait")
        store.verify()
        return bool(space.files())


def transcripts(dice: Random, folder: Path) -> bool:
    """A bad file is only ever skipped, and what is imported must also export. Replay reads it in its own way."""
    sample = dice.choice(_TRANSCRIPTS)
    for _ in range(dice.randint(1, 4)):
        sample = mutate_tree(sample, dice, _TRANSCRIPTS)
    as_lines = isinstance(sample, list) and dice.random() < 0.7
    text = "\n".join(map(json.dumps, sample)) if as_lines else json.dumps(sample, indent=dice.choice((None, 1)))
    (folder / "log.json").write_bytes(mutate_bytes(mutate_text(text, dice) if dice.random() < 0.2 else text, dice))
    with _never_refused(), Store(folder / "memory.db", durable=False) as store:
        space = store.space("default")
        imported = import_paths(space, [folder / "log.json"])
        if imported.episodes:
            export_episodes(space, folder / "exported")
    with suppress(MemknackError):  # few transcripts need a value from long before
        load_suite(f"replay:{folder / 'log.json'}")
    return bool(imported.episodes)


def scaffolds(dice: Random, folder: Path) -> bool:
    """What loads must also render its prompts and run its hooks, or say why not."""
    original, settings = dice.choice(list(zip(_SCAFFOLDS, _SETTINGS, strict=True)))
    texts = dict(original)
    path = dice.choice(["scaffold.yaml", dice.choice(list(texts))])
    if path == "scaffold.yaml" and dice.random() < 0.6:
        texts[path] = json.dumps(mutate_tree(settings, dice, _SETTINGS))  # JSON is YAML too
    else:
        alike = [each[path] for each in _SCAFFOLDS if path in each]
        for _ in range(dice.randint(1, 2)):
            texts[path] = mutate_text(texts[path], dice, alike)
    if dice.random() < 0.03:
        del texts[path]
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(mutate_bytes(text, dice) if name == path else text.encode())
    smoke_run(load_scaffold(folder), None, _STEPS)
    return True


TARGETS = {"operations": operations, "transcripts": transcripts, "scaffolds": scaffolds}
