"""A scaffold together with a bank, which the runner plays and tells apart like any other scaffold."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from memknack.errors import MemknackError
from memknack.learn.runs.jobs import bank_digest
from memknack.learn.smoke import check_playable
from memknack.memory import Space, Store
from memknack.roles.bank import Bank, Lesson
from memknack.roles.bank.stored import RECALL
from memknack.scaffold import Scaffold, ScaffoldError
from memknack.tasks import Suite


class Stocked(Scaffold):
    """Each episode gets a copy of the lessons in its own store. So its receipts show them, and no trial alters them."""

    def __init__(self, scaffold: Scaffold, lessons: Iterable[Lesson]) -> None:
        # The scaffold is checked already, and a thief test makes hundreds of these.
        vars(self).update({name: value for name, value in vars(scaffold).items() if name != "id"})
        self.bare: Scaffold = scaffold.bare if isinstance(scaffold, Stocked) else scaffold
        self.lessons = tuple(lessons)

    def __reduce__(self) -> tuple[object, ...]:
        return Stocked, (self.bare, self.lessons)

    @cached_property
    def id(self) -> str:
        return f"{self.bare.id}-{bank_digest(self.lessons)}" if self.lessons else self.bare.id

    def install(self, space: Space) -> None:
        super().install(space)
        if self.lessons:
            Bank(space).add(self.lessons)


def recalled_in(store_path: Path) -> frozenset[int]:
    """Which lessons a played episode recalled, by their places in the bank that it was given."""
    with Store(store_path, durable=False) as store:
        space = store.space("default")
        read = {id for event in space.events() if event.author.actor == RECALL for id in event.read}
        given = sorted(entry.id for entry in Bank(space).entries())
    return frozenset(place for place, id in enumerate(given) if id in read)


def check_recalls(scaffold: Scaffold, suite: Suite) -> None:
    """A bank that the agent cannot see would pass every test as harmless."""
    if suite.replay:
        raise MemknackError("a bank is judged by what an agent does with it, and a recorded agent cannot be run again")
    if not (suite.own_agent or any("lessons" in prompt.variables for prompt in scaffold.prompts.values())):
        raise ScaffoldError("no prompt of this scaffold shows {{ lessons }}; add it, or use the scaffold 'bank'")
    check_playable(scaffold, suite)
