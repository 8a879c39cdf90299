"""What the user chose when installing. It is not in the hook's command, since Codex must trust each change to that."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from memknack.connect.coding import hook
from memknack.connect.coding.folder import load_record, save_record
from memknack.errors import MemknackError
from memknack.memory import redact
from memknack.models import RULES, is_rules, settings

__all__ = ["RULES", "Options"]


@dataclass(frozen=True)
class Options:
    model: str = RULES
    withhold: float = 0.0
    log_only: bool = False
    max_dollars: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.withhold <= 1:
            raise MemknackError(f"--withhold is a share between 0 and 1, such as 0.2, not {self.withhold:g}")
        if self.withhold and self.log_only:
            raise MemknackError("with --log-only nothing is sent, so there is nothing to withhold")
        if self.max_dollars is not None and not 0 <= self.max_dollars < float("inf"):
            raise MemknackError(f"--budget is an amount of 0 or more, not {self.max_dollars:g}")
        if redact(self.model) != self.model:
            raise MemknackError("the model's name seems to hold a key, and would be saved. Put the key in a variable")

    @property
    def has_model(self) -> bool:
        return not is_rules(self.model)

    @property
    def variables(self) -> list[str]:
        """Those that the model reads."""
        full = settings.resolve(self.model).name
        provider = full.partition(":")[0].strip().lower()
        variables = [settings.VARIABLE] * (full != self.model)
        if provider not in (RULES, *settings.UNHOSTED):
            variables += [f"{provider.upper()}_{name}" for name in ("API_KEY", "BASE_URL")] + full.split("#")[1:]
        return list(dict.fromkeys(variables))

    def save(self, folder: Path) -> None:
        save_record(folder / hook.OPTIONS, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return load_record(folder / hook.OPTIONS, TypeAdapter(cls))
