"""`memknack train`."""

import dataclasses
from functools import partial
from typing import Annotated, Literal

from typer import Argument, Option

from memknack.cli.calling import grouped, model_option, role_option
from memknack.cli.opening import lessons_of
from memknack.cli.options import AsJson, BankStore, SpaceName, scaffold_option
from memknack.cli.output import answer
from memknack.cli.playing import MOST_EPISODES, Playing, TaskName


@partial(grouped, without=("model", "memory_model", "episodes"))
def train(
    role: Annotated[str, Argument(metavar="ROLE", help="log, plan, specialist (which is both), dreamer or watcher.")],
    task: TaskName,
    model: Annotated[str, model_option("The model to train, as local:NAME_OR_PATH[+ADAPTER].")],
    playing: Playing,
    method: Annotated[
        Literal["sft", "grpo"] | None, Option(case_sensitive=False, help="By default, the role's own.")
    ] = None,
    agent: Annotated[str, role_option("agent", "The frozen model that acts. 'reference' is scripted.")] = "reference",
    scaffold: Annotated[str | None, scaffold_option("A built-in or a folder. By default, the role's own.")] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=MOST_EPISODES, help="Held-out episodes for each subtask.")
    ] = None,
    gate_episodes: Annotated[
        int | None, Option(min=1, max=MOST_EPISODES, help="Episodes of each subtask for the gate.")
    ] = None,
    collect: Annotated[
        int | None, Option(min=1, max=MOST_EPISODES, help="Episodes of each subtask to learn from.")
    ] = None,
    sources: Annotated[
        list[str] | None,
        Option("--from", metavar="STORE", help="Learn from the episodes of this store or run instead. Repeatable."),
    ] = None,
    rounds: Annotated[int | None, Option(min=1, max=100, help="Adapters to train and judge in turn.")] = None,
    curator: Annotated[str | None, model_option("Who selects the decisions: 'rules', or a model.")] = None,
    reviewer: Annotated[
        str | None, model_option("Who chooses each round's data and recipe: 'rules', or a model.")
    ] = None,
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Such as rank=8; or automem, or auto-dreamer. Repeatable.")
    ] = None,
    data_only: Annotated[bool, Option("--data-only", help="Write the examples, and stop before training.")] = False,
    writer: Annotated[str | None, model_option("dreamer: who writes its lessons, 'rules' or a model.")] = None,
    warm_start: Annotated[
        int | None,
        Option(min=0, max=MOST_EPISODES, help="dreamer and watcher: how many examples SFT gets. 0 skips it."),
    ] = None,
    teacher: Annotated[str | None, model_option("watcher: whose answers it learns from, 'rules' or a model.")] = None,
    speaking_cost: Annotated[float | None, Option(help="watcher: the points of score that a reminder costs.")] = None,
    bank: BankStore = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Train a role's model under the gate, then test it on new seeds."""
    from memknack.learn.training import trainers
    from memknack.learn.training.session import Settings, Training, locate_model, read_recipe_changes
    from memknack.learn.training.tuning import require_training
    from memknack.memory.location import locate
    from memknack.models import model_for, resolve
    from memknack.ui.training import training_lines

    role = role.strip().lower()
    own: dict[str, object] = {
        "--from": sources,
        "--bank": bank,
        "--rounds": rounds,
        "--curator": curator,
        "--reviewer": reviewer,
        "--writer": writer,
        "--data-only": data_only or None,
        "--teacher": teacher,
        "--warm-start": warm_start,
        "--speaking-cost": speaking_cost,
    }
    method = trainers.choose_method(role, method, [option for option, value in own.items() if value is not None])
    base, start = locate_model(resolve(model).name)
    settings = Settings(
        role=role,
        method=method,
        base=base,
        start=start,
        seed=playing.seed,
        scaffold=scaffold,
        episodes=episodes,
        gate_episodes=gate_episodes,
        collect=collect,
        sources=tuple(map(locate, sources or ())),
        rounds=rounds,
        curator=model_for("curator", curator),
        reviewer=model_for("reviewer", reviewer),
        writer=model_for("writer", writer),
        warm_start=warm_start,
        teacher=model_for("teacher", teacher),
        speaking_cost=speaking_cost,
        recipe_changes=read_recipe_changes(recipe or ()),
    )
    lessons, playing = lessons_of(bank, space), dataclasses.replace(playing, model=agent)
    require_training()
    try:
        with playing.runner("train", task, lessons, **settings.identity) as runner:
            outcome, result = trainers.train(Training(settings=settings, runner=runner, data_only=data_only))
    except trainers.DataWritten as written:
        answer(as_json, {"data": written.args[0]}, [str(written.args[0])])
        return
    answer(as_json, result, training_lines(settings, outcome))
