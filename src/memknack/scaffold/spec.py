"""What scaffold.yaml may say."""

import difflib
import io
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from memknack.errors import MemknackError
from memknack.memory import Origin

FORMAT = 1
SETTINGS_FILE = "scaffold.yaml"
MAX_NESTING = 8


class ScaffoldError(MemknackError):
    """A scaffold is broken. The message names the file and the field or line."""


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
Word = Annotated[str, AnyCase, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$")]
Actors = frozenset[Annotated[str, AnyCase]] | None
Origins = frozenset[Annotated[Origin, AnyCase]]
WatcherMode = Literal["selective", "always", "bank", "advice", "retrieval"]
DreamTool = Literal["search", "read", "open_episode", "synthesize", "finish"]
RoleName = Annotated[Literal["log", "plan"], AnyCase]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: object) -> object:
        """Field names go in any case, and a field or section left empty takes its default."""
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        fields = {_lower(name): value for name, value in given.items()}
        if len(fields) < len(given):
            raise ValueError("a field is given twice, in different case")
        for name in fields:
            if name not in cls.model_fields:
                close = difflib.get_close_matches(str(name), cls.model_fields, n=1)
                hint = f"did you mean '{close[0]}'?" if close else f"the fields are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown field '{name}'; {hint}")
        return {name: value for name, value in fields.items() if value is not None}


class FileSpec(Section):
    kind: Annotated[Literal["log", "card", "table"], AnyCase] = "log"
    about: str = Field("", max_length=300)
    max_entries: int | None = Field(None, ge=1)
    max_chars: int | None = Field(None, ge=1)
    when_full: Annotated[Literal["drop_oldest", "refuse"], AnyCase] = "drop_oldest"
    writers: Actors = None
    unique: bool = False
    near_duplicate: float | None = Field(None, gt=0, le=1)
    ttl: float | None = Field(None, gt=0, allow_inf_nan=False)
    lasting: bool = True


class TrustSpec(Section):
    origins: Origins = frozenset(get_args(Origin))
    approval: Origins = frozenset()
    viewers: Actors = None
    editors: Actors = None
    exporters: Actors = None


class RoleSpec(Section):
    operations: tuple[Word, ...] = ()
    turns: int = Field(10, ge=1, le=50)
    line_tokens: int | None = Field(default=None, ge=1, le=100_000)
    specialist: bool = True


class PinSpec(Section):
    file: str
    chars: int = Field(2000, ge=100, le=32_000)
    roles: tuple[RoleName, ...] = ("plan",)


class OperationSpec(Section):
    about: str = Field(max_length=300)
    arguments: dict[Word, str] = {}
    example: dict[Word, str | int | float] = {}


class BankSpec(Section):
    recall_tokens: int = Field(default=1500, ge=50, le=100_000)
    recall_first: int = Field(default=3, ge=0, le=100)
    recall_pitfalls: int = Field(default=3, ge=0, le=100)
    recall_every: int = Field(default=8, ge=0)
    success: float = Field(default=100, ge=0, le=100)
    episode_tokens: int = Field(default=8000, ge=200, le=1_000_000)
    dream_every: int = Field(default=0, ge=0)
    dream_turns: int = Field(default=40, ge=1, le=200)
    dream_tools: dict[Annotated[DreamTool, AnyCase], str | None] = dict.fromkeys(get_args(DreamTool))
    region_tokens: int = Field(default=6000, ge=100, le=1_000_000)
    revisit_after: int = Field(default=50, ge=1)

    @field_validator("dream_tools")
    @classmethod
    def _can_finish(cls, tools: dict[DreamTool, str | None]) -> dict[DreamTool, str | None]:
        if not {"synthesize", "finish"} <= tools.keys():
            raise ValueError("the dreamer needs synthesize and finish")
        return tools


class WatcherSpec(Section):
    mode: Annotated[WatcherMode, AnyCase] = "selective"
    blocking: bool = False
    log_only: bool = False
    every: int = Field(default=8, ge=1, le=24)
    calls_per_step: float = Field(default=0.5, gt=0, allow_inf_nan=False)
    steps: int = Field(default=8, ge=1, le=24)
    in_view: int = Field(default=4, ge=0, le=24)
    cooldown: int = Field(default=3, ge=0)
    chars: int = Field(default=400, ge=100, le=4000)
    lessons: int = Field(default=2, ge=0, le=20)
    turns: int = Field(default=2, ge=1, le=10)
    brief: bool = False
    max_tokens: int = Field(default=1_000_000, ge=0)
    max_dollars: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Spec(Section):
    format: int = Field(ge=1, le=FORMAT)
    about: str = ""
    files: dict[str, FileSpec] = {}
    new_files: bool = True
    trust: TrustSpec = TrustSpec()
    roles: dict[RoleName, RoleSpec] = {}
    pins: tuple[PinSpec, ...] = ()
    window: int = Field(0, ge=0, le=200)
    operations: dict[Word, OperationSpec] = {}
    bank: BankSpec = BankSpec()
    watcher: WatcherSpec | None = None


def parse_settings(text: str) -> Spec:
    settings = _load_yaml(text)
    if not isinstance(settings, dict):
        raise ScaffoldError(f"{SETTINGS_FILE}: expected lines of 'field: value', the first being 'format: {FORMAT}'")
    version = next((value for name, value in settings.items() if _lower(name) == "format"), None)
    if isinstance(version, int) and version > FORMAT:
        raise ScaffoldError(f"{SETTINGS_FILE}: format: {version} is newer than {FORMAT}; upgrade memknack to load it")
    # An empty section takes its default, and this one's is to have no watcher.
    settings = {name: {} if _lower(name) == "watcher" and value is None else value for name, value in settings.items()}
    try:
        return Spec.model_validate(settings)
    except ValidationError as error:
        raise ScaffoldError("\n".join(_describe(problem) for problem in error.errors()[:10])) from None


def changed_watcher(spec: WatcherSpec, changes: Mapping[str, object]) -> WatcherSpec:
    """A change to None is no change, so that a command can pass on all of its options."""
    try:
        return WatcherSpec.model_validate(dict(spec) | {k: v for k, v in changes.items() if v is not None})
    except ValidationError as error:
        raise ScaffoldError(_describe(error.errors()[0]).replace(SETTINGS_FILE, "the watcher's settings", 1)) from None


def edit_settings(text: str, change: Callable[[Any], None]) -> str:
    """Apply `change` to the parsed settings. Comments and layout survive, so that the diff shows only the change."""
    settings = _load_yaml(text, keep_layout=True)
    change(settings)
    yaml, output = YAML(), io.StringIO()
    yaml.width = sys.maxsize
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(settings, output)
    return output.getvalue()


def _load_yaml(text: str, keep_layout: bool = False) -> Any:
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if isinstance(event, AliasEvent) or depth > MAX_NESTING:
                problem = (
                    f"nested over {MAX_NESTING} deep" if depth > MAX_NESTING else "aliases (*name) are not allowed"
                )
                raise ScaffoldError(f"{SETTINGS_FILE}, line {event.start_mark.line + 1}: {problem}")
        yaml = YAML(typ="rt" if keep_layout else "safe", pure=True)
        yaml.preserve_quotes = keep_layout
        return yaml.load(text)
    # The parser lets Python's own errors out for values such as the date 2026-13-45, or a list used as a key.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise ScaffoldError(f"{SETTINGS_FILE}{where}: {getattr(error, 'problem', None) or error}") from None


def _describe(problem: Any) -> str:
    field = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("model_type", "dict_type"):
        message = "expected fields, as 'name: value'"
    elif problem["type"] in ("tuple_type", "frozen_set_type"):
        message = "expected a list, as [a, b]"
    if problem["type"] not in ("missing", "value_error"):
        message += f" (found {str(problem['input'])[:60]!r})"
    return ": ".join(part for part in (SETTINGS_FILE, field, message) if part)
