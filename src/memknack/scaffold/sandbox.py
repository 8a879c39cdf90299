"""Runs hooks.py in Monty, a Python interpreter in its own process with no files, network or clock."""

import ast
import atexit
import datetime
import functools
import json
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from memknack.models.syntax.values import quiet_parsing
from memknack.scaffold.spec import ScaffoldError

if TYPE_CHECKING:
    from pydantic_monty import Monty, MontyError

HOOKS_FILE = "hooks.py"
MAX_SECONDS = 0.25
MAX_BYTES = 64 << 20
MAX_RESULT_CHARS = 32_000
# The size is checked inside, so that a huge result is never copied out.
_PRELUDE = f"""
import json as __json
__state = {{}}
def __pack(value):
    text = __json.dumps(value)
    return text if len(text) <= {MAX_RESULT_CHARS} else None
"""


class HookError(ScaffoldError):
    """A hook failed or broke a limit."""


class HookRaised(HookError):
    """A hook raised an ordinary exception. The sandbox is still sound."""


def function_signatures(source: str) -> dict[str, list[str]]:
    """The parameters of each top-level function, found without running anything."""
    try:
        with quiet_parsing():
            module = ast.parse(source)
    except SyntaxError as error:
        raise ScaffoldError(f"{HOOKS_FILE}, line {error.lineno}: {error.msg}") from None
    except (RecursionError, MemoryError, ValueError) as error:
        raise ScaffoldError(f"{HOOKS_FILE}: cannot be parsed: {error}") from None
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef))
    return {node.name: [argument.arg for argument in node.args.args] for node in functions}


@functools.cache
def _pool() -> "Monty":
    from pydantic_monty import Monty

    # CPU time, where there is such a clock, so that a busy machine cannot fail a sound hook.
    pool = Monty(
        min_processes=0,
        max_processes=1024,
        request_timeout=30,
        execution_clock="cpu" if sys.platform == "linux" else "wall",
    )
    pool.__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool


class Hooks:
    """hooks.py, loaded for one episode. `state` lives in the sandbox from call to call."""

    def __init__(self, source: str, seed: int) -> None:
        self._reached_for: str | None = None
        self._module_files = _module_files(source)
        with ExitStack() as stack:
            self._session = stack.enter_context(
                _pool().checkout(
                    limits={"max_feed_duration_secs": MAX_SECONDS, "max_memory": MAX_BYTES, "max_recursion_depth": 200},
                    os_policy={
                        "datetime": datetime.datetime(2000, 1, 1),
                        "sleep": "zero",
                        "random_start": {"seed": seed},
                    },
                )
            )
            self._feed("loading", source + "\nNone")
            self._feed("loading", _PRELUDE)
            self._stack = stack.pop_all()

    def call(self, name: str, step: Mapping[str, object], *leading: object) -> Any:
        """Return `name(*leading, step, state)`, as plain JSON data."""
        packed = self._feed(
            f"{name}()", f"__pack({name}(*__leading, __step, __state))", {"__leading": leading, "__step": step}
        )
        try:
            return json.loads(packed)
        except (TypeError, ValueError, RecursionError):
            raise HookError(
                f"{HOOKS_FILE}: {name}() must return plain data of at most {MAX_RESULT_CHARS:,} characters"
            ) from None

    def close(self) -> None:
        self._stack.close()

    def _feed(self, doing: str, code: str, inputs: dict[str, object] | None = None) -> Any:
        from pydantic_monty import MontyError

        failure = None
        try:
            result = self._session.feed_run(code, inputs=inputs, os=self._refuse, print_callback=_discard)
        except MontyError as error:
            failure = _explain(error, doing)
        # Checked apart from the exception, which the hook may have caught.
        if self._reached_for:
            raise HookError(f"{HOOKS_FILE}: {doing} tried to reach outside the sandbox ({self._reached_for})")
        if failure:
            raise failure
        return result

    def _refuse(self, *, name: str, args: tuple[Any, ...], **_: Any) -> Any:
        from pydantic_monty import NOT_HANDLED

        # An import of a missing module looks for it as a file; it fails by itself, with a better message.
        if not (name == "Path.read_text" and str(args[0]) in self._module_files):
            self._reached_for = f"{name} {args[0] if args else ''}".strip()[:200]
        return NOT_HANDLED


@functools.lru_cache(maxsize=16)
def _module_files(source: str) -> frozenset[str]:
    """Where the sandbox looks for the modules that the source imports."""
    with quiet_parsing():
        nodes = list(ast.walk(ast.parse(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return frozenset(f"/{name.partition('.')[0]}{end}" for name in names for end in (".py", "/__init__.py"))


def _discard(stream: str, text: str) -> None:
    """A hook's prints must not mix with a command's output."""


def _explain(error: "MontyError", doing: str) -> HookError:
    from pydantic_monty import MontyCrashedError, MontyRuntimeError, MontySyntaxError

    if isinstance(error, MontyCrashedError):
        return HookError(f"{HOOKS_FILE}: {doing} brought the sandbox down: {error}")
    frames = error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
    lines = [frame.line for frame in frames if frame.filename == "<python-input-0>"]
    where = f"{HOOKS_FILE}, line {lines[-1]}" if lines else HOOKS_FILE
    cause = error.exception()
    if isinstance(cause, TimeoutError):
        return HookError(f"{where}: {doing} ran past the time limit of {MAX_SECONDS} s")
    if isinstance(cause, MemoryError):
        return HookError(f"{where}: {doing} went past the memory limit of {MAX_BYTES >> 20} MB")
    return HookRaised(f"{where}: {doing} raised {type(cause).__name__}: {str(cause)[:300]}")
