"""`memknack scaffold`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memknack.cli.help import Command, new_group
from memknack.cli.options import AsJson
from memknack.cli.output import answer
from memknack.errors import MemknackError
from memknack.ui.terminal import show

scaffold = new_group("scaffold", "Copy, check, render and compare scaffolds, to edit one by hand.")
Source = Annotated[str, Argument(metavar="SCAFFOLD", help="A built-in scaffold or a folder.")]


@scaffold.command(cls=Command)
def copy(source: Source, folder: Annotated[Path, Argument(metavar="FOLDER", help="A new folder.")]) -> None:
    """Copy a scaffold into a folder, to edit it."""
    from memknack.scaffold import load_scaffold, save_scaffold

    loaded = load_scaffold(source)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise MemknackError(f"{folder} is not empty; name a new folder")
    save_scaffold(loaded.texts, folder)
    show([f"Copied {source} to {folder}. `memknack scaffold format` says what its files may hold."])


@scaffold.command(cls=Command)
def check(
    source: Source,
    task: Annotated[
        str | None, Option("--task", metavar="TASK", help="Also run its hooks on some random steps of this task.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a scaffold, and print its id."""
    from memknack.learn.smoke import check_playable
    from memknack.scaffold import load_scaffold
    from memknack.tasks import load_suite

    loaded = load_scaffold(source)
    with redirect_stdout(sys.stderr):
        check_playable(loaded, load_suite(task) if task else None)
    said = f"{source} is sound. Its id is {loaded.id}, and it has {', '.join(loaded.parts) or 'no memory'}."
    answer(as_json, {"id": loaded.id, "parts": loaded.parts, "files": list(loaded.texts)}, [said])


@scaffold.command(cls=Command)
def render(
    source: Source,
    task: Annotated[
        str | None, Option("--task", metavar="TASK", help="Take the observations from random play of this task.")
    ] = None,
    step: Annotated[int, Option(min=0, max=10_000, help="The step to show.")] = 5,
) -> None:
    """Print the prompts as a model would get them.

    No model is called, so only hooks fill the memory.
    """
    from memknack.learn import smoke
    from memknack.scaffold import load_scaffold
    from memknack.tasks import load_suite

    with redirect_stdout(sys.stderr):
        prompts = smoke.render(load_scaffold(source), load_suite(task) if task else None, step)
    show([prompts])


@scaffold.command(cls=Command)
def diff(
    before: Annotated[str, Argument(metavar="A", help="A built-in scaffold or a folder.")],
    after: Annotated[str, Argument(metavar="B", help="Another.")],
) -> None:
    """Print the differences between two scaffolds."""
    from memknack.scaffold import diff_texts, load_scaffold

    show([diff_texts(load_scaffold(before).texts, load_scaffold(after).texts) or "They are the same."])


@scaffold.command("format", cls=Command)
def show_format() -> None:
    """Print what a scaffold's files may hold."""
    from memknack.scaffold import reference_text

    print(reference_text(), end="")
