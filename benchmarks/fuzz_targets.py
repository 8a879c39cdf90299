"""What fuzz.py tries. Each target makes one case in a folder, runs it, and says whether any of it was accepted."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

from fuzz_mutations import mutate_bytes, mutate_text, mutate_tree
from fuzz_replies import OPERATION_CALLS, ROLE_CALLS, Replies
from ruamel.yaml import YAML

from memknack.episodes import Recorder
from memknack.episodes.transcripts import import_paths
from memknack.episodes.transcripts.exporting import export_episodes
from memknack.errors import MemknackError
from memknack.learn.smoke import Sample, smoke_run
from memknack.learn.watching import watch_paths
from memknack.memory import OPERATIONS, Store
from memknack.roles import Notebook, choose_action, keep_notes
from memknack.roles.bank import Bank
from memknack.roles.dreamer import dream
from memknack.scaffold import BUILT_IN, Scaffold, load_scaffold
from memknack.tasks import load_suite

_EVERY_OPERATION = Scaffold(
    {
        "scaffold.yaml": f"format: 1\nroles: {{log: {{operations: [{', '.join(OPERATIONS)}], turns: 10}}}}",
        "prompts/log.md": "{{ index }} {{ observation }}",
    }
)
_NO_MEMORY, _WATCH = load_scaffold("none"), load_scaffold("watch")
_TRANSCRIPTS = [
    json.loads(line) for line in Path(__file__).with_name("fuzz_transcripts.jsonl").read_bytes().splitlines()
]
_SCAFFOLDS = [load_scaffold(name).texts for name in BUILT_IN]
_SETTINGS = [YAML(typ="safe").load(texts["scaffold.yaml"]) for texts in _SCAFFOLDS]
_EXAMPLE = Path(__file__).parents[1] / "examples" / "transcript.json"
_STEPS = Sample("Find the key.", [("You are at (3, 4).", "north"), ("Error: no way north", "east")])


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
            asyncio.run(keep_notes(notebook, Replies(dice, folder, OPERATION_CALLS, notebook.tools("log"))))
            notebook.commit("wait")
        store.verify()
        return bool(space.files())


def roles(dice: Random, folder: Path) -> bool:
    """The other four roles' own tools. An answer that cannot be used is reported, and never raised."""
    model = Replies(dice, folder, ROLE_CALLS)
    with _never_refused(), Store(folder / "memory.db", durable=False) as store:
        space, role = store.space("default"), dice.choice(("plan", "watcher", "writer and dreamer"))
        if role == "plan":
            with closing(Notebook(space, _NO_MEMORY, Recorder(space, "fuzz"), "fuzz", 0)) as notebook:
                notebook.observe("A room.", {"north": ""})
                notebook.commit(action := asyncio.run(choose_action(notebook, model)) or "")
            accepted = bool(action)
        elif role == "watcher":
            settings = {"mode": dice.choice(("selective", "always", "advice")), "blocking": True, "every": 3}
            watching = asyncio.run(watch_paths(space, [_EXAMPLE], model, _WATCH, settings))
            accepted = bool(watching.reminders)
        else:
            import_paths(space, [_EXAMPLE])
            accepted = asyncio.run(dream(Bank(space), model, writer=model)).applied
        store.verify()
        return accepted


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


TARGETS = {"operations": operations, "roles": roles, "transcripts": transcripts, "scaffolds": scaffolds}
