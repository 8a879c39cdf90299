"""The options of every command that calls a model."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import CallbackParam, Context, Option

if TYPE_CHECKING:
    from memknack.models import Budget, ModelOptions
    from memknack.models.settings import Role

_option = functools.partial(Option, rich_help_panel="Calling a model")


@dataclass(frozen=True, kw_only=True)
class Calling:
    budget: Annotated[float | None, _option(metavar="DOLLARS", help="The most that this command may spend.")] = None
    budget_tokens: Annotated[int | None, _option(help="The most tokens that this command may use.")] = None
    base_url: Annotated[str | None, _option(metavar="URL", help="The model's server.")] = None
    temperature: Annotated[float, _option(help="The sampling temperature.")] = 1.0
    max_output_tokens: Annotated[int | None, _option(help="The model's longest reply.")] = None
    text_tools: Annotated[bool, _option("--text-tools", help="Spell the model's tools out as text.")] = False
    input_price: Annotated[float | None, _option(metavar="DOLLARS", help="The price of a million input tokens.")] = None
    output_price: Annotated[float | None, _option(metavar="DOLLARS", help="That of a million output tokens.")] = None
    timeout: Annotated[float | None, _option(metavar="SECONDS", help="The time for one attempt at a call.")] = None
    retries: Annotated[int, _option(help="Further attempts at a hosted call.")] = 5
    record: Annotated[Path | None, _option(metavar="FILE", help="Add every exchange to it, for recorded:FILE.")] = None

    @property
    def model_options(self) -> "ModelOptions":
        from memknack.models import ModelOptions

        return ModelOptions(**{field.name: getattr(self, field.name) for field in dataclasses.fields(ModelOptions)})

    def new_budget(self) -> "Budget":
        from memknack.models import Budget

        return Budget(self.budget, self.budget_tokens)


def role_option(role: "Role", help: str) -> Any:
    """An option that names a model. Unless it is given, the settings file is asked."""

    def chosen(context: Context, parameter: CallbackParam, value: str) -> str:
        from memknack.models import model_for

        source = context.get_parameter_source(parameter.name or "")
        return model_for(role) if source and source.name == "DEFAULT" else value

    usual = "reference" if role == "agent" else "rules"
    return Option(metavar="MODEL", help=help, callback=chosen, show_default=f"the settings file's {role}, or {usual}")


def model_option(help: str) -> Any:
    """An option that names a model, and is None unless it is given."""
    return Option(metavar="MODEL", help=help)


WatcherModel = Annotated[str, role_option("watcher", "The watcher: 'rules', which needs no model, or a model.")]


def grouped(command: Callable[..., None], without: tuple[str, ...] = ()) -> Callable[..., None]:
    """Show Typer the fields of a `Calling`, or of a subclass, in place of the command's parameter of that type."""
    own = inspect.signature(command).parameters.values()
    (group,) = (each for each in own if Calling in getattr(each.annotation, "__mro__", ()))
    shared = {
        name: each for name, each in inspect.signature(group.annotation).parameters.items() if name not in without
    }
    parameters = [parameter for each in own for parameter in (shared.values() if each is group else [each])]

    @functools.wraps(command)
    def with_options(**given: object) -> None:
        chosen = {name: given.pop(name) for name in shared}
        command(**{group.name: group.annotation(**chosen)}, **given)

    by_name = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    with_options.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
