"""The options of the commands that play episodes, and the runner that they stand for."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from memknack.cli.calling import Calling, model_option, role_option

if TYPE_CHECKING:
    from memknack.learn.runs.jobs import Setup
    from memknack.learn.runs.runner import Runner
    from memknack.roles.bank import Lesson

MOST_EPISODES = 100_000
RESUMES = "Stopped. The same command goes on from here."

TaskName = Annotated[
    str,
    Argument(
        metavar="TASK",
        help="Your own, as file.py:name; or maze, minihack, crafter, nethack, scienceworld, alfworld or replay:PATH.",
    ),
]
Margin = Annotated[
    float | None,
    Option(min=0, metavar="POINTS", help="The score that a saving in tokens may cost. By default, a tenth of it."),
]
GateRule = Annotated[
    Literal["paired", "paper"],
    Option(case_sensitive=False, help="'paper' accepts any rise in the mean on fixed seeds, as AutoMem does."),
]
_option = partial(Option, rich_help_panel="Playing episodes")


@dataclass(frozen=True)
class Playing(Calling):
    model: Annotated[str, role_option("agent", "The model that acts. 'reference' is scripted.")] = "reference"
    memory_model: Annotated[str | None, model_option("A second model, which keeps and consults the memory.")] = None
    episodes: Annotated[int | None, Option(min=1, max=MOST_EPISODES, help="Episodes for each subtask.")] = None
    seed: Annotated[int, _option(min=0, max=99_000_000, help="The first seed, or the seed of the experiment.")] = 42
    out: Annotated[Path | None, _option(metavar="FOLDER", help="The run's folder. By default, one under runs/.")] = None
    max_steps: Annotated[int | None, _option(min=1, help="Cut episodes off after this many steps.")] = None
    on_crash: Annotated[
        Literal["stop", "zero"], _option(case_sensitive=False, help="After a crashed episode: give no score, or 0.")
    ] = "stop"
    workers: Annotated[int | None, _option(min=1, max=1024, help="Worker processes.")] = None
    concurrency: Annotated[int | None, _option(min=1, max=512, help="Episodes at a time in each worker.")] = None
    ray: Annotated[
        str | None, _option(metavar="ADDRESS", help="Play on a Ray cluster: auto, the head's HOST:PORT, or local.")
    ] = None

    def setup(self, task: str) -> "Setup":
        from memknack.learn.runs.jobs import Setup

        return Setup.of(task, self.model, self.memory_model, self.model_options, self.max_steps, self.ray)

    @contextmanager
    def runner(
        self, command: str, task: str, lessons: "tuple[Lesson, ...]" = (), **settings: object
    ) -> Iterator["Runner"]:
        """Every arm with memory recalls `lessons`. `settings` are the command's own, which a resumed run must share."""
        from memknack.learn.runs.folder import RunFolder
        from memknack.learn.runs.runner import Runner
        from memknack.models import BudgetSpent
        from memknack.tasks import load_suite
        from memknack.ui.progress import TerminalProgress

        setup, budget = replace(self.setup(task), lessons=lessons), self.new_budget()
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # a task's prints must not mix with the result
            suite = load_suite(setup.task)
            settings = {"command": command, **setup.identity(suite), "seed": self.seed, **settings}
            name = f"{command}-{Path(suite.name).name}"
            folder = RunFolder(self.out, settings) if self.out else RunFolder.under(Path("runs"), name, settings)
            stack.callback(folder.close)
            progress = stack.enter_context(TerminalProgress())
            sizes = {"workers": self.workers, "concurrency": self.concurrency}
            runner = Runner(setup, suite, folder, progress, budget=budget, on_crash=self.on_crash, **sizes)
            stack.callback(runner.close)
            progress.say(f"{suite.name}, played by {runner.played_by}. The run is kept in {folder.path}")
            try:
                yield runner
            except (KeyboardInterrupt, BudgetSpent):
                progress.say(RESUMES)
                raise
            folder.finish()
