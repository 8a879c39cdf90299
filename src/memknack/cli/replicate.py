"""`memknack replicate`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, confirm

from memknack.cli.calling import grouped, model_option, role_option
from memknack.cli.options import AsJson, Yes
from memknack.cli.output import answer
from memknack.cli.playing import MOST_EPISODES, RESUMES, Playing
from memknack.ui.terminal import show


@partial(grouped, without=("memory_model", "text_tools"))
def replicate(
    games: Annotated[
        list[str] | None, Argument(metavar="GAME", help="crafter, minihack or nethack. By default, all three.")
    ] = None,
    only_estimate: Annotated[bool, Option("--estimate", help="Show what it may cost, and stop.")] = False,
    reviewer: Annotated[str, role_option("reviewer", "Who revises the scaffold in loop 1.")] = "rules",
    curator: Annotated[
        str | None, model_option("Who chooses loop 2's data and recipe. By default the settings file's, or --reviewer.")
    ] = None,
    adapters: Annotated[
        Path | None, Option(metavar="FOLDER", help="The folder in which the server looks for adapters.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="NAME", help="The model as `vllm serve` was given it, if not by its name.")
    ] = None,
    rounds: Annotated[int, Option(min=0, max=1000, help="Rounds of loop 1.")] = 5,
    candidates: Annotated[int, Option(min=1, max=100, help="The most to try in one round.")] = 6,
    trials: Annotated[int, Option(min=0, max=100, help="Adapters to train in loop 2. 0 leaves it out.")] = 5,
    collect: Annotated[
        int | None, Option(min=1, max=MOST_EPISODES, help="Episodes of each subtask to learn from.")
    ] = None,
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A setting for training, such as processes=4. Repeatable.")
    ] = None,
    *,
    playing: Playing,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Run AutoMem's experiment on your own model server.

    It estimates the cost first, and at the end prints its table beside the published one.
    """
    from memknack.learn.replication.estimate import estimate
    from memknack.learn.replication.experiment import Replication
    from memknack.learn.replication.plan import Plan, as_in_the_paper, entries_for
    from memknack.learn.training.session import read_recipe_changes
    from memknack.models import BudgetSpent
    from memknack.models.settings import read_settings
    from memknack.ui import wording
    from memknack.ui.progress import TerminalProgress
    from memknack.ui.replication import estimate_lines, result_lines

    plan = Plan(
        entries=entries_for(games or (), playing.episodes, collect),
        setup=as_in_the_paper(playing.setup("")),
        reviewer=reviewer,
        curator=curator or read_settings().roles.get("curator", reviewer),
        seed=playing.seed,
        rounds=rounds,
        candidates=candidates,
        trials=trials,
        recipe_changes=read_recipe_changes(recipe or ()),
        adapters=adapters,
        weights=weights,
    )
    costs = {entry.game: estimate(plan, entry) for entry in plan.entries}
    show(estimate_lines(plan, costs), aside=as_json or not only_estimate)
    if only_estimate:
        departures = {entry.game: plan.departures(entry) for entry in plan.entries}
        answer(as_json, {"estimate": costs, "departures": departures}, ())
        return
    if sys.stdin.isatty() and not (yes or confirm("Start?", err=True)):
        raise Exit(1)
    folder, budget = playing.out or Path("runs", "automem"), playing.new_budget()
    with redirect_stdout(sys.stderr), TerminalProgress() as progress:
        try:
            results = Replication(
                plan=plan,
                folder=folder,
                budget=budget,
                progress=progress,
                workers=playing.workers,
                concurrency=playing.concurrency,
                on_crash=playing.on_crash,
            ).run()
        except (KeyboardInterrupt, BudgetSpent):
            progress.say(RESUMES)
            raise
    data = {"games": results, "estimate": costs, "folder": folder, "spent": budget.spent}
    spent = f"This command made {wording.spending(budget.spent)}. The runs are in {folder}"
    answer(as_json, data, [*result_lines(results), spent])
