"""What an agent that is not ours is shown of its memory, within a budget."""

from collections.abc import Collection

from memknack.memory import Refused
from memknack.models import frame
from memknack.roles.notebook import Notebook
from memknack.scaffold import ScaffoldError
from memknack.scaffold.spec import PinSpec

_GAP = "\n\n"
_LEAST_ROOM = 100


def recall(notebook: Notebook, query: str, budget: int, skip: Collection[int] = ()) -> str:
    """Advice comes first, then the pins, the latest steps and the search. Each leaves the next what it does not use.

    `skip` holds the ids of entries that the agent is shown some other way, which the search leaves out.
    """
    spec = notebook.scaffold.spec
    shown: list[str] = []

    def room() -> int:
        return budget - sum(len(part) + len(_GAP) for part in shown)

    def show(part: str) -> bool:
        if fits := len(part) <= room():
            shown.append(part)
        return fits

    if advice := notebook.advice():
        show(advice)
    sizes = {file.path: file.chars for file in notebook.space.files() if file.entries}
    pins = [pin for pin in spec.pins if "plan" in pin.roles and pin.file in sizes]
    searches = bool(sizes.keys() - {pin.file for pin in pins})
    shown += _pinned(notebook, pins, sizes, room() - (room() // 3 if searches or spec.window else 0))
    steps: list[str] = []
    left = room() // 2 if searches else room()
    for step in reversed(notebook.window()):
        if (left := left - len(step) - len(_GAP)) < 0:
            break
        steps.insert(0, step)
    shown += steps
    if searches and (chars := room() - _overhead(search="best first")) >= _LEAST_ROOM:
        try:
            found = notebook.space.call("search", {"query": query, "limit": 50}, notebook.author("recall"), chars, skip)
        except Refused as refusal:
            raise ScaffoldError(f"recall cannot search: {refusal}") from None
        if found != "No matches.":
            show(frame("memory", found, search="best first"))
    text = _GAP.join(shown)
    notebook.count_recalled(text)
    return text


def _pinned(notebook: Notebook, pins: list[PinSpec], sizes: dict[str, int], room: int) -> list[str]:
    """They share the room by their `chars`. The emptiest is read first, so that what it leaves goes to the others."""
    waiting = sorted(pins, key=lambda pin: (sizes[pin.file] + _overhead(file=pin.file)) / pin.chars)
    texts: dict[str, str] = {}
    for number, pin in enumerate(waiting):
        share = room * pin.chars // sum(each.chars for each in waiting[number:])
        if (chars := min(pin.chars, share - _overhead(file=pin.file))) >= _LEAST_ROOM:
            text = notebook.read_pinned(pin.file, chars)
            if len(text) <= room:
                texts[pin.file], room = text, room - len(text) - len(_GAP)
    return [texts[pin.file] for pin in pins if pin.file in texts]


def _overhead(**attributes: str) -> int:
    """The frame itself, and a little for the tags within it that may need escaping."""
    return len(frame("memory", "", **attributes)) + 30
