"""The user's own task or agent, named as `file.py:name`."""

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from memknack.tasks.base import Observation, Suite, Task, TaskError

_NAME = re.compile(r"(?P<file>.+\.py)(?::(?P<name>[^:/\\]*))?", re.IGNORECASE)
_METHODS = {"reset": "reset(seed)", "step": "step(action)"}
_ATTRIBUTES = ("instructions", "actions", "max_steps")


def names_a_file(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def load_own(name: str) -> Suite:
    parts = _NAME.fullmatch(name)
    assert parts is not None
    file, wanted = Path(parts["file"]).expanduser().resolve(), (parts["name"] or "").strip()
    module = _import(file)
    suite = partial(Suite, name, file=file, source_digest=hashlib.sha256(file.read_bytes()).hexdigest()[:12])
    if not hasattr(module, wanted):
        defined = [key for key, value in vars(module).items() if _could_be_meant(key, value, module)]
        if not defined:
            raise TaskError(f"{file} defines no Task class, and no function of (episode, seed) that returns a score.")
        fault = f"{file} has nothing called {wanted!r}" if wanted else f"Say what to load, as in {parts['file']}:NAME"
        raise TaskError(f"{fault}. It defines: {', '.join(defined)}.")
    found = getattr(module, wanted)
    if isinstance(found, Mapping):
        if not found or not all(isinstance(key, str) and key for key in found):
            raise TaskError(f"{name} must map one or more subtask names, as text, to Task classes.")
        subtasks = {key: _factory(value, f"{name}[{key!r}]", file) for key, value in found.items()}
        return suite(subtasks, player=_player(found.values()))
    if callable(found) and not inspect.isclass(found) and not _takes(found, 0):
        if not _takes(found, 2):
            raise TaskError(f"{name} must take (episode, seed) and return a score, or take nothing and return a Task.")
        return suite(own_agent=found)
    return suite({wanted: _factory(found, name, file)}, player=_player([found]))


def _player(makers: Iterable[object]) -> str:
    """Gold paths become workflows, which random play could not follow."""
    return "follower" if all(hasattr(make, "solution") for make in makers) else "random"


def _could_be_meant(key: str, value: object, module: ModuleType) -> bool:
    return not key.startswith("_") and (isinstance(value, dict) or getattr(value, "__module__", "") == module.__name__)


def _import(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise TaskError(f"Cannot read {file}: {error.strerror}.") from error
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))
    # A name of its own, so that a file called `random.py` replaces nothing. Dataclasses look their module up by it.
    module = ModuleType(f"memknack_task_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    with _errors_located(file):
        exec(compile(source, file, "exec"), vars(module))
    return module


@contextmanager
def _errors_located(file: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise TaskError(locate_error(error, file)) from error


def locate_error(error: BaseException, file: Path | None) -> str:
    """At the last line that it passed through of the user's file, or of one beside it; or else at its last."""
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
        cause = error.msg
    path, line = ([each for each in lines if file and Path(each[0]).parent == file.parent] or lines)[-1]
    return f"{path}, line {line}: {type(error).__name__}: {cause}"


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _factory(make: Any, label: str, file: Path) -> Callable[[], Task]:
    if not callable(make) or inspect.iscoroutinefunction(make):
        kind = "an async function" if callable(make) else f"of type {type(make).__name__}"
        raise TaskError(f"{label} is {kind}. Name a Task class, or a plain function that returns a new Task.")
    if inspect.isclass(make):
        _check_methods(make, label)
    if not _takes(make, 0):
        raise TaskError(f"{label} must be callable with no arguments, since each episode makes a new one.")
    return partial(_CheckedTask, make, label, file)


def _check_methods(task: object, label: str) -> None:
    if missing := [call for method, call in _METHODS.items() if not callable(getattr(task, method, None))]:
        raise TaskError(f"{label} is not a Task: it lacks {' and '.join(missing)}.")
    for method in (*_METHODS, "close"):
        if inspect.iscoroutinefunction(getattr(task, method, None)):
            raise TaskError(f"{label} is not a Task: {method} must be a plain method, not an async one.")


class _CheckedTask:
    """Holds a user's Task to the protocol. Its attributes may be set in `reset`, so they are checked after that."""

    def __init__(self, make: Callable[[], Any], label: str, file: Path) -> None:
        self._label, self._file = label, file
        with _errors_located(file):
            self._task = make()
        _check_methods(self._task, label)
        if hasattr(self._task, "solution"):
            self.solution = self._solution
        if hasattr(self._task, "check_note"):
            self.check_note = self._check_note

    @property
    def instructions(self) -> str:
        return str(self._attribute("instructions", "text", lambda value: isinstance(value, str)))

    @property
    def actions(self) -> Mapping[str, str]:
        return dict(self._attribute("actions", "a dict of action to description, both text", _maps_text_to_text))

    @property
    def max_steps(self) -> int:
        return int(self._attribute("max_steps", "a whole number above 0", lambda n: isinstance(n, int) and n > 0))

    def reset(self, seed: int) -> Observation:
        with _errors_located(self._file):
            result = self._task.reset(seed)
            missing = [
                name for name in _ATTRIBUTES if not (hasattr(type(self._task), name) or hasattr(self._task, name))
            ]
        if missing:
            raise TaskError(f"{self._label} is not a Task: it lacks {' and '.join(missing)}.")
        return self._checked(result, "reset")

    def step(self, action: str) -> Observation:
        with _errors_located(self._file):
            result = self._task.step(action)
        return self._checked(result, "step")

    def close(self) -> None:
        if hasattr(self._task, "close"):
            with _errors_located(self._file):
                self._task.close()

    def _solution(self) -> Iterator[str]:
        with _errors_located(self._file):
            if isinstance(actions := self._task.solution(), str):
                raise TypeError("solution() must give a list of actions, not one text")
            yield from map(str, actions)

    def _check_note(self, note: str, observation: str) -> bool:
        with _errors_located(self._file):
            return bool(self._task.check_note(note, observation))

    def _attribute(self, name: str, expected: str, valid: Callable[[Any], bool]) -> Any:
        with _errors_located(self._file):
            value = getattr(self._task, name)
        if not valid(value):
            raise TaskError(f"{self._label}: {name} must be {expected}, not {value!r:.80}.")
        return value

    def _checked(self, result: Any, method: str) -> Observation:
        if not isinstance(result, Observation) or not isinstance(result.text, str):
            raise TaskError(f"{self._label}: {method} must return an Observation of text, not {result!r:.80}.")
        score: Any = result.score
        if not isinstance(score, Real) or not 0 <= float(score) <= 100:
            raise TaskError(f"{self._label}: {method} gave the score {score!r}, and scores run from 0 to 100.")
        # Plain values, since NumPy's cannot be recorded as JSON.
        place = None if result.place is None else str(result.place)
        return Observation(result.text, float(score), bool(result.done), bool(result.invalid), place)


def _maps_text_to_text(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(part, str) for pair in value.items() for part in pair)
