"""Keeps the password of a store's URL from being repeated when the URL is given where it does not belong."""

from itertools import pairwise
from typing import Any

from typer.core import TyperGroup

from memknack.errors import MemknackError

_TAKE_A_STORE = {"--store", "--bank", "copy", "review"}


class PasswordGuard(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Or `export URL`, say, would make a folder with the password in its name."""
        for before, word in pairwise(args):
            if word.lower().startswith("postgres") and _TAKE_A_STORE.isdisjoint((args[0], before)):
                from memknack.memory.location import without_passwords

                if without_passwords(word) != word and " " not in word:
                    raise MemknackError("a store's URL goes after --store, or in MEMKNACK_STORE")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """A complaint about the arguments quotes them."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str) and hasattr(error, "ctx"):
                from memknack.memory.location import without_passwords

                vars(error)["message"] = without_passwords(message)
            raise
