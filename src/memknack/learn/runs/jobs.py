"""What a worker is asked to play, and what it sends back."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from memknack.models import ModelOptions, Usage, resolve
from memknack.roles.bank import Lesson
from memknack.scaffold import Scaffold
from memknack.tasks import Suite
from memknack.tasks.players import REFERENCE

if TYPE_CHECKING:
    from memknack.learn.runs.rollout import Cast


@dataclass(frozen=True)
class Setup:
    """Who plays what. It is the same for every episode of a run."""

    task: str
    model: str = REFERENCE
    memory_model: str | None = None
    options: ModelOptions = field(default_factory=ModelOptions)
    max_steps: int | None = None
    ray: str | None = None  # the address of the cluster that plays, which changes no episode
    teacher: str | None = None  # a further model, for errands
    memory_options: ModelOptions | None = None  # None: the same as the other's
    lessons: tuple[Lesson, ...] = ()  # a bank, of which each episode with memory gets a copy

    @classmethod
    def of(
        cls,
        task: str,
        model: str,
        memory_model: str | None,
        options: ModelOptions,
        max_steps: int | None,
        ray: str | None = None,
    ) -> "Setup":
        """From names as a person types them. Short ones are resolved here, as a cluster's nodes have no settings."""

        def tidy(name: str) -> str:
            return REFERENCE if name.strip().lower() == REFERENCE else name.strip()

        actor = resolve(tidy(model), options)
        setup = cls(task.strip(), actor.name, None, actor.options, max_steps, ray)
        if not memory_model:
            return setup
        keeper = resolve(tidy(memory_model), options)
        return replace(setup, memory_model=keeper.name, memory_options=keeper.options)

    @property
    def models(self) -> list[str]:
        """Those that are not the scripted player."""
        return [name for name in (self.model, self.memory_model, self.teacher) if name and name != REFERENCE]

    @property
    def for_memory(self) -> ModelOptions:
        return self.memory_options or self.options

    @property
    def for_others(self) -> ModelOptions:
        """For a reviewer, a writer or a teacher. The agent's server, prices and reply length describe another model."""
        return ModelOptions(timeout=self.options.timeout, retries=self.options.retries, record=self.options.record)

    @property
    def relayed(self) -> bool:
        return any(name.lower().startswith("relay:") for name in self.models)

    def identity(self, suite: Suite) -> dict[str, object]:
        """All that could change an episode, so that results from before a change are never mixed with those after."""
        shaping = ("base_url", "temperature", "max_output_tokens", "text_tools")
        shape, keepers = ({name: getattr(each, name) for name in shaping} for each in (self.options, self.for_memory))
        return {
            "task": suite.name,
            "task_source": suite.source_digest,
            "model": self.model,
            "memory_model": self.memory_model,
            "max_steps": self.max_steps,
            **shape,
            **({} if keepers == shape else {"memory_options": keepers}),
            **({"bank": bank_digest(self.lessons)} if self.lessons else {}),
        }


def bank_digest(lessons: Iterable[Lesson]) -> str:
    """The ids of a lesson's episodes are left out, since no agent is shown them."""
    return hashlib.sha256("\0".join(lesson.text(links=False) for lesson in lessons).encode()).hexdigest()[:12]


@dataclass(frozen=True, order=True)
class Case:
    seed: int
    subtask: str

    def __str__(self) -> str:
        return f"{self.subtask}, seed {self.seed}"


@dataclass(frozen=True)
class Job:
    scaffold: Scaffold
    case: Case
    store: str  # the file in which the episode and its memory are recorded
    # Other work on the case, in place of its episode. The result may be of a subclass, which holds what was found.
    errand: Callable[["Job", Suite, "Cast"], Awaitable["Result"]] | None = None
    lessons: tuple[Lesson, ...] = ()  # the setup's


@dataclass(frozen=True)
class Result:
    case: Case
    score: float | None  # None if it crashed
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    crash: str = ""
    scaffold_at_fault: bool = False

    @property
    def input_tokens_per_step(self) -> float:
        return self.usage.input_tokens / max(self.steps, 1)

    @property
    def tokens_per_step(self) -> float:
        return (self.usage.input_tokens + self.usage.output_tokens) / max(self.steps, 1)
