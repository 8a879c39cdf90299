"""`Episode`: how the user's own agent loop recalls, records its steps, gets reminders and reports an outcome."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeVar

from memknack.episodes import Recorder
from memknack.errors import MemknackError
from memknack.memory import Space
from memknack.models import RULES, BudgetSpent, Model, ModelError, model_for, open_model, open_unless_rules
from memknack.roles import Notebook, keep_notes, recall
from memknack.roles.background import shared_loop
from memknack.roles.bank import Bank, Briefing
from memknack.roles.dreamer.unattended import Learning
from memknack.roles.watcher.beside import Beside
from memknack.scaffold import Scaffold, ScaffoldError, WatcherSpec
from memknack.scaffold.spec import changed_watcher

if TYPE_CHECKING:
    from memknack.api import Memory

T = TypeVar("T")

_LEAST_BUDGET = 200
# What a Memory with no scaffold works under: any file may be made, and nothing is pinned, merged or capped.
_PLAIN = {"scaffold.yaml": "format: 1"}


def checked_score(score: Any) -> float:
    if isinstance(score, bool) or type(score).__name__ in ("bool", "bool_"):  # NumPy's too
        return 100.0 * bool(score)
    if not isinstance(score, Real) or not 0 <= float(score) <= 100:
        raise MemknackError(f"a score is a number from 0 to 100, or True or False, not {score!r:.80}")
    return float(score)


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:  # this thread is running a loop already, as a notebook's does
            return thread.submit(asyncio.run, work).result()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # the thread's own loop, if set, is left alone
        return runner.run(work)


class Episode:
    """One run of your own agent. Get one from `Memory.episode`, and use it in a `with` block."""

    def __init__(
        self,
        notebook: Notebook,
        model: Model | None,
        runner_loop: asyncio.AbstractEventLoop | None = None,
        beside: Beside | None = None,
    ) -> None:
        self._notebook = notebook
        self._model = model
        # Given when `memknack run` plays the episode. The runner then owns the model, and concludes the record.
        self._runner_loop = runner_loop
        self._beside = beside
        self._lock = beside.lock if beside else threading.Lock()
        self._score: float | None = None
        self._ended = False
        self._failure: MemknackError | None = None
        self._learning: Learning | None = None
        self._bank = Bank(notebook.space, lambda: notebook.author("recall"))
        self._briefing = Briefing(self._bank, notebook.task, notebook.scaffold.spec.bank)
        notebook.observe(notebook.task)

    @classmethod
    def _begin(
        cls,
        space: Space,
        scaffold: Scaffold | None,
        task: str,
        model_name: str | None,
        agent_model: str | None,
        learning: Learning | None = None,
        watcher: str | None = None,
        watching: Mapping[str, Any] | None = None,
    ) -> Self:
        if model_name and not (scaffold and "log" in scaffold.spec.roles):
            raise ScaffoldError("a model keeps notes only under a scaffold with a log role, such as scaffold='v0'")
        watcher = model_for("watcher", watcher)
        if not (isinstance(watcher, str) and isinstance(watching, Mapping | None)):
            raise MemknackError(f"watcher takes '{RULES}' or a model's name, and watching a dict of its settings")
        changed_watcher(WatcherSpec(), watching or {})  # refused before anything is opened or recorded
        if learning and learning.model != RULES:
            run_apart(learning.check())
        model = open_model(model_name) if model_name else None
        its_model = open_unless_rules(watcher)
        models = ({"agent": str(agent_model)} if agent_model else {}) | ({"log": model.name} if model else {})
        models |= {"watcher": its_model.name} if its_model else {}
        recorder = Recorder(space, task, scaffold=scaffold.id if scaffold else None, models=models)
        notebook = Notebook(space, scaffold or Scaffold(_PLAIN), recorder, task, seed=0)
        # On a thread of its own the model works on between calls, and `finish` can wait for it from any loop.
        beside = Beside(notebook, its_model, shared_loop() if its_model else None, paced=False, settings=watching)
        episode = cls(notebook, model, beside=beside)
        episode._learning = learning
        return episode

    @property
    def id(self) -> str:
        return self._notebook.recorder.id

    @property
    def memory(self) -> "Memory":
        """The memory, with each operation logged as this episode's agent's, at the present step."""
        from memknack.api import Memory

        notebook = self._notebook
        return Memory._over(notebook.space, notebook.scaffold, lambda: notebook.author("agent"))

    def set_task(self, task: str) -> None:
        """Say what this run is for, before its first step. Lessons are recalled and named by it."""
        with self._lock:
            self._require_open()
            notebook = self._notebook
            if notebook.step or not (isinstance(task, str) and task.strip()):
                raise MemknackError("set_task takes a text, before the episode's first step")
            notebook.recorder.set_task(task)
            notebook.task = task
            self._briefing = Briefing(self._bank, task, notebook.scaffold.spec.bank)
            notebook.observe(task)

    def recall(self, query: str = "", budget: int = 2000) -> str:
        """Text for your prompt, of at most `budget` characters: advice, pinned files, latest steps, and matches.

        Without a query, the matches are those of the latest result, or at first of the task. They leave out the
        lessons that `lessons` has last given.
        """
        if not isinstance(budget, int) or budget < _LEAST_BUDGET:
            raise MemknackError(f"the budget is a number of characters, {_LEAST_BUDGET} or more, not {budget!r}")
        with self._lock, self._noting_failure():
            self._require_open()
            given = {lesson.id for lesson in self._briefing.lessons}
            return recall(self._notebook, query or self._notebook.observation, budget, given)

    def lessons(self, tokens: int | None = None) -> str:
        """The bank's lessons for your prompt, within `tokens`: by default 1,500, or what the scaffold says.

        Ask at every step. It gives those for the task and, every 8 steps or on an error, one for the latest result.
        """
        with self._lock:
            self._require_open()
            text = self._briefing.at(self._notebook.step, self._notebook.observation, tokens)
            self._notebook.count_recalled(text)
            return text

    def remind(self, messages: Iterable[Any] | None = None) -> str:
        """The watcher's reminder for your agent's next call, or "" for silence. Ask before every call.

        It goes by the steps that you have recorded, or else by your whole list of OpenAI or Anthropic `messages`.
        """
        with self._noting_failure():
            self._require_open()
            if self._model and self._on_runner_loop():
                raise MemknackError("remind() would block the other episodes; in an async agent, await aremind()")
            return self._counted(self._beside.remind(messages) if self._beside else "")

    async def aremind(self, messages: Iterable[Any] | None = None) -> str:
        """`remind`, for an async loop."""
        with self._noting_failure():
            self._require_open()
            return self._counted(await self._beside.aremind(messages) if self._beside else "")

    def record(self, action: str, result: str) -> None:
        """Record what your agent did and what came of it. The scaffold's hooks and its note-keeping model then run."""
        self._advance(action, result)
        if self._model:
            self._wait_for(self._keep_notes(self._model))

    async def arecord(self, action: str, result: str) -> None:
        """`record`, for an async loop."""
        self._advance(action, result)
        if self._model:
            await self._keep_notes(self._model)

    def finish(self, score: float | bool | None = None) -> None:
        """End the episode, with its outcome if there is one: from 0 to 100, or True or False."""
        self._conclude(score)
        if self._learning:
            run_apart(self._learn(self._learning))

    async def afinish(self, score: float | bool | None = None) -> None:
        """`finish`, for an async loop that must go on while a model watches, writes lessons or dreams."""
        if self._beside:
            await self._beside.watcher.settle()
        self._conclude(score)
        if self._learning:
            await self._learn(self._learning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._ended:
            self.finish() if error is None else self._end(repr(error))

    def _conclude(self, score: float | bool | None) -> None:
        self._require_open()
        self._score = None if score is None else checked_score(score)
        self._end("")

    async def _learn(self, learning: Learning) -> None:
        await learning.after(self.id, self._bank, self._notebook.scaffold)

    def _counted(self, text: str) -> str:
        if text:
            with self._notebook.space.store.transaction():  # the watcher's thread adds to the same count
                self._notebook.count_recalled(text)
        return text

    def _advance(self, action: str, result: str) -> None:
        with self._lock, self._noting_failure():
            self._require_open()
            self._notebook.commit(str(action))
            if self._runner_loop and not self._notebook.scaffold.keeps_notes:
                self._notebook.drop_notes()
            self._notebook.observe(str(result))

    async def _keep_notes(self, model: Model) -> None:
        with self._noting_failure():
            await keep_notes(self._notebook, model)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """The user's agent may catch the error and go on. The runner must still not take its score at face value."""
        try:
            yield
        except (ModelError, BudgetSpent, ScaffoldError) as error:
            self._failure = error
            raise

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        if self._runner_loop is None:
            run_apart(work)
        elif self._on_runner_loop():
            work.close()
            raise MemknackError("record() would block the other episodes; in an async agent, await arecord()")
        else:
            asyncio.run_coroutine_threadsafe(work, self._runner_loop).result()

    def _on_runner_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._runner_loop
        except RuntimeError:
            return False

    def _require_open(self) -> None:
        if self._ended:
            raise MemknackError("the episode has ended; begin another with Memory.episode()")

    def _end(self, error: str) -> None:
        self._ended = True
        if self._runner_loop is None:
            assert self._beside is not None
            try:
                self._beside.close(abandon=bool(error))
                self._notebook.end(self._notebook.observation)
                self._notebook.recorder.finish("crashed" if error else "finished", self._score, error)
            finally:
                self._notebook.close()
                if self._model:
                    self._wait_for(self._model.close())
            self._beside.warn()
