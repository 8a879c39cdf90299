"""`memknack run`, `evolve` and `compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from memknack.cli.calling import grouped, role_option
from memknack.cli.opening import lessons_of, with_bank
from memknack.cli.options import AsJson, BankStore, SpaceName, scaffold_option
from memknack.cli.output import answer
from memknack.cli.playing import GateRule, Margin, Playing, TaskName


@grouped
def run(
    task: TaskName,
    playing: Playing,
    scaffold: Annotated[
        str | None, scaffold_option("A built-in or a folder. By default v0, or with --bank, bank.")
    ] = None,
    bank: BankStore = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Play episodes of a task, and report the score."""
    from memknack.learn.banks.stocked import check_recalls
    from memknack.learn.runs.seeds import cases
    from memknack.learn.smoke import check_playable
    from memknack.scaffold import load_arm
    from memknack.ui import results, summary

    scaffold = scaffold or ("bank" if bank else "v0")
    loaded = with_bank(load_arm(scaffold), bank, space)
    with playing.runner("run", task, scaffold=loaded.id) as runner:
        (check_recalls if bank else check_playable)(loaded, runner.suite)
        seeds = range(playing.seed, playing.seed + (playing.episodes or runner.suite.episodes))
        (played,) = runner.play("Episodes", [loaded], cases(runner.suite, seeds))
        printed = results.keep(runner, results.of_run(runner, loaded, played))
    answer(as_json, printed, summary.run_lines(runner, scaffold, played))


@grouped
def evolve(
    task: TaskName,
    playing: Playing,
    scaffold: Annotated[
        str | None, scaffold_option("The one to start from. By default v0, or with --bank, bank.")
    ] = None,
    reviewer: Annotated[str, role_option("reviewer", "Who proposes changes: 'rules', or a model.")] = "rules",
    rounds: Annotated[
        int | None, Option(min=0, max=1000, help="Rounds of review. By default 5, or 0 with --submit.")
    ] = None,
    candidates: Annotated[int, Option(min=1, max=100, help="The most to try in one round.")] = 3,
    submit: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="An edited scaffold to put through the gate first. Repeatable."),
    ] = None,
    also: Annotated[
        list[str] | None,
        Option(
            metavar="SCAFFOLD", help="One more for the held-out test; NAME:memory has its task help off. Repeatable."
        ),
    ] = None,
    margin: Margin = None,
    rule: GateRule = "paired",
    bank: BankStore = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Improve a scaffold under the gate, then test it on new seeds."""
    from memknack.learn.banks.stocked import check_recalls
    from memknack.learn.compare import usual_episodes
    from memknack.learn.evolution.evolve import Evolution, Plan
    from memknack.learn.evolution.reviewers import open_reviewer
    from memknack.scaffold import load_arm, load_scaffold, read_scaffold
    from memknack.ui import results, summary
    from memknack.ui.report import write_report

    scaffold, lessons = scaffold or ("bank" if bank else "v0"), lessons_of(bank, space)
    start, submitted = load_scaffold(scaffold), {str(folder): read_scaffold(folder) for folder in submit or ()}
    rounds = (0 if submitted else 5) if rounds is None else rounds
    others = {name: load_arm(name) for name in also or ()}
    episodes = playing.episodes or 0
    plan = Plan(start, scaffold, episodes, playing.seed, rounds, candidates, margin, rule, submitted, others)
    with ExitStack() as stack:
        runner = stack.enter_context(playing.runner("evolve", task, lessons, reviewer=reviewer, **plan.identity))
        if bank:
            check_recalls(start, runner.suite)
        plan = plan.sized(usual_episodes(runner))
        proposer = stack.enter_context(open_reviewer(reviewer, runner, rule))
        journal = Evolution(runner, plan, proposer).run()
        report = write_report(journal, runner.folder.path)
    answer(as_json, results.of_evolution(runner, journal, report), summary.evolution_lines(runner, journal, report))


@grouped
def compare(
    task: TaskName,
    incumbent: Annotated[str, Argument(metavar="A", help="The scaffold in use: a built-in or a folder.")],
    candidate: Annotated[str, Argument(metavar="B", help="The one that would replace it.")],
    playing: Playing,
    margin: Margin = None,
    rule: GateRule = "paired",
    bank: BankStore = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Test whether one scaffold beats another, on fresh seeds.

    With --bank, B recalls that store's lessons and A does not, so one scaffold named twice tests the lessons alone.
    Exits with 0 if the gate accepts B, and with 1 if not.
    """
    from memknack.learn.banks.stocked import check_recalls
    from memknack.learn.compare import compare_afresh
    from memknack.scaffold import load_arm
    from memknack.ui import results, summary

    old, new = load_arm(incumbent), with_bank(load_arm(candidate), bank, space)
    with playing.runner("compare", task, incumbent=old.id, candidate=new.id, episodes=playing.episodes) as runner:
        if bank:
            check_recalls(new, runner.suite)
        comparison = compare_afresh(runner, old, new, playing.seed, playing.episodes, margin, rule)
        printed = results.keep(runner, results.of_comparison(runner, comparison))
    names = incumbent, candidate + " with lessons" * bool(bank)
    answer(as_json, printed, summary.comparison_lines(runner, names, comparison))
    raise Exit(0 if comparison.verdict.accepted else 1)
