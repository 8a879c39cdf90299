"""The writer and the dreamer as a user names them, and what they do when one of the user's episodes ends."""

import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from memknack.errors import MemknackError
from memknack.models import RULES, Budget, Model, ModelOptions, model_for, opened_unless_rules, runs_in_one_process
from memknack.models.settings import read_settings
from memknack.roles.bank import Bank
from memknack.roles.dreamer.dreaming import dream
from memknack.roles.writer import Ledger, WriterFailed, write_lessons
from memknack.scaffold import Scaffold, bank_spec


@asynccontextmanager
async def cast(
    dreamer: str | None, writer: str | None, options: ModelOptions | None = None, budget: Budget | None = None
) -> AsyncIterator[tuple[Model | None, Model | None]]:
    """The dreamer and the writer. Unless the writer has a name of its own, they are one model.

    With no dreamer named, the settings file is asked for both.
    """
    if dreamer is None:
        dreamer, writer = model_for("dreamer"), writer or read_settings().roles.get("writer")
    async with opened_unless_rules(dreamer, options, budget) as first:
        if writer in (None, dreamer):
            yield first, first
        else:
            async with opened_unless_rules(writer or RULES, options, budget) as second:
                yield first, second


@dataclass(frozen=True, slots=True)
class Learning:
    model: str
    dream_every: int  # 0 for never

    @classmethod
    def asked_for(cls, model: str | None, dream_every: int | None, scaffold: Scaffold | None) -> "Learning | None":
        if dream_every is None:
            dream_every = bank_spec(scaffold).dream_every
        if type(dream_every) is not int or dream_every < 0:
            raise MemknackError(f"dream_every is a number of episodes, or 0 for never; not {dream_every!r:.80}")
        if not isinstance(model, str | None):
            raise MemknackError(f"learn takes '{RULES}' or a model's name, not {model!r:.80}")
        return cls(model or model_for("dreamer"), dream_every) if model or dream_every else None

    async def check(self) -> None:
        """A misspelt name or a missing key should show before the episode, not after it. No weights are loaded."""
        if not runs_in_one_process(self.model):
            async with opened_unless_rules(self.model):
                pass

    async def after(self, episode: str, bank: Bank, scaffold: Scaffold | None) -> None:
        """A bad answer must not stop the user's agent, so it is a warning. The next dream tries again."""
        problems: list[str] = []
        async with opened_unless_rules(self.model) as model:
            try:
                await write_lessons(bank, episode, model, scaffold)
            except WriterFailed as failure:
                problems.append(f"episode {episode} stays unwritten: {failure}")
            if self.dream_every and Ledger(bank.space).claim_dream(self.dream_every):
                done = await dream(bank, model, scaffold, writer=model)
                problems += filter(None, (*done.problems, done.refusal))
        for problem in problems:
            warnings.warn(f"memknack: {problem}", RuntimeWarning, stacklevel=1)
