"""The settings file, as it was understood."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from memknack.api import usual_store
from memknack.memory.location import locate
from memknack.models import ModelOptions
from memknack.models.settings import ROLES, VARIABLE, model_for, read_settings, settings_path


def settings_data() -> dict[str, Any]:
    path, usual = settings_path(), asdict(ModelOptions())
    models = {
        short: {"name": named.name}
        | {key: value for key, value in asdict(named.options).items() if value != usual[key]}
        for short, named in read_settings().models.items()
    }
    roles = {role: model_for(role) for role in ROLES}
    exists, store = bool(path and path.exists()), locate(usual_store())
    return {"path": path, "exists": exists, "store": store, "roles": roles, "models": models}


def settings_lines(data: dict[str, Any]) -> Iterator[str]:
    if data["path"] is None:
        yield f"{VARIABLE} is 'none', so no settings file is read."
    else:
        yield f"The settings file is {data['path']}" + ", which does not exist yet." * (not data["exists"])
    yield f"Your usual store is {data['store']}"
    yield from ("", *(f"{role:<10}{name}" for role, name in data["roles"].items()))
    for short, fields in data["models"].items():
        yield from ("", short, *(f"  {key:<19}{value}" for key, value in fields.items()))
        if (variable := fields["name"].partition("://")[2].partition("#")[2]) and not os.environ.get(variable):
            yield f"  The variable {variable} is not set."
