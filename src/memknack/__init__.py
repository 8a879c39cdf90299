"""Memory that gets better with practice, for any LLM agent, with proof that it helped.

The public names are these, and those of the plugs in `memknack.connect`. docs/reference.md lists them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memknack.api import Memory
    from memknack.errors import MemknackError
    from memknack.learn.gate import Verdict, gate
    from memknack.memory import (
        AwaitingApproval,
        Entry,
        Event,
        FileInfo,
        FileRule,
        Hit,
        NearDuplicate,
        NotFound,
        Policy,
        Refused,
        StoreError,
        Tampered,
        Unconfirmed,
    )
    from memknack.models import BudgetSpent, ModelError
    from memknack.own_agent import Episode
    from memknack.tasks.base import Observation, Task

__all__ = [
    "AwaitingApproval",
    "BudgetSpent",
    "Entry",
    "Episode",
    "Event",
    "FileInfo",
    "FileRule",
    "Hit",
    "MemknackError",
    "Memory",
    "ModelError",
    "NearDuplicate",
    "NotFound",
    "Observation",
    "Policy",
    "Refused",
    "StoreError",
    "Tampered",
    "Task",
    "Unconfirmed",
    "Verdict",
    "gate",
]

# Each name loads when it is first used, so that opening a store pays for nothing else. The rest are in `memory`.
_HOMES = {
    "BudgetSpent": "models",
    "Episode": "own_agent",
    "MemknackError": "errors",
    "Memory": "api",
    "ModelError": "models",
    "Observation": "tasks.base",
    "Task": "tasks.base",
    "Verdict": "learn.gate",
    "gate": "learn.gate",
}

if not TYPE_CHECKING:  # or a misspelt name would pass a type check

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'memknack' has no attribute '{name}'")
        return getattr(import_module(f"memknack.{_HOMES.get(name, 'memory')}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
