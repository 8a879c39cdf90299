"""What a run found, and the scaffolds that it tried."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from jinja2 import UndefinedError
from starlette.responses import Response

from memknack.errors import MemknackError
from memknack.learn.runs.folder import RESULT
from memknack.learn.runs.runner import Summary
from memknack.learn.stats import Estimate
from memknack.scaffold import diff_texts
from memknack.ui.report import charts, evolution_figures
from memknack.ui.viewer.folders import Run
from memknack.ui.viewer.rendering import render
from memknack.ui.viewer.training import training_figures
from memknack.ui.viewer.visit import Visit


def run(visit: Visit) -> Response:
    run = visit.run(visit.text("run"))
    figures = evolution_figures(run.journal) if run.journal else {}
    if figures_of := {"run": _scores, "train": training_figures}.get(run.settings.get("command", "")):
        figures = figures_of(run)
    try:
        return render(visit, "run", **{"summary": None} | figures, run=run, estimate=_estimate, bars=charts.bars)
    except (UndefinedError, TypeError, LookupError) as error:  # a person may have edited the result
        raise MemknackError(f"{run.path / RESULT} is damaged: {error}") from error


def scaffold(visit: Visit) -> Response:
    run, id, against = visit.run(visit.text("run")), visit.text("scaffold"), visit.text("against")
    texts = run.texts(id)
    others = [other for other in dict.fromkeys(each[:12] for each in run.scaffolds) if other != id[:12]]
    changes = diff_texts(run.texts(against), texts) if against else ""
    return render(visit, "scaffold", run=run, scaffold=id, texts=texts, others=others, against=against, changes=changes)


def _scores(run: Run) -> dict[str, Any]:
    """Of the episodes that have a result. One that crashed has none."""
    by_subtask = defaultdict(list)
    for scaffold in run.scaffolds:
        for result in filter(None, map(run.outcome, run.episodes(scaffold))):
            by_subtask[result.case.subtask].append(result)
    if not by_subtask:
        return {}
    rows = [(subtask, "best", Summary.of(results).score) for subtask, results in by_subtask.items()]
    whole = Summary.of([result for results in by_subtask.values() for result in results])
    return {"summary": whole, "subtasks": charts.bars(rows, ".1f", (0, 100))}


def _estimate(printed: Mapping[str, Any]) -> Estimate:
    """From a figure as --json prints it."""
    mean = printed[next((name for name in ("score", "points", "utility") if name in printed), "mean")]
    low, high = printed.get("interval") or (None, None)
    return Estimate(mean, printed.get("stderr"), low, high, printed.get("n", 0))
