"""From `replay:PATH,budget=N,part=NAME` to a suite."""

import re
from pathlib import Path

from memknack.memory.location import Url, locate
from memknack.memory.store import store_exists
from memknack.tasks.base import Suite, TaskError
from memknack.tasks.replay.corpus import Corpus
from memknack.tasks.seeds import PURPOSES

BUDGET = 2000
_BUDGETS = range(200, 1_000_001)
_OPTION = re.compile(r",\s*(\w+)\s*=\s*([^,/\\]*)$")


def load_replay(name: str) -> Suite:
    path, options = name.partition(":")[2].strip(), {}
    while not Path(path).expanduser().exists() and (option := _OPTION.search(path)):
        path, options[option[1].lower()] = path[: option.start()], option[2].strip().lower()
    if not path:
        raise TaskError("Say what to replay, as in replay:logs/. It may be a transcript, a folder of them or a store.")
    if unknown := options.keys() - {"budget", "part"}:
        raise TaskError(f"replay has no option called {min(unknown)!r}. It has budget and part.")
    budget = options.get("budget", str(BUDGET))
    if not (budget.isdecimal() and len(budget) < 10 and int(budget) in _BUDGETS):
        raise TaskError(f"The budget is a number of characters from 200 to 1000000, not {budget!r}.")
    part = next((part for part in PURPOSES if part == options.get("part", "").replace("_", "-")), None)
    if "part" in options and not part:
        raise TaskError(f"The part is one of {', '.join(PURPOSES)}, not {options['part']!r}.")
    if isinstance(place := locate(path), Url):
        if place.secrets:
            raise TaskError("A task's name is saved with its run. Put the password in PGPASSWORD or in ~/.pgpass.")
        if not store_exists(place):
            raise TaskError(f"There is no store at {place}.")
    corpus = Corpus(place, int(budget), part)
    return Suite(name, replay=corpus, episodes=len(corpus), source_digest=corpus.digest)
