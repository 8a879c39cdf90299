"""How much a dreamer's training does, unless the user says otherwise."""

from dataclasses import dataclass

from memknack.learn.training.rewarded import Sizes
from memknack.learn.training.tuning import Recipe
from memknack.scaffold import Scaffold

SMALL_REGION_TOKENS = 500  # a scaffold with regions no larger is taken to be for a very small model


@dataclass(frozen=True, kw_only=True)
class DreamerSizes(Sizes):
    examples: int  # rule-made, for SFT


REAL = DreamerSizes(
    collect=60,
    gate=15,
    held_out=15,
    examples=128,
    sft=Recipe(learning_rate=1e-4, batch_size=4, epochs=1, max_reply_tokens=2048),
    grpo=Recipe(learning_rate=2e-5, schedule="constant", steps=50, batch_size=4, max_reply_tokens=2048),
)
SMALL = DreamerSizes(
    collect=18,
    gate=9,
    held_out=18,
    examples=128,
    sft=Recipe(learning_rate=1e-3, batch_size=4, epochs=1, max_reply_tokens=160),
    # The KL term would take a second pass over every token, and so few steps do not stray far.
    grpo=Recipe(learning_rate=3e-4, schedule="linear", steps=16, batch_size=4, kl=0.0, max_reply_tokens=160),
)


def sizes_for(scaffold: Scaffold) -> DreamerSizes:
    return SMALL if scaffold.spec.bank.region_tokens <= SMALL_REGION_TOKENS else REAL
