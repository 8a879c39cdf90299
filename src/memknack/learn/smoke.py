"""Tries a scaffold on a few steps, with no model, before any episode is paid for."""

import random
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from memknack.episodes import Recorder
from memknack.memory import Store
from memknack.models import Request, spell_out
from memknack.roles import Notebook, recall
from memknack.roles.log import DONE
from memknack.roles.plan import ACT
from memknack.roles.watcher import phases
from memknack.roles.watcher.beside import Beside
from memknack.scaffold import HookError, Scaffold, ScaffoldError
from memknack.tasks import Suite

SMOKE_STEPS = 100
_RECALLED_CHARS = 2000


@dataclass(frozen=True)
class Sample:
    task: str
    steps: Sequence[tuple[str, str]]  # observations, each with the action taken on it
    actions: Mapping[str, str] = field(default_factory=lambda: {"(the actions that are valid at this step)": ""})


_STAND_IN = Sample("(the task)", [("(the observation)", "(an action)")])


def sample_by_chance(suite: Suite, count: int = SMOKE_STEPS) -> Sample:
    """Steps of random play. The user's own agent cannot be run for nothing, so it gives none."""
    if suite.replay:
        recorded = suite.replay.sample().steps[:count]
        return Sample(recorded[0].observation, [(step.observation, step.action) for step in recorded if step.action])
    steps: list[tuple[str, str]] = []
    sample = Sample("", steps)
    # A task that fails here is not the scaffold's fault; the episodes will report it as a crash.
    with suppress(Exception), suite.new_task(next(iter(suite.subtasks))) as task:
        seen, dice = task.reset(0), random.Random(0)
        while not seen.done and len(steps) < min(count, task.max_steps):
            sample = Sample(task.instructions, steps, task.actions)
            action = dice.choice(list(task.actions) or ["look"])
            steps.append((seen.text, action))
            seen = task.step(action)
    return sample


def check_playable(scaffold: Scaffold, suite: Suite | None) -> None:
    """Hooks need real observations. So a task is started only for them, and without one they are only loaded."""
    sample = _STAND_IN
    if "hooks.py" in scaffold.texts:
        sample = sample_by_chance(suite) if suite else Sample("", [])
    smoke_run(scaffold, suite, sample)


def render(scaffold: Scaffold, suite: Suite | None, step: int) -> str:
    sample = sample_by_chance(suite, step + 1) if suite else _STAND_IN
    return smoke_run(scaffold, suite, sample if sample.steps else _STAND_IN)


def smoke_run(scaffold: Scaffold, suite: Suite | None, sample: Sample) -> str:
    """Render every prompt and call every hook. Returns what the last step shows, or raises ScaffoldError."""
    own_agent = not suite.subtasks if suite else "plan" not in scaffold.spec.roles
    if not own_agent and "plan" not in scaffold.spec.roles:
        raise ScaffoldError("scaffold.yaml: roles.plan: missing, and without it the agent cannot act")
    shown = "There were no steps to try it on."
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "smoke.db"), durable=False) as store:
        space = store.space("default", scaffold.policy)
        scaffold.install(space)
        with closing(Notebook(space, scaffold, Recorder(space, sample.task), sample.task, seed=0)) as notebook:
            beside = Beside(notebook, None, None, paced=True) if scaffold.spec.watcher else None
            for observation, action in sample.steps:
                try:
                    notebook.observe(observation, sample.actions)
                    shown = _try_step(notebook, beside, action, own_agent)
                except HookError as error:
                    raise HookError(f"{error}\n(smoke run, step {notebook.step}, on {observation[:200]!r})") from None
        for event in space.events():
            # Refusing a delete or a replace of what is not there is ordinary. Refusing a plain write is a broken hook.
            if event.error and event.author.actor == "hook" and event.operation in ("append", "write", "upsert"):
                raise HookError(f"hooks.py: sync() asked to {event.operation}, and was refused: {event.error}")
    return shown


def _try_step(notebook: Notebook, beside: Beside | None, action: str, own_agent: bool) -> str:
    spec, step = notebook.scaffold.spec, notebook.step
    shown = []
    for name, operation in spec.operations.items():
        shown.append(f"##### {name}, on its example, expands to\n{notebook.expand(name, operation.example)}")
    requests = {}
    if beside:
        shown.append(f"##### the watcher's rules, at step {step}\n{beside.remind() or '(silence)'}")
        requests = phases.requests(beside.watcher.view(), notebook.scaffold)
    for role in spec.roles:
        if not (own_agent and role == "plan"):
            tools = (*notebook.tools(role), ACT if role == "plan" else DONE)
            requests[role] = Request(notebook.conversation(role).messages, tools)
    for name, request in requests.items():
        shown.append(f"##### {name}, at step {step}")
        shown += [f"=== {message.role} ===\n{message.text}" for message in spell_out(request).messages]
    if own_agent:
        shown.append(f"##### recall, at step {step}\n{recall(notebook, notebook.observation, _RECALLED_CHARS)}")
    elif veto := notebook.veto(action):
        shown.append(f"##### guard vetoes {action!r}\n{veto}")
    notebook.commit(action)
    return "\n".join(shown)
