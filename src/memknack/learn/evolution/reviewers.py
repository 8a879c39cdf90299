"""From a reviewer's name to the reviewer."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from memknack.learn.evolution.evidence import Reviewer
from memknack.learn.evolution.model_reviewer import ModelReviewer
from memknack.learn.evolution.rules import RulesReviewer
from memknack.learn.gate import Rule
from memknack.learn.runs.runner import Runner
from memknack.models import Model, metered, open_model

REVIEWS = "reviews.db"


@contextmanager
def open_reviewer(name: str, runner: Runner, rule: Rule) -> Iterator[Reviewer]:
    if name.strip().lower() == RulesReviewer.name:
        yield RulesReviewer()
        return
    with open_adviser(name, runner) as model:
        yield ModelReviewer(model, rule, runner.folder.path / REVIEWS)


@contextmanager
def open_adviser(name: str, runner: Runner) -> Iterator[Model]:
    """A model that advises on a run, within the run's budget."""
    model = open_model(name, runner.setup.for_others)
    try:
        yield metered(model, runner.budget)
    finally:
        asyncio.run(model.close())
