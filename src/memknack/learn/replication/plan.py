"""What a replication is to do, and how that departs from the paper."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from memknack.errors import MemknackError
from memknack.learn.replication import paper
from memknack.learn.runs.jobs import Setup
from memknack.learn.training.tuning.recipe import MACHINE_SETTINGS
from memknack.models import is_rules, resolve
from memknack.tasks.players import REFERENCE


@dataclass(frozen=True)
class Entry:
    """One game of a replication. `task` is the game's name, or names some of MiniHack's subtasks."""

    task: str
    game: str
    subtasks: int
    episodes: int  # of each subtask, as is the next
    collected: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    entries: Sequence[Entry]
    setup: Setup  # of every game, whose own task takes the place of this one's
    reviewer: str
    curator: str
    seed: int = paper.SEED
    rounds: int = paper.ROUNDS
    candidates: int = paper.CANDIDATES
    trials: int = paper.TRIALS
    recipe_changes: Mapping[str, Any] = field(default_factory=dict)
    adapters: Path | None = None  # the folder in which the server looks for them
    weights: str | None = None  # of the served model, if they go by another name

    def departures(self, entry: Entry) -> list[str]:
        """Why its scores cannot stand beside the paper's. To leave loop 2 out is no departure: it only drops a row."""
        return list(self._departures(entry, paper.GAMES[entry.game]))

    def _departures(self, entry: Entry, game: paper.Game) -> Iterator[str]:
        setup, options = self.setup, self.setup.options
        if setup.model == REFERENCE:
            yield "a scripted player plays"
        elif not all(map(_is_the_papers, filter(None, (setup.model, self.weights and f"local:{self.weights}")))):
            yield f"the model is not {paper.MODEL}"
        if setup.max_steps:
            yield f"episodes are cut off after {setup.max_steps:,} steps"
        if (options.max_output_tokens or paper.OUTPUT_TOKENS) < paper.OUTPUT_TOKENS:
            yield f"replies are cut off before {paper.OUTPUT_TOKENS:,} tokens"
        sizes = {
            "the number of subtasks": (entry.subtasks, game.subtasks),
            "--episodes": (entry.episodes, game.episodes),
            "--seed": (self.seed, paper.SEED),
            "--temperature": (options.temperature, paper.TEMPERATURE),
            "--rounds": (self.rounds, paper.ROUNDS),
            "--candidates": (self.candidates, paper.CANDIDATES),
        }
        advisers = {"reviewer": self.reviewer}
        if self.trials:
            sizes |= {"--trials": (self.trials, paper.TRIALS), "--collect": (entry.collected, game.collected)}
            advisers["curator"] = self.curator
            for name, value in self.recipe_changes.items():
                if not (name in MACHINE_SETTINGS or value in (*paper.SUGGESTED.get(name, ()), paper.RECIPE.get(name))):
                    yield f"the recipe's {name} is {value}"
        yield from (f"{name} is {ours:g}, not {theirs:g}" for name, (ours, theirs) in sizes.items() if ours != theirs)
        yield from (f"the {role} is rules, not a model" for role, name in advisers.items() if is_rules(name))


def entries_for(tasks: Sequence[str], episodes: int | None, collected: int | None) -> list[Entry]:
    """No game is loaded, so that an estimate needs none installed."""
    entries: dict[str, Entry] = {}
    for task in (each.strip() for each in tasks or paper.GAMES):
        name, slash, listed = task.lower().partition("/")
        if name not in paper.GAMES or (slash and name != "minihack"):
            raise MemknackError(f"the paper has no game {task!r:.80}; choose from {', '.join(paper.GAMES)}")
        if name in entries:
            raise MemknackError(f"{name} is named twice")
        game = paper.GAMES[name]
        subtasks = len({each.strip() for each in listed.split(",")} - {""}) if slash else game.subtasks
        entries[name] = Entry(task, name, subtasks, episodes or game.episodes, collected or game.collected)
    return list(entries.values())


def as_in_the_paper(setup: Setup) -> Setup:
    """An adapter learns from prompts with the tools spelled out, so all arms get those, as the paper's do."""
    longest = setup.options.max_output_tokens or paper.OUTPUT_TOKENS
    return replace(setup, options=replace(setup.options, text_tools=True, max_output_tokens=longest))


def _is_the_papers(model: str) -> bool:
    """By its name, which is all that can be known of a server's model. A quantised or tuned one has another."""
    provider, _, rest = resolve(model).name.lower().partition(":")
    last = rest.partition("@")[0].strip().rstrip("/").rpartition("/")[2]
    return provider.strip() not in ("command", "relay", "recorded") and f"qwen/{last}" == paper.MODEL.lower()
