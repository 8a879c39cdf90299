"""The record of what agents did: import, episodes, receipt, outcome and effect."""

import sys
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from memknack.cli.opening import opened
from memknack.cli.options import AsJson, Latest, SpaceName, StorePath, Transcripts
from memknack.cli.output import answer
from memknack.errors import MemknackError
from memknack.ui.place import same_place

_MOST = 20
_WORDS = {"pass": 100.0, "true": 100.0, "fail": 0.0, "false": 0.0}


def import_(paths: Transcripts, store: StorePath = None, space: SpaceName = "default", as_json: AsJson = False) -> None:
    """Save other programs' transcripts as episodes.

    The format is recognised, and importing twice adds nothing.
    """
    from memknack.episodes.transcripts import import_paths
    from memknack.ui.imported import imported_lines
    from memknack.ui.progress import TerminalProgress

    with opened(store, space, create=True) as memory, TerminalProgress() as progress:
        imported = import_paths(memory.space, paths, progress.show)
    answer(as_json, imported, imported_lines(imported))


def episodes(
    limit: Latest = _MOST,
    everything: Annotated[bool, Option("--all", help="Also list the writer's and the dreamer's own records.")] = False,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """List the recorded episodes, oldest first."""
    from memknack.episodes import EpisodeReader, list_episodes
    from memknack.ui.receipt import episode_line

    with opened(store, space, quiet=True) as memory:
        ids = list_episodes(memory.space.store, memory.space.name, work_only=not everything)[-limit:]
        infos = [EpisodeReader(memory.space.store, id).info for id in ids]
    answer(as_json, {"episodes": infos}, map(episode_line, infos), f"No episodes in the space '{space}'.")


def receipt(
    episode: Annotated[
        str | None, Argument(metavar="EPISODE", help="An episode's id, or its start. By default, the latest.")
    ] = None,
    step: Annotated[int | None, Option(help="The action at this step, in place of the whole episode.")] = None,
    entry: Annotated[int | None, Option(help="The reverse: the actions that came after reading this entry.")] = None,
    in_full: Annotated[bool, Option("--all", help=f"Do not cut the lists to {_MOST} items.")] = False,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Show what was read and written for an episode or an action."""
    from memknack.ui.receipt import actions_text, receipt_text

    most = sys.maxsize if in_full else _MOST
    if entry is not None and (episode, step) != (None, None):
        raise MemknackError("--entry looks through every episode, so give it no episode or --step")
    with opened(store, space, quiet=True) as memory:
        if entry is None:
            made = memory.receipt(episode, step)
            answer(as_json, made, [receipt_text(made, most)])
        else:
            read, actions = memory.space.entry(entry), memory.actions_after(entry)
            answer(as_json, {"entry": read, "actions": actions}, [actions_text(read, actions, most)])


def outcome(
    episode: Annotated[
        str, Argument(metavar="EPISODE", help="An episode's id or its start, a conversation's name, or 'last'.")
    ],
    score: Annotated[str, Argument(metavar="SCORE", help="From 0 to 100, or pass or fail.")],
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Say how an episode turned out, which ends it."""
    from memknack.connect.live import report_outcome

    try:
        value = _WORDS[score.lower()] if score.lower() in _WORDS else float(score)
    except ValueError:
        raise MemknackError(f"a score is a number from 0 to 100, or pass or fail, not {score!r:.80}") from None
    with opened(store, space, quiet=True) as memory:
        found = report_outcome(memory.space, episode, value)
    answer(as_json, {"episode": found, "score": value}, [f"The episode {found} has the score {value:g} of 100."])


def effect(
    since: Annotated[
        datetime | None, Option(metavar="DATE", help="Only conversations from this day or time on, as in 2026-03-01.")
    ] = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Compare your own traffic with and without memory.

    It sets the outcomes of conversations that had memory beside those from which `--withhold` kept it.
    """
    from memknack.learn.effect import measure_effect, trials_in
    from memknack.ui.effect import effect_lines

    with opened(store, space, quiet=True) as memory:
        measured = measure_effect(trials_in(memory.space, since.timestamp() if since else 0.0))
    answer(as_json, measured, effect_lines(measured, same_place(store, space)))
