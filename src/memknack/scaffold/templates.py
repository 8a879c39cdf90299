"""Prompt templates: sandboxed Jinja, cut down to what always ends."""

import re
from collections.abc import Mapping

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, nodes
from jinja2.sandbox import SandboxedEnvironment

from memknack.scaffold.spec import ScaffoldError

VARIABLES = frozenset(
    {
        "task",
        "actions",
        "observation",
        "last_action",
        "invalid",
        "unchanged",
        "noted",
        "step",
        "index",
        "pins",
        "window",
        "advice",
        "reminder",
        "lessons",
    }
)
# For each role of the bank, and each phase of the watcher: its variables, and those of which its prompt must show one.
_WATCHED = frozenset({"task", "instructions", "status", "bank", "steps", "step", "woken"})
OPTIONAL_PROMPTS = {
    "writer": (frozenset({"task", "outcome", "transcript"}), ("transcript",)),
    "dreamer": (frozenset({"lessons", "index", "count", "tokens", "turns"}), ("lessons", "index")),
    "keep": (_WATCHED, ("steps",)),
    "speak": (_WATCHED | {"chars", "in_view", "late", "forced", "has_bank"}, ("steps",)),
}
MAX_INSERTIONS = 100
_STEP_MARK = re.compile(r"^[ \t]*\{#\s*each step\s*#\}[ \t]*$", re.MULTILINE | re.IGNORECASE)
# Jinja's sandbox limits neither time nor memory, so loops, calls and arithmetic are left out.
_ALLOWED_NODES = (
    *(nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const, nodes.If, nodes.CondExpr),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Test),
)
_ALLOWED_TESTS = ("divisibleby", "odd", "even")
_JINJA = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False)
_JINJA.globals.clear()


class Prompt:
    """A role's prompt. What stands above `{# each step #}` is the system message, and the rest the user message."""

    def __init__(self, path: str, source: str, known: frozenset[str] = VARIABLES) -> None:
        self.path = path
        self._known = known
        self.variables: set[str] = set()
        mark = _STEP_MARK.search(source)
        fixed, changing = (source[: mark.start()], source[mark.end() :]) if mark else ("", source)
        try:
            # The padding keeps line numbers true in errors.
            trees = [_JINJA.parse(fixed), _JINJA.parse("\n" * fixed.count("\n") + changing)]
            for tree in trees:
                self._check(tree)
            self._fixed, self._changing = (_JINJA.from_string(tree) for tree in trees)
        except TemplateSyntaxError as error:
            raise ScaffoldError(f"{path}, line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError, ValueError, MemoryError):
            raise ScaffoldError(f"{path}: an expression is too long or too deeply nested") from None

    def render(self, variables: Mapping[str, object]) -> tuple[str, str]:
        try:
            return self._fixed.render(variables).strip(), self._changing.render(variables).strip()
        except (TemplateError, TypeError, ArithmeticError) as error:
            raise ScaffoldError(f"{self.path}: {error}") from None

    def _check(self, tree: nodes.Template) -> None:
        insertions = 0
        for node in tree.find_all(nodes.Node):
            if not isinstance(node, _ALLOWED_NODES) or _is_unsafe_test(node):
                raise ScaffoldError(
                    f"{self.path}, line {node.lineno}: a prompt may hold only variables, comparisons and "
                    f"{{% if %}} blocks (found: {type(node).__name__}); compute anything else in hooks.py"
                )
            if isinstance(node, nodes.Name):
                if node.name not in self._known:
                    raise ScaffoldError(
                        f"{self.path}, line {node.lineno}: unknown variable '{node.name}'; "
                        f"the variables are {', '.join(sorted(self._known))}"
                    )
                self.variables.add(node.name)
                insertions += 1
        if insertions > MAX_INSERTIONS:
            raise ScaffoldError(f"{self.path}: variables are used {insertions} times; the limit is {MAX_INSERTIONS}")


def _is_unsafe_test(node: nodes.Node) -> bool:
    # The tests use `%`, which on a text would be formatting, with any width.
    return isinstance(node, nodes.Test) and not (
        node.name in _ALLOWED_TESTS and isinstance(node.node, nodes.Name) and node.node.name in ("step", "unchanged")
    )
