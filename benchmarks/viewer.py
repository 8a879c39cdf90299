"""How long the viewer's pages take on a 100,000-step episode and a space of over 100,000 entries.

Run: python benchmarks/viewer.py [--steps N] [--store FILE_OR_URL]. A store that already has the episode is used again.
Times are by the clock: for the server's answer over HTTP, and in Chromium until the page is loaded and painted.
`processor` is the mean processor time of this process, which holds the server and not Chromium.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import httpx2

from memknack import Memory
from memknack.connect.server.viewing import viewer_app
from memknack.episodes import Decision, Recorder, Step, list_episodes
from memknack.memory import Author, Space
from memknack.models import Message, Reply, Request, Usage
from memknack.roles.watcher import Watcher
from memknack.roles.watcher.files import Files, Logged
from memknack.tasks.games.screens import Terminal

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import chromium
from serving import on_a_port

INSTRUCTIONS = "".join(f"Rule {number}: keep to the corridor, and write down each door.\n" for number in range(50))
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def record(space: Space, steps: int) -> None:
    """Each step has a full screen, two model calls, a new entry, a replaced row, a read and a watcher's decision."""
    recorder = Recorder(space, "Find the stairs.", models={"plan": "scripted", "log": "scripted"})
    _ = Watcher(space, recorder.id).step  # makes the watcher's tables and their index
    watcher, chars = Files(space, recorder.id), 0
    for start in range(0, steps + 1, 500):
        with space.store.transaction():
            for number in range(start, min(start + 500, steps + 1)):
                author, note = (
                    Author("log", "agent", recorder.id, number),
                    f"Room {number} has a door to {number % 997}.",
                )
                space.append("map.md", note, author=author)
                space.upsert("seen.md", f"room {number % 500}", f"at step {number}", author=author)
                recalled = "\n".join(entry.text for entry in space.tail("map.md", 5, author=author))
                reminds = number % 100 == 0
                watcher.log(
                    Logged(number, "sent", "a circle", "You were here.") if reminds else Logged(number, "silent")
                )
                observation, chars = f"You are in room {number}.\nWalls lie north and east.", chars + len(note)
                request = Request((Message("system", INSTRUCTIONS), Message("user", f"{observation}\n\n{recalled}")))
                for role, said in (("log", f'append("map.md", "{note}")'), ("plan", 'act("north")')):
                    reply = Reply(Message("assistant", said), Usage(1))
                    recorder.add_decision(Decision(number, role, 0, "scripted", request, reply, ()))
                cells = bytearray(b"." * 79 * 21)
                cells[number % len(cells)] = ord("@")
                step = Step(number, observation, "north", time.time(), space.position, number % 50 == 0, None, 0, chars)
                recorder.add_step(step, Terminal(79, bytes(cells), b"\7" * len(cells)).packed())
        print(f"recording: {start:,} of {steps:,} steps", end="\r", file=sys.stderr)
    recorder.finish("finished", 100.0)


def report(name: str, actions: Iterable[Callable[[], object]]) -> None:
    times, before = [], time.process_time()
    for action in actions:
        started = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - started))
    figures = (statistics.median(times), max(times), 1000 * (time.process_time() - before) / len(times))
    print(f"{name:<40}{len(times):>5}{''.join(f'{figure:>10,.0f}' for figure in figures)}", flush=True)


def measure(space: Space, steps: int) -> None:
    dice, [episode] = random.Random(0), list_episodes(space.store)
    chosen = [0, steps, *dice.sample(range(steps), 98)]
    print(f"\n{steps:,} steps, and {sum(file.entries for file in space.files()):,} entries at the end")
    print(f"{'ms':<40}{'n':>5}{'median':>10}{'most':>10}{'processor':>10}")
    with on_a_port(viewer_app(space)) as url, httpx2.Client(base_url=f"{url}/ui/", timeout=600) as client:

        def get(name: str, paths: Iterable[str]) -> None:
            report(name, (partial(lambda path: client.get(path).raise_for_status(), path) for path in paths))

        get("first page after the start", [f"step?id={episode}&step=1"])
        get("a step", (f"step?id={episode}&step={step}" for step in chosen))
        get("a step beside itself", (f"step?id={episode}&id2={episode}&step={step}" for step in chosen[:20]))
        get("all files", ["memory"] * 10)
        get("any page of the large file", (f"memory?file=map.md&skip={step}" for step in chosen[:20]))
        get("search", (f"search?q=door+to+room+{step}" for step in chosen[:20]))
        get("an entry", (f"entry?id={2 * step + 1}" for step in chosen[:20]))
        get("its uses, which load after it", (f"uses?id={2 * step + 1}" for step in chosen[:5]))
        get("the log", (f"log?before={3 * step + 2}" for step in chosen[:20]))
        get("learning", ["learning"] * 5)
        get("a receipt with all earlier readings", [f"receipt?id={episode}&step={steps}"])
        edits = (partial(client.post, f"edit?id={id}", data={"text": "Edited."}) for id in live_ids(space, dice))
        report("an edit", (partial(expect_redirect, edit) for edit in edits))

        with chromium() as browser:
            page = browser.new_page()
            page.goto(f"{url}/ui/step?id={episode}")

            def load(path: str) -> None:
                page.goto(f"{url}/ui/{path}")
                page.evaluate(PAINTED)

            def scrub(step: int) -> None:
                page.evaluate(f"goTo({step}).then(() => {PAINTED})")

            report("Chromium: opening a page with no content", [partial(load, "pending")] * 10)
            paths = (f"step?id={episode}&step={step}" for step in chosen[:40])
            report("Chromium: opening a step's address", (partial(load, path) for path in paths))
            report("Chromium: scrubbing to a step", (partial(scrub, step) for step in chosen[:40]))
            assert page.locator("#step").get_attribute("data-number") == str(chosen[39])


def live_ids(space: Space, dice: random.Random) -> list[int]:
    return [entry.id for entry in dice.sample(space.entries("map.md", limit=50), 10)]


def expect_redirect(post: Callable[[], httpx2.Response]) -> None:
    assert post().status_code == 303


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Memory(options.store or f"{folder}/m.db", durable=False) as memory:
        if not list_episodes(memory.space.store):
            record(memory.space, options.steps)
        measure(memory.space, options.steps)
