"""A replication's estimate and its tables, as lines of plain text."""

from collections.abc import Iterator, Mapping

from memknack.learn.replication import estimate, paper
from memknack.learn.replication.experiment import GAINS, Replicated
from memknack.learn.replication.plan import Plan
from memknack.learn.stats import Estimate
from memknack.ui import wording
from memknack.ui.table import table_lines

_ARMS = {
    "none": "no memory *",
    "window": "window of 16",
    "v0": "v0",
    "loop1": "+ loop 1",
    "loop1_memory": "+ loop 1, task help off *",
    "untrained": "two models, untrained *",
    "loop2": "+ loop 2",
}
_COSTS = {
    "episodes": ("Episodes, at most", "{:,}"),
    "steps": ("Steps", "{:,}"),
    "agent_tokens": ("The agent's tokens", "{:,}"),
    "agent_dollars": ("Their price", "${:,.0f}"),
    "gpu_hours": ("H100-hours to serve them", "{:,.1f}"),
    "days": ("Days of play", "{:,.1f}"),
    "adviser_tokens": ("Reviewer's and curator's tokens", "{:,}"),
    "adviser_dollars": ("Their price, with no caching", "${:,.0f}"),
}


def estimate_lines(plan: Plan, costs: Mapping[str, estimate.Cost]) -> Iterator[str]:
    rows = [["Estimate", *costs, *["all"] * (len(costs) > 1)]]
    calls_a_model = any(cost.agent_tokens or cost.adviser_tokens for cost in costs.values())
    for name in _COSTS if calls_a_model else ("episodes", "steps"):
        title, form = _COSTS[name]
        values = [getattr(cost, name) for cost in costs.values()]
        values += [None if None in values else sum(values)] * (len(costs) > 1)
        rows.append([title, *("unknown" if value is None else form.format(value) for value in values)])
    yield from table_lines(rows[0], rows[1:])
    yield f"Agent: {plan.setup.model}. Reviewer: {plan.reviewer}." + f" Curator: {plan.curator}." * bool(plan.trials)
    if calls_a_model:
        step = estimate.STEP
        yield f"This assumes {step.input_tokens:,} input and {step.output_tokens} output tokens a step,"
        yield f"and the speed of {paper.MODEL}. It leaves out the LoRA training."
    if any(None in (cost.agent_dollars, cost.adviser_dollars) for cost in costs.values()):
        yield "A price is unknown if the model is not listed, or without the 'openai' or 'anthropic' extra."
        yield "--input-price and --output-price give the agent's."
    games: dict[str, list[str]] = {}
    for entry in plan.entries:
        games.setdefault("; ".join(plan.departures(entry)), []).append(entry.game)
    for departures, alike in games.items():
        if departures:
            yield f"{', '.join(alike)} will not compare with the paper: {departures}."


def result_lines(results: Mapping[str, Replicated]) -> Iterator[str]:
    for result in results.values():
        yield from (*_game_lines(result), "")
    yield "* A control that the paper lacks. Scores are the mean ± its standard error; gains have a 95% interval."
    yield "Loop 1 is chosen on the fixed seeds, which flatters it there. Nothing is chosen on the held-out ones."
    if any(result.published for result in results.values()):
        yield "The paper's figures are from arXiv 2607.01224. Our games' text, our prompts and loop 2's gate differ."


def _game_lines(result: Replicated) -> Iterator[str]:
    published = result.published
    rows = [[result.task, *["Paper"] * bool(published), "Fixed seeds", "Held out"]]
    for name, arm in result.arms.items():
        theirs = [_plus_minus(*published.scores[name]) if name in published.scores else ""] if published else []
        rows.append([_ARMS[name], *theirs, _score(arm.papers_seeds.score), _score(arm.held_out.score)])
    for name in filter(result.arms.__contains__, ("loop1", "loop2")):
        theirs = [f"{published.writes_per_search[name]:.2f}"] if published else []
        ours = wording.measure("writes_per_search", result.arms[name].measures.writes_per_search)[1]
        rows.append([f"writes per search, {_ARMS[name]}", *theirs, ours, ""])
    yield from table_lines(rows[0], rows[1:])
    yield f"Played by {result.played_by}. Episodes behind each score: {result.arms['v0'].held_out.score.n}."
    if result.departures:
        yield f"This is not the paper's experiment, so its figures are not shown: {'; '.join(result.departures)}."
    for arm_name, other in GAINS:
        if gain := result.gains.get(arm_name):
            first, second = (_ARMS[name].strip("+* ").replace(", task", " with task") for name in (arm_name, other))
            yield f"Held out, {first} against {second}: {wording.figure(gain, '+.2f')}."
    yield from result.notes


def _score(score: Estimate) -> str:
    return _plus_minus(score.mean, score.stderr)


def _plus_minus(mean: float, stderr: float | None) -> str:
    return f"{mean:.2f}" + ("" if stderr is None else f" ± {stderr:.2f}")
