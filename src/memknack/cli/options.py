"""The arguments and options that commands share, so that each means one thing everywhere."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def space_named(name: str) -> str:
    if name != ".":
        return name
    from memknack.connect.coding.project import space_of

    return space_of(".")


def scaffold_option(help: str) -> Any:
    return Option("--scaffold", metavar="SCAFFOLD", help=help)


AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
Latest = Annotated[int, Option("--limit", "-n", min=0, help="How many of the latest to show; 0 for all.")]

StorePath = Annotated[
    str | None,
    Option(
        "--store",
        envvar="MEMKNACK_STORE",
        metavar="STORE",
        help="A file, or a postgresql:// URL. By default, memory.db in your data folder.",
    ),
]
SpaceName = Annotated[
    str,
    Option("--space", metavar="NAME", callback=space_named, help="The space within the store. '.' is this project's."),
]
BankStore = Annotated[
    str | None, Option("--bank", metavar="STORE", help="Let this store's lessons be recalled. '.' is your usual store.")
]
PolicyScaffold = Annotated[str | None, scaffold_option("A scaffold whose caps and permissions are to apply.")]

FilePath = Annotated[str, Argument(metavar="FILE", help="A file of the space.")]
RowKey = Annotated[str | None, Argument(metavar="KEY", help="One row of a table.")]
Transcripts = Annotated[list[Path], Argument(metavar="PATH", help="Transcripts, or folders of them.")]

WatcherMode = Annotated[
    str | None,
    Option("--mode", metavar="MODE", help="How the watcher speaks: selective, always, bank, advice or retrieval."),
]
Blocking = Annotated[bool, Option("--blocking", help="Have each step wait for the watcher's model.")]
LogOnly = Annotated[bool, Option("--log-only", help="Record and decide, but tell the agent nothing.")]
Withhold = Annotated[
    float,
    Option(
        metavar="SHARE", help="Give no memory to this share of conversations, from 0 to 1, for `effect` to compare."
    ),
]
