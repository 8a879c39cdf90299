"""The bank of lessons: dream and lessons."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, confirm

from memknack.cli.calling import Calling, grouped, model_option
from memknack.cli.opening import opened
from memknack.cli.options import AsJson, DryRun, SpaceName, StorePath, scaffold_option
from memknack.cli.output import answer
from memknack.cli.playing import MOST_EPISODES, Margin, Playing
from memknack.errors import MemknackError
from memknack.ui.place import same_place
from memknack.ui.terminal import show

if TYPE_CHECKING:
    from memknack.learn.banks.judging import BankGate
    from memknack.roles.dreamer import Dream
    from memknack.scaffold import Scaffold


@grouped
def dream(
    model: Annotated[
        str | None, model_option("The dreamer: 'rules', or a model. By default the settings file's, or rules.")
    ] = None,
    writer: Annotated[str | None, model_option("The writer of new episodes' lessons. By default, the same.")] = None,
    everything: Annotated[bool, Option("--all", help="Rewrite the whole bank, not only what is new or used.")] = False,
    reread: Annotated[bool, Option("--reread", help="Have a model write from old episodes too.")] = False,
    dry_run: DryRun = False,
    ask: Annotated[bool, Option("--ask", help="Show the change, and ask before making it.")] = False,
    undo: Annotated[bool, Option("--undo", help="Reverse the latest dream that still stands.")] = False,
    gate: Annotated[
        str | None, Option(metavar="TASK", help="Make the change only if it passes the gate on this task.")
    ] = None,
    agent: Annotated[str | None, model_option("With --gate: the model that plays. 'reference' is scripted.")] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=MOST_EPISODES, help="With --gate: episodes for each subtask.")
    ] = None,
    margin: Margin = None,
    scaffold: Annotated[str | None, scaffold_option("A scaffold with prompts and settings for the bank.")] = None,
    *,
    calling: Calling,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Write lessons from new episodes, and merge them into fewer.

    Exits with 1 if any of it was refused.
    """
    import asyncio

    from memknack.models import model_for
    from memknack.roles import dreamer
    from memknack.roles.bank import Bank
    from memknack.roles.dreamer.unattended import cast
    from memknack.roles.writer import Ledger
    from memknack.ui import banks, dreams
    from memknack.ui.progress import TerminalProgress

    if dry_run + ask + undo > 1:
        raise MemknackError("choose one of --dry-run, --ask and --undo")
    if reread and (dry_run or undo):
        raise MemknackError("--reread cannot go with --dry-run or --undo")
    if gate and (ask or undo):
        raise MemknackError("--gate cannot go with --ask or --undo")
    if not gate and (agent or episodes or margin is not None):
        raise MemknackError("--agent, --episodes and --margin are for --gate")
    if ask and not sys.stdin.isatty():
        raise MemknackError("--ask needs a terminal; without one, use --dry-run")
    options, spending, place = calling.model_options, calling.new_budget(), same_place(store, space)
    with opened(store, space, scaffold, quiet=True) as memory, TerminalProgress() as progress, ExitStack() as stack:
        bank, judge = Bank(memory.space), None
        if gate:
            playing = Playing(model_for("agent", agent), episodes=episodes, **asdict(calling))
            judge = stack.enter_context(_gate(gate, playing, memory._scaffold, margin))
            spending = judge.runner.budget  # one limit for the dreamer and the agent
        if undo:
            before = bank.lessons()
            undone = dreams.undone_data(dreamer.undo_dream(bank), before, bank.lessons())
            answer(as_json, undone, dreams.undone_lines(undone, place))
            return

        def ask_first(proposed: "Dream") -> str | None:
            progress.close()
            show(dreams.diff_lines(proposed), aside=True)
            return None if confirm("Make this change?", err=True) else "you said no"

        async def run() -> "Dream":
            async with cast(model, writer, options, spending) as (dreaming, writing):
                if reread and writing is None:
                    raise MemknackError("--reread needs a model as the writer; the rules would repeat themselves")
                if reread:
                    Ledger(bank.space).start_over()
                return await dreamer.dream(
                    bank,
                    dreaming,
                    memory._scaffold,
                    writer=writing,
                    judge=ask_first if ask else judge,
                    dry_run=dry_run,
                    everything=everything,
                    progress=(judge.runner.progress if judge else progress).show,
                )

        done = asyncio.run(run())
    judged = judge.comparisons[0] if judge and judge.comparisons else None
    data = dreams.dream_data(done, spending.spent) | {"gate": banks.gate_data(judged)}
    verdict = [banks.gate_line(judged)] if judged and not done.refusal else []
    answer(as_json, data, [*verdict, *dreams.dream_lines(done, spending.spent, place)])
    raise Exit(1 if done.problems or done.refusal else 0)


@contextmanager
def _gate(task: str, playing: Playing, scaffold: "Scaffold | None", margin: float | None) -> "Iterator[BankGate]":
    from memknack.learn.banks.judging import BankGate, for_playing
    from memknack.learn.banks.stocked import check_recalls

    scaffold = for_playing(scaffold)
    with playing.runner("dream", task, scaffold=scaffold.id) as runner:
        check_recalls(scaffold, runner.suite)
        yield BankGate(runner, scaffold, playing.seed, playing.episodes, margin)


def lessons(
    query: Annotated[
        str | None, Argument(metavar="QUERY", help="Recall for this task, as an agent would. By default, list all.")
    ] = None,
    tokens: Annotated[int, Option(min=1, help="The budget of a recall.")] = 1500,
    ids: Annotated[
        list[int] | None, Option("--id", metavar="ID", help="Only this lesson, with all of its episodes.")
    ] = None,
    add: Annotated[str | None, Option(metavar="TEXT", help="Add a lesson of your own. It is pinned.")] = None,
    drop: Annotated[int | None, Option(metavar="ID", help="Take this lesson out. `undo` brings it back.")] = None,
    pin: Annotated[int | None, Option(metavar="ID", help="Keep dreams from rewriting this lesson.")] = None,
    unpin: Annotated[int | None, Option(metavar="ID", help="Let dreams rewrite it again.")] = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Show the bank's lessons, or add, drop or pin one."""
    from memknack.roles.bank import Bank, Briefing, Lesson, tokens_of
    from memknack.ui.dreams import lesson_data, lesson_lines

    if sum(given is not None for given in (query, ids or None, add, drop, pin, unpin)) > 1:
        raise MemknackError("give one of a query, --id, --add, --drop, --pin and --unpin")
    if add is not None and not add.strip():
        raise MemknackError("--add needs the lesson's text")
    place = same_place(store, space)
    with opened(store, space, create=add is not None, quiet=True) as memory:
        bank = Bank(memory.space)
        if drop is not None:
            position = bank.drop(drop).position
            said = f"Dropped lesson {drop}. `memknack undo {position}{place}` brings it back."
            answer(as_json, {"dropped": drop, "position": position}, [said])
            return
        if add is not None:
            ids = list(bank.add([Lesson.parse(add)]).added)
        if (changed := unpin if pin is None else pin) is not None:
            ids = list(bank.pin(changed, pinned=pin is not None).added)
        if query is None:
            shown = bank.lessons(ids)
        else:
            (briefing := Briefing(bank, query)).at(0, tokens=tokens)
            shown = briefing.lessons
    data = {"lessons": list(map(lesson_data, shown)), "tokens": tokens_of(shown)}
    if_none = f"The bank is empty. `memknack dream{place}` fills it." if query is None else "No lesson matches."
    answer(as_json, data, lesson_lines(shown, all_episodes=bool(ids)) if shown else (), if_none)
