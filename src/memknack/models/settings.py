"""The user's settings file: short names for models, and which model plays each role."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from memknack.memory import redact
from memknack.models.base import ModelError
from memknack.models.hosted import OWN_SERVERS
from memknack.models.options import ModelOptions

FORMAT = 1
VARIABLE = "MEMKNACK_SETTINGS"
Role = Literal["agent", "reviewer", "curator", "teacher", "writer", "dreamer", "watcher"]
ROLES: tuple[Role, ...] = get_args(Role)
REFERENCE, RULES = "reference", "rules"  # what plays, and what fills any other role, with no model
UNHOSTED = ("local", "command", "relay", "recorded")

_MOST_CHARS = 100_000
_TEXT, _NUMBER = ((str,), "a text in quotes"), ((int, float), "a number")
_OPTIONS: dict[str, tuple[tuple[type, ...], str]] = {
    "input_price": _NUMBER,
    "output_price": _NUMBER,
    "timeout": _NUMBER,
    "max_output_tokens": ((int,), "a whole number"),
    "text_tools": ((bool,), "true or false"),
}
_FIELDS = {"name": _TEXT, "base_url": _TEXT, "key_variable": _TEXT, **_OPTIONS}
_NO_KEYS = "A key never goes in this file. Put it in an environment variable, and give that variable as key_variable."


@dataclass(frozen=True)
class Named:
    name: str  # in full, with its server and its key's variable
    options: ModelOptions


@dataclass(frozen=True)
class Settings:
    models: Mapping[str, Named] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)


def model_for(role: Role, given: str | None = None) -> str:
    """The model that the user has named here, or else in the file, or else what needs no model."""
    return given if given is not None else read_settings().roles.get(role, _modelless(role))


def resolve(name: str, options: ModelOptions | None = None) -> Named:
    """What a short name stands for. Whatever `options` sets overrides the file. A full name stands for itself."""
    options, short = options or ModelOptions(), name.strip().lower()
    named = None if ":" in short or short in (REFERENCE, RULES) else read_settings().models.get(short)
    if named is None:
        return Named(name, options)
    unset = [each for each in _OPTIONS if (value := getattr(options, each)) is None or value is False]
    return Named(named.name, replace(options, **{each: getattr(named.options, each) for each in unset}))


def settings_path() -> Path | None:
    if given := os.environ.get(VARIABLE, "").strip():
        return None if given.lower() == "none" else Path(given).expanduser()
    from platformdirs import user_config_path

    return user_config_path("memknack", appauthor=False) / "settings.toml"


def read_settings() -> Settings:
    path = settings_path()
    if path is None or not (os.environ.get(VARIABLE, "").strip() or path.exists()):
        return Settings()
    import tomllib

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARS + 1)
        if len(text) > _MOST_CHARS:
            raise ModelError(f"it is longer than the limit of {_MOST_CHARS:,} characters.")
        return _parse(tomllib.loads(text))
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        problem = f"{error.strerror}."
    except (ValueError, RecursionError) as error:
        problem = f"it is not valid TOML: {error}."
    except ModelError as error:
        problem = str(error)
    raise ModelError(redact(f"The settings file {path}: {problem}"))


def _modelless(role: str) -> str:
    return REFERENCE if role == "agent" else RULES


def _parse(document: dict[str, Any]) -> Settings:
    version = _table(document, "the top level").get("format")
    if type(version) is not int or version < 1:
        raise ModelError(f"its first line must be: format = {FORMAT}")
    if version > FORMAT:
        raise ModelError(f"format {version} is newer than {FORMAT}. Upgrade memknack to read it.")
    top = _table(document, "the top level", ("format", "models", "roles"))
    models = {short: _model(short, given) for short, given in _table(top.get("models", {}), "[models]").items()}
    roles = _table(top.get("roles", {}), "[roles]", ROLES)
    for role, name in roles.items():
        if not (isinstance(name, str) and (":" in name or name.strip().lower() in (*models, _modelless(role)))):
            choices = ", ".join(f'"{each}"' for each in (*models, _modelless(role)))
            raise ModelError(f'{role} in [roles] must be {choices}, or a full name such as "openai:gpt-5-mini".')
        _refuse_key(name, "[roles]")
    return Settings(models, {role: name.strip() for role, name in roles.items()})


def _table(given: object, where: str, known: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ModelError(f"{where} must be a table: that heading, with lines of name = value beneath it.")
    table = {key.lower().replace("-", "_") if known else key.lower(): value for key, value in given.items()}
    if len(table) < len(given):
        raise ModelError(f"{where} has one name twice, spelled in two ways.")
    for key in table:
        if known and key not in known:
            advice = _NO_KEYS if re.search("key|secret|token$", key) else f"It takes {', '.join(known)}."
            raise ModelError(f"{where} has the unknown name {key!r:.60}. {advice}")
    return table


def _model(short: str, given: object) -> Named:
    where = f"[models.{short}]"
    if not re.fullmatch(r"\w[\w.-]*", short) or short in (REFERENCE, RULES):
        raise ModelError(f"{where}: a short name is one word, other than reference and rules.")
    fields = _table(given, where, _FIELDS)
    for key, value in fields.items():
        if type(value) not in _FIELDS[key][0]:
            raise ModelError(f"{key} in {where} must be {_FIELDS[key][1]}.")
    name, url, variable = (fields.pop(key, "").strip() for key in ("name", "base_url", "key_variable"))
    provider, _, model = name.partition(":")
    if not (provider and model):
        raise ModelError(f'{where} needs a full name, as in: name = "openai:gpt-5-mini"')
    if variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
        raise ModelError(f"key_variable in {where} must be a variable's name, such as MY_KEY. {_NO_KEYS}")
    _refuse_key(f"{name} {url} {variable}", where)
    if url or variable:
        if provider.lower() in UNHOSTED or "://" in model:
            raise ModelError(f"{where} takes no base_url or key_variable: its model has no server, or names it itself.")
        url = url or OWN_SERVERS.get(provider.lower().partition("-")[0], "")
        if not re.fullmatch(r"https?://[^\s@?#]+", url):
            example = "such as http://localhost:8000/v1, with no password, query or key"
            raise ModelError(f"{where} needs a base_url {example}.")
        name += f"@{url}" + f"#{variable}" * bool(variable)
    try:
        return Named(name, ModelOptions(**fields))
    except ModelError as error:
        raise ModelError(f"{where}: {error}") from None


def _refuse_key(text: str, where: str) -> None:
    if redact(text) != text:
        raise ModelError(f"{where} seems to hold a key. {_NO_KEYS}")
