"""Runs each page's Python blocks and the commands of its shell blocks, in order, and checks what is only shown."""

import ast
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from public_surface import ROOT, commands, flags_of, listed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SHOWN = [*PAGES, *EXAMPLES, ROOT / "src/memknack/scaffold/reference.md"]
RUN = ("memknack ", "python examples/")
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def script_of(page):
    """One program for the page, so that later blocks see what earlier ones made."""
    lines = ["import subprocess as _subprocess"]
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            lines.append(code)
        else:
            shown = [line for line in code.replace("\\\n", "").splitlines() if line.startswith(RUN)]
            lines += [f"_subprocess.run({command!r}, shell=True, check=True)" for command in shown]
    return lines


def marks(page):
    return [pytest.mark.extras] if page.read_text(encoding="utf-8").startswith("<!-- extras -->") else []


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=marks(page)) for page in PAGES if len(script_of(page)) > 1]
)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "page.py").write_text("\n".join(script_of(page)), encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MEMKNACK_STORE": str(tmp_path / "store.db")}
    ran = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True, input=""
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-4000:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(FENCED, "", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", re.sub(FENCED, "", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / file if file else page).resolve(), anchor) for file, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links_of(PAGES[0])}


@cache
def known_flags():
    return {name: {*flags_of(command), "--help", "-h"} for name, command in commands().items()}


def faults_in(text):
    """Of the commands in code: those after `memknack`, and spans such as `dream --undo` that leave that word out."""
    known, text = known_flags(), re.sub(r"\\\n", "", text)
    spans = re.findall(r"`([^`]+)`", re.sub(FENCED, "", text))
    lines = [line for block in re.findall(FENCED, text) for line in block.splitlines()]
    begun = r"(?:^ *|[$&|;=] *|=\S* |-m |instrument |: )memknack ([^#|&;>`]*)"
    typed = [each for code in (*lines, *spans) for each in re.findall(begun, re.sub(r""" (["']).*?\1""", " X", code))]
    typed += [span for span in spans if span.split(" ")[0] in known and " --" in span]
    for words in map(str.split, typed):
        name = " ".join(words[:2]) if " ".join(words[:2]) in known else words[0]
        if name in known:
            flags = (word.strip("[],.").partition("=")[0] for word in words)
            yield from (f"{name} {flag}" for flag in flags if re.match("--?[a-z]", flag) and flag not in known[name])
        elif words not in (["scaffold"], ["token"]) and name not in ("COMMAND", "--version", "--help"):
            yield " ".join(words)


@pytest.mark.parametrize("page", SHOWN, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_commands_that_are_shown_exist(page):
    text = page.read_text(encoding="utf-8")
    assert not list(faults_in(f"```\n{ast.get_docstring(ast.parse(text))}\n```" if page in EXAMPLES else text))


def test_a_wrong_command_would_be_found():
    page = "`dream --gait T`, `memknack token make`\n```text\n$ X=1 memknack ls \\\n --sapce a && memknack nap\n```"
    assert sorted(faults_in(page)) == ["dream --gait", "ls --sapce", "nap", "token make"]


@pytest.mark.parametrize("page", SHOWN, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_only_public_names_are_imported(page):
    public = {re.match(r"[\w.]*", line)[0] for section in listed().values() for line in section}
    text = page.read_text(encoding="utf-8")
    imports = re.findall(r"from (memknack[\w.]*) import (\([^)]*|[\w, ]+)", text)
    used = [f"{module}.{name}" for module, names in imports for name in re.findall(r"(?<!as )\b(?!as\b)\w+", names)]
    assert not [name for name in used if name not in public] + re.findall(r"import memknack\.[\w.]+", text)
