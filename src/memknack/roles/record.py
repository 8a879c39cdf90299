"""The record of a model's calls that belong to no agent's episode. It is an episode too, which a forget reaches."""

import time
from dataclasses import replace
from typing import Self

from memknack.episodes import Decision, Recorder, Step
from memknack.episodes.reader import OWN_RECORD
from memknack.memory import Space
from memknack.models import Model, Usage
from memknack.scaffold import Scaffold


class OwnRecord:
    """Use it in a `with` block, or call `finish`. It is marked as a role's, so that no lessons are drawn from it."""

    def __init__(self, space: Space, role: str, model: Model, scaffold: Scaffold | None = None, **details: str) -> None:
        self._space = space
        self._recorder = Recorder(
            space,
            f"The {role}",
            scaffold=scaffold.id if scaffold else None,
            models={role: model.name},
            details={OWN_RECORD: role, **details},
        )
        self._steps = self._tokens_before_step = 0

    @property
    def usage(self) -> Usage:
        return self._recorder.usage

    def add_decision(self, decision: Decision) -> None:
        self._recorder.add_decision(replace(decision, step=self._steps))

    def end_step(self, about: str = "") -> None:
        """Saves the decisions so far, as one step."""
        tokens = self.usage.input_tokens - self._tokens_before_step
        self._recorder.add_step(Step(self._steps, about, None, time.time(), self._space.position, input_tokens=tokens))
        self._steps += 1
        self._tokens_before_step += tokens

    def finish(self, error: str = "") -> None:
        self._recorder.finish("crashed" if error else "finished", error=error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end_step()
        self.finish(repr(error) if error else "")
