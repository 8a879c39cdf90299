"""Examples as chat JSON Lines, which other trainers read too."""

import json
from collections.abc import Iterable
from pathlib import Path

from memknack.learn.runs.folder import write_whole
from memknack.learn.training.tuning import Example


def as_chat(example: Example) -> dict[str, object]:
    """`weight` is how chat trainers are told to put no loss on a reply."""
    messages = [
        {"role": message.role, "content": message.text}
        | ({"weight": 0} if message.role == "assistant" and place not in example.targets else {})
        for place, message in enumerate(example.messages)
    ]
    return {"messages": messages}


def write_examples(path: Path, examples: Iterable[Example]) -> None:
    write_lines(path, map(as_chat, examples))


def write_lines(path: Path, lines: Iterable[object]) -> None:
    write_whole(path, "".join(f"{json.dumps(line)}\n" for line in lines).encode())
