"""What `study` and `thief` print, for a person and as JSON."""

import shlex
from collections.abc import Iterator

from memknack.learn.banks.credit import Credit
from memknack.learn.banks.judging import Pruning
from memknack.learn.banks.study import DREAMED, NONE, WRITER, Findings
from memknack.learn.banks.thief import Appraisal
from memknack.learn.compare import Comparison
from memknack.learn.runs.runner import Runner
from memknack.learn.stats import Estimate
from memknack.roles.bank import tokens_of
from memknack.ui.entries import brief, counted
from memknack.ui.results import Json, comparison_data, context_data, gain_data, interval_data, summary_data
from memknack.ui.summary import crash_lines, footer
from memknack.ui.table import table_lines
from memknack.ui.wording import figure

_ARMS = {NONE: "no memory", WRITER: "writer only", DREAMED: "dreamed"}
_CONTRASTS = ((WRITER, NONE), (DREAMED, NONE), (DREAMED, WRITER))
_MOST_PROBLEMS = 10


def study_data(runner: Runner, findings: Findings) -> Json:
    arms = {
        name: summary_data(arm.summary)
        | {"success": _estimate(arm.success), "lessons": arm.lessons, "bank_tokens": arm.tokens, "store": arm.store}
        | {
            "scaffold": arm.scaffold,
            "episodes": [
                {"seed": each.case.seed, "subtask": each.case.subtask, "score": each.score} for each in arm.results
            ],
        }
        for name, arm in findings.arms.items()
    }
    return {
        "protocol": findings.plan.protocol,
        "held_out": arms,
        "gain": {f"{arm}_over_{other}": gain_data(findings.gain(arm, other)) for arm, other in _CONTRASTS},
        "score_gain": {f"{arm}_over_{other}": gain_data(findings.score_gain(arm, other)) for arm, other in _CONTRASTS},
        **{name: getattr(findings, name) for name in ("shrinkage", "source", "learned_from", "dreams", "problems")},
        **{name: getattr(findings.plan, name) for name in ("writer", "dreamer")},
        **context_data(runner),
    }


def study_lines(runner: Runner, findings: Findings) -> Iterator[str]:
    plan = findings.plan
    headings = [f"{plan.protocol.capitalize()} protocol", "n", "Success % (95% interval)", "Score", "Bank tokens"]
    rows = [
        (_ARMS[name], str(len(arm.wins)), figure(arm.success), f"{arm.summary.score.mean:.1f}", f"{arm.tokens:,}")
        for name, arm in findings.arms.items()
    ]
    yield from table_lines(headings, rows)
    partly_won = any(each.score not in (0, 100) for arm in findings.arms.values() for each in arm.results)
    for arm, other in _CONTRASTS:
        gain = f"{figure(findings.gain(arm, other), '+.1f')} points"
        if partly_won:
            gain += f" of success, and {figure(findings.score_gain(arm, other), '+.1f')} of score"
        yield f"{_ARMS[arm].capitalize()} over {_ARMS[other]}: {gain}."
    if findings.shrinkage is None:
        yield "The dreamed bank is empty."
    else:
        yield f"The writer's bank is {findings.shrinkage:.1f} times the size of the dreamed one."
    episodes = counted(findings.learned_from, "gold path" if findings.source == "gold" else "played episode")
    dreams = counted(findings.dreams, "dream")
    yield f"Learned from {episodes} and {dreams}. Writer: {plan.writer}. Dreamer: {plan.dreamer}."
    yield from (f"problem: {problem}" for problem in findings.problems[:_MOST_PROBLEMS])
    if len(findings.problems) > _MOST_PROBLEMS:
        yield f"and {len(findings.problems) - _MOST_PROBLEMS:,} more problems, which --json lists"
    yield from crash_lines(sum(arm.summary.crashed for arm in findings.arms.values()))
    yield from (*runner.notes, footer(runner))
    yield f"To read the dreamed bank: memknack lessons --store {shlex.quote(str(findings.arms[DREAMED].store))}"


def thief_data(runner: Runner, appraisal: Appraisal, pruning: Pruning | None) -> Json:
    lessons = [
        {"id": each.lesson.id, "name": each.lesson.name, "pinned": each.lesson.protected, "verdict": each.verdict}
        | {"utility": each.utility.mean, "interval": interval_data(each.utility), "n": each.utility.n}
        | {"recalled": each.recalled, "repeats": each.repeats and each.repeats.id}
        for each in appraisal.credits
    ]
    return {
        **{name: _estimate(getattr(appraisal, name)) for name in ("reward", "whole", "halved", "loss")},
        "episodes": appraisal.episodes,
        "lessons": lessons,
        "pruned": [lesson.id for lesson in pruning.lessons] if pruning and pruning.position else [],
        "position": pruning.position if pruning else None,
        "gate": gate_data(pruning.comparison if pruning else None),
        **context_data(runner),
    }


def thief_lines(runner: Runner, appraisal: Appraisal, pruning: Pruning | None, place: str = "") -> Iterator[str]:
    recalled = sorted((each for each in appraisal.credits if each.recalled), key=lambda each: -each.utility.mean)
    yield from table_lines(["Lesson", "Cases", "Utility (95% interval)", "Verdict"], map(_credit_row, recalled))
    if unused := len(appraisal.credits) - len(recalled):
        yield f"Never recalled on this task: {counted(unused, 'lesson')}."
    yield (
        f"On {counted(appraisal.whole.n, 'case')}, the whole bank scores {figure(appraisal.whole)}, "
        f"and a random half {figure(appraisal.halved)}. Reward: {figure(appraisal.reward)}."
    )
    yield from runner.notes
    yield f"{counted(appraisal.episodes, 'episode')} in all. {footer(runner)}"
    yield from _pruning_lines(pruning, place) if pruning else _offer_lines(runner, appraisal)


def gate_data(comparison: Comparison | None) -> Json | None:
    return comparison_data(comparison) if comparison else None


def gate_line(comparison: Comparison) -> str:
    verdict = comparison.verdict
    return (
        f"The gate {'accepts' if verdict.accepted else 'does not accept'} it: {verdict.reason}. On "
        f"{counted(verdict.pairs, 'case')} the score went from {comparison.incumbent.score.mean:.1f} to "
        f"{comparison.candidate.score.mean:.1f}."
    )


def _credit_row(credit: Credit) -> tuple[str, ...]:
    lesson = credit.lesson
    name = f"#{lesson.id}{' (pinned)' * lesson.protected} {brief(lesson.name)}"
    verdict = f"repeats #{credit.repeats.id}" if credit.repeats else credit.verdict
    return name, str(credit.recalled), figure(credit.utility, "+.1f"), verdict


def _offer_lines(runner: Runner, appraisal: Appraisal) -> Iterator[str]:
    harmful, useless = appraisal.prunable(False), appraisal.prunable(True)
    for choice, lessons in (("harmful", harmful), ("useless", useless if useless != harmful else [])):
        if lessons:
            size = f"{counted(len(lessons), f'{choice} lesson')} ({counted(tokens_of(lessons), 'token')})"
            yield f"To remove {size}, add: --prune {choice} --out {shlex.quote(str(runner.folder.path))}"


def _pruning_lines(pruning: Pruning, place: str) -> Iterator[str]:
    if pruning.comparison is None:
        yield "There is no such lesson to prune. Pinned ones are never pruned."
        return
    yield f"Pruning takes out {', '.join(f'#{lesson.id}' for lesson in pruning.lessons)}."
    yield gate_line(pruning.comparison)
    yield (
        "Nothing was changed." if pruning.refused else f"Done. `memknack undo {pruning.position}{place}` puts it back."
    )


def _estimate(estimate: Estimate) -> Json:
    return {"mean": estimate.mean, "interval": interval_data(estimate), "n": estimate.n}
