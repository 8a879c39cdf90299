import itertools
import math
import random

import pytest

from memknack import MemknackError, gate
from memknack.learn.gate import hopeless
from memknack.learn.runs.seeds import fresh_seeds
from memknack.learn.stats import estimate, estimate_score, estimate_score_gain, sign_flip_p
from memknack.tasks.seeds import BAND

WINS = [100.0] * 45 + [0.0] * 15


def with_tokens(before, after, share, **options):
    spent = [1000.0 + number for number in range(len(before))]
    return gate(before, after, incumbent_tokens=spent, candidate_tokens=[each * share for each in spent], **options)


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("n", [1, 3, 5, 8, 12])
def test_a_useless_win_or_lose_candidate_passes_at_most_one_time_in_twenty(n, chance):
    """Exact: every count of pairs won and lost, weighted by its probability."""
    moved, passing = chance * (1 - chance), 0.0
    for won, lost in itertools.product(range(n + 1), repeat=2):
        if (tied := n - won - lost) >= 0:
            verdict = gate([0] * won + [100] * lost + [0] * tied, [100] * won + [0] * (lost + tied))
            ways = math.comb(n, won) * math.comb(n - won, lost)
            passing += verdict.accepted * ways * moved ** (won + lost) * (1 - 2 * moved) ** tied
    assert passing <= 0.04


def share_accepted(effect, trials, **options):
    dice = random.Random(0)
    trial = (gate([50] * 40, [50 + dice.gauss(10 * effect, 10) for _ in range(40)], **options) for _ in range(trials))
    return sum(verdict.accepted for verdict in trial) / trials


def test_false_acceptances_and_power_on_normal_scores():
    assert share_accepted(0, 600) <= 0.05
    assert 0.4 < share_accepted(0, 200, rule="paper") < 0.6
    assert share_accepted(0.5, 100) >= 0.8


def test_a_saving_is_accepted_only_at_no_loss():
    assert with_tokens(WINS, WINS, 0.7).outcome == "cheaper"
    assert with_tokens(WINS, WINS, 0.97).outcome == "rejected"
    assert with_tokens(WINS, [0.0] * 15 + WINS[15:], 0.1).outcome == "rejected"
    assert with_tokens(WINS, [0.0] * 15 + WINS[15:], 0.1, margin=50).outcome == "cheaper"


def test_a_few_ties_do_not_show_that_nothing_is_lost():
    few = with_tokens([100.0] * 8, [100.0] * 8, 0.5)
    assert few.outcome == "undecided"
    assert with_tokens([100.0] * few.pairs_needed, [100.0] * few.pairs_needed, 0.5).accepted


def test_too_few_episodes_say_how_many_would_do():
    verdict = gate([0, 0, 0], [100, 100, 100])
    assert not verdict.accepted
    assert f"about {verdict.pairs_needed} pairs would do, and there are 3" in verdict.reason
    assert gate([0] * verdict.pairs_needed, [100] * verdict.pairs_needed).accepted


def test_a_clear_loss_is_hopeless_and_a_tie_that_saves_is_not():
    same, halved = ([1000.0] * 15, [1000.0] * 15), ([1000.0] * 15, [500.0] * 15)
    assert hopeless(([100.0] * 15, [0.0] * 15), halved, 60, None)
    assert not hopeless(([100.0] * 15, [100.0] * 15), halved, 60, None)
    assert not hopeless(([0.0] * 15, [100.0] * 3 + [0.0] * 12), same, 60, None)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ([1, 2], [1], "in pairs"),
        ([], [], "in pairs"),
        ([1], [None], "must be numbers"),
        ([1], [math.nan], "finite"),
        ([math.inf], [1], "finite"),
    ],
)
def test_scores_that_cannot_be_compared_are_refused(before, after, message):
    with pytest.raises(MemknackError, match=message):
        gate(before, after)


def test_the_statistics_match_published_values():
    assert sign_flip_p([1] * 9 + [-1]) == 11 / 1024
    assert estimate([1, 2, 3, 4, 5]).high == pytest.approx(4.963, abs=0.002)
    wilson = estimate_score([100] * 8 + [0] * 2)
    assert (wilson.low, wilson.high) == pytest.approx((49.02, 94.33), abs=0.01)


def test_arms_that_never_score_are_not_shown_to_be_equal():
    losses, wins = (estimate_score_gain([score] * 8, [score] * 8) for score in (0, 100))
    assert losses == wins and (losses.low, losses.high) == pytest.approx((-33.7, 33.7), abs=0.1)


def test_seeds_for_different_purposes_never_meet():
    for experiment in map(str, range(50)):
        blocks = [(purpose, block) for purpose in ("review", "gate", "held-out") for block in range(3)]
        seeds = [seed for purpose, block in blocks for seed in fresh_seeds(purpose, experiment, 20, block)]
        assert len(set(seeds)) == len(seeds)
        assert min(seeds) >= BAND and max(seeds) < 2**31
