"""Every mode of the watcher, beside a player that sees only its last few steps.

Run: python benchmarks/watcher_live.py TASK [--episodes N] [--window W] [--train N] [--out FOLDER]

The player is the task's scripted one and the watcher is its rules, unless --model and --memory-model name models. All
arms play the same held-out cases, and are shown the same lessons, if the task has gold paths to write them from. The
arm "whole history" has no watcher and forgets nothing, so it shows how much there is to gain. Run again with the same
--out, it plays only what is missing.
"""

import argparse
import asyncio
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from memknack.cli.playing import Playing
from memknack.learn.banks.archive import Archive, has_gold
from memknack.learn.banks.stocked import Stocked
from memknack.learn.review.traces import Traces
from memknack.learn.runs.runner import Runner, scores
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.stats import estimate, estimate_gain, estimate_score
from memknack.roles.bank import Lesson
from memknack.roles.dreamer import dream
from memknack.roles.watcher import decisions_beside
from memknack.scaffold import Scaffold, edit_settings, load_scaffold
from memknack.ui.wording import figure

NO_WATCHER, WHOLE = "no watcher", "whole history"
ARMS = (NO_WATCHER, "selective", "always", "bank", "retrieval", "advice", WHOLE)


def scaffold_of(arm: str, window: int) -> Scaffold:
    def change(settings: Any) -> None:
        settings["window"] = 200 if arm == WHOLE else window
        del settings["watcher"]
        if arm not in (NO_WATCHER, WHOLE):  # every arm has the lessons in its prompt, so the watcher adds none
            settings["watcher"] = {"mode": arm, "in_view": window, "cooldown": window - 1, "lessons": 0}

    texts = load_scaffold("watch").texts
    return Scaffold(texts | {"scaffold.yaml": edit_settings(texts["scaffold.yaml"], change)})


def lessons_for(runner: Runner, train: int) -> list[Lesson]:
    """Written and dreamed by the rules, from gold paths of the training split."""
    if not (train and has_gold(runner.suite)):
        return []
    with closing(Archive(runner.folder.path / "bank.db")) as archive:
        if not archive.bank.lessons():
            for case in fresh_cases(runner.suite, "review", "watcher", train):
                if case not in archive:
                    archive.add_gold(runner.suite, case)
            asyncio.run(dream(archive.bank, None, None))
        return archive.bank.lessons()


def sent_in(store: Path) -> list[int]:
    """The tokens of each reminder."""
    logs = (decisions_beside(episode) for _, episode in Traces.of_files([store]))
    return [decision.tokens for log in logs for decision in log if decision.verdict == "sent"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--episodes", type=int, default=200, help="for each subtask, or as many as it has")
    parser.add_argument("--window", type=int, default=4, help="the watcher's view and cooldown are set to match")
    parser.add_argument("--train", type=int, default=5, help="gold paths of each subtask; 0 for no lessons")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--model", default="reference")
    parser.add_argument("--memory-model")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        playing = Playing(given.model, given.memory_model, out=given.out or Path(scratch, "run"), workers=given.workers)
        with playing.runner("benchmark", given.task, train=given.train) as runner:
            lessons = lessons_for(runner, given.train)
            scaffolds = {arm: Stocked(scaffold_of(arm, given.window), lessons) for arm in (NO_WATCHER, *given.arms)}
            cases = fresh_cases(runner.suite, "held-out", "watcher 2", given.episodes)
            results = dict(zip(scaffolds, runner.play("Episodes", list(scaffolds.values()), cases), strict=True))
        print(f"{given.task}: {len(cases)} episodes an arm, played by {runner.played_by}, with 95% intervals\n")
        print("| Arm | Score | Against no watcher | Steps with a reminder | Tokens injected, a step |")
        print("|---|---|---|---|---|")
        for arm, its in results.items():
            sent = [sent_in(runner.folder.store_path(scaffolds[arm], result.case)) for result in its]
            share = sum(map(len, sent)) / sum(result.steps for result in its)
            tokens = estimate([sum(each) / max(result.steps, 1) for each, result in zip(sent, its, strict=True)])
            gain = estimate_gain(scores(results[NO_WATCHER]), scores(its))
            columns = [figure(estimate_score(scores(its))), figure(gain, "+.1f"), f"{share:.0%}", figure(tokens)]
            shown = {NO_WATCHER: 1, WHOLE: 2}.get(arm, 4)
            print(f"| {arm} | {' | '.join(columns[:shown] + [''] * (4 - shown))} |")
    if {"selective", "always"} <= results.keys():
        difference = estimate_gain(scores(results["always"]), scores(results["selective"]))
        print(f"\nselective less always: {figure(difference, '+.1f')}")


if __name__ == "__main__":
    main()
