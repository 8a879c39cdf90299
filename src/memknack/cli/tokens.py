"""`memknack token`."""

from typing import Annotated

from typer import Argument, Option

from memknack.cli.help import Command, new_group
from memknack.cli.opening import whole_store
from memknack.cli.options import AsJson, StorePath, space_named
from memknack.cli.output import answer
from memknack.errors import MemknackError
from memknack.ui.terminal import show

token = new_group("token", "Create, list and revoke the tokens of a shared server.")


@token.command(cls=Command)
def create(
    name: Annotated[str, Argument(metavar="NAME", help="Whose it is. The log will show this name.")],
    space: Annotated[list[str] | None, Option(metavar="NAME", help="A space that it reaches. Repeatable.")] = None,
    all_spaces: Annotated[bool, Option("--all-spaces", help="It reaches every space, and the run folders.")] = False,
    write: Annotated[bool, Option("--write", help="It may write as well as read.")] = False,
    days: Annotated[float | None, Option(help="It expires after so many days. By default, never.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print it this once."""
    from memknack.memory.tokens import Tokens
    from memknack.ui.serving import token_line

    if bool(space) == all_spaces:
        raise MemknackError("say what the token reaches: either --space NAME, once for each, or --all-spaces")
    with whole_store(store, create=True) as whole:
        secret, made = Tokens(whole).create(name, map(space_named, space) if space else None, write, days)
    if not as_json:
        show([token_line(made), "Keep it safe, since it cannot be shown again:"], aside=True)
    answer(as_json, {"token": secret, "created": made}, [secret])


@token.command("list", cls=Command)
def list_(store: StorePath = None, as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from memknack.memory.tokens import Tokens
    from memknack.ui.serving import token_line

    with whole_store(store) as whole:
        tokens = Tokens(whole).all()
    if_none = "There are no tokens. Make one with: memknack token create NAME --space SPACE"
    answer(as_json, {"tokens": tokens}, map(token_line, tokens), if_none)


@token.command(cls=Command)
def revoke(
    name: Annotated[str, Argument(metavar="NAME", help="Its name, or the token itself.")],
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a token, at once on a running server too."""
    from memknack.memory.tokens import Tokens
    from memknack.ui.serving import token_line

    with whole_store(store) as whole:
        revoked = Tokens(whole).revoke(name)
    answer(as_json, {"revoked": revoked}, [token_line(revoked)])
