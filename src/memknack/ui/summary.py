"""Runs, comparisons, evolutions and diagnoses, as a person reads them in a terminal."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from memknack.learn.compare import Comparison
from memknack.learn.evolution.journal import Journal
from memknack.learn.review.diagnosis import Diagnosis
from memknack.learn.runs.jobs import Result
from memknack.learn.runs.runner import Runner, Summary
from memknack.ui import wording
from memknack.ui.entries import counted
from memknack.ui.table import table_lines


def run_lines(runner: Runner, scaffold: str, played: Sequence[Result]) -> Iterator[str]:
    by_subtask = groupby(sorted(played, key=lambda each: each.case.subtask), lambda each: each.case.subtask)
    rows = [(subtask, Summary.of(list(results))) for subtask, results in by_subtask]
    yield from _summaries(f"Under {scaffold}", [*rows, ("all", Summary.of(played))] if len(rows) > 1 else rows)
    yield from runner.notes
    yield from (f"Crashed, and counted as 0: {each.case}, {each.crash}" for each in played if each.crash)
    yield footer(runner)
    yield f"To see what happened: memknack review {shlex.quote(str(runner.folder.path))}"


def comparison_lines(runner: Runner, names: tuple[str, str], comparison: Comparison) -> Iterator[str]:
    verdict = comparison.verdict
    yield from _summaries("Scaffold", [(names[0], comparison.incumbent), (names[1], comparison.candidate)])
    yield f"{names[1]} is {'' if verdict.accepted else 'not '}accepted: {verdict.reason}."
    yield from runner.notes
    yield from crash_lines(comparison.incumbent.crashed + comparison.candidate.crashed)
    yield footer(runner)


def evolution_lines(runner: Runner, journal: Journal, report: Path) -> Iterator[str]:
    held_out, best = journal.held_out, runner.folder.path / "best"
    assert held_out is not None
    yield from _summaries("Held out", [(name, arm.summary) for name, arm in wording.named_arms(journal, held_out)])
    yield wording.headline(journal, held_out)
    signed = "+" + wording.held_out_form(held_out)
    if parts := "; ".join(f"{part} {wording.figure(gain, signed)}" for part, gain in held_out.parts.items()):
        yield f"Points owed to each part: {parts}."
    for arm in held_out.others:
        yield f"Against none, {wording.arm_title(arm)}: {wording.figure(held_out.others_over_none[arm.name], signed)}."
    yield from (*wording.caveats(journal, held_out), footer(runner), "")
    yield f"Best scaffold: {best}"
    yield f"Report:        {report}"
    if (runner.suite.own_agent or runner.suite.replay) and len(held_out.versions) > 1:
        yield f"To use it:     Memory(scaffold={str(best)!r})"


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[str]:
    measures = diagnosis.measures
    title = f"{counted(measures.episodes, 'episode')}, {counted(measures.steps, 'step')}"
    yield from table_lines([title, "Measured"], wording.measures(measures).items())
    for finding in diagnosis.findings:
        yield f"- {finding.summary}"
        if finding.where:
            yield f"    {'; '.join(map(str, finding.where[:3]))}"
    if span := next((finding.where[0] for finding in diagnosis.findings if finding.where), None):
        yield from ("", f"To look at one, add: --episode {span.episode} --steps {span.first}-{span.last}")


def crash_lines(crashed: int) -> list[str]:
    return [f"Crashed, and counted as 0: {counted(crashed, 'episode')}."] if crashed else []


def footer(runner: Runner) -> str:
    spent = runner.budget.spent
    return f"Played by {runner.played_by}." + (f" This command made {wording.spending(spent)}." if spent.calls else "")


def _summaries(title: str, rows: Sequence[tuple[str, Summary]]) -> Iterator[str]:
    form = wording.score_form(each.score for _, each in rows)
    cells = [
        (name, str(each.score.n), wording.figure(each.score, form), f"{each.input_tokens_per_step.mean:,.0f}")
        for name, each in rows
    ]
    return table_lines([title, "n", "Score (95% interval)", "Input tokens a step"], cells)
