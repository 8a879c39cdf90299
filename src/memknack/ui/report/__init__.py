"""An evolution's report: one HTML file, with no scripts and nothing to fetch. The viewer shares its components."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from memknack.learn.evolution.journal import Journal
from memknack.learn.runs.folder import write_whole
from memknack.models import Usage
from memknack.scaffold import PARTS
from memknack.ui import wording
from memknack.ui.report import charts

REPORT = "report.html"
HERE = Path(__file__).parent
_LOW_SCORE = 20  # if every arm is below it, an axis up to 100 would hide their differences


def templates(*folders: Path) -> Environment:
    """Those of the report, after any in these folders."""
    jinja = Environment(
        loader=FileSystemLoader([*folders, HERE]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.globals.update(wording=wording, diff_lines=_diff_lines)
    return jinja


def write_report(journal: Journal, folder: Path) -> Path:
    page = templates().get_template("page.html").render(evolution_figures(journal))
    write_whole(folder / REPORT, page.encode(errors="replace"))
    return folder / REPORT


def evolution_figures(journal: Journal) -> dict[str, Any]:
    """What evolution.html shows. Until the held-out test, that is the candidates alone."""
    if (held_out := journal.held_out) is None:
        return {"journal": journal}
    main = {"none": held_out.none, "start": held_out.versions[0]}
    main |= {"best": held_out.versions[-1]} if len(held_out.versions) > 1 else {}
    kinds = {id(arm): kind for kind, arm in main.items()}
    rows = [(name, kinds.get(id(arm), "between"), arm.summary) for name, arm in wording.named_arms(journal, held_out)]
    measured = main | {wording.arm_title(arm): arm for arm in held_out.others}
    behaviour = {kind: wording.measures(arm.measures) for kind, arm in measured.items() if arm.measures}
    form = wording.held_out_form(held_out)
    scale = (0, 100) if max(summary.score.mean for _, _, summary in rows) >= _LOW_SCORE else ()
    return {
        "journal": journal,
        "main": main,
        "form": form,
        "titles": {"none": "No memory", "start": f"Start: {journal.start}", "best": "Best"},
        "scores": charts.bars([(name, kind, summary.score) for name, kind, summary in rows], form, scale),
        "tokens": charts.bars([(name, kind, summary.input_tokens_per_step) for name, kind, summary in rows], ",.0f"),
        "owed": charts.bars([(part, "best", gain) for part, gain in held_out.parts.items()], f"+{form}"),
        "absent_parts": [part for part in PARTS if part not in held_out.parts],
        "growth": charts.lines({kind: arm.growth for kind, arm in main.items() if kind != "none"}),
        "behaviour": behaviour,
        "measured": [title for title in behaviour["none"] if any(own[title] != "-" for own in behaviour.values())],
        "review_usage": sum((attempt.proposal.usage for attempt in journal.attempts), Usage()),
    }


def _diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with its kind. A file's two heading lines become one."""
    lines, shown = diff.split("\n"), []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith("--- a/") and following == f"+++ b/{line[6:]}":
            shown.append(("file", line[6:]))
        elif not (shown and shown[-1] == ("file", line.removeprefix("+++ b/"))):
            shown.append(({"+": "added", "-": "removed", "@": "hunk"}.get(line[:1], "same"), line))
    return shown
