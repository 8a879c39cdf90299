"""Puts two scaffolds through the gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memknack.learn.gate import Rule, Verdict, describe_move, describe_saving, gate, hopeless
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Runner, Summary, scores
from memknack.learn.runs.seeds import cases as seeded_cases
from memknack.learn.runs.seeds import fresh_seeds, subtask_names
from memknack.learn.smoke import check_playable
from memknack.scaffold import Scaffold

_USUAL_PAIRS = 60
_FEWEST_TO_LOOK_AT = 10


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    incumbent: Summary
    candidate: Summary
    seeds: tuple[int, int]  # the first and last played


def usual_episodes(runner: Runner) -> int:
    """For each subtask. About 60 pairs are what it takes to show that a win-or-lose score has not fallen."""
    return math.ceil(_USUAL_PAIRS / len(subtask_names(runner.suite)))


def looks(planned: int, stride: int = 1) -> list[int]:
    """After how many pairs to ask whether going on is hopeless: about each quarter, in whole strides."""
    quarters = {planned * quarter // 4 // stride * stride for quarter in (1, 2, 3)}
    return sorted(count for count in quarters if count >= _FEWEST_TO_LOOK_AT)


def compare_afresh(
    runner: Runner,
    incumbent: Scaffold,
    candidate: Scaffold,
    seed: int,
    episodes: int | None,
    margin: float | None,
    rule: Rule,
) -> Comparison:
    """The seeds depend on both scaffolds, so editing one until it passes cannot fit it to them."""
    for scaffold in (incumbent, candidate):
        check_playable(scaffold, runner.suite)
    count = episodes or usual_episodes(runner)
    fresh = fresh_seeds("gate", repr((seed, incumbent.id, candidate.id)), count)
    seeds = range(seed, seed + count) if rule == "paper" else fresh
    chosen = seeded_cases(runner.suite, seeds, judged=True)
    return compare(runner, incumbent, candidate, chosen, "Gate", margin, rule)


def compare(
    runner: Runner,
    incumbent: Scaffold,
    candidate: Scaffold,
    cases: Sequence[Case],
    label: str,
    margin: float | None = None,
    rule: Rule = "paired",
    sizes: tuple[int, int] | None = None,
) -> Comparison:
    """A saving is in tokens a step, unless `sizes` gives what each costs, as for two banks."""
    early = looks(len(cases), len(subtask_names(runner.suite))) if rule == "paired" else []
    for count in [*early, len(cases)]:
        # The candidate goes first, so that if its hooks fail, little has been paid for.
        after, before = runner.play(
            f"{label}, {count} of {len(cases)} pairs", [candidate, incumbent], cases[:count], candidate
        )
        # A crashed episode has no token count, and must not pass for a saving.
        tokens = (
            [old.tokens_per_step for old in before],
            [(old if new.crash else new).tokens_per_step for old, new in zip(before, after, strict=True)],
        )
        if sizes:
            tokens = ([sizes[0]] * count, [sizes[1]] * count)
        if count < len(cases) and hopeless((scores(before), scores(after)), tokens, len(cases), margin):
            break
    verdict = gate(
        scores(before), scores(after), incumbent_tokens=tokens[0], candidate_tokens=tokens[1], margin=margin, rule=rule
    )
    if count < len(cases):
        reason = f"stopped as hopeless after {count} of {len(cases)} pairs: {describe_move(verdict.gain)}"
        tokens_moved = "" if verdict.saving is None else f", and {describe_saving(verdict.saving)}"
        verdict = replace(verdict, outcome="rejected", reason=reason + tokens_moved, pairs_needed=None)
    return Comparison(verdict, Summary.of(before), Summary.of(after), (cases[0].seed, cases[count - 1].seed))
