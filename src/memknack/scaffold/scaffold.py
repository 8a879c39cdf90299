"""A checked scaffold, built from its texts."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Literal, get_args

from memknack.errors import MemknackError
from memknack.memory import OPERATIONS, Author, FileRule, Policy, Space, check_path
from memknack.scaffold.sandbox import HOOKS_FILE, function_signatures
from memknack.scaffold.spec import SETTINGS_FILE, BankSpec, ScaffoldError, Spec, parse_settings
from memknack.scaffold.templates import OPTIONAL_PROMPTS, Prompt

Part = Literal["memory", "knowledge", "advice", "guards"]
PARTS: tuple[Part, ...] = get_args(Part)
MAX_FILES = 64
MAX_FILE_CHARS = 64_000
_FILE_NAME = re.compile(
    r"scaffold\.yaml|hooks\.py|prompts/(log|plan|writer|dreamer|keep|speak)\.md|knowledge/\w[\w .-]{0,80}\.md"
)
_HOOKS = {"sync": ("step", "state"), "advise": ("step", "state"), "guard": ("action", "step", "state")}
_HOOK_PARTS: dict[str, Part] = {"sync": "memory", "advise": "advice", "guard": "guards"}
_RESERVED = {"act", "done", *_HOOKS, *OPERATIONS}


def digest_of(texts: Mapping[str, str]) -> str:
    """The id of the scaffold that has these texts."""
    return hashlib.sha256(json.dumps(_tidy(texts)).encode()).hexdigest()[:12]


def _tidy(texts: Mapping[str, str]) -> dict[str, str]:
    return {path: text.replace("\r\n", "\n") for path, text in sorted(texts.items())}


class Scaffold:
    """`off` names parts that are switched off, to measure what each is worth."""

    def __init__(self, texts: Mapping[str, str], off: frozenset[Part] = frozenset()) -> None:
        self.texts = _tidy(texts)
        self.off = off
        _check_files(self.texts)
        spec = parse_settings(self.texts[SETTINGS_FILE])
        functions = function_signatures(self.texts.get(HOOKS_FILE, ""))
        knowledge = {path: text for path, text in self.texts.items() if path.startswith("knowledge/")}
        self.prompts: dict[str, Prompt] = {role: self._prompt(role) for role in spec.roles}
        self.optional_prompts = dict(self._optional_prompts())
        if problems := [*_settings_problems(spec, knowledge), *_hook_problems(spec, functions), *self._unshown(spec)]:
            raise ScaffoldError("\n".join(problems))
        if "advise" in functions and "plan" in self.prompts and "advice" not in self.prompts["plan"].variables:
            raise ScaffoldError("prompts/plan.md: hooks.py has advise(), but the prompt never shows {{ advice }}")
        self.knowledge = {} if "knowledge" in off else knowledge
        self.hooks = frozenset(name for name, part in _HOOK_PARTS.items() if name in functions and part not in off)
        self.spec = _switch_off(spec, off, self.knowledge)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, (tuple(self.texts.items()), self.off)

    @cached_property
    def id(self) -> str:
        return digest_of(self.texts) + "".join(f"-no-{part}" for part in PARTS if part in self.off)

    @cached_property
    def policy(self) -> Policy:
        rules = {path: FileRule(**file.model_dump(exclude={"about"})) for path, file in self.spec.files.items()}
        read_only = {path: FileRule(kind="card", writers=frozenset()) for path in self.knowledge}
        return Policy(files=rules | read_only, new_files=self.spec.new_files, **self.spec.trust.model_dump())

    @property
    def parts(self) -> tuple[Part, ...]:
        """The parts that this scaffold has."""
        spec = self.spec
        present = {
            "memory": spec.files or spec.window or "log" in spec.roles or "sync" in self.hooks or spec.watcher,
            "knowledge": self.knowledge,
            "advice": "advise" in self.hooks,
            "guards": "guard" in self.hooks,
        }
        return tuple(part for part in PARTS if present[part])

    @property
    def keeps_notes(self) -> bool:
        return bool(self.spec.files) or self.spec.new_files

    def without(self, part: Part) -> "Scaffold":
        return Scaffold(self.texts, self.off | {part})

    def memory_alone(self) -> "Scaffold":
        """With all its task help switched off."""
        return Scaffold(self.texts, self.off | {part for part in self.parts if part != "memory"})

    def install(self, space: Space) -> None:
        """Load the knowledge files into a space."""
        for path, text in self.knowledge.items():
            outcome = space.apply("write", {"path": path, "text": text.strip()}, Author("scaffold"))
            if not outcome.ok:
                raise ScaffoldError(f"{path}: {outcome.text}")

    def _prompt(self, role: str) -> Prompt:
        path = f"prompts/{role}.md"
        if path not in self.texts:
            raise ScaffoldError(f"{SETTINGS_FILE}: roles.{role}: the role needs a prompt, {path}")
        return Prompt(path, self.texts[path])

    def _optional_prompts(self) -> Iterator[tuple[str, Prompt]]:
        for role, (known, needed) in OPTIONAL_PROMPTS.items():
            if (path := f"prompts/{role}.md") in self.texts:
                prompt = Prompt(path, self.texts[path], known)
                if prompt.variables.isdisjoint(needed):
                    raise ScaffoldError(f"{path}: the prompt never shows {{{{ {needed[0]} }}}}, which its role needs")
                yield role, prompt

    def _unshown(self, spec: Spec) -> Iterator[str]:
        for role, prompt in self.prompts.items():
            needed = {
                "observation": True,
                "pins": any(role in pin.roles for pin in spec.pins),
                "window": role == "plan" and spec.window > 0,
                "reminder": role == "plan" and spec.watcher is not None,
            }
            for variable, is_needed in needed.items():
                if is_needed and variable not in prompt.variables:
                    yield f"{prompt.path}: the prompt never shows {{{{ {variable} }}}}, which its role needs"


def bank_spec(scaffold: Scaffold | None) -> BankSpec:
    return scaffold.spec.bank if scaffold else BankSpec()


@lru_cache(maxsize=16)
def _unpickle(texts: tuple[tuple[str, str], ...], off: frozenset[Part]) -> Scaffold:
    """A worker is sent the scaffold with every episode, and checks it once."""
    return Scaffold(dict(texts), off)


def diff_texts(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """A unified diff of two scaffolds' texts, which need not be sound."""
    lines: list[str] = []
    for path in sorted({*before, *after}):
        old, new = (texts.get(path, "").splitlines() for texts in (before, after))
        lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join(lines)


def _check_files(texts: Mapping[str, str]) -> None:
    if SETTINGS_FILE not in texts:
        raise ScaffoldError(f"{SETTINGS_FILE}: the file is missing")
    if len(texts) > MAX_FILES:
        raise ScaffoldError(f"a scaffold may have {MAX_FILES} files, and this one has {len(texts)}")
    for path, text in texts.items():
        if not _FILE_NAME.fullmatch(path):
            raise ScaffoldError(
                f"{path}: a scaffold holds only scaffold.yaml, hooks.py, prompts/log.md, prompts/plan.md, "
                "prompts/writer.md, prompts/dreamer.md, prompts/keep.md, prompts/speak.md and knowledge/NAME.md"
            )
        if len(text) > MAX_FILE_CHARS:
            raise ScaffoldError(f"{path}: longer than the limit of {MAX_FILE_CHARS:,} characters")
        if re.search("[\0\ud800-\udfff]", text):
            raise ScaffoldError(f"{path}: not plain UTF-8 text")


def _settings_problems(spec: Spec, knowledge: Mapping[str, str]) -> Iterator[str]:
    for path in spec.files:
        try:
            if check_path(path) != path or path.startswith("knowledge/"):
                yield f"{SETTINGS_FILE}: files.{path}: expected a plain name such as notes.md, outside knowledge/"
        except MemknackError as error:
            yield f"{SETTINGS_FILE}: files.{path}: {error}"
    known = [*OPERATIONS, *spec.operations]
    for role, role_spec in spec.roles.items():
        for name in role_spec.operations:
            if name not in known:
                yield f"{SETTINGS_FILE}: roles.{role}.operations: unknown '{name}'; choose from {', '.join(known)}"
    for number, pin in enumerate(spec.pins):
        if pin.file not in spec.files and pin.file not in knowledge:
            yield f"{SETTINGS_FILE}: pins.{number}.file: '{pin.file}' is neither under files nor in knowledge/"
    for name, operation in spec.operations.items():
        if name in _RESERVED:
            yield f"{SETTINGS_FILE}: operations.{name}: that name is taken"
        if set(operation.example) != set(operation.arguments):
            yield f"{SETTINGS_FILE}: operations.{name}.example: give one value for each argument, for the smoke run"


def _hook_problems(spec: Spec, functions: Mapping[str, list[str]]) -> Iterator[str]:
    for name, parameters in _HOOKS.items():
        if name in functions and len(functions[name]) != len(parameters):
            yield f"{HOOKS_FILE}: expected {name}({', '.join(parameters)})"
    for name, operation in spec.operations.items():
        if functions.get(name, [])[:-2] != list(operation.arguments) or len(functions.get(name, [])) < 2:
            signature = ", ".join([*operation.arguments, "step", "state"])
            yield f"{HOOKS_FILE}: operations.{name} in {SETTINGS_FILE} needs a function {name}({signature})"


def _switch_off(spec: Spec, off: frozenset[Part], knowledge: Mapping[str, str]) -> Spec:
    if "memory" in off:
        roles = {}
        if plan := spec.roles.get("plan"):
            # Looking things up stays only as the way to the knowledge files.
            reading = (name for name in plan.operations if name in OPERATIONS and not OPERATIONS[name].writes)
            roles["plan"] = plan.model_copy(update={"operations": tuple(reading) if knowledge else ()})
        nothing = {"files": {}, "new_files": False, "window": 0, "operations": {}, "watcher": None}
        spec = spec.model_copy(update={**nothing, "roles": roles})
    pins = tuple(pin for pin in spec.pins if pin.file in spec.files or pin.file in knowledge)
    return spec.model_copy(update={"pins": pins})
