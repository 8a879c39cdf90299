"""The statistics behind the gate and the report, on the standard library alone."""

import math
import random
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Z_95 = 1.959964
_DRAWS = 4095
_WEIGHT_BITS = 10
_ENOUGH_EXCEEDANCES = 400


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean with its standard error and 95% interval. One value alone has neither."""

    mean: float
    stderr: float | None
    low: float | None
    high: float | None
    n: int


def estimate(values: Sequence[float]) -> Estimate:
    n, mean = len(values), statistics.fmean(values)
    if n < 2:
        return Estimate(mean, None, None, None, n)
    stderr = deviation(values) / math.sqrt(n)
    reach = t_95(n - 1) * stderr
    return Estimate(mean, stderr, mean - reach, mean + reach, n)


def estimate_score(scores: Sequence[float]) -> Estimate:
    """As `estimate`, within 0 to 100. Wins and losses get Wilson's interval, which holds at none and all."""
    plain = estimate(scores)
    if plain.low is None or plain.high is None:
        return plain
    low, high = plain.low, plain.high
    if set(scores) <= {0, 100}:
        rate, spread = plain.mean / 100, Z_95**2 / plain.n
        reach = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
        low, high = (100 * (rate + spread / 2 + sign * reach) / (1 + spread) for sign in (-1, 1))
    return Estimate(plain.mean, plain.stderr, max(low, 0.0), min(high, 100.0), plain.n)


def estimate_gain(before: Sequence[float], after: Sequence[float], unknown_swing: float = 0.0) -> Estimate:
    """The mean paired difference.

    Pairs that all tie do not show that two scaffolds always tie. So the interval is taken as if one more pair had
    swung fully each way, which for wins and losses is Bonett and Price's adjustment. Values that are all 0 show
    nothing of how far one can swing, and `unknown_swing` is then taken.
    """
    differences = paired_differences(before, after)
    plain, full_swing = estimate(differences), swing(before, after) or unknown_swing
    if plain.n < 2:
        return plain
    padded = estimate([*differences, full_swing, -full_swing])
    assert padded.low is not None and padded.high is not None
    return Estimate(plain.mean, plain.stderr, min(padded.low, plain.mean), max(padded.high, plain.mean), plain.n)


def estimate_score_gain(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """As `estimate_gain`, within the 100 points that a score can move."""
    gain = estimate_gain(before, after, unknown_swing=100.0)
    if gain.low is None or gain.high is None:
        return gain
    return Estimate(gain.mean, gain.stderr, max(gain.low, -100.0), min(gain.high, 100.0), gain.n)


def paired_differences(before: Sequence[float], after: Sequence[float]) -> list[float]:
    """Rounding noise is no difference."""
    return [0.0 if math.isclose(old, new) else new - old for old, new in zip(before, after, strict=True)]


def swing(before: Sequence[float], after: Sequence[float]) -> float:
    """How far one case could plausibly move: from nothing to the best that was seen."""
    return max(0.0, *before, *after) - min(0.0, *before, *after)


def deviation(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


def t_95(degrees: int) -> float:
    """Student's t at 97.5%, by its Cornish-Fisher series, which is within 0.2% from 3 degrees of freedom on."""
    if degrees <= 2:
        return (12.7062, 4.3027)[degrees - 1]
    return Z_95 + 2.37227 / degrees + 2.82250 / degrees**2 + 2.55585 / degrees**3 + 1.58953 / degrees**4


def sign_flip_p(differences: Sequence[float]) -> float:
    """The chance of so large a sum if each difference's sign were a coin toss.

    The test is exact at any n and for any kind of score, if the two arms are interchangeable. Small samples are
    enumerated, and larger ones sampled with a fixed seed.
    """
    moved = [difference for difference in differences if difference]
    if not moved:
        return 1.0
    # Sizes become small integers held as bit planes, so a sum over any subset is a few bit counts.
    largest = max(map(abs, moved))
    weights = [math.ceil(abs(difference) / largest * (2**_WEIGHT_BITS - 1)) for difference in moved]
    planes = [(bit, plane) for bit in range(_WEIGHT_BITS) if (plane := _mask(weight >> bit & 1 for weight in weights))]

    def total(subset: int) -> int:
        return sum([(subset & plane).bit_count() << bit for bit, plane in planes])

    observed = total(_mask(difference > 0 for difference in moved))
    if 2 ** len(moved) <= _DRAWS + 1:
        subsets = range(2 ** len(moved))
        return sum(total(subset) >= observed for subset in subsets) / len(subsets)
    coin, exceedances = random.Random(0), 0
    for draw in range(1, _DRAWS + 1):
        exceedances += total(coin.getrandbits(len(moved))) >= observed
        if exceedances == _ENOUGH_EXCEEDANCES:  # far from significant, so more draws would change nothing
            return exceedances / draw
    return (exceedances + 1) / (_DRAWS + 1)


def _mask(bits: Iterable[int]) -> int:
    return int("".join("1" if bit else "0" for bit in bits), 2)
