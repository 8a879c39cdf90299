"""The tool's six commands, with the results that Anthropic documents. Each is one transaction."""

from collections.abc import Mapping
from typing import Any

from memknack.connect._agent import Agent, Changes
from memknack.connect.anthropic._document import Document, redaction_note
from memknack.connect.anthropic._paths import ROOT, check_parents, inner, listing, under
from memknack.memory import FileInfo, Refused, Space
from memknack.memory.limits import check_text
from memknack.memory.operations import excerpt

COMMANDS = {
    "view": ("path", "view_range?"),
    "create": ("path", "file_text"),
    "str_replace": ("path", "old_str", "new_str?"),
    "insert": ("path", "insert_line", "insert_text"),
    "delete": ("path",),
    "rename": ("old_path", "new_path"),
}

_READ_ONLY = "Error: This memory is read-only"
_MOST_LINES_NAMED = 20


def run(agent: Agent, name: object, given: Mapping[str, Any], read_only: bool) -> str:
    with agent.changes(str(name or "memory"), given) as changes:
        if name not in COMMANDS:
            raise Refused(f"Error: command must be one of {', '.join(COMMANDS)}")
        if read_only and name != "view":
            raise Refused(_READ_ONLY)
        agent.space.require("read", changes.author)  # every command's answer tells something of what the memory holds
        answer: str = getattr(_Commands(agent.space, changes), name)(**_checked(name, given))
    return answer


def clear(agent: Agent, read_only: bool) -> str:
    with agent.changes("clear", {}) as changes:
        if read_only:
            raise Refused(_READ_ONLY)
        for file in agent.space.files():
            changes.make(agent.space.delete, file.path)
    return "All memory cleared"


def _checked(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    usage = f"Usage: {name}({', '.join(COMMANDS[name])})"
    arguments = {}
    for key, value in given.items():
        if key not in COMMANDS[name] and f"{key}?" not in COMMANDS[name]:
            if value not in (None, "", []):  # a misspelt new_str must not come to mean a deletion
                raise Refused(f"Error: There is no parameter `{excerpt(key, 40)}`. {usage}")
        elif value is not None:
            arguments[key] = value
    for key in COMMANDS[name]:
        if not key.endswith("?") and key not in arguments:
            raise Refused(f"Error: `{key}` is required. {usage}")
    for key, value in arguments.items():
        if key == "view_range":
            if not (isinstance(value, list) and len(value) in (0, 2) and all(map(_is_line_number, value))):
                raise Refused("Error: `view_range` must be two line numbers, [first, last]. -1 as last means the end.")
        elif key == "insert_line":
            if not _is_line_number(value):
                raise Refused("Error: `insert_line` must be a line number")
        elif not isinstance(value, str):
            raise Refused(f"Error: `{key}` must be a string")
        else:
            check_text(value, key)
    return arguments


def _is_line_number(value: object) -> bool:
    return type(value) is int and abs(value) < 2**63


class _Commands:
    def __init__(self, space: Space, changes: Changes) -> None:
        self._space = space
        self._changes = changes
        self._files = space.files()

    def view(self, path: str, view_range: list[int] | None = None) -> str:
        target = inner(path)
        inside = under(self._files, target)
        if not target or (inside and (path.endswith("/") or not self._find(target))):
            self._space.apply("list", {}, self._changes.author)
            return listing(inside, target)
        first, last = view_range or (1, -1)
        first = max(first, 1)
        document = self._open(path, up_to_line=first)
        if first > (count := max(len(document.lines), 1)):
            raise Refused(f"Error: Invalid `view_range` parameter: {view_range}. {path} has {count} lines.")
        if last < first and last != -1:
            raise Refused(f"Error: Invalid `view_range` parameter: {view_range}. The last line is before the first.")
        return f"Here's the content of {path} with line numbers:\n{document.show(first, None if last == -1 else last)}"

    def create(self, path: str, file_text: str) -> str:
        """Overwrites, as the model is told that it will. The old text stays in the history."""
        target = inner(path)
        file = self._find(target)
        if not target or path.endswith("/") or (not file and under(self._files, target)):
            raise Refused(f"Error: {path} is a directory. Name a file; directories are made as they are needed.")
        if file and file.kind == "table":
            notes = self._open(path).rewrite(file_text.removesuffix("\n").split("\n"))
        else:
            if not file:
                check_parents(self._files, target)
            self._changes.make(self._space.write, target, file_text)
            notes = redaction_note(self._space, file_text)
        return f"File created successfully at: {path}{notes}"

    def str_replace(self, path: str, old_str: str, new_str: str = "") -> str:
        document = self._open(path)
        text = "\n".join(document.lines)
        if not old_str:
            raise Refused("No replacement was performed, old_str is empty.")
        quoted = f"old_str `{excerpt(old_str, 1000)}`"
        if (at := text.find(old_str)) < 0:
            raise Refused(f"No replacement was performed, {quoted} did not appear verbatim in {path}.")
        if text.count(old_str) > 1:
            lines = _lines_holding(text, old_str)
            raise Refused(
                f"No replacement was performed. Multiple occurrences of {quoted} in lines: {lines}. "
                "Please ensure it is unique"
            )
        notes = document.rewrite(text.replace(old_str, new_str).split("\n"))
        line = text.count("\n", 0, at) + 1
        self._files = self._space.files()
        snippet = self._open(path, up_to_line=line).show(max(line - 2, 1), line + 2)
        header = "The memory file has been edited. Here is the snippet showing the change (with line numbers):"
        return f"{header}\n{snippet}{notes}"

    def insert(self, path: str, insert_line: int, insert_text: str) -> str:
        document = self._open(path)
        lines = list(document.lines)
        is_card = self._file(path).kind == "card"
        if is_card and lines[-1:] == [""]:
            lines.pop()
        if not 0 <= insert_line <= len(lines):
            raise Refused(
                f"Error: Invalid `insert_line` parameter: {insert_line}. "
                f"It should be within the range of lines of the file: [0, {len(lines)}]"
            )
        lines[insert_line:insert_line] = insert_text.rstrip("\n").split("\n")
        if is_card and (lines[-1] or len(lines) == 1):
            lines.append("")
        return f"The file {path} has been edited.{document.rewrite(lines)}"

    def delete(self, path: str) -> str:
        for file in self._tree(path, "delete"):
            self._changes.make(self._space.delete, file.path)
        return f"Successfully deleted {path}"

    def rename(self, old_path: str, new_path: str) -> str:
        old, new = inner(old_path), inner(new_path)
        files = self._tree(old_path, "rename")
        if not new or self._find(new) or under(self._files, new):
            raise Refused(f"Error: The destination {new_path} already exists")
        if new.startswith(old + "/"):
            raise Refused(f"Error: Cannot move {old_path} into itself")
        if new_path.endswith("/") and files[0].path == old:
            raise Refused(f"Error: {new_path} is a directory. Give the file's whole new path.")
        check_parents(self._files, new)
        for file in files:
            self._changes.make(self._space.rename, file.path, new + file.path.removeprefix(old))
        return f"Successfully renamed {old_path} to {new_path}"

    def _find(self, target: str) -> FileInfo | None:
        return next((file for file in self._files if file.path == target), None)

    def _file(self, path: str) -> FileInfo:
        target = inner(path)
        if file := self._find(target):
            return file
        if not target or under(self._files, target):
            raise Refused(f"Error: The path {path} is a directory. Please provide a file's path.")
        raise Refused(f"The path {path} does not exist. Please provide a valid path.")

    def _open(self, path: str, up_to_line: int | None = None) -> Document:
        return Document(self._space, self._changes, self._file(path), up_to_line)

    def _tree(self, path: str, verb: str) -> list[FileInfo]:
        """The file at a path, or else the files under it. A closing slash asks for the directory."""
        if not (target := inner(path)):
            raise Refused(f"Error: Cannot {verb} the {ROOT} directory itself")
        file = None if path.endswith("/") else self._find(target)
        if files := [file] if file else under(self._files, target):
            return files
        raise Refused(f"Error: The path {path} does not exist")


def _lines_holding(text: str, part: str) -> str:
    numbers: list[str] = []
    at = text.find(part)
    while at >= 0 and len(numbers) < _MOST_LINES_NAMED:
        numbers.append(str(text.count("\n", 0, at) + 1))
        at = text.find(part, at + 1)
    return ", ".join(numbers) + ", ..." * (at >= 0)
