"""From the scores of a thief test to each lesson's utility."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memknack.learn.stats import Estimate, estimate_score_gain, sign_flip_p
from memknack.roles.bank import Lesson

Verdict = Literal["helps", "harms", "repeats", "no effect", "not recalled", "unclear"]
NEGLIGIBLE = 3.0  # points
FEWEST_UNMOVED = 30  # cases with no change, which show that under a tenth of all cases could have one
_ALPHA = 0.05
_LEFT_OVER = 0.25  # of a repeat's effect, at most so much remains beside the lesson that it repeats


@dataclass(frozen=True)
class Mask:
    """One episode with part of the bank. Lessons are named by their places in the whole."""

    shown: frozenset[int]
    score: float
    without: Mapping[int, float]  # for each lesson that was recalled, the score once it is stolen
    swapped: Mapping[tuple[int, int], float]  # the score with a lesson that was missed replaced by a hidden one


@dataclass(frozen=True)
class Credit:
    lesson: Lesson
    utility: Estimate  # the points that its theft costs, averaged over all cases
    verdict: Verdict
    recalled: int  # in how many cases
    repeats: Lesson | None = None


class _Pair(NamedTuple):
    without: float
    held: float


def credit(lessons: Sequence[Lesson], cases: Sequence[Sequence[Mask]]) -> list[Credit]:
    """Random masks alone would split the credit between two lessons that do one job, and so advise keeping both.

    So the newer is valued where the older is shown, and the older where the newer is hidden.
    """
    repeats: dict[int, int] = {}
    for place in reversed(range(len(lessons))):
        if (original := _original(place, cases, repeats)) is not None:
            repeats[place] = original
    for place, original in repeats.items():
        while original in repeats:
            original = repeats[original]
        repeats[place] = original
    return [_credit(lessons, place, cases, repeats) for place in range(len(lessons))]


def _credit(
    lessons: Sequence[Lesson], place: int, cases: Sequence[Sequence[Mask]], repeats: Mapping[int, int]
) -> Credit:
    original = repeats.get(place)
    copies = {copy for copy, its_original in repeats.items() if its_original == place}
    pairs = _pairs(place, cases, lambda shown: copies.isdisjoint(shown) if original is None else original in shown)
    pairs = pairs or _pairs(place, cases, lambda shown: True)
    utility = estimate_score_gain(*zip(*pairs.values(), strict=True))
    recalled = sum(any(place in mask.without for mask in masks) for masks in cases)
    if original is not None:
        return Credit(lessons[place], utility, "repeats", recalled, lessons[original])
    changed = any(mask.without.get(place, mask.score) != mask.score for masks in cases for mask in masks)
    return Credit(lessons[place], utility, _verdict(utility, changed) if recalled else "not recalled", recalled)


def _verdict(utility: Estimate, changed: bool) -> Verdict:
    if not changed:
        return "no effect" if utility.n >= FEWEST_UNMOVED else "unclear"
    if utility.low is None or utility.high is None:
        return "unclear"
    if utility.low > 0 or utility.high < 0:
        return "helps" if utility.low > 0 else "harms"
    return "no effect" if max(-utility.low, utility.high) < NEGLIGIBLE else "unclear"


def _pairs(place: int, cases: Sequence[Sequence[Mask]], counts: Callable[[frozenset[int]], bool]) -> dict[int, _Pair]:
    """By case, the mean score without and with the lesson, over the masks that show it and that count."""
    pairs = {}
    for number, masks in enumerate(cases):
        if own := [mask for mask in masks if place in mask.shown and counts(mask.shown)]:
            without = statistics.fmean(mask.without.get(place, mask.score) for mask in own)
            pairs[number] = _Pair(without, statistics.fmean(mask.score for mask in own))
    return pairs


def _original(place: int, cases: Sequence[Sequence[Mask]], repeats: Mapping[int, int]) -> int | None:
    """The lesson that does this one's job: it brings the same gain alone, and beside it this one adds next to nothing.

    It is found from the scores, so a paraphrase is caught too, and so is an example that a template covers.
    """
    others = {other for masks in cases for mask in masks for stolen, other in mask.swapped if stolen == place}
    found = []
    for other in sorted(others - repeats.keys()):
        alone = _pairs(place, cases, lambda shown: other not in shown)  # noqa: B023
        beside = _pairs(place, cases, lambda shown: other in shown)  # noqa: B023
        if (gain := statistics.fmean(pair.held - pair.without for pair in alone.values())) <= 0:
            continue
        left = abs(statistics.fmean(pair.held - pair.without for pair in beside.values()))
        theirs = [_restored(place, other, cases[number]) for number in alone]
        does_the_job = statistics.fmean(theirs) >= (1 - _LEFT_OVER) * gain and sign_flip_p(theirs) <= _ALPHA
        if does_the_job and left <= _LEFT_OVER * gain:
            found.append((left / gain, -gain, other))
    return min(found)[2] if found else None


def _restored(place: int, other: int, masks: Sequence[Mask]) -> float:
    """How much of what a theft cost in one case came back when the other lesson was put in its stead."""
    return statistics.fmean(
        mask.swapped[place, other] - mask.without[place] if (place, other) in mask.swapped else 0
        for mask in masks
        if place in mask.shown and other not in mask.shown
    )
