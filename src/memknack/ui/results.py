"""What the commands that play print with --json."""

from collections.abc import Sequence
from pathlib import Path

from pydantic_core import to_json

from memknack.learn.compare import Comparison
from memknack.learn.evolution.journal import Arm, Attempt, Journal
from memknack.learn.runs.folder import RESULT, write_whole
from memknack.learn.runs.jobs import Result
from memknack.learn.runs.runner import Runner, Summary
from memknack.learn.stats import Estimate
from memknack.scaffold import Scaffold

Json = dict[str, object]

_VERDICT = ("accepted", "outcome", "reason", "pairs", "pairs_needed", "gain", "interval", "p_value", "saving", "margin")


def keep(runner: Runner, printed: Json) -> Json:
    """Leaves it in the run's folder too, for the viewer."""
    write_whole(runner.folder.path / RESULT, to_json(printed, indent=2))
    return printed


def of_run(runner: Runner, scaffold: Scaffold, played: Sequence[Result]) -> Json:
    episodes = [
        {"seed": each.case.seed, "subtask": each.case.subtask, "score": each.score, "steps": each.steps}
        | ({"crash": each.crash} if each.crash else {})
        for each in played
    ]
    return {**summary_data(Summary.of(played)), "scaffold": scaffold.id, **context_data(runner), "episodes": episodes}


def of_comparison(runner: Runner, comparison: Comparison) -> Json:
    return {**comparison_data(comparison), **context_data(runner)}


def of_evolution(runner: Runner, journal: Journal, report: Path) -> Json:
    held_out = journal.held_out
    assert held_out is not None
    return {
        "held_out": {
            "none": _arm(held_out.none),
            "start": _arm(held_out.versions[0]),
            "best": _arm(held_out.versions[-1]),
        },
        "gain": {"over_none": gain_data(held_out.over_none), "over_start": gain_data(held_out.over_start)},
        "parts": {part: gain_data(gain) for part, gain in held_out.parts.items()},
        "others": {
            arm.name: {**_arm(arm), "over_none": gain_data(held_out.others_over_none[arm.name])}
            for arm in held_out.others
        },
        "candidates": [_attempt(attempt) for attempt in journal.attempts if attempt.proposal.texts is not None],
        "best": runner.folder.path / "best",
        "report": report,
        **context_data(runner),
    }


def context_data(runner: Runner) -> Json:
    return {
        "task": runner.suite.name,
        "played_by": runner.played_by,
        "notes": runner.notes,
        "folder": runner.folder.path,
        "spent": runner.budget.spent,
    }


def summary_data(summary: Summary) -> Json:
    return {
        "score": summary.score.mean,
        # One episode has no spread to measure; `interval` is then null.
        "stderr": summary.score.stderr or 0.0,
        "interval": interval_data(summary.score),
        "n": summary.score.n,
        "crashed": summary.crashed,
        "input_tokens_per_step": summary.input_tokens_per_step.mean,
    }


def _arm(arm: Arm) -> Json:
    return {**summary_data(arm.summary), "scaffold": arm.scaffold}


def gain_data(gain: Estimate) -> Json:
    return {"points": gain.mean, "interval": interval_data(gain)}


def interval_data(estimate: Estimate) -> list[float | None] | None:
    return None if estimate.low is None else [estimate.low, estimate.high]


def comparison_data(comparison: Comparison) -> Json:
    verdict = comparison.verdict
    return {name: getattr(verdict, name) for name in _VERDICT} | {
        "incumbent": summary_data(comparison.incumbent),
        "candidate": summary_data(comparison.candidate),
    }


def _attempt(attempt: Attempt) -> Json:
    judged = comparison_data(attempt.comparison) if attempt.comparison else {}
    verdict = {"accepted": attempt.accepted, "outcome": attempt.outcome, "reason": attempt.verdict}
    return {"round": attempt.round, "title": attempt.proposal.title, **verdict, **judged}
