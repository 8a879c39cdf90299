"""`memknack watch`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from memknack.cli.calling import Calling, WatcherModel, grouped
from memknack.cli.opening import with_bank
from memknack.cli.options import AsJson, BankStore, Blocking, SpaceName, Transcripts, WatcherMode, scaffold_option
from memknack.cli.output import answer
from memknack.cli.playing import RESUMES


@grouped
def watch(
    paths: Transcripts,
    model: WatcherModel = "rules",
    scaffold: Annotated[str, scaffold_option("A scaffold with the watcher's prompts and settings.")] = "watch",
    mode: WatcherMode = None,
    blocking: Blocking = False,
    every: Annotated[int | None, Option(help="Wake the model after so many steps without an event.")] = None,
    bank: BankStore = None,
    every_decision: Annotated[bool, Option("--all", help="Show every decision, silence too.")] = False,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep the work here. With a model, by default under runs/.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, max=512, help="Transcripts at a time.")] = 8,
    *,
    calling: Calling,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Show where in transcripts the watcher would have spoken, and why.

    Exits with 1 if the watcher had errors.
    """
    import asyncio

    from memknack.learn.watching import Watching, watch_paths, workplace
    from memknack.models import BudgetSpent, ModelError, opened_unless_rules
    from memknack.scaffold import WatcherSpec, load_scaffold
    from memknack.scaffold.spec import changed_watcher
    from memknack.ui.progress import TerminalProgress
    from memknack.ui.watching import watching_data, watching_lines

    options, spending = calling.model_options, calling.new_budget()
    loaded = with_bank(load_scaffold(scaffold), bank, space)
    settings = {"mode": mode, "blocking": blocking or None, "every": every}
    changed_watcher(WatcherSpec(), settings)

    async def run(progress: TerminalProgress) -> Watching:
        async with opened_unless_rules(model, options, spending) as opened:
            with workplace(out, paths, opened, options, loaded, settings) as (own, kept_in):
                if kept_in:
                    progress.say(f"The work is kept in {kept_in}")
                try:
                    return await watch_paths(own, paths, opened, loaded, settings, concurrency, progress.show)
                except (asyncio.CancelledError, BudgetSpent, ModelError):
                    if kept_in:
                        progress.say(RESUMES)
                    raise

    with TerminalProgress() as progress:
        watching = asyncio.run(run(progress))
    answer(as_json, watching_data(watching, spending.spent), watching_lines(watching, spending.spent, every_decision))
    raise Exit(1 if watching.count("error") else 0)
