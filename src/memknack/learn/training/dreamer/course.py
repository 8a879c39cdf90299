"""`memknack train dreamer`: a warm start if one is needed, GRPO, the gate, and the held-out problems."""

import asyncio
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from memknack.learn.gate import Verdict
from memknack.learn.runs.seeds import subtask_names
from memknack.learn.training.dreamer.problems import Stock, stocked_for
from memknack.learn.training.dreamer.reward import Thief, Worth
from memknack.learn.training.dreamer.sizes import SMALL, sizes_for
from memknack.learn.training.dreamer.teacher import rule_made
from memknack.learn.training.dreamer.trial import Trial
from memknack.learn.training.outcome import Arm, Outcome
from memknack.learn.training.rewarded import WARM_START, compare_rewards, tune
from memknack.learn.training.session import Training
from memknack.learn.training.tuning import TrainingError, amend_card
from memknack.models import ModelOptions
from memknack.scaffold import load_scaffold
from memknack.tasks.seeds import Purpose

PROBED = 8  # training problems, on which a model shows whether it needs a warm start


def train(training: Training) -> Outcome:
    return _Course(training).run()


class _Course:
    def __init__(self, training: Training) -> None:
        self._training, self._runner = training, training.runner
        self._settings = settings = training.settings
        self._scaffold = load_scaffold(settings.scaffold or "dream")
        self._sizes = sizes_for(self._scaffold)
        self._recipe = recipe = settings.recipe(self._sizes.sft if settings.method == "sft" else self._sizes.grpo)
        self._sampling = ModelOptions(temperature=recipe.temperature, max_output_tokens=recipe.max_reply_tokens)
        self._seeds: dict[str, list[int]] = {}
        self._notes: list[str] = []
        if 1 in (settings.collect, settings.gate_episodes, settings.episodes):
            raise TrainingError("A dreamer needs at least 2 episodes for each purpose: one for lessons, one for a try.")
        if settings.method == "sft" and settings.warm_start == 0:
            raise TrainingError("--method sft is the warm start alone, so --warm-start 0 leaves nothing to train on.")

    def run(self) -> Outcome:
        settings = self._settings
        with self._stock("review", settings.collect or self._sizes.collect) as stock:
            adapters = self._learn(stock)
            episodes = list(stock.archive.episodes.values())
        models = {arm: settings.model_name(path) for arm, path in ({"untrained": settings.start} | adapters).items()}
        verdict = self._gate(models)
        with self._trial("held-out", settings.episodes or self._sizes.held_out) as trial:
            worths = {"undreamed": trial.undreamed(), "rules": trial.rules()}
            worths |= {arm: trial.model(arm, model) for arm, model in models.items()}
            arms = {arm: _arm(own, trial.as_left(own), self._about(arm)) for arm, own in worths.items()}
        for adapter in adapters.values():
            amend_card(adapter, scaffold=self._scaffold.id, episodes=episodes, seeds=self._seeds)
        rewards = {arm: [worth.reward for worth in own] for arm, own in worths.items()}
        details, gains = compare_rewards("dreamer", rewards)
        notes = [*self._notes, gains, *_HOW_TO_READ]
        return Outcome(held_out=arms, verdict=verdict, adapter=adapters["trained"], notes=notes, details=details)

    def _learn(self, stock: Stock) -> dict[str, Path]:
        """The adapter of each arm."""
        recipe, examples = self._recipe, []
        if count := self._examples_wanted(stock):
            examples = asyncio.run(rule_made([problem.region for problem in stock.problems(count)], self._scaffold))
            self._notes.append(f"SFT was on {len(examples):,} rule-made examples.")
        problems = stock.problems(count + recipe.steps * recipe.batch_size)[count:]
        play = Thief(self._runner, self._scaffold).play
        adapters, notes = tune(self._training, self._sizes, examples, problems, play)
        self._notes += notes
        return adapters

    def _examples_wanted(self, stock: Stock) -> int:
        """GRPO learns only from rollouts that differ, and a model that always fails gives none."""
        settings = self._settings
        if settings.warm_start is not None:
            return settings.warm_start
        if settings.method == "grpo":
            probe = Trial("probe", self._runner, self._scaffold, stock.problems(PROBED), self._sampling)
            failed = sum(bool(work.problem) for work in probe.works("untrained", settings.model_name(settings.start)))
            if failed <= PROBED // 2:
                return 0
            hint = "" if self._sizes is SMALL else " A very small model needs --scaffold dream-short."
            self._runner.progress.say(f"The model failed on {failed} of {PROBED} regions, so it is warm-started.{hint}")
        return self._sizes.examples

    def _gate(self, models: Mapping[str, str]) -> Verdict:
        with self._trial("gate", self._settings.gate_episodes or self._sizes.gate) as trial:
            return trial.gate(*(trial.model(arm, models[arm]) for arm in ("untrained", "trained")))

    @contextmanager
    def _trial(self, purpose: Purpose, episodes: int) -> Iterator[Trial]:
        with self._stock(purpose, episodes) as stock:
            problems = stock.problems(episodes * len(subtask_names(self._runner.suite)))
            yield Trial(purpose, self._runner, self._scaffold, problems, self._sampling)

    @contextmanager
    def _stock(self, purpose: Purpose, episodes: int) -> Iterator[Stock]:
        settings = self._settings
        with stocked_for(purpose, self._runner, self._scaffold, settings.seed, episodes, settings.writer) as stock:
            seeds = [case.seed for cases in (stock.written_from, *stock.tried_on.values()) for case in cases]
            self._seeds[purpose] = [min(seeds), max(seeds)]
            yield stock

    def _about(self, arm: str) -> str:
        return {
            "undreamed": "the writer's lessons as they are",
            "rules": "the rules as the dreamer",
            "untrained": "the model before training",
            WARM_START: "after SFT on rule-made examples",
            "trained": "after GRPO" if self._settings.method == "grpo" else "after SFT on rule-made examples",
        }[arm]


_HOW_TO_READ = (
    "The score is the agent's, with what the dreamer wrote as its whole bank: nothing, where the dreamer failed. "
    "In use such a region stays as it was, which gives score_as_left, and the gate judges that.",
    "Problems share lessons and cases, and the intervals take them as independent.",
)


def _arm(worths: Sequence[Worth], as_left: Sequence[Worth], about: str) -> Arm:
    measures = {
        "reward": statistics.fmean(worth.reward for worth in worths),
        "failed": statistics.fmean(worth.failed for worth in worths),
        "score_as_left": statistics.fmean(worth.score for worth in as_left),
        "tokens_as_left": statistics.fmean(worth.tokens for worth in as_left),
    }
    return Arm([worth.score for worth in worths], about, measures)
