"""What the three writers of episodes share: the recorder, the importer, and the record of a live conversation."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from memknack.episodes.texts import storable
from memknack.memory import Space
from memknack.memory.log import Rules

_BLANK: dict[str, Any] = {"status": "running", "erasures": 0, "task": "", "error": ""}
_BLANK |= dict.fromkeys(("models", "details", "adapters", "operations"), "{}")


def new_episode_id() -> str:
    return uuid.uuid4().hex[:12]


def begin_episode(space: Space, episode_id: str, started: float, **columns: str | None) -> int:
    """Adds a running episode, and returns its number. Call it within a transaction."""
    row = _BLANK | {"id": episode_id, "space": space.name, "started": started, **columns}
    row |= {"rules": Rules.of(space.policy).text, "log_position": space.position}
    sql = f"INSERT INTO episodes ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING number"
    return int(space.store.execute(sql, list(row.values()))[0][0])


def labels_json(space: Space, labels: Mapping[str, Any]) -> str:
    """A label may hold a secret: a model's name can be a command line or a URL, with a key in it."""
    redacts = space.store.redact
    return json.dumps({name: storable(v, redacts) if isinstance(v, str) else v for name, v in labels.items()})


def joined(references: Iterable[str | None]) -> str:
    """The reference of the texts, one after another."""
    return " ".join(filter(None, references))
