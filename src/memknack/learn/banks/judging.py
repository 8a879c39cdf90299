"""Puts a rewritten bank through the gate."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from memknack.learn.banks.stocked import Stocked
from memknack.learn.compare import Comparison, compare, usual_episodes
from memknack.learn.runs.runner import Runner
from memknack.learn.runs.seeds import fresh_cases
from memknack.roles.bank import Bank, Lesson, tokens_of
from memknack.roles.dreamer import Dream
from memknack.scaffold import Scaffold, edit_settings, load_scaffold
from memknack.scaffold.spec import SETTINGS_FILE


@dataclass(frozen=True)
class Pruning:
    lessons: Sequence[Lesson]
    comparison: Comparison | None = None  # None if there was nothing to prune
    position: int | None = None  # of its event in the log, once it is done

    @property
    def refused(self) -> bool:
        return bool(self.lessons) and self.position is None


@dataclass
class BankGate:
    """A change passes if it scores better, or if it takes fewer tokens than it replaces and is shown to be no worse."""

    runner: Runner
    scaffold: Scaffold
    seed: int
    episodes: int | None = None  # for each subtask
    margin: float | None = None
    comparisons: list[Comparison] = field(default_factory=list)

    def compare(self, bank: Sequence[Lesson], removed: Sequence[Lesson], added: Sequence[Lesson] = ()) -> Comparison:
        """The cases depend on both banks, so dreaming again until it passes cannot fit a bank to them."""
        gone = {lesson.id for lesson in removed}
        old = Stocked(self.scaffold, bank)
        new = Stocked(self.scaffold, [*(lesson for lesson in bank if lesson.id not in gone), *added])
        count = self.episodes or usual_episodes(self.runner)
        cases = fresh_cases(self.runner.suite, "gate", repr((self.seed, old.id, new.id)), count)
        sizes = (tokens_of(removed), tokens_of(added))
        self.comparisons.append(compare(self.runner, old, new, cases, "Gate", self.margin, sizes=sizes))
        return self.comparisons[-1]

    def prune(self, bank: Bank, tested: Sequence[Lesson], unwanted: Sequence[Lesson]) -> Pruning:
        if not unwanted:
            return Pruning(())
        if not (comparison := self.compare(tested, unwanted)).verdict.accepted:
            return Pruning(unwanted, comparison)
        return Pruning(unwanted, comparison, bank.space.remove([lesson.id for lesson in unwanted]).position)

    def __call__(self, dream: Dream) -> str | None:
        """As the dreamer's judge."""
        with interruptible():
            verdict = self.compare(dream.before, dream.removed, dream.added).verdict
        return None if verdict.accepted else f"the gate did not accept it: {verdict.reason}"


@contextmanager
def interruptible() -> Iterator[None]:
    """Under asyncio, Ctrl-C takes effect at the next await. That would be after the gate, and after the swap."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def for_playing(scaffold: Scaffold | None) -> Scaffold:
    """One that is only for the writer and the dreamer has no prompt for the agent. `bank` plays, on its schedule."""
    if scaffold and "plan" in scaffold.spec.roles:
        return scaffold
    plain = load_scaffold("bank")
    if scaffold is None:
        return plain
    schedule = scaffold.spec.bank.model_dump()
    settings = edit_settings(plain.texts[SETTINGS_FILE], lambda settings: settings.update(bank=schedule))
    return Scaffold(plain.texts | {SETTINGS_FILE: settings})
