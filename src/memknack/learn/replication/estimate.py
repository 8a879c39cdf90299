"""What a replication may cost, before anything is played. docs/replicate.md derives the assumptions."""

from dataclasses import dataclass

from memknack.learn.replication.plan import Entry, Plan
from memknack.models import ModelOptions, Usage, is_rules, price_of
from memknack.tasks.players import REFERENCE

STEPS = {"crafter": 300, "minihack": 100, "nethack": 3000}  # in an episode
STEP = Usage(1, 3000, 300)
GPU_SECONDS_A_STEP = 0.92  # of H100s that serve the paper's model, and are kept busy
SECONDS_A_STEP = 5.1  # on an idle server
# A review may take 40 replies, each of which reads the conversation so far. A curator reads pages of 20 decisions.
REVIEW_CALLS, REVIEW_CALL = 40, Usage(1, 30_000, 500)
CURATOR_CALLS, CURATOR_CALL = 200, Usage(1, 6000, 500)


@dataclass(frozen=True)
class Cost:
    """The episodes are the most that can be played. The rest follows from them by assumption."""

    episodes: int
    steps: int
    agent_tokens: int
    agent_dollars: float | None  # None: no price is known
    gpu_hours: float
    days: float  # with every batch played at once
    adviser_tokens: int
    adviser_dollars: float | None


def estimate(plan: Plan, entry: Entry) -> Cost:
    setup, candidates = plan.setup, plan.rounds * plan.candidates
    # Evaluations on the paper's seeds: v0, each candidate, and three more arms. Held out: each version, the four
    # parts switched off, and those three.
    evaluations, batches, collections = (1 + candidates + 3) + (1 + plan.rounds + 4 + 3), 3 + candidates, 0
    if plan.trials:
        # Each gate plays two arms, and `train` tests four. Two arms of the table then play both sets of seeds.
        more = 2 * plan.trials + 4 + 4
        evaluations, batches, collections = evaluations + more, batches + more + plan.trials, plan.trials
    episodes = entry.subtasks * (evaluations * entry.episodes + collections * entry.collected)
    length = min(STEPS[entry.game], setup.max_steps or STEPS[entry.game])
    steps = episodes * length
    calls = 0 if setup.model == REFERENCE else steps
    advice = [
        (plan.reviewer, candidates * REVIEW_CALLS, REVIEW_CALL),
        (plan.curator, plan.trials * REVIEW_CALLS, REVIEW_CALL),
        (plan.curator, plan.trials * CURATOR_CALLS, CURATOR_CALL),
    ]
    advice = [each for each in advice if not is_rules(each[0])]
    prices = [_dollars(*each) for each in advice]
    return Cost(
        episodes=episodes,
        steps=steps,
        agent_tokens=_tokens(calls, STEP),
        agent_dollars=_dollars(setup.model, calls, STEP, setup.options),
        gpu_hours=calls * GPU_SECONDS_A_STEP / 3600,
        days=bool(calls) * batches * length * SECONDS_A_STEP / 86_400,
        adviser_tokens=sum(_tokens(count, call) for _, count, call in advice),
        adviser_dollars=None if None in prices else sum(filter(None, prices)),
    )


def _tokens(count: int, call: Usage) -> int:
    return count * (call.input_tokens + call.output_tokens)


def _dollars(model: str, count: int, call: Usage, options: ModelOptions | None = None) -> float | None:
    each = price_of(model, call, options) if count else 0.0
    return None if each is None else count * each
