"""From references to examples. Code assembles each from the record, and checks it against the record before use."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from memknack.learn.training.chats import as_chat, write_lines
from memknack.learn.training.specialist.choices import MOST_REPEATS, Candidate, Kind, Reference, Selection
from memknack.learn.training.specialist.collection import Source
from memknack.learn.training.specialist.targets import target_of
from memknack.learn.training.tuning import Example, TrainingError


def balance(candidates: Sequence[Candidate], selection: Selection, quotas: Mapping[Kind, int]) -> Selection:
    """The best of each kind, to its quota. Every candidate ends up either kept, perhaps repeatedly, or rejected."""
    kinds = {each.reference: each.kind for each in candidates}
    if unknown := [reference for reference in selection.kept if reference not in kinds]:
        raise TrainingError(f"The curator chose {unknown[0]}, which is not among the decisions that it was shown.")
    by_kind: dict[Kind, list[Reference]] = defaultdict(list)
    for reference in dict.fromkeys(selection.kept):
        by_kind[kinds[reference]].append(reference)
    kept = [
        reference
        for kind, references in by_kind.items()
        for reference in islice(cycle(references), min(quotas.get(kind, 0), len(references) * MOST_REPEATS))
    ]
    reasons = {reference: selection.rejected.get(reference, "not chosen by the curator") for reference in kinds}
    reasons |= {reference: f"enough of the kind '{kinds[reference]}'" for reference in selection.kept}
    used = set(kept)
    return Selection(kept, {reference: reason for reference, reason in reasons.items() if reference not in used})


def assemble(source: Source, references: Iterable[Reference]) -> dict[Reference, Example]:
    """Less any that are barred by now, as after a `forget`."""
    wanted = set(references)
    names = {reference.episode for reference in wanted}
    return {
        reference: Example.of(decision.request, target_of(decision) or "", name)
        for name, episode in source.episodes()
        if name in names
        for reference, decision, barred in source.decisions(name, episode)
        if reference in wanted and not barred
    }


def write_rejected(path: Path, rejected: Mapping[Reference, str]) -> None:
    write_lines(path, (asdict(reference) | {"reason": rejected[reference]} for reference in sorted(rejected)))


def read_examples(path: Path, recorded: Mapping[Reference, Example]) -> list[tuple[Reference, Example]]:
    """Lines may be dropped, repeated or reordered. Any that is not exactly a `recorded` example is refused."""
    known = {_key(as_chat(example)): (reference, example) for reference, example in recorded.items()}
    examples = []
    for number, line in enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if not line.strip():
            continue
        try:
            examples.append(known[_key(json.loads(line))])
        except (ValueError, KeyError, RecursionError):
            raise TrainingError(
                f"{path}, line {number}: this is not a decision as it is recorded, so it was edited, or its text has "
                "been forgotten since. Delete the line, or delete the file to have it assembled again."
            ) from None
    if not examples:
        raise TrainingError(f"{path} holds no examples. Delete it to have it assembled again.")
    return examples


def explain_empty(rejected: Mapping[Reference, str]) -> str:
    if not rejected:
        return "the episodes hold no decision of this role"
    counts = Counter(rejected.values()).most_common(6)
    return f"all {len(rejected):,} were rejected ({'; '.join(f'{count:,}: {why}' for why, count in counts)})"


def _key(line: Any) -> str:
    return json.dumps(line, sort_keys=True)
