"""`memknack review`."""

from typing import Annotated

from typer import Argument, Option

from memknack.cli.opening import store_path
from memknack.cli.options import AsJson, StorePath, scaffold_option, space_named
from memknack.cli.output import answer
from memknack.errors import MemknackError

_ROOM = 10_000_000  # a person has a pager, so only a model's page is short


def review(
    path: Annotated[
        str | None, Argument(metavar="PATH", help="A run's folder, or a store. By default, your store.")
    ] = None,
    scaffold: Annotated[
        str | None, scaffold_option("Whose episodes, in a run of several. By default, the best's.")
    ] = None,
    episode: Annotated[str | None, Option(metavar="ID", help="One episode, by its name or its seed.")] = None,
    listed: Annotated[bool, Option("--list", help="List the episodes.")] = False,
    steps: Annotated[str | None, Option(metavar="FIRST-LAST", help="Show these steps of the episode.")] = None,
    decisions: Annotated[int | None, Option(metavar="STEP", help="Show the prompts and replies at a step.")] = None,
    memory: Annotated[int | None, Option(metavar="STEP", help="Show memory as it stood at a step.")] = None,
    search: Annotated[str | None, Option(metavar="TEXT", help="Find the steps that hold this text.")] = None,
    store: StorePath = None,
    space: Annotated[
        str | None, Option(metavar="NAME", help="Only this space of the store. '.' is this project's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find what went wrong in episodes, or look inside one."""
    from memknack.learn.review import views
    from memknack.learn.review.diagnosis import count, diagnose
    from memknack.learn.review.traces import Traces
    from memknack.ui import summary
    from memknack.ui.progress import TerminalProgress

    traces = Traces.at(store_path(path or store), scaffold, space and space_named(space))
    traces = traces.only(episode) if episode else traces
    pages = [views.list_traces(traces)] if listed else []
    if search is not None:
        pages.append(views.search_traces(traces, search))
    if (steps, decisions, memory) != (None, None, None):
        if len(traces.names) > 1:
            raise MemknackError(f"say which episode to show, as in --episode {traces.names[0]}")
        with traces.open(traces.names[0]) as reader:
            pages += [] if steps is None else [views.show_steps(reader, *_range(steps), room=_ROOM)]
            pages += [] if decisions is None else [views.show_decisions(reader, decisions, room=_ROOM)]
            pages += [] if memory is None else [views.show_memory(reader, memory, room=_ROOM)]
    if pages:
        text = "\n\n".join(pages)
        answer(as_json, {"text": text}, [text])
        return
    with TerminalProgress() as progress:
        tally = count(traces, lambda done: progress.show("Reading episodes", done, len(traces.names)))
    diagnosis = diagnose(tally, traces.scaffold)
    answer(as_json, diagnosis, summary.diagnosis_lines(diagnosis))


def _range(text: str) -> tuple[int, int]:
    first, dash, last = text.partition("-")
    try:
        return int(first), int(last if dash else first)
    except ValueError:
        raise MemknackError(f"--steps takes a step or a range, such as 40-60, not {text!r}") from None
