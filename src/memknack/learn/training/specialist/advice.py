"""From the names given to --curator and --reviewer to the curator and the reviewer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from memknack.learn.evolution.reviewers import REVIEWS, open_adviser
from memknack.learn.training.advisers.curator import ModelCurator
from memknack.learn.training.advisers.reviewer import SHAPE, ModelRecipeReviewer
from memknack.learn.training.session import Training
from memknack.learn.training.specialist.choices import Curator, RecipeReviewer
from memknack.learn.training.specialist.rules import RulesCurator, RulesReviewer
from memknack.models import is_rules


@contextmanager
def open_advisers(training: Training, checked: bool) -> Iterator[tuple[Curator, RecipeReviewer]]:
    settings, runner, record = training.settings, training.runner, training.folder / REVIEWS
    curator: Curator = RulesCurator(checked)
    reviewer: RecipeReviewer = RulesReviewer()
    with ExitStack() as stack:
        if not is_rules(settings.curator):
            model = stack.enter_context(open_adviser(settings.curator, runner))
            curator = ModelCurator(model, record, runner.progress.show)
        if not is_rules(settings.reviewer):
            model = stack.enter_context(open_adviser(settings.reviewer, runner))
            reviewer = ModelRecipeReviewer(
                model, record, [*settings.recipe_changes, *(SHAPE if settings.start else ())]
            )
        yield curator, reviewer
