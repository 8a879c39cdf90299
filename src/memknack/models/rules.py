"""Names for a role that has a rule form, where `rules` stands in place of a model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from memknack.errors import MemknackError
from memknack.models.base import Model
from memknack.models.budget import Budget, metered
from memknack.models.options import ModelOptions
from memknack.models.registry import open_model
from memknack.models.settings import RULES


def is_rules(name: str) -> bool:
    return name.strip().lower() == RULES


def open_unless_rules(name: str, options: ModelOptions | None = None, budget: Budget | None = None) -> Model | None:
    """The open model, or None for the rules."""
    if not isinstance(name, str):
        raise MemknackError(f"name a model, such as 'openai:gpt-5-mini', or '{RULES}'; not {name!r:.80}")
    if is_rules(name):
        return None
    model = open_model(name, options)
    return metered(model, budget) if budget else model


@asynccontextmanager
async def opened_unless_rules(
    name: str, options: ModelOptions | None = None, budget: Budget | None = None
) -> AsyncIterator[Model | None]:
    """As `open_unless_rules`, and closed afterwards."""
    model = open_unless_rules(name, options, budget)
    try:
        yield model
    finally:
        if model:
            await model.close()
