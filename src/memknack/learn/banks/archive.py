"""One arm's lasting store: the episodes that it learns from, and its bank."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from memknack.episodes import EpisodeReader, Recorder, Step, list_episodes
from memknack.learn.banks.stocked import recalled_in
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Progress, Runner
from memknack.memory import Author, Store
from memknack.models import Model
from memknack.own_agent import checked_score
from memknack.roles.bank import BANK_FILE, Bank
from memknack.roles.bank.stored import RECALL
from memknack.roles.writer import Ledger, WriterFailed, write_lessons
from memknack.scaffold import Scaffold
from memknack.tasks import Suite

MAX_GOLD_STEPS = 1000  # a gold path need not keep to the agent's limit
Source = Literal["gold", "play"]


class Archive:
    """An ordinary store, which every command can open. An episode is added whole or not at all, and only once."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._store = Store(path)
        self.bank = Bank(self._store.space("default"))
        infos = (EpisodeReader(self._store, id).info for id in list_episodes(self._store))
        self.episodes = {
            Case(info.details["seed"], info.details["subtask"]): info.id for info in infos if "seed" in info.details
        }

    def __contains__(self, case: Case) -> bool:
        return case in self.episodes

    def add_cases(self, runner: Runner, scaffold: Scaffold, cases: Sequence[Case], source: Source) -> None:
        """Each case's gold path, or else the agent's episode under this scaffold."""
        played = runner.play("Training", [scaffold], cases)[0] if source == "play" else []
        for place, case in enumerate(cases):
            runner.progress.show("Recording episodes to learn from", place, len(cases))
            if case not in self and source == "gold":
                self.add_gold(runner.suite, case)
            elif case not in self and not played[place].crash:
                self.add_played(runner.suite, case, runner.folder.store_path(scaffold, case))

    async def write(
        self, writer: Model | None, scaffold: Scaffold, progress: Progress, failed: Callable[[str], None]
    ) -> None:
        """An episode that the writer fails on is passed over for good, so that all arms learn from the same ones."""
        ledger = Ledger(self.bank.space)
        unwritten = ledger.unwritten()
        for place, episode in enumerate(unwritten):
            if len(unwritten) > 1:
                progress.show("Writing lessons", place, len(unwritten))
            try:
                await write_lessons(self.bank, episode, writer, scaffold)
            except WriterFailed as failure:
                ledger.note_read(episode, 2**31)
                failed(f"episode {episode} gave no lesson: {failure}")

    def add_gold(self, suite: Suite, case: Case) -> None:
        with suite.new_task(case.subtask) as task:
            seen = task.reset(case.seed)
            steps: list[Step] = []
            for action in islice(task.solution(), MAX_GOLD_STEPS):  # type: ignore[attr-defined]
                following = task.step(action)
                steps.append(Step(len(steps), seen.text, action, time.time(), 0, following.invalid, seen.place))
                if (seen := following).done:
                    break
            steps.append(Step(len(steps), seen.text, None, time.time(), 0, place=seen.place))
            self._add(suite, case, task.instructions, {"plan": "gold path"}, steps, checked_score(seen.score))

    def add_played(self, suite: Suite, case: Case, played: Path) -> None:
        """`played` is the store of an episode that had this bank, as it is now. Its recalls count here too."""
        places = recalled_in(played)
        recalled = [entry.id for place, entry in enumerate(self.bank.entries()) if place in places]
        with Store(played, durable=False) as store:
            reader = EpisodeReader(store, list_episodes(store)[0])
            # An own agent names its task once the record has begun, which makes it the first observation.
            task = next(iter(reader.steps())).observation if suite.own_agent else reader.info.task
            self._add(suite, case, task, dict(reader.info.models), reader.steps(), reader.info.score, recalled)

    def copy_to(self, path: Path) -> None:
        partial = path.with_name(f".{path.name}.partial")
        partial.unlink(missing_ok=True)
        self._store.execute("VACUUM INTO ?", (str(partial),))
        partial.replace(path)

    def close(self) -> None:
        self._store.close()

    def _add(
        self,
        suite: Suite,
        case: Case,
        task: str,
        models: dict[str, str],
        steps: Iterable[Step],
        score: float | None,
        recalled: Sequence[int] = (),
    ) -> None:
        space, details = self.bank.space, {"suite": suite.name, "subtask": case.subtask, "seed": case.seed}
        with self._store.transaction():
            recorder = Recorder(space, task, models=models, details=details)
            if recalled:
                space.note_read(BANK_FILE, recalled, Author(RECALL, "agent", recorder.id, 0))
            for step in steps:
                recorder.add_step(replace(step, log_position=space.position))
            recorder.finish("finished", score)
        self.episodes[case] = recorder.id


def has_gold(suite: Suite) -> bool:
    """Whether every subtask has the optional method `solution`, which gives the actions of a gold path."""
    with ExitStack() as stack:
        tasks = [stack.enter_context(suite.new_task(subtask)) for subtask in suite.subtasks]
        return bool(tasks) and all(hasattr(task, "solution") for task in tasks)
