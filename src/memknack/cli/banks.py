"""`memknack study` and `thief`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Exit, Option

from memknack.cli.calling import grouped, role_option
from memknack.cli.opening import opened
from memknack.cli.options import AsJson, SpaceName, StorePath, scaffold_option
from memknack.cli.output import answer
from memknack.cli.playing import MOST_EPISODES, Margin, Playing, TaskName
from memknack.errors import MemknackError
from memknack.ui.place import same_place

Recalling = Annotated[str, scaffold_option("A scaffold whose prompt shows the lessons.")]


@grouped
def study(
    task: TaskName,
    playing: Playing,
    protocol: Annotated[
        Literal["fixed", "online"],
        Option(case_sensitive=False, help="A bank written first and then tested, or one that grows task by task."),
    ] = "fixed",
    collect: Annotated[
        int | None,
        Option(min=1, max=MOST_EPISODES, help="fixed: episodes of each subtask to learn from. By default 20."),
    ] = None,
    source: Annotated[
        Literal["gold", "play"] | None,
        Option(case_sensitive=False, help="fixed: whose episodes those are. By default gold paths, if there are any."),
    ] = None,
    dream_every: Annotated[int | None, Option(min=1, help="online: episodes between dreams. By default 8.")] = None,
    writer: Annotated[str, role_option("writer", "The writer: 'rules', or a model.")] = "rules",
    dreamer: Annotated[str, role_option("dreamer", "The dreamer: 'rules', or a model.")] = "rules",
    gated: Annotated[bool, Option("--gate", help="Apply a dream only if it passes the gate.")] = False,
    margin: Margin = None,
    scaffold: Recalling = "bank",
    as_json: AsJson = False,
) -> None:
    """Test whether dreaming helps on a task.

    It compares no memory, the writer's bank and the dreamed bank, on held-out cases.
    """
    from memknack.learn.banks import study as protocols
    from memknack.scaffold import load_scaffold
    from memknack.ui import banks, results

    if (collect or source) and protocol == "online":
        raise MemknackError("--collect and --source are for the fixed protocol; the online one starts with no lessons")
    if dream_every and protocol == "fixed":
        raise MemknackError("--dream-every is for --protocol online; a fixed bank is dreamed once")
    loaded = load_scaffold(scaffold)
    every = dream_every or loaded.spec.bank.dream_every or 8
    plan = protocols.Plan(protocol, playing.seed, collect or 20, source, every, writer, dreamer, gated, margin)
    stream = playing.episodes if protocol == "online" else None  # a fixed bank may be tested on more cases later
    with playing.runner("study", task, scaffold=loaded.id, stream=stream, **asdict(plan)) as runner:
        findings = protocols.study(runner, loaded, plan, playing.episodes or runner.suite.episodes)
        printed = results.keep(runner, banks.study_data(runner, findings))
    answer(as_json, printed, banks.study_lines(runner, findings))


@grouped
def thief(
    task: TaskName,
    playing: Playing,
    splits: Annotated[int, Option(min=1, max=100, help="How often each case cuts the bank into random halves.")] = 1,
    prune: Annotated[
        Literal["harmful", "useless"] | None,
        Option(case_sensitive=False, help="Remove such lessons, if the smaller bank passes the gate."),
    ] = None,
    margin: Margin = None,
    scaffold: Recalling = "bank",
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Find which of your lessons help, do nothing or harm.

    It plays with each recalled lesson taken away. Exits with 1 if the gate refuses a pruning.
    """
    from memknack.audit.utility import keep_utilities
    from memknack.learn.banks.judging import BankGate
    from memknack.learn.banks.stocked import Stocked
    from memknack.learn.banks.thief import thief_test
    from memknack.learn.compare import usual_episodes
    from memknack.roles.bank import Bank
    from memknack.scaffold import load_scaffold
    from memknack.ui import banks, results

    with opened(store, space) as memory:
        bank, pruning = Bank(memory.space), None
        stocked = Stocked(load_scaffold(scaffold), bank.lessons())
        with playing.runner("thief", task, scaffold=stocked.id) as runner:
            appraisal = thief_test(runner, stocked, playing.seed, playing.episodes or usual_episodes(runner), splits)
            keep_utilities(memory.space, appraisal.utilities(runner.suite.name))
            if prune:
                gate = BankGate(runner, stocked.bare, playing.seed, playing.episodes, margin)
                pruning = gate.prune(bank, stocked.lessons, appraisal.prunable(prune == "useless"))
            printed = results.keep(runner, banks.thief_data(runner, appraisal, pruning))
    answer(as_json, printed, banks.thief_lines(runner, appraisal, pruning, same_place(store, space)))
    raise Exit(1 if pruning and pruning.refused else 0)
