"""An agent for the official BALROG harness, which plays under any scaffold. It imports nothing of BALROG's."""

import asyncio
import os
import secrets
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from memknack.episodes import Recorder, Status
from memknack.errors import MemknackError
from memknack.memory import Store
from memknack.models import Message, Model, ModelError, ModelOptions, Reply, Request, Usage, open_model
from memknack.roles import Notebook, choose_action, keep_notes
from memknack.roles.watcher.beside import Beside
from memknack.scaffold import Scaffold, ScaffoldError, load_arm

__all__ = ["MemknackAgent"]

# How the harness begins an observation after it has played its default action in place of the agent's.
_INVALID = "Your previous output did not contain a valid action"


class Response(NamedTuple):
    """The fields of BALROG's `LLMResponse`. The tokens are those of all the step's calls."""

    model_id: str
    completion: str
    stop_reason: str
    input_tokens: int
    output_tokens: int
    reasoning: str


class MemknackAgent:
    """Takes what BALROG's factory gives every agent, and acts through the harness's own client.

    `scaffold` is a built-in's name or a folder. `memory_model` names a specialist, which gets its tools as text.
    With `out`, each episode is kept in that folder as a store.
    """

    def __init__(
        self,
        client_factory: Callable[[], Any],
        prompt_builder: Any,
        scaffold: str | os.PathLike[str] = "v0",
        *,
        memory_model: str | None = None,
        out: str | os.PathLike[str] | None = None,
    ) -> None:
        self.prompt_builder = prompt_builder  # the harness leaves the game's instructions there
        self._scaffold = load_arm(os.fspath(scaffold))
        if "plan" not in self._scaffold.spec.roles:
            raise ScaffoldError(f"the scaffold {scaffold} has no plan role, and without it the agent cannot act")
        self._model = _HarnessModel(client_factory())
        self._specialist = open_model(memory_model, ModelOptions(text_tools=True)) if memory_model else None
        self._out = None if out is None else Path(out).expanduser().absolute()
        self._episode: _Episode | None = None
        self._end: Callable[[], object] = lambda: None

    def act(self, obs: Mapping[str, Any], prev_action: str | None = None) -> Response:
        """`prev_action` is this agent's own last answer, which it has already."""
        if self._episode is None:
            if not (instructions := self.prompt_builder.system_prompt):
                raise MemknackError(
                    "the game's instructions are missing; call prompt_builder.update_instruction_prompt"
                )
            self._episode = _Episode(self._scaffold, instructions, self._model, self._specialist, self._out)
            # The harness never says that an episode is over. It resets the agent, or drops it.
            self._end = weakref.finalize(self, self._episode.close)
        surroundings, state = (obs["text"].get(f"{term}_term_context") or "" for term in ("long", "short"))
        return self._episode.step(f"{state}\n{surroundings}".strip(), surroundings.lstrip().startswith(_INVALID))

    def reset(self) -> None:
        """Memory starts empty in each episode."""
        self._episode = None
        self._end()
        self.prompt_builder.reset()


class _Episode:
    def __init__(self, scaffold: Scaffold, task: str, model: Model, specialist: Model | None, out: Path | None) -> None:
        self._model, self._specialist = model, specialist
        self._action: str | None = None  # recorded once the next observation tells whether it was valid
        self._status: Status = "finished"
        with ExitStack() as stack:
            folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            seed = secrets.randbits(31)  # the harness has seeded the global generator for its game
            store = stack.enter_context(Store(folder / f"balrog-{secrets.token_hex(6)}.db", durable=False))
            space = store.space("default", scaffold.policy)
            scaffold.install(space)
            models = {"plan": model.name, "log": (specialist or model).name}
            recorder = Recorder(space, task, scaffold=scaffold.id, models=models)
            self._notebook = stack.enter_context(closing(Notebook(space, scaffold, recorder, task, seed)))
            self._loop = stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop))
            self._beside = None
            if scaffold.spec.watcher:
                self._beside = Beside(self._notebook, specialist, self._loop.get_loop(), paced=True, seed=seed)
            self._closing = stack.pop_all()

    def step(self, observation: str, was_invalid: bool) -> Response:
        self._commit(was_invalid)
        recorder = self._notebook.recorder
        before = recorder.usage
        try:
            action = self._loop.run(self._choose(observation)) or ""
        except BaseException:
            self._status = "crashed"
            raise
        self._action = action
        tokens = recorder.usage.input_tokens - before.input_tokens, recorder.usage.output_tokens - before.output_tokens
        return Response(self._model.name.removeprefix("balrog:"), action, "stop", *tokens, "")

    def close(self) -> None:
        with self._closing:
            if self._beside:
                self._loop.run(self._beside.abandon())
            self._commit(False)
            self._notebook.recorder.finish(self._status)

    async def _choose(self, observation: str) -> str | None:
        self._notebook.observe(observation)
        await keep_notes(self._notebook, self._specialist or self._model)
        if self._beside:
            await self._beside.aremind()
        return await choose_action(self._notebook, self._model, self._specialist)

    def _commit(self, invalid: bool) -> None:
        if self._action is not None:
            self._notebook.commit(self._action or "(no action)", invalid or not self._action)
            self._action = None


class _Message(NamedTuple):
    role: str
    content: str
    attachment: None = None


class _HarnessModel:
    """So the model, temperature and retries in BALROG's results are those that really played."""

    native_tools = False

    def __init__(self, client: Any) -> None:
        self.name = f"balrog:{client.model_id}"
        self._client = client

    async def complete(self, request: Request) -> Reply:
        response = self._client.generate([_Message(each.role, each.text) for each in request.messages])
        if response.stop_reason == "error_max_retries":  # its Gemini client gives an empty reply, and does not raise
            raise ModelError(f"{self.name} failed; BALROG's log has the cause.")
        usage = Usage(1, response.input_tokens or 0, response.output_tokens or 0, unpriced_calls=1)
        cut_off = str(response.stop_reason).lower().endswith(("length", "max_tokens"))
        return Reply(Message("assistant", response.completion or ""), usage, cut_off)

    async def close(self) -> None:
        """The client is the harness's."""
