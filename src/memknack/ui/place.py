"""The options that a suggested command needs, or it would act on another store or space than the one shown."""

import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memknack.memory.location import Locatable


def same_place(store: "Locatable | None", space: str) -> str:
    from memknack.api import usual_store
    from memknack.memory.location import absolute, locate

    usual = locate(usual_store())
    named = usual if store is None else locate(store)
    words = [] if absolute(named) == absolute(usual) else ["--store", str(named)]
    words += [] if space == "default" else ["--space", space]
    return "".join(f" {shlex.quote(word)}" for word in words)
