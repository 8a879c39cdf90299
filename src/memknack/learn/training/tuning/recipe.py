"""The settings of one training, their bounds, and the papers' own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, get_args

from memknack.errors import MemknackError


class TrainingError(MemknackError):
    """A training cannot start, or cannot go on."""


Modules = Literal["all", "attention"]
Schedule = Literal["cosine", "linear", "constant"]
Precision = Literal["auto", "bf16", "fp32"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    """The defaults suit a small model. A training that starts from an adapter keeps that adapter's shape."""

    # The adapter's shape.
    rank: int = 16
    alpha: int | None = None  # None: twice the rank
    modules: Modules = "all"  # which linear maps of a layer get an adapter
    last_layers: int | None = None  # adapt only so many top layers, where the backward pass then stops; None: all
    dropout: float = 0.0  # SFT only

    learning_rate: float = 4e-4
    schedule: Schedule = "cosine"
    warmup: float = 0.05  # as a share of the steps
    batch_size: int = 8  # in one optimiser step, over all processes: examples for SFT, problems for GRPO
    max_tokens: int | None = None  # of a prompt and its reply; more is an error. None: the model's context
    seed: int = 0

    epochs: int = 2  # SFT only

    # GRPO only.
    steps: int = 20
    group_size: int = 8  # rollouts of each problem
    kl: float = 1e-3  # the weight of the distance from the starting model
    temperature: float = 1.0
    max_reply_tokens: int = 512

    # These fit the work to the machine, and may be changed when a training is resumed.
    precision: Precision = "auto"  # bf16 on a CUDA device that has it, and otherwise fp32
    gradient_checkpointing: bool | None = None  # None: on CUDA only
    pack_tokens: int | None = None  # in one forward pass, beyond its longest call. None: by the device
    checkpoint_steps: int = 5
    processes: int = 1  # for SFT, each with a GPU and a copy of the model. One spreads the layers over every GPU

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.name in CHOICES:
                if value not in CHOICES[field.name]:
                    choices = ", ".join(map(str, CHOICES[field.name]))
                    raise TrainingError(f"The recipe's {field.name} must be one of {choices}, not {value!r}.")
                continue
            low, high = BOUNDS[field.name]
            whole = isinstance(low, int)
            if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
                kind = "a whole number" if whole else "a number"
                raise TrainingError(f"The recipe's {field.name} must be {kind} from {low} to {high}, not {value!r}.")

    def rate_share(self, step: int, steps: int) -> float:
        """The share of the learning rate at a step, counted from 0."""
        warming = int(self.warmup * steps)
        if step < warming:
            return (step + 1) / (warming + 1)
        done = (step - warming) / (steps - warming)
        return {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done, "constant": 1.0}[self.schedule]


MACHINE_SETTINGS = ("precision", "gradient_checkpointing", "pack_tokens", "checkpoint_steps", "processes")
CHOICES: Mapping[str, tuple[object, ...]] = {
    "modules": get_args(Modules),
    "schedule": get_args(Schedule),
    "precision": get_args(Precision),
    "gradient_checkpointing": (True, False),
}
BOUNDS: Mapping[str, tuple[float, float]] = {
    "rank": (1, 1024),
    "alpha": (1, 4096),
    "last_layers": (1, 1024),
    "dropout": (0.0, 0.5),
    "learning_rate": (1e-8, 0.1),
    "warmup": (0.0, 0.9),
    "batch_size": (1, 4096),
    "max_tokens": (2, 2**24),
    "seed": (0, 2**63 - 1),
    "epochs": (1, 1000),
    "steps": (1, 1_000_000),
    "group_size": (2, 1024),
    "kl": (0.0, 10.0),
    "temperature": (0.05, 5.0),
    "max_reply_tokens": (1, 2**20),
    "pack_tokens": (0, 2**17),
    "checkpoint_steps": (1, 1_000_000),
    "processes": (1, 64),
}

PAPER_RECIPES: Mapping[str, Recipe] = {
    # For Qwen2.5-32B. The paper's curator chooses a rank of 128 to 256, and 1 to 4 epochs. The batch size is ours.
    "automem": Recipe(rank=128, learning_rate=5e-5, schedule="cosine", epochs=3, batch_size=16),
    # For Qwen3-14B. The rank, the rate, its schedule and the length of a reply are ours.
    "auto-dreamer": Recipe(
        rank=64, learning_rate=1e-5, schedule="constant", steps=200, batch_size=16, group_size=8, kl=1e-3,
        max_reply_tokens=2048,
    ),
}  # fmt: skip
