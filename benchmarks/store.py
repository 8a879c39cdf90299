"""Times the store beside raw SQLite, LangGraph's SqliteStore and mem0. docs/results.md has the method and figures.

pip install . mem0ai langgraph langgraph-checkpoint-sqlite orjson
python benchmarks/store.py

With --postgres, it also times a store in a PostgreSQL server that it starts, which needs the `postgres` extra.
LangGraph needs a Python whose sqlite3 can load extensions.
"""

import argparse
import os
import platform
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from store_arms import LangGraph, Mem0, Ours, Postgres, Raw, Unindexed, keep_peers_offline
from store_corpus import Corpus, Query

from memknack.memory import FileRule, Policy
from memknack.memory.copying import copy_store
from memknack.memory.log import BATCH
from memknack.memory.search import INDEX_BATCH

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from postgres_server import running_server

PEERS_UP_TO = 100_000
DISCIPLINE = Policy(undeclared=FileRule(unique=True, near_duplicate=0.8))
SCHEMA_BYTES = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                  WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'"""

Job = tuple[Callable, Sequence]


class Cost(NamedTuple):
    """In seconds. On a busy machine the processor time is the steadier, but it leaves out waiting for the disk."""

    clock: float
    processor: float


def cost_of(call: Callable, inputs: Sequence) -> Cost:
    clock, processor = time.perf_counter(), time.process_time()
    for value in inputs:
        call(value)
    return Cost((time.perf_counter() - clock) / len(inputs), (time.process_time() - processor) / len(inputs))


def race(title: str, rounds: int, jobs: Callable[[], dict[str, Job]]) -> None:
    """Prints each arm's median, over the rounds, of a round's mean time. The arms take turns to go first.

    A round is long enough to hold the work that we put off, which a median of single calls would hide.
    """
    costs: dict[str, list[Cost]] = {}
    for number in range(rounds):
        arms = list(jobs().items())
        for name, _ in arms:
            costs.setdefault(name, [])
        for name, job in arms[number % len(arms) :] + arms[: number % len(arms)]:
            costs[name].append(cost_of(*job))
    print(f"  {title}")
    for kind in Cost._fields:
        times = {name: [getattr(cost, kind) * 1000 for cost in each] for name, each in costs.items()}
        ratios = [ours / raw for ours, raw in zip(times["ours"], times["raw"], strict=True)]
        low, middle, high = quantiles(ratios, method="inclusive")
        medians = "  ".join(f"{name} {median(each):.3f}" for name, each in times.items())
        print(f"    {kind:<11}{medians}  ours/raw {middle:.2f} (quartiles {low:.2f}, {high:.2f})", flush=True)


def find(arm, query: str) -> None:
    if not arm.search(query):
        raise RuntimeError(f"{type(arm).__name__} found nothing for {query!r}")


def searches(corpus: Corpus, arms: dict, peers: dict, kind: str) -> dict[str, Job]:
    queries, raw = corpus.queries(BATCH), arms["raw"]
    asked = [getattr(query, kind) for query in queries]
    jobs = {name: (partial(find, arm), asked) for name, arm in arms.items()}
    if kind == "question":
        jobs["raw"] = (partial(find, raw), [query.rare for query in queries])
        jobs["raw, every word"] = (partial(find, raw), asked[:2])
        jobs |= {name: (partial(find, peer), asked[:2]) for name, peer in peers.items()}
    elif kind == "rarest_question":
        jobs["raw"] = (partial(find, raw), [query.rarest for query in queries])
    return jobs


def appends(corpus: Corpus, arms: dict, peers: dict, count: int = INDEX_BATCH) -> dict[str, Job]:
    notes = corpus.notes(count)
    jobs = {name: (arm.append, notes) for name, arm in arms.items()}
    return jobs | {name: (peer.append, notes[:32]) for name, peer in peers.items()}


def upserts(corpus: Corpus, arms: dict) -> dict[str, Job]:
    """Each round replaces the values of the round before, which by then are indexed."""
    rows = [(f"key{number}", note) for number, note in enumerate(corpus.notes(INDEX_BATCH))]
    return {name: (lambda row, arm=arm: arm.upsert(*row), rows) for name, arm in arms.items()}


def alternations(corpus: Corpus, arms: dict) -> dict[str, Job]:
    def both(arm, pair: tuple[str, str]) -> None:
        arm.append(pair[0])
        arm.search(pair[1])

    pairs = list(zip(corpus.notes(BATCH), (query.rare for query in corpus.queries(BATCH)), strict=True))
    return {name: (partial(both, arm), pairs) for name, arm in arms.items()}


def once(title: str, call: Callable, *arguments: str) -> None:
    cost = cost_of(lambda given: call(*given), [arguments])
    print(f"  {title}: clock {cost.clock:.1f} s, processor {cost.processor:.1f} s", flush=True)


def stored_bytes(path: Path) -> int:
    with closing(sqlite3.connect(path)) as connection:
        [(size,)] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return size


def indexed(arms: dict) -> dict:
    return {name: arm for name, arm in arms.items() if name != "unindexed"}


def open_arms(folder: Path, url: str | None, durable: bool) -> dict:
    arms = {"ours": Ours(folder, durable), "raw": Raw(folder, durable), "unindexed": Unindexed(folder, durable)}
    return arms | ({"PostgreSQL": Postgres(url, durable)} if url else {})


def measure(folder: Path, url: str | None, size: int, rounds: int, with_peers: bool) -> None:
    corpus = Corpus()
    durable = open_arms(folder, None, True)
    peers = {"LangGraph": LangGraph(folder), "mem0": Mem0(folder)} if with_peers else {}
    while len(corpus) < size:
        print(f"  loading: {len(corpus):,}", end="\r", file=sys.stderr)
        notes = corpus.notes(min(10_000, size - len(corpus)))
        for arm in (*durable.values(), *peers.values()):
            arm.fill(notes)
    print(f"{size:,} entries, in ms; load average {os.getloadavg()[0]:.1f}")
    megabytes = {name: stored_bytes(folder / f"{name}.db") / 1e6 for name in ("ours", "raw")}
    if url:
        once("copy from a file to PostgreSQL", copy_store, str(folder / "ours.db"), url)
        durable["PostgreSQL"] = Postgres(url, True)
        megabytes["PostgreSQL"] = durable["PostgreSQL"].memory.space.store.execute(SCHEMA_BYTES)[0][0] / 1e6
    print("  file: " + "  ".join(f"{name} {each:.1f} MB" for name, each in megabytes.items()))
    for kind in Query._fields:
        race(f"search, {kind}", rounds, partial(searches, corpus, indexed(durable), peers, kind))
    quick = open_arms(folder, url, False)
    for label, arms in (("synced", durable), ("not synced", quick)):
        race(f"append, {label}", rounds, partial(appends, corpus, arms, peers if arms is durable else {}))
        race(f"upsert, {label}", rounds, partial(upserts, corpus, indexed(arms)))
        race(f"append+search, {label}", rounds, partial(alternations, corpus, indexed(arms)))
    checked = {"ours": Ours(folder, False, DISCIPLINE), "raw": quick["raw"]}
    race("append with duplicate checks, not synced", rounds, partial(appends, corpus, checked, {}, BATCH))
    for arm in (*quick.values(), checked["ours"]):
        if isinstance(arm, Ours):
            arm.memory.close()
    for name, arm in durable.items():
        if isinstance(arm, Ours):
            once(f"verify, {name}", arm.memory.verify)
            once(f"forget a row, {name}", arm.memory.forget, "table.md", "key0")
            arm.memory.close()
    if url:
        once("copy from PostgreSQL to a file", copy_store, url, str(folder / "copy.db"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--no-peers", action="store_true", help="leave out LangGraph and mem0")
    parser.add_argument("--postgres", action="store_true", help="add PostgreSQL, of whose times read the clock's")
    parser.add_argument("--folder", help="where to put the stores; by default, the temporary folder")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("quartiles need 2 rounds or more")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {os.cpu_count()} cores")
    if not options.no_peers:
        print(", ".join(f"{name} {version(name)}" for name in ("langgraph-checkpoint-sqlite", "mem0ai")))
    with tempfile.TemporaryDirectory(dir=options.folder) as top, keep_peers_offline(Path(top)), ExitStack() as stack:
        server = stack.enter_context(running_server(fsync=True)) if options.postgres else None
        if server:
            print("PostgreSQL", server.admin("SHOW server_version")[0][0])
        for size in options.sizes:
            (folder := Path(top, str(size))).mkdir()
            url = server and f"{server.url()}?schema=size{size}"
            measure(folder, url, size, options.rounds, not options.no_peers and size <= PEERS_UP_TO)


if __name__ == "__main__":
    main()
