"""Memory as plain files: edit, export and sync."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from memknack.cli.opening import opened
from memknack.cli.options import AsJson, DryRun, FilePath, PolicyScaffold, SpaceName, StorePath
from memknack.cli.output import answer
from memknack.errors import MemknackError
from memknack.ui.terminal import show


def edit(
    path: FilePath,
    kind: Annotated[
        Literal["card", "log", "table"] | None, Option(case_sensitive=False, help="For a new file. By default, card.")
    ] = None,
    scaffold: PolicyScaffold = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Open a file in your editor.

    That is VISUAL or EDITOR. Your changes are logged. Exits with 1 on a conflict.
    """
    from memknack.audit import editor
    from memknack.ui.synced import synced_lines

    with opened(store, space, scaffold, create=True) as memory:
        synced, kept = editor.edit(memory.space, path, kind)
        where = ["--store", str(memory.space.store.path), "--space", space]
    answer(as_json, synced, synced_lines(replace(synced, written=(), removed=())))  # its folder is not the user's
    if kept:
        command = shlex.join(["memknack", "sync", str(kept), *where, *(["--scaffold", scaffold] if scaffold else [])])
        show([f"Your text is kept in {kept}. Correct it there, run this, and delete the folder:", command], aside=True)
        raise Exit(1)


def export(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="For Markdown, a new or empty one, or an unedited export.")
    ],
    form: Annotated[
        Literal["markdown", "atif"],
        Option("--format", case_sensitive=False, help="The space's files as Markdown, or its episodes as ATIF."),
    ] = "markdown",
    episode: Annotated[
        list[str] | None, Option(metavar="ID", help="With atif: only this episode, by its id or its start. Repeatable.")
    ] = None,
    scaffold: PolicyScaffold = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Write memory as a folder of Markdown, or episodes as ATIF.

    `sync` brings your edits of the Markdown back.
    """
    from memknack.ui.entries import counted

    if episode and form != "atif":
        raise MemknackError("--episode is for --format atif")
    with opened(store, space, scaffold, quiet=form == "atif") as memory:
        if form == "atif":
            from memknack.episodes.transcripts.exporting import export_episodes
            from memknack.ui.progress import TerminalProgress

            with TerminalProgress() as progress:
                names = export_episodes(memory.space, folder, episode or (), progress.show)
        else:
            names = memory.export(folder)
    what = counted(len(names), "episode" if form == "atif" else "file")
    answer(as_json, {"folder": folder, "files": names}, [f"Exported {what} to {folder}."])


def sync(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A folder that `export` wrote.")],
    prefer: Annotated[
        Literal["folder", "store"] | None, Option(case_sensitive=False, help="The side that wins each conflict.")
    ] = None,
    dry_run: DryRun = False,
    scaffold: PolicyScaffold = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Bring in the edits made in an exported folder.

    Each is logged, and the folder is brought up to date. Exits with 1 on a conflict.
    """
    from memknack.ui.synced import synced_lines

    with opened(store, space, scaffold) as memory:
        synced = memory.sync(folder, prefer=prefer, dry_run=dry_run)
    answer(as_json, synced, synced_lines(synced, dry_run))
    raise Exit(1 if synced.conflicts else 0)
