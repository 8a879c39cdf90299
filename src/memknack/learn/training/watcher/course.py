"""`memknack train watcher`: surveys, SFT, GRPO, the gate, and whole held-out episodes."""

import statistics
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from memknack.learn.gate import gate
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.seeds import fresh_cases
from memknack.learn.training.arms import Arms
from memknack.learn.training.chats import write_examples
from memknack.learn.training.outcome import Arm, Outcome
from memknack.learn.training.rewarded import WARM_START, compare_rewards, tune
from memknack.learn.training.session import Training
from memknack.learn.training.trainers import DataWritten
from memknack.learn.training.tuning import Example, TrainingError, amend_card
from memknack.learn.training.watcher.examples import examples_of
from memknack.learn.training.watcher.problems import problems_of
from memknack.learn.training.watcher.reward import REWARD_SCALE, Tally, tallies
from memknack.learn.training.watcher.school import School
from memknack.learn.training.watcher.sizes import BRIEF, REAL
from memknack.models import RULES, is_rules
from memknack.scaffold import Scaffold, WatcherSpec, edit_settings, load_scaffold
from memknack.tasks import Suite
from memknack.tasks.seeds import Purpose

_ALONE = "no_watcher"
T = TypeVar("T")


def train(training: Training) -> Outcome:
    return _Course(training).run()


class _Course:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._settings = settings = training.settings
        self._scaffold = load_scaffold(settings.scaffold or "watch")
        self._sizes = BRIEF if _trainable(self._scaffold, training.runner.suite).brief else REAL
        training.check_playable(self._scaffold)
        self._cost = self._sizes.cost if settings.speaking_cost is None else settings.speaking_cost
        self._teacher = "the rules" if is_rules(settings.teacher) else settings.teacher
        self._seeds: dict[str, list[int]] = {}
        self._notes: list[str] = []
        self._details: dict[str, Any] = {"speaking_cost": self._cost, "teacher": settings.teacher}
        if not 0 <= self._cost <= 100:
            raise TrainingError(f"--speaking-cost is a number of points from 0 to 100, not {self._cost}.")
        if settings.warm_start == 0 and (settings.method == "sft" or training.data_only):
            raise TrainingError("--warm-start 0 leaves no examples, and so goes only with GRPO.")

    def run(self) -> Outcome:
        settings, sizes = self._settings, self._sizes
        learned_from = self._cases("review", settings.collect or sizes.collect)
        with closing(School(self._training, self._scaffold, self._cost)) as school:
            adapters = self._learn(school, learned_from)
        models = {arm: settings.model_name(path) for arm, path in ({"untrained": settings.start} | adapters).items()}
        gating = self._cases("gate", settings.gate_episodes or sizes.gate)
        testing = self._cases("held-out", settings.episodes or sizes.held_out)
        gated, tested = {}, {}
        with closing(Arms(self._training.runner)) as arms:
            for arm, model in ({_ALONE: None, RULES: None} | models).items():
                if arm in ("untrained", "trained"):
                    gated[arm] = self._rewards(self._play(arms, "Gate", arm, model, gating))
                tested[arm] = self._play(arms, "Held out", arm, model, testing)
        for adapter in adapters.values():
            amend_card(adapter, scaffold=self._scaffold.id, episodes=list(map(str, learned_from)), seeds=self._seeds)
        details, gains = compare_rewards("watcher", {arm: self._rewards(own) for arm, own in tested.items()})
        return Outcome(
            held_out={arm: self._arm(arm, own) for arm, own in tested.items()},
            verdict=gate(gated["untrained"], gated["trained"]),
            adapter=adapters["trained"],
            notes=[*self._notes, *self._training.runner.notes, *_in_words(self._cost, tested), gains],
            details=self._details | details,
        )

    def _learn(self, school: School, cases: Sequence[Case]) -> dict[str, Path]:
        """The adapter of each arm. Whatever could stop GRPO is found before SFT begins."""
        settings, folder, surveys = self._settings, self._training.folder, school.surveys(cases)
        examples: list[Example] = []
        if settings.warm_start != 0:
            examples = self._listed(
                "examples", examples_of(surveys, self._scaffold, settings.seed, settings.warm_start)
            )
            write_examples(folder / "examples.jsonl", examples)
            made = "rule-made examples" if self._teacher == "the rules" else f"examples by {self._teacher}"
            self._notes.append(f"SFT was on {len(examples):,} {made}, with forced reminders where they raised a score.")
        if self._training.data_only:
            raise DataWritten(str(folder / "examples.jsonl"))
        problems = self._listed("problems", problems_of(surveys, settings.seed)) if settings.method == "grpo" else []
        if whole := sum(problem.move is None for problem in problems):
            self._notes.append(f"{whole:,} episodes went otherwise when played again, so GRPO took them whole.")
        adapters, notes = tune(self._training, self._sizes, examples, problems, school.play, REWARD_SCALE)
        self._notes += notes
        return adapters

    def _listed(self, name: str, by_kind: Mapping[str, Sequence[T]]) -> list[T]:
        counts = self._details[name] = {kind: len(own) for kind, own in by_kind.items()}
        listing = ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count)
        self._training.runner.progress.say(f"{name.capitalize()}: {listing}.")
        return [each for own in by_kind.values() for each in own]

    def _cases(self, purpose: Purpose, count: int) -> list[Case]:
        cases = fresh_cases(self._training.runner.suite, purpose, f"train watcher {self._settings.seed}", count)
        self._seeds[purpose] = [cases[0].seed, cases[-1].seed]
        return cases

    def _play(self, arms: Arms, purpose: str, arm: str, model: str | None, cases: Sequence[Case]) -> list[Tally]:
        scaffold = _unwatched(self._scaffold) if arm == _ALONE else self._scaffold
        played = arms.play(f"{purpose}: {arm}", self._training.folder / "arms" / arm, model, scaffold, cases)
        return tallies(played.results, played.traces)

    def _rewards(self, played: Sequence[Tally]) -> list[float]:
        return [each.reward(self._cost) for each in played]

    def _arm(self, arm: str, played: Sequence[Tally]) -> Arm:
        after_sft = f"after SFT, taught by {self._teacher}"
        about = {
            _ALONE: "the agent alone",
            RULES: "the rules as the watcher",
            "untrained": "the model before training",
            WARM_START: after_sft,
            "trained": "after GRPO" if self._settings.method == "grpo" else after_sft,
        }
        measures = {
            "reward": statistics.fmean(self._rewards(played)),
            "reminders_per_episode": statistics.fmean(each.sent for each in played),
            "withheld_per_episode": statistics.fmean(each.withheld for each in played),
            "unusable_per_episode": statistics.fmean(each.unusable for each in played),
            "steps_per_episode": statistics.fmean(each.steps for each in played),
        }
        return Arm([each.score for each in played], about[arm], measures)


def _trainable(scaffold: Scaffold, suite: Suite) -> WatcherSpec:
    spec, watcher = scaffold.spec, scaffold.spec.watcher
    if suite.replay:
        raise TrainingError("A watcher is rewarded by what the agent does next, and a recorded agent cannot react.")
    if watcher is None:
        raise TrainingError("The scaffold has no watcher section. Add one, or use the scaffold watch or watch-short.")
    if watcher.mode != "selective" or watcher.log_only:
        raise TrainingError("Only a watcher that chooses when to speak is trained: mode selective, and not log_only.")
    if "log" in spec.roles or any(role.operations for role in spec.roles.values()):
        raise TrainingError(
            "Under this scaffold the watcher's model would also keep the agent's notes. "
            "Train it under one with no log role and no operations."
        )
    return watcher


def _unwatched(scaffold: Scaffold) -> Scaffold:
    def change(settings: Any) -> None:
        del settings[next(name for name in settings if name.lower() == "watcher")]

    return Scaffold(scaffold.texts | {"scaffold.yaml": edit_settings(scaffold.texts["scaffold.yaml"], change)})


def _in_words(cost: float, tested: Mapping[str, Sequence[Tally]]) -> list[str]:
    spoken = (f"{arm} {statistics.fmean(each.sent for each in own):.2f}" for arm, own in tested.items())
    return [
        f"Reminders per episode: {', '.join(spoken)}.",
        f"The reward, which the gate judges, is the score less {cost:g} for each reminder or unusable answer.",
    ]
