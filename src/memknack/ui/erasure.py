"""What a forget erased. Once it is done, nothing here repeats the text, since output ends up in other logs."""

from collections.abc import Iterator
from typing import Any

from memknack.audit.erasure import Forgotten
from memknack.ui.entries import counted, entry_line, id_list

_MOST = 20


def erasure_data(forgotten: Forgotten, done: bool) -> dict[str, Any]:
    return {
        "erased": done,
        "entries": [entry.id for entry in forgotten.entries],
        "derived": forgotten.derived,
        "events": forgotten.events,
        "episodes": forgotten.episodes,
        "copies": forgotten.copies,
        "reminders": forgotten.reminders.count,
        "broken": forgotten.reminders.broken,
    }


def erasure_lines(forgotten: Forgotten, done: bool, place: str = "") -> Iterator[str]:
    entries, derived, copies = forgotten.entries, set(forgotten.derived), forgotten.copies
    of_them = f" ({len(derived):,} derived from the others)" * bool(derived)
    parts = [
        (counted(len(entries), "entry", "entries") + of_them) * bool(entries),
        f"the arguments of {counted(forgotten.events, 'event')}" * bool(forgotten.events),
        f"text in {counted(len(forgotten.episodes), 'episode')}" * bool(forgotten.episodes),
    ]
    yield f"{'Erased' if done else 'Would erase'} {', '.join(filter(None, parts)) or 'nothing'}."
    if not (entries or forgotten.episodes):
        yield "No entry matched, in the memory or in its history. Check the name and the space."
    if not done:
        for entry in sorted(entries, key=lambda entry: entry.id not in derived)[:_MOST]:  # the unexpected ones first
            yield f"  {entry_line(entry)}{' [derived]' * (entry.id in derived)}"
        if len(entries) > _MOST:
            yield f"  and {len(entries) - _MOST:,} more"
    if reminders := forgotten.reminders.count:
        yield f"{'Erased' if done else 'Would erase'} {counted(reminders, 'reminder')} in the proxy's ledger."
    if broken := forgotten.reminders.broken:
        yield (
            f"warning: this {'has changed' if done else 'would change'} the history of "
            f"{counted(len(broken), 'live conversation')}: {', '.join(broken[:_MOST])}{', ...' * (len(broken) > _MOST)}"
        )
        yield "  A provider that binds thinking to its history refuses such a conversation until it is compacted."
    if copies:
        yield (
            f"The same text {'is still' if done else 'would stay'} in {id_list(copies, _MOST)}. "
            f"To erase one: memknack forget --id NUMBER{place}"
        )
