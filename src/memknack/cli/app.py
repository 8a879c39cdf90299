"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer

from memknack.cli import banks, control, dream, episodes, files, install, look, play, scaffold, serve, upkeep
from memknack.cli.help import Command, new_group
from memknack.cli.replicate import replicate
from memknack.cli.review import review
from memknack.cli.tokens import token
from memknack.cli.train import train
from memknack.cli.watch import watch

_SECTIONS: dict[str, list[Callable[..., None] | Typer]] = {
    "Look at memory": [serve.ui, look.ls, look.cat, look.search, look.history, look.log],
    "Correct it": [
        *(files.edit, control.undo, control.forget),
        *(control.pending, control.approve, control.reject, files.export, files.sync),
    ],
    "See what an agent did": [episodes.import_, episodes.episodes, review, episodes.receipt, episodes.outcome],
    "Learn from it": [dream.dream, dream.lessons, watch, play.evolve, scaffold.scaffold, train],
    "Measure whether it helps": [play.run, play.compare, banks.study, banks.thief, episodes.effect, replicate],
    "Connect an agent": [install.install, install.status, install.uninstall, serve.mcp, serve.serve, token],
    "Look after the set-up": [upkeep.settings, upkeep.verify, upkeep.copy],
}

app = new_group("memknack", "Memory that gets better with practice, for any LLM agent, with proof that it helped.")

for section, commands in _SECTIONS.items():
    for command in commands:
        if isinstance(command, Typer):
            app.add_typer(command, rich_help_panel=section)
        else:
            app.command(command.__name__.removesuffix("_"), cls=Command, rich_help_panel=section)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("memknack"))
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Typer reads the options that come before a command from this signature."""
