"""The reviewer that needs no model: each rule turns one kind of finding into one edit. None knows any task."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from memknack.learn.evolution import edits
from memknack.learn.evolution.evidence import Evidence
from memknack.learn.evolution.journal import Proposal
from memknack.learn.review.diagnosis import unused_files, unused_operations
from memknack.roles.notebook import READ_CHARS
from memknack.scaffold import Scaffold, ScaffoldError

NEARLY_ALL = 0.9
_SAMPLED_STEPS = 300
_KEYED = re.compile(r"[^:\n]{1,40}: \S")


class RulesReviewer:
    name = "rules"
    plays = 0

    def propose(self, evidence: Evidence) -> Proposal:
        tried = {attempt.proposal.title for attempt in evidence.history}
        for rule in _RULES:
            for proposal in rule(evidence):
                if proposal.title not in tried and proposal.texts and _is_sound(evidence, proposal.texts):
                    return proposal
        return Proposal("No rule that has not been tried fits the findings. A model reviewer may see more.", None)


def _is_sound(evidence: Evidence, texts: dict[str, str]) -> bool:
    """An edit may not suit a scaffold that a person or a model has shaped."""
    try:
        evidence.try_out(texts)
    except ScaffoldError:
        return False
    return True


def _declaring(evidence: Evidence, path: str) -> Scaffold:
    """The scaffold, with a file that the agent made for itself declared as the kind that the agent made."""
    scaffold = evidence.scaffold
    if path in scaffold.spec.files or path in scaffold.knowledge:
        return scaffold
    try:
        return Scaffold(edits.set_on_file(scaffold, path, kind=evidence.kinds.get(path, "log")))
    except ScaffoldError:  # no scaffold may declare this path, so an edit of it will be found unsound
        return scaffold


def pin_what_is_always_read(evidence: Evidence) -> Iterator[Proposal]:
    for finding in evidence.diagnosis.of_kind("habitual_reads"):
        if not edits.is_pinned(evidence.scaffold, path := finding.subject):
            reason = f"{finding.summary} Showing the file unasked saves that call."
            yield Proposal(reason, edits.pin(_declaring(evidence, path), path, READ_CHARS), f"Pin {path}")


def pin_what_is_never_read(evidence: Evidence) -> Iterator[Proposal]:
    for finding in evidence.diagnosis.of_kind("never_read", 0.5):
        if not edits.is_pinned(evidence.scaffold, path := finding.subject):
            reason = f"{finding.summary} A note can only help if it is seen."
            yield Proposal(reason, edits.pin(_declaring(evidence, path), path, 2000), f"Pin {path}")


def keep_values_by_code(evidence: Evidence) -> Iterator[Proposal]:
    scaffold = evidence.scaffold
    for finding in evidence.diagnosis.of_kind("unmet_needs", 0.05):
        if "hooks.py" not in scaffold.texts:
            reason = f"{finding.summary} The hook of the scaffold 'work' keeps such values, each with a label."
            yield Proposal(reason, edits.borrow_hook(scaffold, "work"), "Keep values by code")
        elif scaffold.spec.window and scaffold.spec.pins:
            reason = f"{finding.summary} The window takes room from the pins, and a need is older than most of it."
            yield Proposal(reason, edits.change_settings(scaffold, lambda each: each.pop("window")), "Drop the window")


def store_repeats_once(evidence: Evidence) -> Iterator[Proposal]:
    for finding in evidence.diagnosis.of_kind("repeated_writes", 0.15):
        scaffold = _declaring(evidence, path := finding.subject)
        file = scaffold.spec.files.get(path)
        if file and (file.kind != "log" or file.unique):
            continue
        notes = [note for _, its_notes in _notes_by_step(evidence, path) for note in its_notes]
        if notes and sum(bool(_KEYED.match(note)) for note in notes) >= NEARLY_ALL * len(notes):
            reason = f"{finding.summary} Its notes read 'key: value', so a table can keep one row for each key."
            yield Proposal(reason, edits.make_table(scaffold, path), f"Key {path}")
        reason = f"{finding.summary} The store can leave out exact repeats."
        yield Proposal(reason, edits.set_on_file(scaffold, path, unique=True), f"Store each note of {path} once")


def copy_by_code(evidence: Evidence) -> Iterator[Proposal]:
    for finding in evidence.diagnosis.of_kind("copied_notes", NEARLY_ALL):
        scaffold = _declaring(evidence, path := finding.subject)
        if "sync" not in scaffold.hooks and (around := _copied_between(_notes_by_step(evidence, path))):
            only_job = set(evidence.tally.writes) == {path}
            reason = f"{finding.summary} A hook does that for nothing" + (
                ", and leaves log no job." if only_job else "."
            )
            yield Proposal(reason, edits.copy_lines(scaffold, path, *around, only_job), f"Keep {path} by code")


def drop_what_is_unused(evidence: Evidence) -> Iterator[Proposal]:
    scaffold = evidence.scaffold
    operations, files = unused_operations(evidence.tally, scaffold), unused_files(evidence.tally, scaffold)

    def drop(settings: Any) -> None:
        for role, names in operations.items():
            for name in names:
                settings["roles"][role]["operations"].remove(name)
        for path in files:
            del settings["files"][path]

    if findings := evidence.diagnosis.of_kind("unused"):
        reason = " ".join(finding.summary for finding in findings) + " Yet every prompt describes them."
        yield Proposal(reason, edits.change_settings(scaffold, drop), "Drop unused operations and files")


def veto_what_did_nothing(evidence: Evidence) -> Iterator[Proposal]:
    if "guard" not in evidence.scaffold.hooks and evidence.suite.subtasks:
        for finding in evidence.diagnosis.of_kind("stuck", 0.05):
            yield Proposal(
                finding.summary, edits.add_hook(evidence.scaffold, edits.GUARD), "Veto actions that just did nothing"
            )


def warn_of_circles(evidence: Evidence) -> Iterator[Proposal]:
    if "advise" not in evidence.scaffold.hooks:
        for finding in evidence.diagnosis.of_kind("oscillating", 0.05):
            yield Proposal(finding.summary, edits.add_hook(evidence.scaffold, edits.ADVISE), "Warn of going in circles")


def show_latest_steps(evidence: Evidence) -> Iterator[Proposal]:
    diagnosis = evidence.diagnosis
    if not evidence.scaffold.spec.window:
        for finding in (*diagnosis.of_kind("oscillating", 0.05), *diagnosis.of_kind("stuck", 0.05)):
            reason = f"{finding.summary} An agent that sees its latest steps can tell."
            yield Proposal(reason, edits.add_window(evidence.scaffold, 8), "Show the last 8 steps")


def tune_the_watcher(evidence: Evidence) -> Iterator[Proposal]:
    scaffold, found = evidence.scaffold, evidence.diagnosis.of_kind
    if (watcher := scaffold.spec.watcher) is None:
        return
    if watcher.mode != "selective":
        reason = (
            f"The watcher's mode is '{watcher.mode}'. One that keeps a bank and may stay silent tends to cost less."
        )
        yield Proposal(reason, edits.set_on_watcher(scaffold, mode="selective"), "Let the watcher choose when to speak")
        return
    for finding in found("withheld_reminders", 0.03) if watcher.cooldown else ():
        shorter = watcher.cooldown // 2
        yield Proposal(finding.summary, edits.set_on_watcher(scaffold, cooldown=shorter), f"Cool down for {shorter}")
    for finding in found("reminders", 0.03) if watcher.chars <= 800 else ():
        reason, longer = f"{finding.summary} A longer one holds more of the bank.", 2 * watcher.chars
        yield Proposal(reason, edits.set_on_watcher(scaffold, chars=longer), f"Remind in up to {longer} characters")


def cap_what_grows(evidence: Evidence) -> Iterator[Proposal]:
    for finding in evidence.diagnosis.of_kind("growth"):
        scaffold = _declaring(evidence, path := finding.subject)
        file = scaffold.spec.files.get(path)
        cap = min(evidence.tally.largest[path][0] // 2, READ_CHARS // 2) // 100 * 100
        if cap >= 500 and path in evidence.tally.files_read and not (file and (file.max_chars or file.kind == "card")):
            reason = f"{finding.summary} The older half may not be worth its tokens."
            yield Proposal(reason, edits.set_on_file(scaffold, path, max_chars=cap), f"Cap {path}")


# A saving is judged as a share of all tokens, so the edits that save little come after those that save much.
_RULES: tuple[Callable[[Evidence], Iterator[Proposal]], ...] = (
    keep_values_by_code,
    pin_what_is_never_read,
    pin_what_is_always_read,
    copy_by_code,
    tune_the_watcher,
    veto_what_did_nothing,
    show_latest_steps,
    warn_of_circles,
    drop_what_is_unused,
    store_repeats_once,
    cap_what_grows,
)


def _notes_by_step(evidence: Evidence, path: str) -> list[tuple[str, list[str]]]:
    """For the first steps of each episode: the observation, and what the log role wrote to the file on seeing it."""
    sample: list[tuple[str, list[str]]] = []
    for _, episode in evidence.traces:
        steps = [step for step in episode.steps(0, _SAMPLED_STEPS) if step.action is not None]
        notes: list[list[str]] = [[] for _ in steps]
        for event in episode.space.events(episode.info.id, until=steps[-1].log_position if steps else 0):
            given = event.arguments
            if event.author.actor == "log" and given.get("path") == path and given.get("text") and not event.error:
                notes[event.author.step or 0].append(
                    f"{given['key']}: {given['text']}" if "key" in given else given["text"]
                )
        sample += [(step.observation, its_notes) for step, its_notes in zip(steps, notes, strict=True)]
    return sample


def _copied_between(sample: list[tuple[str, list[str]]]) -> tuple[str, str] | None:
    """The start and end of the lines whose middles were copied, if taking all such lines gives much the same notes."""
    surroundings: Counter[tuple[str, str]] = Counter()
    for observation, notes in sample:
        for note in notes:
            before, found, after = observation.partition(note)
            if found:
                surroundings[before.rpartition("\n")[2], after.partition("\n")[0]] += 1
    if not surroundings:
        return None
    [((start, end), _)] = surroundings.most_common(1)
    by_model = {note for _, notes in sample for note in notes}
    lines = {line for observation, _ in sample for line in observation.splitlines()}
    by_code = {
        line[len(start) : len(line) - len(end)] for line in lines if line.startswith(start) and line.endswith(end)
    }
    return (start, end) if len(by_model & by_code) >= NEARLY_ALL * len(by_model | by_code) else None
