"""Plays a replication. Each stage is an ordinary run in a folder of its own, and so resumes by itself."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from memknack.episodes.adapters import adapter_version
from memknack.errors import MissingExtra
from memknack.learn.evolution import evolve
from memknack.learn.evolution.reviewers import open_reviewer
from memknack.learn.replication import paper
from memknack.learn.replication.plan import Entry, Plan
from memknack.learn.replication.serving import WITHOUT_LOOP_2, Served, Server
from memknack.learn.review.diagnosis import Measures, count, diagnose
from memknack.learn.review.traces import Traces
from memknack.learn.runs.folder import RunFolder, write_whole
from memknack.learn.runs.runner import OnCrash, Progress, Runner, Summary, scores
from memknack.learn.runs.seeds import cases, fresh_cases
from memknack.learn.stats import Estimate, estimate_score_gain
from memknack.learn.training import trainers
from memknack.learn.training.session import Settings, Training, locate_model
from memknack.learn.training.specialist.sources import roles_to_train
from memknack.learn.training.tuning import TrainingError, require_training
from memknack.models import Budget, is_rules, metered, open_model, runs_in_one_process
from memknack.scaffold import Scaffold, load_scaffold
from memknack.tasks import load_suite

FORMAT = 1
RESULT = "replication.json"
_MANY_INVALID = 0.5
# Paired on the held-out seeds: an arm, and what it is compared with.
GAINS = (("v0", "window"), ("loop1", "v0"), ("loop1_memory", "v0"), ("untrained", "loop1"), ("loop2", "untrained"))


@dataclass(frozen=True)
class Arm:
    papers_seeds: Summary
    held_out: Summary
    measures: Measures  # on the paper's seeds


@dataclass
class Replicated:
    task: str
    departures: list[str]
    published: paper.Game | None  # None after any departure, so that nothing can print the two side by side
    played_by: str = ""
    arms: dict[str, Arm] = field(default_factory=dict)
    gains: dict[str, Estimate] = field(default_factory=dict)  # by the first arm of each of GAINS
    notes: list[str] = field(default_factory=list)
    format: int = FORMAT


@dataclass(frozen=True, kw_only=True)
class Replication:
    plan: Plan
    folder: Path
    budget: Budget
    progress: Progress
    workers: int | None = None
    concurrency: int | None = None
    on_crash: OnCrash = "stop"

    def run(self) -> dict[str, Replicated]:
        """All that could stop a later game, or loop 2, is tried before the first episode."""
        plan = self.plan
        games = [_Game(self, entry) for entry in plan.entries]
        for adviser in {plan.reviewer, plan.curator if plan.trials else plan.reviewer}:
            if not (is_rules(adviser) or runs_in_one_process(adviser)):
                asyncio.run(metered(open_model(adviser), self.budget).close())
        training = self._training() if plan.trials else None
        return {game.entry.game: game.play(training) for game in games}

    def _training(self) -> Settings:
        plan = self.plan
        recipe: dict[str, Any] = {**paper.RECIPE, **plan.recipe_changes}
        shared: dict[str, Any] = {"role": "specialist", "method": "sft", "seed": plan.seed, "rounds": plan.trials}
        shared |= {"curator": plan.curator, "reviewer": plan.curator, "recipe_changes": recipe}
        server = None if runs_in_one_process(plan.setup.model) else Server.of(plan.setup, plan.adapters)
        try:
            require_training()
        except MissingExtra as error:
            raise MissingExtra(f"{error}\n{WITHOUT_LOOP_2}") from None
        if server is None:
            base, start = locate_model(plan.setup.model)
            return Settings(base=base, start=start, **shared)
        base = plan.weights or server.model
        self.progress.show("Trying an adapter on the server", 0, 0)
        server.check(base, recipe["rank"], plan.setup.options)
        return Served(base=base, server=server, **shared)


class _Game:
    def __init__(self, replication: Replication, entry: Entry) -> None:
        self.entry = entry
        self._whole, self._plan = replication, replication.plan
        self._suite, self._folder = load_suite(entry.task), replication.folder / entry.game
        departures = self._plan.departures(replace(entry, subtasks=len(self._suite.subtasks)))
        self._result = Replicated(self._suite.name, departures, None if departures else paper.GAMES[entry.game])
        self._held_out = range(0)
        self._scores: dict[str, list[float]] = {}  # held out

    def play(self, training: Settings | None) -> Replicated:
        result, best = self._result, self._evolve()
        if training:
            try:
                roles_to_train(training.role, best)
            except TrainingError:
                result.notes.append("Loop 2 was left out: the evolved scaffold leaves a specialist nothing to do.")
            else:
                self._train(training, best)
        result.gains = {
            arm: estimate_score_gain(self._scores[other], self._scores[arm])
            for arm, other in GAINS
            if arm in result.arms
        }
        if crashed := sum(arm.papers_seeds.crashed + arm.held_out.crashed for arm in result.arms.values()):
            result.notes.append(f"{crashed} episodes crashed, and count as 0.")
        if (invalid := result.arms["v0"].measures.invalid_actions or 0) >= _MANY_INVALID:
            result.notes.append(
                f"{invalid:.0%} of the actions under v0 were invalid, so the model may not answer as it is asked. "
                f"To see its replies: memknack review {self._folder / 'loop1'}"
            )
        write_whole(self._folder / RESULT, to_json(result, indent=2))
        return result

    def _evolve(self) -> Scaffold:
        plan, v0, window = self._plan, load_scaffold("v0"), load_scaffold("window")
        sizes = (self.entry.episodes, plan.seed, plan.rounds, plan.candidates)
        loop = evolve.Plan(v0, "v0", *sizes, rule="paper", others={"window": window})
        with self._runner("loop1", {"command": "evolve", "reviewer": plan.reviewer, **loop.identity}) as runner:
            with open_reviewer(plan.reviewer, runner, "paper") as reviewer:
                journal = evolve.Evolution(runner, loop, reviewer).run()
            assert journal.held_out is not None
            self._held_out = range(journal.held_out.seeds[0], journal.held_out.seeds[1] + 1)
            best = load_scaffold(runner.folder.path / "best")
            arms = {"none": load_scaffold("none"), "window": window, "v0": v0, "loop1": best}
            self._measure(runner, arms | {"loop1_memory": best.memory_alone()})
            self._result.played_by = runner.played_by
            accepted = sum(attempt.accepted for attempt in journal.attempts)
            tried = sum(attempt.proposal.texts is not None for attempt in journal.attempts)
            kept = f"kept {accepted} of {tried} candidates from {journal.reviewer}" if tried else "had no candidate"
            self._result.notes.append(f"Loop 1 {kept}" + ("." if accepted else ", so its scaffold is still v0."))
        return best

    def _train(self, settings: Settings, best: Scaffold) -> None:
        entry = self.entry
        with self._runner("collected", {"command": "run", "scaffold": best.id, "episodes": entry.collected}) as runner:
            chosen = fresh_cases(self._suite, "review", f"replicate {settings.seed}", entry.collected)
            runner.play("Episodes to learn from", [best], chosen)
        settings = replace(
            settings,
            scaffold=str(self._folder / "loop1" / "best"),
            sources=(self._folder / "collected",),
            episodes=entry.episodes,
            gate_episodes=entry.episodes,
            collect=entry.collected,
        )
        with self._runner("loop2", {"command": "train", **settings.identity}) as runner:
            outcome, _ = trainers.train(Training(settings=settings, runner=runner))
        about = outcome.held_out["trained"].about
        verdict = f"the gate {'accepted' if outcome.verdict.accepted else 'did not accept'}: {outcome.verdict.reason}"
        self._result.notes.append(f"Loop 2 is {about}, which {verdict}.")
        # More trials may bring another adapter, whose episodes must not mix with this one's.
        trained = f"trained-{adapter_version(f'local:base+{outcome.adapter}')}"
        stages = {"untrained": ("untrained", settings.start), "loop2": (trained, outcome.adapter)}
        for arm, (stage, adapter) in stages.items():
            with self._runner(stage, {"command": "run", "scaffold": best.id}, settings.model_name(adapter)) as runner:
                self._measure(runner, {arm: best})

    def _measure(self, runner: Runner, arms: Mapping[str, Scaffold]) -> None:
        first = self._plan.seed
        papers, held_out = (
            cases(self._suite, each) for each in (range(first, first + self.entry.episodes), self._held_out)
        )
        played = runner.play(f"Measuring {', '.join(arms)}", list(arms.values()), [*papers, *held_out])
        for (name, scaffold), results in zip(arms.items(), played, strict=True):
            traces = Traces.of_files(runner.folder.store_path(scaffold, case) for case in papers)
            on_papers, on_held_out = results[: len(papers)], results[len(papers) :]
            measures = diagnose(count(traces)).measures
            self._result.arms[name] = Arm(Summary.of(on_papers), Summary.of(on_held_out), measures)
            self._scores[name] = scores(on_held_out)

    @contextmanager
    def _runner(self, stage: str, settings: Mapping[str, object], specialist: str | None = None) -> Iterator[Runner]:
        whole, suite = self._whole, self._suite
        setup = replace(self._plan.setup, task=self.entry.task, memory_model=specialist)
        identity = {**setup.identity(suite), "seed": self._plan.seed, **settings}
        whole.progress.say(f"{suite.name}: {stage}, in {self._folder / stage}")
        sizes: dict[str, Any] = {"workers": whole.workers, "concurrency": whole.concurrency, "on_crash": whole.on_crash}
        with (
            closing(RunFolder(self._folder / stage, identity)) as folder,
            closing(Runner(setup, suite, folder, whole.progress, budget=whole.budget, **sizes)) as runner,
        ):
            yield runner
            folder.finish()
