"""Turns counts into measures of behaviour, and findings that point to their steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from memknack.learn.review.tally import Kind, Span, Tally
from memknack.learn.review.traces import Traces
from memknack.scaffold import Scaffold

HABIT = 0.5  # of steps
MANY_WRITES_PER_LOOKUP = 2


@dataclass(frozen=True)
class Measures:
    """Shares run from 0 to 1. A ratio with nothing to divide by is None."""

    episodes: int
    steps: int
    stuck: float | None
    oscillating: float | None
    invalid_actions: float | None
    repeated_writes: float | None
    empty_searches: float | None
    writes_per_search: float | None
    writes_per_lookup: float | None
    never_read: float | None
    growth_chars_per_step: float | None
    input_tokens_per_step: float | None
    model_calls_per_step: float | None


@dataclass(frozen=True)
class Finding:
    kind: Kind
    subject: str  # a file or a role, if it concerns one
    value: float
    summary: str
    where: tuple[Span, ...]  # the longest runs of steps that show it

    def __str__(self) -> str:
        return f"{self.summary} See {'; '.join(map(str, self.where[:3]))}." if self.where else self.summary


@dataclass(frozen=True)
class Diagnosis:
    measures: Measures
    findings: tuple[Finding, ...]

    def of_kind(self, kind: Kind, least: float = 0.0) -> list[Finding]:
        found = (finding for finding in self.findings if finding.kind == kind and finding.value >= least)
        return sorted(found, key=lambda finding: -finding.value)


def count(traces: Traces, on_episode: Callable[[int], None] = lambda done: None) -> Tally:
    tally = Tally()
    for name, episode in traces:
        tally.add(name, episode)
        on_episode(tally.episodes)
    tally.close()
    return tally


def diagnose(tally: Tally, scaffold: Scaffold | None = None) -> Diagnosis:
    """With the scaffold that played, it also finds what was offered and never used."""
    findings = [*_marked(tally), *_totals(tally), *(_unused(tally, scaffold) if scaffold else ())]
    order = get_args(Kind)
    return Diagnosis(_measures(tally), tuple(sorted(findings, key=lambda each: (order.index(each.kind), each.subject))))


def unused_operations(tally: Tally, scaffold: Scaffold) -> dict[str, list[str]]:
    roles = {role: spec for role, spec in scaffold.spec.roles.items() if tally.calls[role]}
    unused = {role: [name for name in spec.operations if name not in tally.used[role]] for role, spec in roles.items()}
    return {role: names for role, names in unused.items() if names}


def unused_files(tally: Tally, scaffold: Scaffold) -> list[str]:
    return [path for path in scaffold.spec.files if not tally.writes[path]]


def _measures(tally: Tally) -> Measures:
    def marked(kind: Kind) -> int:
        return sum(marks.count for (its_kind, _), marks in tally.marks.items() if its_kind == kind)

    def ratio(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    writes = tally.writes.total()
    return Measures(
        episodes=tally.episodes,
        steps=tally.steps,
        stuck=ratio(marked("stuck"), tally.steps),
        oscillating=ratio(marked("oscillating"), tally.steps),
        invalid_actions=ratio(marked("invalid_actions"), tally.steps),
        repeated_writes=ratio(marked("repeated_writes"), writes),
        empty_searches=ratio(marked("empty_searches"), tally.searches),
        writes_per_search=ratio(writes, tally.searches),
        writes_per_lookup=ratio(writes, tally.lookups),
        never_read=ratio(marked("never_read"), tally.notes.total()),
        growth_chars_per_step=ratio(tally.chars_kept.total(), tally.steps),
        input_tokens_per_step=ratio(tally.input_tokens, tally.steps),
        model_calls_per_step=ratio(tally.calls.total(), tally.steps),
    )


def _marked(tally: Tally) -> Iterator[Finding]:
    for (kind, subject), marks in tally.marks.items():
        wholes: dict[Kind, tuple[int, str]] = {
            "unmet_needs": (tally.needs, "needs were not met"),
            "stuck": (tally.steps, "steps were stuck: they changed nothing, or the agent stood in one place"),
            "oscillating": (tally.steps, "steps went round in a circle"),
            "invalid_actions": (tally.steps, "steps were lost to an invalid action"),
            "vetoes": (tally.calls["plan"], "replies of plan were vetoed"),
            "reminders": (tally.steps, "steps came with a reminder"),
            "withheld_reminders": (tally.steps, "steps had a reminder withheld"),
            "watcher_errors": (tally.steps, "steps had an error of the watcher"),
            "repeated_writes": (tally.writes[subject], f"writes to {subject} repeated an earlier one"),
            "copied_notes": (tally.writes[subject], f"writes to {subject} had a model copy the observation"),
            "never_read": (tally.notes[subject], f"notes in {subject} were never read"),
            "empty_searches": (tally.searches, "searches found nothing"),
            "habitual_reads": (tally.steps, f"steps spent a call of plan on reading {subject}"),
            "refused": (tally.operations[subject], f"operations by {subject} were refused"),
            "bad_replies": (tally.calls[subject], f"replies of {subject} could not be used"),
        }
        whole, wording = wholes[kind]
        share = marks.count / max(whole, 1)
        if kind != "habitual_reads" or share >= HABIT:
            example = f", such as {marks.example[:160]!r}" if marks.example else ""
            percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
            summary = f"{marks.count:,} of {whole:,} ({percent}) {wording}{example}."
            yield Finding(kind, subject, share, summary, marks.spans)


def _totals(tally: Tally) -> Iterator[Finding]:
    steps, writes = max(tally.steps, 1), tally.writes.total()
    for path, (chars, span) in tally.largest.items():
        rate = tally.chars_kept[path] / steps
        yield Finding(
            "growth", path, rate, f"{path} grew by {rate:.1f} characters a step, to at most {chars:,}.", (span,)
        )
    if writes > MANY_WRITES_PER_LOOKUP * tally.lookups and not tally.files_read >= set(tally.writes):
        counts = f"{writes:,} writes, {tally.searches:,} searches and {tally.lookups - tally.searches:,} reads"
        summary = f"Much is written and little consulted: {counts}."
        spans = tuple(span for _, span in sorted(tally.largest.values(), reverse=True)[:1])
        yield Finding("writes_per_search", "", writes / max(tally.searches, 1), summary, spans)
    if tally.input_tokens:
        rate = tally.input_tokens / steps
        roles = "".join(
            f"; {role} {tokens / steps:,.0f} in {tally.calls[role] / steps:.1f} calls"
            for role, tokens in tally.tokens.items()
        )
        summary = f"A step took {rate:,.0f} input tokens{roles}. The dearest took {tally.dearest[0][0]:,}."
        yield Finding("tokens", "", rate, summary, tuple(span for _, span in tally.dearest))


def _unused(tally: Tally, scaffold: Scaffold) -> Iterator[Finding]:
    for role, names in unused_operations(tally, scaffold).items():
        yield Finding("unused", role, len(names), f"{role} never called {', '.join(names)}.", ())
    if paths := unused_files(tally, scaffold):
        yield Finding("unused", "", len(paths), f"Nothing was ever written to {', '.join(paths)}.", ())
