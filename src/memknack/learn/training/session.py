"""What every role's trainer is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from memknack.episodes.adapters import adapter_version, split_model
from memknack.learn.banks.stocked import check_recalls
from memknack.learn.runs.runner import Runner
from memknack.learn.smoke import check_playable
from memknack.learn.training.tuning import PAPER_RECIPES, Recipe, TrainingError
from memknack.learn.training.tuning.recipe import MACHINE_SETTINGS
from memknack.memory.location import Location
from memknack.scaffold import Scaffold, load_scaffold

Method = Literal["sft", "grpo"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a resumed run must share with the first. None, or empty, stands for the role's own default."""

    role: str
    method: Method
    base: str  # the model to train: a name on the hub, or a folder
    start: Path | None = None  # an adapter to train on from
    seed: int = 42
    scaffold: str | None = None
    episodes: int | None = None  # held out, for each subtask
    gate_episodes: int | None = None
    collect: int | None = None  # episodes to learn from
    sources: tuple[Location, ...] = ()  # stores and run folders whose episodes are learned from instead
    rounds: int | None = None
    curator: str = "rules"
    reviewer: str = "rules"
    writer: str = "rules"
    warm_start: int | None = None  # examples for SFT
    teacher: str = "rules"
    speaking_cost: float | None = None
    recipe_changes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> dict[str, object]:
        """For the run's manifest. More rounds, and another fit to the machine, may be asked of the same run."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "rounds"}
        return plain | {
            "start": self.start and adapter_version(self.model_name(self.start)),
            "scaffold": self.scaffold and load_scaffold(self.scaffold).id,
            "sources": [str(each.resolve() if isinstance(each, Path) else each) for each in self.sources],
            "recipe_changes": {key: value for key, value in self.recipe_changes.items() if key not in MACHINE_SETTINGS},
        }

    def recipe(self, default: Recipe) -> Recipe:
        """The role's `default`, under the run's seed and whatever the user has set."""
        return replace(default, **{"seed": self.seed, **self.recipe_changes})

    def model_name(self, adapter: Path | None) -> str:
        """For `open_model`. The untrained model is `model_name(start)`."""
        return f"local:{self.base}" + (f"+{adapter.resolve()}" if adapter else "")


@dataclass(frozen=True, kw_only=True)
class Training:
    settings: Settings
    # Plays the task with the frozen model alone. It has the suite, the run's folder, the progress and the budget.
    runner: Runner
    data_only: bool = False  # stop once the examples are written

    @property
    def folder(self) -> Path:
        return self.runner.folder.path

    def check_playable(self, scaffold: Scaffold) -> None:
        (check_recalls if self.runner.setup.lessons else check_playable)(scaffold, self.runner.suite)


def locate_model(name: str) -> tuple[str, Path | None]:
    """The base and the adapter in `local:BASE[+ADAPTER]`, of which `local:` may be left out."""
    prefix, colon, source = name.strip().partition(":")
    if colon and prefix.lower() != "local" and not Path(name).exists():
        raise TrainingError(f"Only a local model can be trained, not {name!r}. Name it as local:NAME_OR_PATH.")
    base, adapter = split_model(f"local:{source.strip() if prefix.lower() == 'local' and colon else name.strip()}")
    base, start = base.removeprefix("local:"), Path(adapter).expanduser().resolve() if adapter else None
    if base.lower() in ("", "reference", "rules"):
        raise TrainingError(f"{name!r} has no weights to train. Name a model as local:NAME_OR_PATH.")
    if start and not start.is_dir():
        raise TrainingError(f"There is no adapter folder {start} to start from.")
    folder = Path(base).expanduser()
    return str(folder.resolve()) if folder.is_dir() else base, start


def read_recipe_changes(given: Sequence[str]) -> dict[str, Any]:
    """From the names of the papers' recipes and `NAME=VALUE` pairs. A later one overrides an earlier."""
    names = [each.name for each in fields(Recipe)]
    changes: dict[str, Any] = {}
    for item in (part.strip() for each in given for part in each.lower().split(",") if part.strip()):
        name, equals, value = item.partition("=")
        name = name.strip().replace("-", "_")
        if item in PAPER_RECIPES:
            changes |= {name: getattr(PAPER_RECIPES[item], name) for name in names if name != "seed"}
        elif equals and name in names:
            changes[name] = _value(value.strip())
        else:
            raise TrainingError(
                f"--recipe {item!r} is neither one of {', '.join(PAPER_RECIPES)}, nor NAME=VALUE for one of: "
                f"{', '.join(names)}."
            )
    Recipe(**changes)
    return changes


def _value(text: str) -> object:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "none": None}.get(text, text)
