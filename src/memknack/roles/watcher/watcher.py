"""`Watcher`: when the model is woken, where it runs, and what becomes of its answer."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from memknack.episodes import Decision
from memknack.episodes.transcripts import Turn
from memknack.memory import Space
from memknack.models import BudgetSpent, Model, ModelError
from memknack.roles.background import in_background
from memknack.roles.loop import Record
from memknack.roles.record import OwnRecord
from memknack.roles.watcher import phases, rules
from memknack.roles.watcher.conversation import Watched
from memknack.roles.watcher.files import WATCHER, Logged
from memknack.roles.watcher.progress import Progress, Signal, latest_of_each
from memknack.roles.watcher.reading import digest
from memknack.roles.watcher.reminder import Reminder
from memknack.roles.watcher.view import Draft, View
from memknack.scaffold import Scaffold, WatcherSpec
from memknack.scaffold.spec import changed_watcher

_LISTINGS = {"bank": rules.whole_bank, "retrieval": rules.retrieved}  # modes in which no model speaks
_URGENT = ("repeated failure", "compaction")
_NO_RULE = "no rule applies"


class Watcher:
    """`episode` is the agent's, in whose name lessons are read, and `record` takes a model's calls into it.

    Without a `record` they get an episode of their own, with a step for each waking.
    """

    def __init__(
        self,
        space: Space,
        conversation: str,
        model: Model | None = None,
        scaffold: Scaffold | None = None,
        *,
        episode: str | None = None,
        record: Record | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
        seed: int = 0,
        **settings: object,
    ) -> None:
        self.spec = changed_watcher((scaffold and scaffold.spec.watcher) or WatcherSpec(), settings)
        self.failure: Exception | None = None
        self._model = model
        self._scaffold = scaffold
        self._loop = loop
        self._seed = seed
        self._watched = Watched(space, conversation, self.spec, model is None, episode)
        self._files = self._watched.files
        self._record = record
        self._own_record: OwnRecord | None = None
        self._work: Future[None] | None = None
        self._task: asyncio.Task[None] | None = None
        self._lock = threading.Lock()
        self.folder = self._files.folder

    @property
    def step(self) -> int:
        return self._watched.progress().step

    @property
    def calls(self) -> int:
        """Of the model, in the whole conversation, those that failed included."""
        return self._watched.progress().calls

    def decisions(self) -> list[Logged]:
        return self._files.decisions()

    def view(self) -> View:
        """What a decision would rest on now, for `phases.keep` and `phases.speak`."""
        progress = self._watched.progress()
        return self._watched.view(progress, latest_of_each(progress.waiting + progress.signals), None)

    def see(self, turns: Iterable[Turn]) -> None:
        with self._watched.changing() as progress:
            self._watched.see(turns, progress)

    def follow(self, turns: Iterable[Turn]) -> None:
        listed = list(turns)
        with self._watched.changing() as progress:
            self._watched.follow(listed, progress)

    def compacted(self) -> None:
        with self._watched.changing() as progress:
            self._watched.compacted(progress)

    def foresees_silence(self, turns: Sequence[Turn]) -> bool:
        """Whether the rules are sure to say nothing after these turns. If so, `pass_over` can have them later."""
        if self._model or self.spec.mode != "selective" or [turn.source for turn in turns] != ["agent"]:
            return False
        view = self._watched.view_after(turns[0])
        return not (view.signals or view.step % self.spec.every == 0 or rules.may_speak(view))

    def pass_over(self, turns: Iterable[Turn]) -> None:
        with self._watched.changing() as progress:
            self._watched.see(turns, progress)
            progress.undecided = False
            self._files.log(Logged(progress.step, "silent", _NO_RULE))

    def remind(self) -> Reminder | None:
        reminder = self._decide(self._loop)
        if self._model and self.spec.blocking:
            self.wait()
            return reminder or self._take()
        return reminder

    async def aremind(self) -> Reminder | None:
        reminder = self._decide(self._loop or asyncio.get_running_loop())
        if self._model and self.spec.blocking:
            await self.settle()
            return reminder or self._take()
        return reminder

    def wait(self) -> None:
        if self._work and not self._work.cancelled():
            self._work.result()

    async def settle(self) -> None:
        if self._work and not self._work.cancelled():
            await asyncio.shield(asyncio.wrap_future(self._work))

    def cancel(self) -> None:
        """Gives up the work under way, for a host that must stop at once."""
        if self._work:
            self._work.cancel()

    async def stop(self) -> None:
        """`cancel`, which returns once the work has ended and said so in the log. Await it on the model's loop."""
        self.cancel()
        await asyncio.sleep(0)  # work that was only scheduled begins here, or never
        if self._task:
            await asyncio.wait([self._task])

    def close(self) -> None:
        self.wait()
        if record := self._own_record:
            self._record = self._own_record = None
            record.finish()

    def add_decision(self, decision: Decision) -> None:
        """The turn loop's record. Spending is saved call by call, so that a crash cannot lift the cap."""
        usage = decision.reply.usage
        with self._watched.changing() as progress:  # which also keeps the agent's thread out of its recorder
            if self._record:
                self._record.add_decision(decision)
            progress.calls += decision.turn > 0  # the first was counted when it began
            progress.tokens += usage.input_tokens + usage.output_tokens
            progress.dollars += usage.cost
        if usage.unpriced_calls and self.spec.max_dollars is not None:
            with self._watched.changing() as progress:
                progress.capped = True
            raise ModelError(f"No price is known for {decision.model}, so max_dollars cannot hold. Set max_tokens.")

    def _decide(self, loop: asyncio.AbstractEventLoop | None) -> Reminder | None:
        with self._lock:
            work: Coroutine[Any, Any, None] | None = None
            with self._watched.changing() as progress:
                reminder = self._watched.send_held(progress) if progress.draft else None
                if progress.undecided:
                    signals, progress.signals, progress.undecided = progress.signals, [], False
                    if self._model is None:
                        return self._by_rules(progress, signals)
                    if causes := self._wake(progress, signals):
                        work = self._think(self._model, causes, self._watched.view(progress, causes), progress.latest)
                    if self.spec.mode in _LISTINGS and not self.spec.blocking:
                        reminder = self._by_rules(progress, signals)
            if work:
                self._work = in_background(work, loop)
            return reminder

    def _take(self) -> Reminder | None:
        with self._watched.changing() as progress:
            if self.spec.mode in _LISTINGS:
                return None if progress.spoke_at == progress.step else self._by_rules(progress, [])
            return self._watched.send_held(progress) if progress.draft else None

    def _by_rules(self, progress: Progress, signals: list[Signal]) -> Reminder | None:
        # A long history that comes all at once holds events that are long past.
        signals = [signal for signal in signals if signal.step >= progress.step - 1 or signal.cause == "compaction"]
        wants_lessons = signals or progress.step % self.spec.every == 0 or self.spec.mode != "selective"
        view = self._watched.view(progress, signals, None if wants_lessons else ())
        if draft := _LISTINGS.get(self.spec.mode, rules.speak)(view):
            return self._watched.send(draft, view, progress, view.signal("repeated failure") is not None)
        self._files.log(Logged(progress.step, "silent", _NO_RULE + f" after: {_named(signals)}" * bool(signals)))
        return None

    def _wake(self, progress: Progress, signals: list[Signal]) -> list[Signal]:
        """Why the model is woken now. If it is not, the events wait."""
        spec, step = self.spec, progress.step
        each_step = spec.every == 1 or spec.mode == "always"
        causes = progress.waiting = latest_of_each(progress.waiting + signals)
        if not causes and (each_step or step - progress.woken_at >= spec.every):
            causes = [Signal("interval", step)]
        # Calls are earned step by step. An urgent event may borrow those of one waking.
        needed = 0 if any(signal.cause in _URGENT for signal in causes) else 2
        if not causes:
            decision = Logged(step, "asleep", "no event")
        elif self._is_spent(progress):
            decision = Logged(step, "capped", f"{progress.tokens:,} tokens and ${progress.dollars:.4f} are spent")
        elif self._work and not self._work.done():
            decision = Logged(step, "asleep", f"still at work on step {progress.woken_at}")
        elif not each_step and _would_be_cooling(spec, progress):
            decision = Logged(step, "asleep", f"too soon after the last reminder for: {_named(causes)}")
        elif not each_step and progress.calls + needed > spec.calls_per_step * step:
            decision = Logged(step, "asleep", f"no calls to spare for: {_named(causes)}")
        else:
            decision = Logged(step, "woken", _named(causes))
            progress.waiting, progress.woken_at = [], step
        self._files.log(decision)
        return causes if decision.verdict == "woken" else []

    def _is_spent(self, progress: Progress) -> bool:
        dollars = self.spec.max_dollars
        over = dollars is not None and (progress.capped or progress.dollars >= dollars)
        return over or progress.tokens >= self.spec.max_tokens

    async def _think(self, model: Model, causes: list[Signal], view: View, through: int) -> None:
        self._task = asyncio.current_task()
        try:
            if self._record is None:
                own = OwnRecord(self._files.space, WATCHER, model, self._scaffold, conversation=self.folder)
                self._record = self._own_record = own
            if self.spec.mode != "advice":
                edits = await phases.keep(view, model, self._scaffold, self, self._begin_call(view, "keep"))
                with self._watched.changing() as progress:
                    self._files.apply(edits, progress)
                    progress.kept_through = through
            if self.spec.mode not in _LISTINGS:
                await self._speak(model, causes)
        except (Exception, asyncio.CancelledError) as error:
            stopped = isinstance(error, asyncio.CancelledError)
            if isinstance(error, Exception):
                self.failure = error
            why = "the work was cancelled" if stopped else str(error) or repr(error)
            self._files.log(Logged(view.step, "capped" if isinstance(error, BudgetSpent) else "error", why))
            if stopped:
                raise
        finally:
            if self._own_record:
                self._own_record.end_step(f"The agent's step {view.step}")

    async def _speak(self, model: Model, causes: list[Signal]) -> None:
        view = self._watched.view(progress := self._watched.progress(), causes, None)
        if self._is_spent(progress):
            self._files.log(Logged(view.step, "capped", "the cap was reached in the first phase"))
            return
        needless = _needless(view)
        draft = Draft("", (), needless) if needless else None
        draft = draft or await phases.speak(view, model, self._scaffold, self, self._begin_call(view, "speak"))
        with self._watched.changing() as progress:
            if draft.text:
                self._watched.hold(draft, view, progress)
            else:
                self._files.log(Logged(view.step, "silent", draft.why))

    def _begin_call(self, view: View, phase: phases.Phase) -> int:
        """Counts the call, since one that fails must not be free to try again at once. Returns its sampling seed."""
        with self._watched.changing() as progress:
            progress.calls += 1
        if isinstance(self._model, phases.Attentive):
            self._model.attend(phase, view)
        return int(digest(str(self._seed), str(view.step), phase), 16) >> 1


def _would_be_cooling(spec: WatcherSpec, progress: Progress) -> bool:
    return View(spec, progress.step, spoke_at=progress.spoke_at).on_arrival.cooling and spec.mode not in _LISTINGS


def _needless(view: View) -> str:
    """Why the second call can be saved: nothing that it wrote could be sent."""
    if not view.quiet_mode or view.spec.every == 1:
        return ""
    due = view.on_arrival
    if due.cooling:
        return f"not asked: the last reminder was at step {view.spoke_at}"
    if (
        view.spec.mode == "selective"
        and not (view.notes and view.signal("repeated failure"))
        and all(map(due.sees, view.notes))
    ):
        return "not asked: the bank holds nothing that is out of view"
    return ""


def _named(signals: Iterable[Signal]) -> str:
    return ", ".join(signal.cause for signal in signals)
