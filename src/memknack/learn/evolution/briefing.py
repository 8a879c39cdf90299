"""The first message to a model reviewer."""

from itertools import starmap

from memknack.learn.evolution.evidence import Evidence
from memknack.learn.evolution.journal import Attempt
from memknack.learn.review import views
from memknack.models import frame
from memknack.tasks.replay.playing import for_reviewer

_TASK_CHARS = 6000
_DIFF_CHARS = 6000


def briefing(evidence: Evidence) -> str:
    files = (frame("file", text, path=path) for path, text in evidence.scaffold.texts.items())
    sections = {
        "The task": f"{frame('trace', _instructions(evidence)[:_TASK_CHARS])}\n{_agent(evidence)}",
        "The present scaffold": "\n".join(files),
        "Its episodes": views.list_traces(evidence.traces),
        "How the lowest scores ended": frame("trace", views.show_endings(evidence.traces)),
        "Findings": frame("trace", "\n".join(f"- {finding}" for finding in evidence.diagnosis.findings)),
        "Earlier candidates": "\n\n".join(starmap(_recap, enumerate(evidence.history, 1))) or "None yet.",
    }
    return "\n\n".join(f"# {title}\n\n{text}" for title, text in sections.items())


def _instructions(evidence: Evidence) -> str:
    """Those of the first episode, and then the lines that each other subtask adds to them."""
    tasks: dict[str, list[str]] = {}
    for _, episode in evidence.traces:
        tasks.setdefault(episode.info.details.get("subtask", ""), episode.info.task.splitlines())
    (_, first), *others = tasks.items()
    added = (f"[{name}] {line}" for name, lines in others for line in lines if line not in first)
    return "\n".join([*first, *added])


def _agent(evidence: Evidence) -> str:
    with evidence.traces.open(evidence.traces.names[0]) as first:
        models = ", ".join(sorted(set(first.info.models.values())))
    log = f"The log role is played by {models}." if models else "No model plays the log role."
    if replay := evidence.suite.replay:
        return f"That is the first message of one transcript. {for_reviewer(replay.budget)} {log}"
    if evidence.suite.own_agent:
        return (
            "The agent is the user's own code. There is no plan role and no guard: before each step it recalls the "
            f"advice, the pins, the window and a search of the other files, within its own budget. {log}"
        )
    scripted = " It is a script, which follows no instructions." if models.startswith("reference") else ""
    return f"The agent's model is {models}.{scripted}"


def _recap(number: int, attempt: Attempt) -> str:
    outcome = "ACCEPTED" if attempt.accepted else "NOT ACCEPTED"
    heading = f"{number}. {attempt.proposal.title}: {outcome}, {attempt.verdict}"
    if compared := attempt.comparison:
        before, after, verdict = compared.incumbent.score.mean, compared.candidate.score.mean, compared.verdict
        heading += f"\nOver {verdict.pairs} pairs the mean score went from {before:.3g} to {after:.3g}."
        if verdict.interval:
            heading += " The 95% interval of the change is {:+.3g} to {:+.3g}.".format(*verdict.interval)
    if len(attempt.subtasks) > 1:
        moves = (f"{name} {before:.3g} to {after:.3g}" for name, (before, after) in attempt.subtasks.items())
        heading += f"\nBy subtask: {'; '.join(moves)}."
    if attempt.accepted:
        return heading
    cut = f"\nThe diff is cut short. For the whole, call start_from({number}) and read_file."
    return f"{heading}\n{frame('diff', attempt.diff[:_DIFF_CHARS])}{cut * (len(attempt.diff) > _DIFF_CHARS)}"
