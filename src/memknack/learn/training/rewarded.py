"""What the trainings that learn from a reward share: SFT as a warm start, then GRPO, and each arm's reward."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from memknack.learn.stats import estimate, estimate_gain
from memknack.learn.training.session import Training
from memknack.learn.training.tuning import Example, Played, Recipe, grpo, read_curve, sft
from memknack.models import Message, Model, Reply, Request, Usage

WARM_START = "warm_start"  # the arm that has had only SFT, where GRPO follows
_MEANT_FOR_GRPO = ("learning_rate", "schedule", "batch_size", "steps", "group_size", "kl")  # in the user's recipe
Problem = TypeVar("Problem")


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """How much a training does, unless the user says otherwise."""

    # Episodes of each subtask.
    collect: int
    gate: int
    held_out: int

    sft: Recipe
    grpo: Recipe


class Reciter:
    """A model whose replies are given, so that a teacher's answers pass through the real role and its checks."""

    name, native_tools = "rules", False

    def __init__(self, *replies: str) -> None:
        self._replies = replies

    async def complete(self, request: Request) -> Reply:
        """Asked for more replies than it has, it repeats the last."""
        turn = sum(message.role == "assistant" for message in request.messages)
        text = self._replies[min(turn, len(self._replies) - 1)]
        return Reply(Message("assistant", text), Usage.estimate(request, text))

    async def close(self) -> None:
        """It holds nothing."""


def tune(
    training: Training,
    sizes: Sizes,
    examples: Sequence[Example],
    problems: Sequence[Problem],
    play: Callable[[Problem, Model, int], Awaitable[Played]],
    reward_scale: float | None = None,
) -> tuple[dict[str, Path], list[str]]:
    """The adapter of each arm, and what a reader of its scores must know. With no examples there is no warm start."""
    settings, show = training.settings, training.runner.progress.show
    base, start, trained = settings.base, settings.start, training.folder / "adapter"
    if settings.method == "sft":
        sft(base, examples, settings.recipe(sizes.sft), trained, start, progress=show)
        return {"trained": trained}, []
    adapters = {}
    if examples:
        recipe = replace(settings.recipe(sizes.sft), **{name: getattr(sizes.sft, name) for name in _MEANT_FOR_GRPO})
        adapters[WARM_START] = warm = training.folder / "warm-start"
        sft(base, examples, recipe, warm, start, progress=show)
        start = warm
    grpo(base, problems, play, settings.recipe(sizes.grpo), trained, start, reward_scale=reward_scale, progress=show)
    flat = not any(point["reward_spread"] for point in read_curve(trained))
    notes = ["GRPO had nothing to learn from: in every group, all rollouts got the same reward."] * flat
    return adapters | {"trained": trained}, notes


def compare_rewards(role: str, rewards: Mapping[str, Sequence[float]]) -> tuple[dict[str, Any], str]:
    """From each arm's held-out rewards: the result's keys, and a sentence on the trained arm's gains."""
    gains = {arm: estimate_gain(own, rewards["trained"]) for arm, own in rewards.items() if arm != "trained"}
    details = {
        "reward": {arm: asdict(estimate(own)) for arm, own in rewards.items()},
        "reward_gain_over": {arm: asdict(gain) for arm, gain in gains.items()},
    }
    each = (
        f"{gain.mean:+.1f}" + ("" if gain.low is None else f" ({gain.low:+.1f} to {gain.high:+.1f})") + f" over {arm}"
        for arm, gain in gains.items()
    )
    return details, f"The trained {role}'s reward is {'; '.join(each)}."
