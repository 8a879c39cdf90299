"""The gate: does a candidate beat the incumbent on the same cases?"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from memknack.errors import MemknackError
from memknack.learn.stats import Z_95, deviation, estimate_gain, paired_differences, sign_flip_p, swing

Rule = Literal["paired", "paper"]
Outcome = Literal["better", "cheaper", "rejected", "undecided"]

# The two ways in share one 5% chance of letting a useless candidate through.
SCORE_ALPHA = 0.04
TOKENS_ALPHA = 0.01
LEAST_SAVING = 0.05
DEFAULT_MARGIN = 0.10  # of the incumbent's mean score
_FEWEST_FOR_SCORE = math.ceil(-math.log2(SCORE_ALPHA))
_FEWEST_FOR_TOKENS = math.ceil(-math.log2(TOKENS_ALPHA))
_Z = statistics.NormalDist().inv_cdf
_Z_SCORE, _Z_POWER, _Z_HOPE = _Z(1 - SCORE_ALPHA), _Z(0.8), _Z(0.95)


class GateError(MemknackError, ValueError):
    """The scores cannot be compared."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    outcome: Outcome
    reason: str
    pairs: int
    gain: float  # the candidate's mean score less the incumbent's
    interval: tuple[float, float] | None  # 95%, of the gain
    p_value: float  # one-sided, of the gain
    margin: float
    saving: float | None  # the share of tokens saved
    pairs_needed: int | None = None  # about how many would decide an undecided case

    @property
    def accepted(self) -> bool:
        return self.outcome in ("better", "cheaper")


def gate(
    incumbent_scores: Iterable[float],
    candidate_scores: Iterable[float],
    *,
    incumbent_tokens: Iterable[float] | None = None,
    candidate_tokens: Iterable[float] | None = None,
    margin: float | None = None,
    rule: Rule = "paired",
) -> Verdict:
    """Judge a candidate by its scores on the same cases as the incumbent, in the same order.

    It is accepted for a significant gain in score. Given each case's tokens, it is also accepted for a significant
    saving of at least 5%, if the score is shown to be less than `margin` points worse (by default, a tenth of the
    incumbent's mean). `rule="paper"` accepts any rise in the mean, as AutoMem does.
    """
    before, after = _checked("scores", incumbent_scores, candidate_scores)
    if rule not in ("paired", "paper"):
        raise GateError(f"the rule is 'paired' or 'paper', not {rule!r}")
    margin = _margin(before, margin)
    saving, saves = None, False
    if incumbent_tokens is not None or candidate_tokens is not None:
        spent, spends = _checked("tokens", incumbent_tokens, candidate_tokens, len(before))
        saving = 1 - sum(spends) / sum(spent) if sum(spent) else None
        saves = sign_flip_p(_savings(spent, spends)) <= TOKENS_ALPHA
    gain, p_value = estimate_gain(before, after), sign_flip_p(paired_differences(before, after))
    interval = None if gain.low is None or gain.high is None else (gain.low, gain.high)

    def verdict(outcome: Outcome, reason: str, needed: int | None = None) -> Verdict:
        if needed is not None:
            needed = max(needed, gain.n + 1)
            reason = f"too few episodes to decide: {reason}; about {needed:,} pairs would do, and there are {gain.n}"
        return Verdict(
            outcome=outcome,
            reason=reason,
            pairs=gain.n,
            gain=gain.mean,
            interval=interval,
            p_value=p_value,
            margin=margin,
            saving=saving,
            pairs_needed=needed,
        )

    moved = describe_move(gain.mean)
    if rule == "paper":
        if gain.mean > 0:
            return verdict("better", f"{moved}, and the paper's rule takes any rise")
        return verdict("rejected", f"{moved}, and the paper's rule needs a rise")
    if p_value <= SCORE_ALPHA:
        return verdict("better", f"{moved} (p = {p_value:.2g})")
    if saves and interval and interval[0] > -margin:
        return verdict("cheaper", f"{saving:.0%} fewer tokens, and the score is less than {margin:.3g} points worse")
    could_save = saving is not None and saving > LEAST_SAVING and (saves or gain.n < _FEWEST_FOR_TOKENS)
    open_questions = []
    if could_save and gain.mean > -margin and margin > 0:
        question = f"{saving:.0%} fewer tokens, but a loss of {margin:.3g} points is not ruled out"
        open_questions.append((_pairs_to_show_no_loss(before, after, margin), question))
    if gain.mean > 0 and (interval is None or interval[1] > margin):
        open_questions.append((_pairs_to_show_gain(before, after), f"{moved}, which may be chance (p = {p_value:.2g})"))
    if gain.n < _FEWEST_FOR_SCORE and not open_questions:
        open_questions.append((_FEWEST_FOR_SCORE, "no gain could be significant"))
    if open_questions:
        needed, question = min(open_questions)
        return verdict("undecided", question, needed)
    if saves:
        return verdict("rejected", f"{saving:.0%} fewer tokens, but {moved}, against a margin of {margin:.3g}")
    reason = f"{moved}, which is no significant gain" if gain.mean > 0 else moved
    if saving is not None:
        reason += f", and a saving of over {LEAST_SAVING:.0%} in tokens is not shown ({describe_saving(saving)})"
    return verdict("rejected", reason)


def describe_move(gain: float) -> str:
    return f"the score {'rose' if gain > 0 else 'fell'} by {abs(gain):.3g}" if gain else "the score did not move"


def describe_saving(saving: float) -> str:
    return f"tokens changed by {-saving:+z.0%}"


def hopeless(
    scores: tuple[Sequence[float], Sequence[float]],
    tokens: tuple[Sequence[float], Sequence[float]],
    planned: int,
    margin: float | None,
) -> bool:
    """Whether the remaining pairs could not get the candidate through, even if they went well.

    Stopping only ever rejects, so looking early adds nothing to the chance of a false acceptance.
    """
    before, after = scores
    seen, differences = len(before), paired_differences(before, after)
    largest = max(map(abs, differences)) or swing(before, after) or 1.0
    spread = deviation([*differences, largest, -largest])
    hoped_rate = statistics.fmean(differences) + _Z_HOPE * spread / math.sqrt(seen)
    hoped_gain = (sum(differences) + (planned - seen) * hoped_rate) / planned
    may_be_better = hoped_gain >= _Z_SCORE * spread / math.sqrt(planned)
    savings = _savings(*tokens)
    may_save = statistics.fmean(savings) + _Z_HOPE * deviation(savings) / math.sqrt(seen) > 0
    return not (may_be_better or (may_save and hoped_gain > -_margin(before, margin)))


def _savings(spent: Sequence[float], spends: Sequence[float]) -> list[float]:
    return paired_differences(spends, [tokens * (1 - LEAST_SAVING) for tokens in spent])


def _margin(before: Sequence[float], margin: float | None) -> float:
    if margin is None:
        return DEFAULT_MARGIN * abs(statistics.fmean(before))
    if not 0 <= margin < math.inf:
        raise GateError(f"the margin is a number of points, 0 or more, not {margin}")
    return margin


def _pairs_to_show_gain(before: Sequence[float], after: Sequence[float]) -> int:
    """For an 80% chance, if the gain and its spread stay as they are."""
    differences = paired_differences(before, after)
    ratio = statistics.fmean(value**2 for value in differences) / statistics.fmean(differences) ** 2
    return max(math.ceil((_Z_SCORE + _Z_POWER) ** 2 * ratio), _FEWEST_FOR_SCORE)


def _pairs_to_show_no_loss(before: Sequence[float], after: Sequence[float], margin: float) -> int:
    """Solves `room = z * sqrt(variance / n + 2 * swing**2 / n**2)`, the padded interval's reach, for n."""
    differences = paired_differences(before, after)
    room = statistics.fmean(differences) + margin
    linear = (Z_95 + _Z_POWER) ** 2 * statistics.pvariance(differences) / room**2
    constant = 2 * (1.05 * Z_95 * swing(before, after) / room) ** 2  # 1.05 stands in for Student's t
    return max(math.ceil((linear + math.sqrt(linear**2 + 4 * constant)) / 2), _FEWEST_FOR_TOKENS)


def _checked(
    what: str, incumbent: Iterable[float] | None, candidate: Iterable[float] | None, count: int | None = None
) -> tuple[list[float], list[float]]:
    try:
        before, after = ([] if values is None else list(map(float, values)) for values in (incumbent, candidate))
    except (TypeError, ValueError) as error:
        raise GateError(f"the {what} must be numbers, one for each case: {error}") from None
    if not before or len(before) != len(after) or count not in (None, len(before)):
        raise GateError(
            f"the {what} must come in pairs, one for each case: the incumbent has {len(before)}, "
            f"and the candidate {len(after)}" + (f", for {count} cases" if count else "")
        )
    if not all(abs(value) < 1e100 for value in (*before, *after)):
        raise GateError(f"the {what} must be finite numbers; a failed case has no score, so run it again")
    return before, after
