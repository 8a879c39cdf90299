"""What a reviewer is given. It holds nothing from the gate's episodes but their verdicts, and nothing held out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from memknack.episodes import EpisodeReader
from memknack.learn.evolution.journal import Attempt, Proposal
from memknack.learn.review.diagnosis import Diagnosis, count, diagnose
from memknack.learn.review.tally import Tally
from memknack.learn.review.traces import Traces
from memknack.learn.smoke import SMOKE_STEPS, Sample, smoke_run
from memknack.scaffold import Scaffold
from memknack.tasks import Suite


@dataclass
class Evidence:
    scaffold: Scaffold
    suite: Suite
    traces: Traces
    history: Sequence[Attempt]
    pairs: int = 0  # the most that the gate plays
    # Plays a scaffold on the cases of these reviewed episodes, and returns the stores that it made.
    play: Callable[[Scaffold, Sequence[str]], list[Path]] | None = None

    @cached_property
    def tally(self) -> Tally:
        return count(self.traces)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.tally, self.scaffold)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Of the files that the episodes left, by path."""
        return {file.path: file.kind for _, episode in self.traces for file in episode.space.files()}

    @cached_property
    def sample(self) -> Sample:
        """The start of the longest episode."""
        longest = Sample("", [])
        for _, episode in self.traces:
            if min(episode.step_count - 1, SMOKE_STEPS) > len(longest.steps):
                longest = sample_of(episode, SMOKE_STEPS - 1)
        return longest

    def try_out(self, texts: Mapping[str, str], sample: Sample | None = None) -> str:
        """Check and smoke-run a draft, and return the prompts that it ended on. Raises ScaffoldError."""
        return smoke_run(Scaffold(texts), self.suite, sample or self.sample)


def sample_of(episode: EpisodeReader, last: int) -> Sample:
    steps = episode.steps(0, last)
    return Sample(episode.info.task, [(step.observation, step.action) for step in steps if step.action])


class Reviewer(Protocol):
    name: str
    plays: int  # the most episodes that one review may play of its own drafts

    def propose(self, evidence: Evidence) -> Proposal: ...
