"""`--help` as plain text, with commands and options in sections."""

import re
from collections.abc import Iterable
from typing import Any

from typer import Typer
from typer.core import TyperCommand

from memknack.cli.misplaced import PasswordGuard

# Typer shows Python's types, and bounds that matter only to somebody who breaks them, who is then told.
_PLAINER = (
    (r"<(int|float)( range)?>|<list\[int\]>", "N"),
    (r"<path>|<list\[Path\]>", "PATH"),
    (r"<str>|<list\[str\]>", "TEXT"),
    (r"; [\d.<>=]*x[\d.<>=]+(?=\])|  \[([\d.<>=]*x[\d.<>=]+|required)\]", ""),
    (r"\[default: \((.*)\)\]", r"[default: \1]"),
)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub(r"[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]  # braces mean a choice

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [_row(parameter, ctx) for parameter in self.get_params(ctx)]
        _write(formatter, sorted(rows, key=lambda row: (row[0] != "Arguments", row[0] != "Options")))


class _Group(PasswordGuard):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        rows = [(each.rich_help_panel or "Commands", name, _summary(each)) for name, each in commands.items()]
        widest = max(map(len, commands))
        _write(formatter, [(section, name.ljust(widest), summary) for section, name, summary in rows])


def new_group(name: str, help: str) -> Typer:
    return Typer(
        name=name,
        help=help,
        cls=_Group,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )


def _summary(command: Any) -> str:
    return str(command.help).partition("\n")[0]


def _row(parameter: Any, ctx: Any) -> tuple[str, str, str]:
    name, meaning = parameter.get_help_record(ctx)
    for pattern, plain in _PLAINER:
        name, meaning = re.sub(pattern, plain, name), re.sub(pattern, plain, meaning)
    if parameter.param_type_name == "argument":
        return "Arguments", parameter.metavar, meaning
    return getattr(parameter, "rich_help_panel", None) or "Options", name, meaning


def _write(formatter: Any, rows: Iterable[tuple[str, str, str]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for section, name, meaning in rows:
        sections.setdefault(section, []).append((name, meaning))
    for section, listed in sections.items():
        with formatter.section(section):
            formatter.write_dl(listed)
