"""From a role to its trainer, and what happens around every training."""

import json
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from memknack.learn.runs.folder import RESULT, write_whole
from memknack.learn.training.outcome import Outcome
from memknack.learn.training.session import Method, Training
from memknack.learn.training.tuning import TrainingError, amend_card


@dataclass(frozen=True)
class Trainer:
    module: str  # within this package. It has `train(training: Training) -> Outcome`
    methods: tuple[Method, ...]  # the first is the default
    options: tuple[str, ...]  # those that it takes of the ones for only some roles. It refuses, not ignores, the rest


_SPECIALIST = Trainer(
    "specialist.rounds", ("sft",), ("--from", "--rounds", "--curator", "--reviewer", "--data-only", "--bank")
)
TRAINERS = {
    "specialist": _SPECIALIST,
    "log": _SPECIALIST,
    "plan": _SPECIALIST,
    "dreamer": Trainer("dreamer.course", ("grpo", "sft"), ("--writer", "--warm-start")),
    "watcher": Trainer(
        "watcher.course", ("grpo", "sft"), ("--teacher", "--speaking-cost", "--warm-start", "--data-only", "--bank")
    ),
}


class DataWritten(Exception):
    """Ends a training that was asked only for its examples. Its argument is their file."""


def choose_method(role: str, method: Method | None, own_options: list[str]) -> Method:
    if role not in TRAINERS:
        pairs = ", ".join(f"{name} ({' or '.join(trainer.methods)})" for name, trainer in TRAINERS.items())
        raise TrainingError(f"There is no trainer for the role {role!r}. These have one: {pairs}.")
    trainer = TRAINERS[role]
    if method and method not in trainer.methods:
        raise TrainingError(f"The role {role} is trained by {' or '.join(trainer.methods)}, not by {method}.")
    if refused := [option for option in own_options if option not in trainer.options]:
        raise TrainingError(f"Training the role {role} takes no {' or '.join(refused)}.")
    return method or trainer.methods[0]


def train(training: Training) -> tuple[Outcome, dict[str, Any]]:
    """Train, and write the result to the run's folder and the adapter's card."""
    settings, task = training.settings, training.runner.suite.name
    outcome: Outcome = import_module(f"{__package__}.{TRAINERS[settings.role].module}").train(training)
    context = {"role": settings.role, "method": settings.method, "task": task, "base": settings.base}
    result = outcome.as_json() | context | {"folder": str(training.folder)}
    summary = {name: result[name] for name in ("held_out", "gain", "accepted", "gate")}
    amend_card(outcome.adapter, role=settings.role, task=task, result=summary)
    write_whole(training.folder / RESULT, json.dumps(result, indent=2).encode())
    return outcome, result
