"""Needs met on held-out airline runs and on coding sessions, by `work`, `window` and two plain baselines.

Run: python benchmarks/transcripts_replay.py     (with MEMKNACK_DATA set)
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from memknack import Memory
from memknack.learn.stats import estimate_score
from memknack.scaffold import save_scaffold
from memknack.tasks.replay.corpus import Corpus, Run
from memknack.tasks.seeds import Purpose

SETTINGS = "format: 1\nfiles: {kept.md: {kind: card}}\npins: [{file: kept.md, chars: 2000}]"
# `window` spends its room on the latest steps, which hold no need. This spends it on the text just before them.
OLDER_TEXT = """
def sync(step, state):
    state.setdefault("texts", []).extend([step["last_action"] or "", step["observation"]])
    text = "\\n".join(state["texts"][:-9])[-1880:]
    return [{"op": "write", "path": "kept.md", "text": text}] if text.strip() else []
"""
BARE_LIST = """
import re
VALUE = re.compile(r"[\\w./@-]*(?:\\d{3}|/|[A-Z\\d]{6})[\\w./@-]*")

def sync(step, state):
    found = VALUE.findall(step["observation"][:16000] + " " + (step["last_action"] or "")[:4000])
    state["values"] = list(dict.fromkeys(found + state.get("values", [])))[:300]
    return [{"op": "write", "path": "kept.md", "text": "\\n".join(state["values"])}] if state["values"] else []
"""


def verdicts(run: Run, scaffold: str, budget: int) -> list[bool]:
    """Through the calls that a user's agent makes. The scores are those of `memknack run`."""
    met = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Memory(Path(scratch, "m.db"), scaffold=scaffold, durable=False) as memory,
        memory.episode(run.steps[0].observation, watcher="rules") as episode,
    ):
        for step, needs, following in zip(run.steps, run.needs, run.steps[1:], strict=False):
            met += [need.judge(episode.recall(budget=budget)) == "met" for need in needs]
            episode.record(step.action or "", following.observation)
    return met


def table(title: str, path: Path, part: Purpose | None, arms: list[tuple[str, str, int]]) -> None:
    corpus = Corpus(path, 2000, part)
    tasks = [corpus.runs(seed) for seed in corpus.seeds(range(len(corpus)), by_task=True)]
    print(f"\n{title}: {len(tasks)} tasks, {len(corpus)} transcripts")
    for name, scaffold, budget in arms:
        by_task = [[met for run in runs for met in verdicts(run, scaffold, budget)] for runs in tasks]
        score = estimate_score([100 * sum(met) / len(met) for met in by_task])
        interval = "" if score.low is None else f" ({score.low:.1f} to {score.high:.1f})"
        pooled = f"{sum(map(sum, by_task))} of {sum(map(len, by_task))}"
        print(f"| {name} | {budget:,} | {score.mean:.1f}{interval} | {pooled} |", flush=True)


def main(scratch: Path) -> None:
    if not (data := os.environ.get("MEMKNACK_DATA")):
        sys.exit("Set MEMKNACK_DATA to the folder that holds transcripts/.")
    for name, hooks in (("older", OLDER_TEXT), ("bare", BARE_LIST)):
        save_scaffold({"scaffold.yaml": SETTINGS, "hooks.py": hooks}, scratch / name)
    arms = [
        ("work", "work", 2000),
        ("window", "window", 2000),
        ("older text", str(scratch / "older"), 2000),
        ("bare list", str(scratch / "bare"), 2000),
        ("work", "work", 1000),
        ("window", "window", 20_000),
    ]
    subprocess.run([sys.executable, Path(__file__).with_name("transcripts_invented.py"), scratch], check=True)
    table("Airline, held out", Path(data, "transcripts/tau-bench"), "held-out", arms)
    table("Coding and terminal, fresh", scratch / "fresh", None, arms)
    table("SWE-agent", Path(data, "transcripts/swe-agent"), None, arms[:2])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
