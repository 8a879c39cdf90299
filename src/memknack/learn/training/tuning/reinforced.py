"""GRPO: play each problem several times, and move towards the rollouts that did better than their group."""

import asyncio
import hashlib
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import SupportsFloat, TypeVar

from memknack.learn.training.tuning.card import Card, read_card
from memknack.learn.training.tuning.folder import TrainingFolder
from memknack.learn.training.tuning.libraries import require_training
from memknack.learn.training.tuning.packing import Call
from memknack.learn.training.tuning.recipe import Recipe, TrainingError
from memknack.models import Model

Problem = TypeVar("Problem")
_OWN_MEASURES = ("step", "loss", "reward", "reward_spread", "reply_tokens", "kl", "tokens", "tokens_run", "seconds")
_SMALL_SPREAD = 1e-4  # keeps a rounding error from becoming a whole advantage


@dataclass(frozen=True, slots=True)
class Played:
    """What `play` may return in place of a bare reward."""

    reward: float
    measures: Mapping[str, float] = field(default_factory=dict)  # the curve gets each one's mean


def grpo(
    base: str,
    problems: Sequence[Problem],
    play: Callable[[Problem, Model, int], Awaitable[float | Played]],
    recipe: Recipe,
    out: Path,
    start: Path | None = None,
    *,
    reward_scale: float | None = None,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> Card:
    """Train a LoRA adapter for `base` on the rewards of `await play(problem, model, seed)`.

    Each of `recipe.steps` plays `batch_size` problems `group_size` times, all at once, so that their calls are sampled
    in batches. `model` is an ordinary `Model`, for that one rollout. The loss is on the tokens sampled in its calls
    alone. A group's rollouts get the same `seed`, so that they face the same world; their samples still differ.
    A group whose rewards are all equal teaches nothing. An exception in `play` stops the training.
    Advantages are in units of `reward_scale`, or else of their group's spread, in which any difference counts alike.

    `start` is an adapter to train on from, such as one by `sft`, and the KL term is measured from it. `out` and
    `progress` are as for `sft`. This runs its own event loop: from async code, use `asyncio.to_thread`.
    """
    require_training()
    if not problems:
        raise TrainingError("There are no problems to train on.")
    # The model that learns must be the one that sampled, and the worlds that it plays in are open in this process.
    recipe = replace(recipe, dropout=0.0, processes=1)
    folder = TrainingFolder(out, base, recipe, start, {"method": "grpo", "problems": len(problems)})
    if folder.finished:
        return read_card(out)
    from memknack.learn.training.tuning.policy import Policy, Sampler
    from memknack.learn.training.tuning.tokens import Tokens
    from memknack.learn.training.tuning.trainer import Tuner

    tokens = Tokens(base, recipe)
    tuner = Tuner("grpo", base, tokens, recipe, folder, start, recipe.steps)
    sampler = Sampler(f"local:{base}", tuner.network, tokens, recipe)

    async def rollout(number: int, member: int) -> tuple[Played, list[Call]]:
        policy = Policy(sampler, f"{recipe.seed} {number} {member}")
        seed = int.from_bytes(hashlib.sha256(f"{recipe.seed} {number}".encode()).digest()[:4]) >> 1
        result = await play(problems[_nth(number, len(problems), recipe.seed)], policy, seed)
        return _checked(result), policy.calls

    async def play_step(step: int) -> tuple[list[Call], dict[str, list[float]]]:
        numbers = range(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        with sampler.sampling():
            groups = [asyncio.gather(*(rollout(n, member) for member in range(recipe.group_size))) for n in numbers]
            return _compared(await asyncio.gather(*groups), reward_scale)

    with closing(sampler), asyncio.Runner() as loop:
        tuner.run(lambda step: loop.run(play_step(step)), (), progress)
    return read_card(out)


def _nth(number: int, count: int, seed: int) -> int:
    """The problems are played in rounds, each in a new order."""
    rounds, place = divmod(number, count)
    return random.Random(f"{seed} {rounds}").sample(range(count), count)[place]


def _checked(result: float | Played) -> Played:
    played = result if isinstance(result, Played) else Played(result)
    if not isinstance(played.reward, SupportsFloat) or not math.isfinite(played.reward):
        raise TrainingError(f"A rollout's reward was {played.reward!r}. It must be a finite number.")
    if taken := [name for name in played.measures if name in _OWN_MEASURES]:
        raise TrainingError(f"A rollout has a measure named {taken[0]!r}, which the curve uses itself.")
    return played


def _compared(
    groups: Sequence[Sequence[tuple[Played, list[Call]]]], scale: float | None
) -> tuple[list[Call], dict[str, list[float]]]:
    """Every call with its rollout's advantage, and the measures for the curve."""
    calls: list[Call] = []
    measures: dict[str, list[float]] = defaultdict(list)
    for group in groups:
        rewards = [float(played.reward) for played, _ in group]
        mean, spread = statistics.mean(rewards), statistics.stdev(rewards)
        unit = scale or spread + _SMALL_SPREAD
        measures["reward"] += rewards
        measures["reward_spread"].append(spread)
        for played, made in group:
            calls += [replace(call, advantage=(float(played.reward) - mean) / unit) for call in made]
            measures["reply_tokens"].append(sum(len(call.reply) for call in made))
            for name, value in played.measures.items():
                measures[name].append(float(value))
    return calls, measures
