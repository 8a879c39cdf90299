"""How much a watcher's training does, unless the user says otherwise."""

from dataclasses import dataclass

from memknack.learn.training.rewarded import Sizes
from memknack.learn.training.tuning import Recipe


@dataclass(frozen=True, kw_only=True)
class WatcherSizes(Sizes):
    cost: float  # points of score, for each reminder


REAL = WatcherSizes(
    collect=60,
    gate=30,
    held_out=30,
    cost=2.0,
    sft=Recipe(learning_rate=1e-4, batch_size=8, epochs=2),
    grpo=Recipe(learning_rate=2e-5, schedule="constant", steps=50, batch_size=8, max_reply_tokens=1024),
)
BRIEF = WatcherSizes(
    collect=64,
    gate=16,
    held_out=64,
    cost=10.0,  # its episodes are short, and have room for few reminders
    sft=Recipe(learning_rate=1e-3, batch_size=6, epochs=2, last_layers=12),
    # The KL term would take a second pass over every token, and so few steps do not stray far.
    grpo=Recipe(
        learning_rate=1.5e-4, schedule="linear", steps=20, batch_size=4, group_size=6, kl=0.0, max_reply_tokens=48
    ),
)
