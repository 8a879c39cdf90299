"""Plays one episode."""

import asyncio
import inspect
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from typing import Any

from memknack.episodes import Recorder
from memknack.errors import MemknackError
from memknack.learn.runs.jobs import Job, Result, Setup
from memknack.memory import Space, Store
from memknack.models import Budget, BudgetSpent, Model, ModelError, ModelOptions, Usage, metered, open_model
from memknack.own_agent import Episode, checked_score
from memknack.roles import Notebook, choose_action, keep_notes
from memknack.roles.bank import Bank
from memknack.roles.watcher.beside import Beside
from memknack.scaffold import ScaffoldError
from memknack.tasks import Observation, Suite, Task
from memknack.tasks.own import locate_error
from memknack.tasks.players import REFERENCE, Player
from memknack.tasks.replay.corpus import Corpus
from memknack.tasks.replay.playing import play

# An invalid action does not reach the game, so the game's own rule against stalling would never apply.
MAX_INVALID_IN_A_ROW = 150


@dataclass(frozen=True)
class Cast:
    """The model that acts and, in a two-model run, the specialist that keeps its memory."""

    model: Model
    specialist: Model | None = None
    teacher: Model | None = None

    @classmethod
    def open(
        cls, setup: Setup, suite: Suite, budget: Budget, opener: Callable[[str, ModelOptions], Model] = open_model
    ) -> "Cast":
        def opened(name: str, options: ModelOptions) -> Model:
            return metered(Player(suite.player) if name == REFERENCE else opener(name, options), budget)

        teacher = metered(opener(setup.teacher, setup.for_others), budget) if setup.teacher else None
        specialist = opened(setup.memory_model, setup.for_memory) if setup.memory_model else None
        return cls(opened(setup.model, setup.options), specialist, teacher)

    @property
    def note_keeper(self) -> Model:
        return self.specialist or self.model

    async def close(self) -> None:
        for model in filter(None, (self.model, self.specialist, self.teacher)):
            await model.close()


class Rollout:
    """A failed model call or a spent budget is raised. Any other failure makes a crashed episode, with no score."""

    def __init__(self, job: Job, suite: Suite, cast: Cast, max_steps: int | None = None) -> None:
        self._job = job
        self._suite = suite
        self._cast = cast
        self._max_steps = max_steps
        self._recorder: Recorder | None = None
        self._notebook: Notebook | None = None

    @property
    def steps(self) -> int:
        return self._notebook.step if self._notebook else 0

    async def play(self) -> Result:
        if self._job.errand:
            return await self._job.errand(self._job, self._suite, self._cast)
        with Store(self._job.store, durable=False) as store:
            policy = self._job.scaffold.policy
            if self._suite.own_agent and not self._job.scaffold.keeps_notes:
                # The user's code must run unchanged in this arm too. So it may write, and its notes last one step.
                policy = replace(policy, new_files=True)
            space = store.space("default", policy)
            try:
                if self._suite.replay:
                    return await self._replay(store, self._suite.replay)
                self._job.scaffold.install(space)
                if self._job.lessons:
                    Bank(space).add(self._job.lessons)
                own_agent = self._suite.own_agent
                score, steps = await (self._run_own_agent(space, own_agent) if own_agent else self._play_task(space))
            except (Exception, SystemExit) as error:
                if self._recorder:
                    self._recorder.finish("crashed", error="".join(traceback.format_exception(error)))
                if isinstance(error, ModelError | BudgetSpent):
                    raise
                cause = error if isinstance(error, MemknackError) else locate_error(error, self._suite.file)
                crash = f"step {self.steps}: {cause}"
                return Result(
                    self._job.case, None, self.steps, crash=crash, scaffold_at_fault=isinstance(error, ScaffoldError)
                )
            assert self._recorder is not None
            self._recorder.finish("finished", score)
            return Result(self._job.case, score, steps, self._recorder.usage)

    async def _play_task(self, space: Space) -> tuple[float, int]:
        async with AsyncExitStack() as stack:
            task = stack.enter_context(self._suite.new_task(self._job.case.subtask))
            seen = task.reset(self._job.case.seed)
            models = {"plan": self._cast.model.name, "log": self._cast.note_keeper.name}
            watching = _unless_scripted(self._cast.specialist)
            notebook = stack.enter_context(closing(self._open_notebook(space, task.instructions, models, watching)))
            beside = await stack.enter_async_context(self._watching(notebook, watching))
            invalid_in_a_row, limit = 0, min(task.max_steps, self._max_steps or task.max_steps)
            while not seen.done and notebook.step < limit and invalid_in_a_row < MAX_INVALID_IN_A_ROW:
                seen, invalid = await self._take_step(task, notebook, beside, seen)
                invalid_in_a_row = invalid_in_a_row + 1 if invalid else 0
                await asyncio.sleep(0)  # a scripted player never waits, and the worker must still hear its messages
            if beside:
                await beside.finish()
            steps = notebook.step
            notebook.end(seen.text, seen.place, seen.screen)
            return checked_score(seen.score), steps

    async def _take_step(
        self, task: Task, notebook: Notebook, beside: Beside | None, seen: Observation
    ) -> tuple[Observation, bool]:
        actions = task.actions
        notebook.observe(seen.text, actions)
        await keep_notes(notebook, self._cast.note_keeper)
        if beside:
            await beside.aremind()
        action = await choose_action(notebook, self._cast.model, self._cast.specialist)
        if action is None or (actions and action not in actions):
            following, invalid = seen, True
        else:
            following = task.step(action)
            invalid = following.invalid
        notebook.commit(action or "(no action)", invalid, seen.place, seen.screen)
        return following, invalid

    async def _run_own_agent(self, space: Space, agent: Callable[..., Any]) -> tuple[float, int]:
        model = _unless_scripted(self._cast.note_keeper)
        notebook = self._open_notebook(space, self._job.case.subtask, {"log": model.name} if model else {}, model)
        async with AsyncExitStack() as stack:
            stack.callback(notebook.close)
            beside = await stack.enter_async_context(self._watching(notebook, model))
            episode = Episode(notebook, model, asyncio.get_running_loop(), beside)
            if inspect.iscoroutinefunction(agent):
                score = await agent(episode, self._job.case.seed)
            else:
                score = await asyncio.to_thread(agent, episode, self._job.case.seed)
            if episode._failure:
                raise episode._failure
            if beside:
                await beside.finish()
            steps = notebook.step
            notebook.end(notebook.observation)
            return checked_score(episode._score if score is None else score), steps

    async def _replay(self, store: Store, corpus: Corpus) -> Result:
        """Each trial of the case's task starts from empty memory, and their needs are pooled."""
        model = _unless_scripted(self._cast.note_keeper)
        met: list[bool] = []
        steps, usage = 0, Usage()
        for trial, run in enumerate(corpus.runs(self._job.case.seed)):
            space = store.space(f"trial {trial + 1}" if trial else "default", self._job.scaffold.policy)
            self._job.scaffold.install(space)
            models = {"log": model.name} if model else {}
            with closing(self._open_notebook(space, run.steps[0].observation, models)) as notebook:
                own = [verdict == "met" for verdict in await play(run, notebook, model, corpus.budget)]
                notebook.recorder.finish("finished", 100 * sum(own) / len(own))
                met, steps, usage = met + own, steps + notebook.step, usage + notebook.recorder.usage
        return Result(self._job.case, 100 * sum(met) / len(met), steps, usage)

    @asynccontextmanager
    async def _watching(self, notebook: Notebook, model: Model | None) -> AsyncIterator[Beside | None]:
        if notebook.scaffold.spec.watcher is None:
            yield None
            return
        beside = Beside(notebook, model, asyncio.get_running_loop(), paced=True, seed=self._job.case.seed)
        try:
            yield beside
        finally:
            await beside.abandon()

    def _open_notebook(
        self, space: Space, task: str, models: dict[str, str], watching: Model | None = None
    ) -> Notebook:
        scaffold, case = self._job.scaffold, self._job.case
        if watching and scaffold.spec.watcher:
            models = models | {"watcher": watching.name}
        details = {"suite": self._suite.name, "subtask": case.subtask, "seed": case.seed}
        self._recorder = Recorder(space, task, scaffold=scaffold.id, models=models, details=details)
        self._notebook = Notebook(space, scaffold, self._recorder, task, case.seed)
        return self._notebook


def _unless_scripted(model: Model | None) -> Model | None:
    return None if model is None or model.name.startswith(REFERENCE) else model
