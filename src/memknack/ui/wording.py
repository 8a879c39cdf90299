"""Figures in words, the same in the terminal and in the report."""

from collections.abc import Iterable

from memknack.learn.evolution.journal import MEMORY_ALONE, Arm, HeldOut, Journal
from memknack.learn.review.diagnosis import Measures
from memknack.learn.stats import Estimate
from memknack.models import Usage
from memknack.ui.entries import counted

_MEASURES = {
    "stuck": ("Stuck steps", ".0%"),
    "oscillating": ("Oscillating steps", ".0%"),
    "invalid_actions": ("Invalid actions", ".0%"),
    "repeated_writes": ("Repeated writes", ".0%"),
    "empty_searches": ("Empty searches", ".0%"),
    "writes_per_search": ("Writes per search", ".2f"),
    "writes_per_lookup": ("Writes per search or read", ".2f"),
    "never_read": ("Notes never read", ".0%"),
    "growth_chars_per_step": ("Growth, characters a step", ",.1f"),
    "model_calls_per_step": ("Model calls a step", ".2f"),
}


def interval(estimate: Estimate, form: str = ".1f") -> str:
    return "no interval" if estimate.low is None else f"{estimate.low:{form}} to {estimate.high:{form}}"


def figure(estimate: Estimate, form: str = ".1f") -> str:
    return f"{estimate.mean:{form}} ({interval(estimate, form)})"


def score_form(scores: Iterable[Estimate]) -> str:
    """Scores that are all small, as NetHack's are, get a second decimal."""
    return ".2f" if 0 < max(score.mean for score in scores) < 10 else ".1f"


def measures(measured: Measures) -> dict[str, str]:
    return dict(measure(name, getattr(measured, name)) for name in _MEASURES)


def measure(name: str, value: float | None) -> tuple[str, str]:
    """Its title, and its value as text."""
    title, form = _MEASURES.get(name, (name.replace("_", " ").capitalize(), ",.2f"))
    return title, "-" if value is None else format(value, form)


def spending(usage: Usage) -> str:
    about = "about " if usage.estimated_calls else ""
    text = f"{usage.calls:,} model calls, {about}{usage.input_tokens:,} input and {usage.output_tokens:,} output tokens"
    if usage.cost:
        text += f", ${usage.cost:,.2f}" + (f" and {usage.unpriced_calls:,} unpriced calls" * bool(usage.unpriced_calls))
    return text


def named_arms(journal: Journal, held_out: HeldOut) -> list[tuple[str, Arm]]:
    """No memory, the start, each accepted change by its title, and the other arms."""
    changes = [f"+ {attempt.proposal.title}" for attempt in journal.attempts if attempt.accepted]
    names = ["none (no memory)", f"{journal.start} (start)", *changes]
    return [
        *zip(names, [held_out.none, *held_out.versions], strict=True),
        *((arm_title(arm), arm) for arm in held_out.others),
    ]


def arm_title(arm: Arm) -> str:
    return "best, task help off" if arm.name == MEMORY_ALONE else arm.name


def held_out_form(held_out: HeldOut) -> str:
    return score_form(arm.summary.score for arm in (held_out.none, *held_out.versions, *held_out.others))


def headline(journal: Journal, held_out: HeldOut) -> str:
    """Where task help has a share in the gain, it also says what memory gains alone."""
    form = held_out_form(held_out)
    text = _outcome(journal, held_out, form)
    if alone := next((arm.summary.score for arm in held_out.others if arm.name == MEMORY_ALONE), None):
        gain = _against(held_out.others_over_none[MEMORY_ALONE], "no memory", form)
        text += f" With its task help off it scores {alone.mean:{form}}: {gain}."
    return text


def _outcome(journal: Journal, held_out: HeldOut, form: str) -> str:
    start, best = held_out.versions[0].summary, held_out.versions[-1].summary
    scores = f"scores {best.score.mean:{form}}: {_against(held_out.over_none, 'no memory', form)}"
    opening = f"On {best.score.n} held-out episodes"
    if len(held_out.versions) == 1:
        return f"No change passed the gate. {opening} {journal.start} {scores}."
    text = f"{opening} the best scaffold {scores}, and {_against(held_out.over_start, journal.start, form)}."
    if before := start.input_tokens_per_step.mean:
        change = best.input_tokens_per_step.mean / before - 1
        text += (
            f" It reads {abs(change):.0%} {'more' if change > 0 else 'fewer'} input tokens a step than {journal.start}."
        )
    return text


def caveats(journal: Journal, held_out: HeldOut) -> list[str]:
    notes = list(journal.notes)
    arms = [held_out.none, *held_out.versions, *held_out.others]
    if crashed := sum(arm.summary.crashed for arm in arms):
        notes.append(f"Crashed, and counted as 0: {counted(crashed, 'held-out episode')}.")
    if journal.rule == "paper":
        notes.append(
            "Changes were kept by the paper's rule, for any rise on fixed seeds. Trust only the held-out test."
        )
    if any(attempt.outcome == "undecided" for attempt in journal.attempts):
        notes.append("Some candidates had too few episodes to be decided; a larger --episodes would settle them.")
    return notes


def _against(gain: Estimate, other: str, form: str) -> str:
    if gain.low is not None and gain.high is not None and (gain.low > 0 or gain.high < 0):
        return f"{abs(gain.mean):{form}} points {'above' if gain.mean > 0 else 'below'} {other}"
    return f"not clearly different from {other} ({gain.mean:+{form}})"
