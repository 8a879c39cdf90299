"""Lists what is public, a line for each fact.

After a deliberate addition, run this file with every extra installed. It rewrites the listing and the reference's
table of commands, and prints each line that went, since that breaks somebody's program.
"""

import dataclasses
import inspect
import re
import tomllib
from importlib import import_module
from pathlib import Path

from typer import Context
from typer.main import get_command

import memknack

ROOT = Path(__file__).parents[1]
LISTING, REFERENCE = ROOT / "docs/public-surface.txt", ROOT / "docs/reference.md"
SOURCE = Path(memknack.__file__).parent

PLUGS = ["anthropic", "balrog", "langchain", "langgraph", "mcp", "openai_agents", "pydantic_ai", "tools"]
# The classes that a user makes. All others are only handed out, so their constructors may change.
MADE_BY_USERS = {"Memory", "Policy", "FileRule", "Observation"}
# What public functions return, where the class itself is not public: only its fields are.
RESULTS = {
    "author": "memory.Author",
    "conflict": "audit.plain.Conflict",
    "dream": "roles.dreamer.Dream",
    "episode info": "episodes.records.EpisodeInfo",
    "forgotten": "audit.erasure.Forgotten",
    "later action": "audit.receipts.LaterAction",
    "lesson": "roles.bank.Lesson",
    "lost value": "roles.dreamer.values.LostValue",
    "model use": "audit.receipts.ModelUse",
    "operation": "audit.receipts.Operation",
    "reading": "audit.receipts.Reading",
    "receipt": "audit.receipts.Receipt",
    "synced": "audit.plain.Synced",
    "tool result": "memory.Outcome",
}
# Without an underscore only because memknack's own packages share them.
NOT_KEPT = {
    *("Memory.space", "Observation.screen", "Policy.rule", "Author.role", "Author.is_among", "Forgotten.reminders"),
    *("Lesson.parse", "Lesson.protected", "Lesson.filled"),
}
ARGUMENTS_NOT_KEPT = {("Observation.__init__", "screen"), ("Lesson.text", "links")}


def python_lines(module_name):
    module = import_module(module_name)
    for name in module.__all__:
        value, path = getattr(module, name), f"{module_name}.{name}"
        if not inspect.isclass(value):
            yield path + _signature(value)
        elif issubclass(value, Exception):
            kinds = [base.__name__ for base in value.__mro__[1:] if base.__name__ in memknack.__all__]
            yield f"{path}, a kind of {', '.join([*kinds, 'Exception'])}"
            yield from (f"{path}.{each}" for each in vars(value("")) if not each.startswith("_"))
        else:
            is_made = name in MADE_BY_USERS or module is not memknack
            yield path + (_signature(value.__init__) if is_made else "")
            yield from _members(value, path)


def _members(kind, path):
    """Those that implement a framework's interface follow that framework, and are left out."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("memknack")]
    foreign = {name for base in kind.__mro__[:-1] if base not in own for name in vars(base)}
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    special = {"__enter__", "__contains__"}
    for name in sorted({*fields, *(name for base in own for name in vars(base))} - foreign):
        if (name in special or not name.startswith("_")) and f"{kind.__name__}.{name}" not in NOT_KEPT:
            member = getattr(kind, name, None)
            awaited = ", async" * inspect.iscoroutinefunction(member)
            yield f"{path}.{name}" + (_signature(member) if inspect.isroutine(member) else "") + awaited


def _signature(function):
    """Without annotations, whose text differs between Pythons."""
    kept = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else _Shown(each.default))
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and (function.__qualname__, each.name) not in ARGUMENTS_NOT_KEPT
    ]
    return str(inspect.Signature(kept))


class _Shown:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        if isinstance(self.value, frozenset):
            return f"frozenset({sorted(self.value)})"
        return f"{type(self.value).__name__}()" if dataclasses.is_dataclass(self.value) else repr(self.value)


def result_lines():
    for label, home in RESULTS.items():
        module, _, name = home.rpartition(".")
        yield from _members(getattr(import_module(f"memknack.{module}"), name), f"<{label}>")


def commands():
    """Each command by its words, such as "token create"."""
    from memknack.cli.app import app

    def under(group, words):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from under(command, [*words, name])
            else:
                yield " ".join([*words, name]), command

    return dict(under(get_command(app), []))


def flags_of(command):
    return [flag for each in _options(command) for flag in (*each.opts, *each.secondary_opts)]


def _options(command):
    return [each for each in command.params if each.param_type_name == "option"]


def _usage(name, command):
    arguments = (each for each in command.params if each.param_type_name == "argument")
    words = ((each.metavar + "..." * (each.nargs < 0), each.required) for each in arguments)
    return " ".join([name, *(word if required else f"[{word}]" for word, required in words)])


def command_lines():
    for name, command in sorted(commands().items()):
        yield f"memknack {_usage(name, command)}"
        for each in sorted(_options(command), key=lambda each: each.opts):
            choices = re.search(r"\w+(\|\w+)+", each.get_help_record(Context(command))[0])
            value = "" if each.is_flag else f" {choices[0] if choices else 'VALUE'}"
            default = "" if each.default is None or each.default is False else f" = {each.default}"
            notes = ", repeatable" * each.multiple + ", required" * each.required
            yield f"memknack {name} {' '.join((*each.opts, *each.secondary_opts))}{value}{default}{notes}"


def route_lines():
    from memknack.connect.live import Conversations
    from memknack.connect.proxy.apis import GENERATING, READING
    from memknack.connect.server.parts import all_parts

    with memknack.Memory(":memory:") as memory, Conversations(memory.space.store) as conversations:
        routes = [route for part in all_parts(memory, conversations, None) for route in part.routes]
    for route in sorted(routes, key=lambda route: route.path):
        if route.path != "/" and not re.match("/ui/.", route.path):  # the viewer's pages may change
            yield f"{' '.join(sorted(route.methods - {'HEAD'})) if route.methods else 'ANY'} {route.path}"
    yield from (f"POST /v1{path}" for path in sorted({*GENERATING, *READING}))


def name_lines():
    from memknack.memory import OPERATIONS

    text = "\n".join(file.read_text(encoding="utf-8") for file in SOURCE.rglob("*.py"))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    yield from (f"variable {name}" for name in sorted(set(re.findall(r'"(MEMKNACK_[A-Z_]+)"', text))))
    yield from (f"header {name}" for name in sorted(set(re.findall(r'"(x-memknack-[a-z]+)"', text))))
    yield from (f"extra {name}" for name in sorted(extras.keys() - {"dev"}))
    yield from (f"scaffold {file.parent.name}" for file in sorted(SOURCE.glob("scaffold/builtin/*/scaffold.yaml")))
    for name, operation in OPERATIONS.items():
        required = operation.parameters["required"]
        arguments = (each + "?" * (each not in required) for each in operation.parameters["properties"])
        yield f"operation {name}({', '.join(arguments)})"
    # An installed coding agent's settings hold the paths of these.
    for script in ("hook.py", "remote.py"):
        yield from (f"script {file.relative_to(SOURCE).as_posix()}" for file in SOURCE.glob(f"connect/coding/{script}"))


SECTIONS = {
    "memknack": lambda: python_lines("memknack"),
    **{f"memknack.connect.{plug}": lambda plug=plug: python_lines(f"memknack.connect.{plug}") for plug in PLUGS},
    "results": result_lines,
    "commands": command_lines,
    "routes": route_lines,
    "names": name_lines,
}


def listed():
    """The committed listing's lines, by section."""
    sections = (section.splitlines() for section in LISTING.read_text(encoding="utf-8").split("\n\n## ")[1:])
    return {title: lines for title, *lines in sections}


def command_table():
    """Options that many commands share are named by their group."""
    from memknack.cli.calling import Calling
    from memknack.cli.playing import Playing

    def flags(group):
        return {f"--{field.name.replace('_', '-')}" for field in dataclasses.fields(group)}

    groups = {
        "store": {"--store", "--space"},
        "playing": flags(Playing) - flags(Calling) - {"--model", "--memory-model", "--episodes"},
        "calling": flags(Calling),
    }
    rows = ["| Command | Its own options | Also |", "|---|---|---|"]
    for name, command in commands().items():
        own = [flag for flag in flags_of(command) if flag.startswith("--")]
        shared = [group for group, its in groups.items() if its <= set(own)]
        own = " ".join(flag for flag in own if flag != "--json" and not any(flag in groups[each] for each in shared))
        also = ", ".join(shared + ["JSON"] * ("--json" in flags_of(command)))
        rows.append(f"| `{_usage(name, command)}` | {own and f'`{own}`'} | {also} |")
    rows += ["", "| Group | Options |", "|---|---|"]
    return "\n".join(rows + [f"| {group} | `{' '.join(sorted(its))}` |" for group, its in groups.items()])


def with_command_table(page):
    before, start, rest = page.partition("<!-- generated -->\n")
    return f"{before}{start}{command_table()}\n{rest[rest.index('<!-- end -->') :]}"


if __name__ == "__main__":
    old = [line for lines in listed().values() for line in lines] if LISTING.exists() else []
    new = {title: list(lines()) for title, lines in SECTIONS.items()}
    heading = "# What later releases keep working. reference.md explains it, and tests/public_surface.py writes it."
    sections = ("\n".join([f"## {title}", *lines]) for title, lines in new.items())
    LISTING.write_text("\n\n".join([heading, *sections]) + "\n", encoding="utf-8")
    REFERENCE.write_text(with_command_table(REFERENCE.read_text(encoding="utf-8")), encoding="utf-8")
    for line in old:
        if not any(line in lines for lines in new.values()):
            print(f"gone or changed: {line}")
