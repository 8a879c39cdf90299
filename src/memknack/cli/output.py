"""What a command prints: one JSON object, or lines for a person."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any

from memknack.ui.terminal import show


def answer(as_json: bool, data: Any, lines: Iterable[str], if_none: str = "") -> None:
    """`if_none` goes to stderr, so that a pipe gets no line from an empty list."""
    if as_json:
        print_json(data)
    elif listed := list(lines):
        show(listed)
    elif if_none:
        show([if_none], aside=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, default=_plain, allow_nan=False))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return sorted(value) if isinstance(value, set | frozenset) else str(value)
