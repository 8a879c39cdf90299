"""The thief test: what does the agent lose when lessons are stolen from its bank?

Each case is played with the whole bank, and with random halves of it. Then each of those episodes is played again
without one of the lessons that it recalled. Where that cost something, a hidden lesson is tried in its stead, to find
repeats. Stealing a lesson that was not recalled is taken to change nothing, so the cost does not grow with the bank.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memknack.audit.utility import Utility
from memknack.errors import MemknackError
from memknack.learn.banks.credit import Credit, Mask, credit
from memknack.learn.banks.stocked import Stocked, check_recalls, recalled_in
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Runner, scores
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.stats import Estimate, estimate, estimate_score, estimate_score_gain
from memknack.roles.bank import Lesson

BONUS = 0.5  # the weight, in Auto-Dreamer's reward, of what is lost with a random half
_Trial = tuple[Case, frozenset[int]]  # a case, and the places of the lessons that it is played with


class _Played(NamedTuple):
    score: float
    recalled: frozenset[int]


@dataclass(frozen=True)
class Appraisal:
    whole: Estimate  # the score with the whole bank
    halved: Estimate  # with a random half
    loss: Estimate  # the first less the second
    reward: Estimate
    credits: Sequence[Credit]  # in the bank's order
    episodes: int

    def utilities(self, task: str) -> Iterator[Utility]:
        """In the form that a store keeps."""
        for each in self.credits:
            figures = (each.utility.mean, each.utility.low, each.utility.high, each.utility.n)
            repeats = each.repeats.id if each.repeats else None
            yield Utility(each.lesson.id, task, time.time(), each.verdict, *figures, repeats)

    def prunable(self, everything_useless: bool) -> list[Lesson]:
        """Pinned and user-written lessons are appraised, but never pruned."""
        verdicts = ("harms", "repeats", "no effect", "not recalled") if everything_useless else ("harms",)
        return [each.lesson for each in self.credits if each.verdict in verdicts and not each.lesson.protected]


def reward(whole: float, halves: Sequence[float]) -> float:
    """Auto-Dreamer's, less its penalty for a bad format. A duplicate lowers it, since it makes a theft cost less."""
    return whole + BONUS * (whole - statistics.fmean(halves))


def thief_test(runner: Runner, stocked: Stocked, seed: int, episodes: int, splits: int = 1) -> Appraisal:
    """Each of a case's `splits` cuts the bank in two at random, and both halves are played."""
    check_recalls(stocked, runner.suite)
    if not (lessons := stocked.lessons):
        raise MemknackError("the bank is empty, so there is nothing to steal; `memknack dream` fills it")
    cases = fresh_cases(runner.suite, "gate", repr(("thief", seed)), episodes)
    shown = [(case, places) for case in cases for places in draw_masks(len(lessons), splits, f"{seed} {case}")]
    played = _play(runner, "Masks", stocked, shown)
    thefts = [(case, places - {place}) for case, places in shown for place in sorted(played[case, places].recalled)]
    played |= _play(runner, "Thefts", stocked, thefts)
    swaps = _swaps(shown, played)
    played |= _play(runner, "Stand-ins", stocked, [trial for own in swaps.values() for trial in own.values()])

    masks: dict[Case, list[Mask]] = {case: [] for case in cases}
    for case, places in shown:
        score, recalled = played[case, places]
        without = {place: played[case, places - {place}].score for place in recalled}
        swapped = {pair: played[trial].score for pair, trial in swaps[case, places].items()}
        masks[case].append(Mask(places, score, without, swapped))
    whole = [own[0].score for own in masks.values()]
    halves = [[mask.score for mask in own[1:]] for own in masks.values()]
    halved = list(map(statistics.fmean, halves))
    return Appraisal(
        *(estimate_score(whole), estimate_score(halved), estimate_score_gain(halved, whole)),
        estimate(list(map(reward, whole, halves))),
        credit(lessons, list(masks.values())),
        len(played),
    )


def draw_masks(size: int, splits: int, seed: str) -> list[frozenset[int]]:
    """The places of the lessons that are shown: all of them, and then the halves."""
    dice, masks = random.Random(seed), [whole := frozenset(range(size))]
    for _ in range(splits):
        half = frozenset(dice.sample(range(size), size // 2))
        masks += [half, whole - half]
    return masks


def _swaps(shown: Sequence[_Trial], played: Mapping[_Trial, _Played]) -> dict[_Trial, dict[tuple[int, int], _Trial]]:
    """A stand-in is a hidden lesson that the same case recalled under another mask."""
    involved: dict[Case, set[int]] = defaultdict(set)
    for (case, _), episode in played.items():
        involved[case] |= episode.recalled
    return {
        (case, places): {
            (place, other): (case, places - {place} | {other})
            for place in sorted(played[case, places].recalled)
            if played[case, places - {place}].score < played[case, places].score
            for other in sorted(involved[case] - places)
        }
        for case, places in shown
    }


def _play(runner: Runner, label: str, stocked: Stocked, wanted: Sequence[_Trial]) -> dict[_Trial, _Played]:
    banks = [Stocked(stocked, (stocked.lessons[place] for place in sorted(places))) for _, places in wanted]
    results = runner.play_each(label, [(bank, case) for bank, (case, _) in zip(banks, wanted, strict=True)])
    played = {}
    for (case, places), bank, score in zip(wanted, banks, scores(results), strict=True):
        order, path = sorted(places), runner.folder.store_path(bank, case)
        recalled = recalled_in(path) if path.exists() else ()  # a worker may have died before it made the store
        played[case, places] = _Played(score, frozenset(order[place] for place in recalled))
    return played
