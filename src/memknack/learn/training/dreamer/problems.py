"""What a dreamer is trained and judged on: regions of the writer's lessons, each with cases to try its work on."""

import asyncio
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

from memknack.episodes.transcripts import read_episode
from memknack.errors import MemknackError
from memknack.learn.banks.archive import Archive, has_gold
from memknack.learn.banks.judging import for_playing
from memknack.learn.banks.stocked import check_recalls
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Runner
from memknack.learn.runs.seeds import fresh_cases
from memknack.models import RULES, ModelOptions, opened_unless_rules
from memknack.roles.dreamer import Region
from memknack.roles.dreamer.region import split
from memknack.scaffold import Scaffold
from memknack.tasks.seeds import Purpose

USUAL_EPISODES_A_DREAM = 8
FEWEST_CASES, CASES_A_SUBTASK = 4, 2  # that one problem is tried on


@dataclass(frozen=True)
class Problem:
    region: Region
    cases: tuple[Case, ...]  # of the region's subtasks, and none that a lesson was written from
    seed: int  # of its random halves, and of the dreamer's sampling when it is judged


@dataclass(frozen=True)
class Stock:
    """One purpose's lessons and cases. It can make any number of problems."""

    archive: Archive
    written_from: Sequence[Case]
    tried_on: Mapping[str, Sequence[Case]]  # by subtask
    scaffold: Scaffold
    seed: str

    def problems(self, count: int) -> list[Problem]:
        """The first problems are the same, whatever their number."""
        return list(itertools.islice(self._endless(), count))

    def _endless(self) -> Iterator[Problem]:
        """As in use: the lessons of as many episodes as come between two dreams, in parts that fit the model."""
        spec, dice = self.scaffold.spec.bank, random.Random(self.seed)
        subtasks = {episode: case.subtask for case, episode in self.archive.episodes.items()}
        lessons = defaultdict(list)
        for lesson in self.archive.bank.lessons():
            lessons[lesson.episodes[0]].append(lesson)
        if not lessons:
            raise MemknackError(
                f"the writer drew no lesson from {len(self.written_from)} episodes, so there is nothing to dream. "
                "The rules need successes or errors: give the task gold paths, or name a better agent or a --writer"
            )
        open_episode = partial(read_episode, self.archive.bank.space.store)
        while True:
            episodes = dice.sample(list(lessons), min(spec.dream_every or USUAL_EPISODES_A_DREAM, len(lessons)))
            parts = split((lesson for episode in episodes for lesson in lessons[episode]), spec.region_tokens)
            for part in dice.sample(parts, len(parts)):
                cases = self._cases(sorted({subtasks[lesson.episodes[0]] for lesson in part}), dice)
                yield Problem(Region(part, open_episode=open_episode), cases, dice.getrandbits(31))

    def _cases(self, subtasks: Sequence[str], dice: random.Random) -> tuple[Case, ...]:
        each = max(CASES_A_SUBTASK, FEWEST_CASES // len(subtasks))
        pools = (self.tried_on[subtask] for subtask in subtasks)
        return tuple(case for pool in pools for case in dice.sample(pool, min(each, len(pool))))


@contextmanager
def stocked_for(
    purpose: Purpose, runner: Runner, scaffold: Scaffold, seed: int, episodes: int, writer: str = RULES
) -> Iterator[Stock]:
    """Of each subtask's `episodes` cases, two thirds are for the writer, and the rest are to try banks on."""
    playing = for_playing(scaffold)
    check_recalls(playing, runner.suite)
    by_subtask: dict[str, list[Case]] = defaultdict(list)
    for case in fresh_cases(runner.suite, purpose, repr(("dreamer", seed)), episodes):
        by_subtask[case.subtask].append(case)
    if few := [subtask for subtask, cases in by_subtask.items() if len(cases) < 2]:
        raise MemknackError(
            f"{few[0]} has one {purpose} case, and needs one to write lessons from and another to try them on"
        )
    tried_on = {subtask: cases[2 * len(cases) // 3 :] for subtask, cases in by_subtask.items()}
    written_from = [case for cases in by_subtask.values() for case in cases if case not in tried_on[case.subtask]]
    with closing(Archive(runner.folder.path / "banks" / f"{purpose}.db")) as archive:
        archive.add_cases(runner, playing, written_from, "gold" if has_gold(runner.suite) else "play")
        asyncio.run(_write(archive, writer, runner, scaffold))
        yield Stock(archive, written_from, tried_on, scaffold, f"{purpose} {seed}")


async def _write(archive: Archive, writer: str, runner: Runner, scaffold: Scaffold) -> None:
    agent = runner.setup.options  # its server, prices and reply length describe another model
    options = ModelOptions(timeout=agent.timeout, retries=agent.retries)
    async with opened_unless_rules(writer, options, runner.budget) as model:
        await archive.write(model, scaffold, runner.progress, runner.progress.say)
