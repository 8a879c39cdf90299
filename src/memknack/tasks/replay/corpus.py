"""The transcripts to replay, split by task into those to review, those for the gate and those held out."""

import hashlib
import pickle
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from memknack.episodes import list_episodes
from memknack.episodes.texts import storable
from memknack.episodes.transcripts import Transcript, find_files, read_episode, read_file
from memknack.memory import Store
from memknack.memory.location import Location, Url
from memknack.tasks.base import TaskError
from memknack.tasks.replay.needs import Need, find_needs
from memknack.tasks.replay.steps import Step, cut, to_steps
from memknack.tasks.seeds import PURPOSES, Purpose

MOST_STEPS = 5000


@dataclass(frozen=True, slots=True)
class Run:
    """One transcript. `needs` are for the score alone, and the scaffold never sees them."""

    name: str
    steps: Sequence[Step]
    needs: Sequence[tuple[Need, ...]]  # for each step


class Corpus:
    """A seed below the number of runs stands for one run, and each after that for a task with all its trials."""

    def __init__(self, path: Location, budget: int, only: Purpose | None = None) -> None:
        self.budget = budget
        self._left_out: Counter[str] = Counter()
        self._packed: list[bytes] = []  # every worker holds them all
        by_task: dict[str, list[bytes]] = {}
        digest = hashlib.sha256()
        for name, task, transcript in _with_tasks(self._read(path)):
            run = self._prepare(name, transcript)
            if any(run.needs):
                digest.update(repr((task, run.steps)).encode())
                by_task.setdefault(task, []).append(zlib.compress(pickle.dumps(run), 1))
            else:
                self._left_out["no need arises in it"] += 1
        self.digest = digest.hexdigest()[:12]
        self._tasks: list[tuple[Purpose, range]] = []
        for task, part in _split(list(by_task)).items():
            if only in (None, part):
                self._tasks.append((part, range(len(self._packed), len(self._packed) + len(by_task[task]))))
                self._packed += by_task[task]
        if not self._packed:
            wanted = f"{only} transcript" if only and by_task else "transcript"
            raise TaskError(f"{path} holds no {wanted} in which a need arises. {self._account()}".strip())

    def __len__(self) -> int:
        return len(self._packed)

    @property
    def notes(self) -> list[str]:
        about = (
            f"The score is the share of needs met within {self.budget:,} characters, which is a proxy for usefulness. "
            f"There are {len(self):,} transcripts of {len(self._tasks):,} tasks."
        )
        return [about, *filter(None, [self._account()])]

    def seeds(self, wanted: Sequence[int], part: Purpose | None = None, by_task: bool = False) -> list[int]:
        """As many distinct cases as there are `wanted`, or all there are. The first wanted says where to start."""
        tasks = [(number, runs) for number, (its_part, runs) in enumerate(self._tasks) if part in (None, its_part)]
        if not tasks:
            raise TaskError(
                f"No transcript is left for the {part} part. Evolving takes three tasks or more in which a need "
                f"arises, and there {'is' if len(self._tasks) == 1 else 'are'} {len(self._tasks)}."
            )
        pool = [len(self) + number for number, _ in tasks] if by_task else [run for _, runs in tasks for run in runs]
        return sorted(pool[seed % len(pool)] for seed in wanted[: len(pool)])

    def runs(self, seed: int) -> list[Run]:
        numbers = [seed] if seed < len(self) else self._tasks[seed - len(self)][1]
        return [pickle.loads(zlib.decompress(self._packed[number])) for number in numbers]

    def sample(self) -> Run:
        """One that may be looked at, if there is one."""
        return self.runs(min(self._tasks, key=lambda task: PURPOSES.index(task[0]))[1][0])[0]

    def _read(self, path: Location) -> Iterator[tuple[str, Transcript]]:
        if isinstance(path, Url) or _is_store(path):
            with Store(path) as store:
                episodes = list_episodes(store, work_only=True)
                yield from ((episode_id, read_episode(store, episode_id)) for episode_id in episodes)
            return
        for file in find_files([path], lambda path, reason: None):
            reasons: deque[str] = deque(maxlen=1)
            number = 0
            for number, transcript in enumerate(read_file(file, reasons.append), 1):
                yield f"{file.name}#{number}", transcript
            if not number:
                self._left_out[reasons[0]] += 1

    def _prepare(self, name: str, transcript: Transcript) -> Run:
        steps = list(islice(map(_redacted, to_steps(transcript.turns)), MOST_STEPS + 1))
        if steps[-1].action is not None:
            steps[-1] = Step(steps[-1].observation, None)
            self._left_out[f"the end of one that is over {MOST_STEPS:,} steps long"] += 1
        opening = takewhile(lambda turn: turn.source != "agent", transcript.turns)
        instructions = "\n".join(cut(turn.text) for turn in opening if turn.source == "system")
        return Run(name, steps, list(find_needs(steps, instructions)))

    def _account(self) -> str:
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in self._left_out.items())
        return reasons and f"Left out: {reasons}."


def _is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def _redacted(step: Step) -> Step:
    """Memory would refuse to keep a secret, so none may count as a need."""
    observation, action = (storable(text, True).replace("\0", " ") for text in (step.observation, step.action or ""))
    return Step(observation, step.action and action, step.calls)


def _with_tasks(transcripts: Iterator[tuple[str, Transcript]]) -> Iterator[tuple[str, str, Transcript]]:
    """A task is known by its id, or else by the user's first message. A subagent shares its session's."""
    by_session: dict[str, str] = {}
    for name, transcript in transcripts:
        task = str(transcript.labels.get("task_id", " ".join(transcript.task.lower().split())))
        task = hashlib.sha256(task.encode(errors="replace")).hexdigest()
        if session := str(transcript.labels.get("session", "")).partition("/")[0]:
            first = by_session.setdefault(session, task)
            task = task if "task_id" in transcript.labels else first
        yield name, task, transcript


def _split(tasks: list[str]) -> dict[str, Purpose]:
    """By each task's digest, so that it stays in its part as the logs grow. A very few are dealt out in turn."""
    parts = {task: PURPOSES[int(task, 16) % len(PURPOSES)] for task in tasks}
    if len(set(parts.values())) == len(PURPOSES):
        return parts
    places = {task: place for place, task in enumerate(sorted(tasks))}
    return {task: PURPOSES[places[task] % len(PURPOSES)] for task in tasks}
