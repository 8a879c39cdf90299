"""Holds what is public to docs/public-surface.txt, and docs/reference.md to both."""

import json
import re
import shlex
import shutil
from contextlib import suppress

import pytest
from in_process import run_command
from public_surface import PLUGS, REFERENCE, ROOT, SECTIONS, commands, flags_of, listed, with_command_table

from memknack import AwaitingApproval, Memory, Policy

PAGE = REFERENCE.read_text(encoding="utf-8")
WITH_EXTRAS = {f"memknack.connect.{plug}" for plug in ("langchain", "langgraph", "openai_agents", "pydantic_ai")}
PLAYED = "examples/own_agent.py:deploy --episodes 1 --workers 1"
# One use for each row of the page's table of keys, in an order in which each finds what it needs.
USES = {
    "approve": "2",
    "reject": "3",
    **dict.fromkeys(("undo", "ls", "ls --spaces", "log", "pending", "settings", "verify", "status", "effect"), ""),
    **dict.fromkeys(("cat", "history", "edit"), "log.md"),
    "search": "port",
    "export": "folder",
    "sync": "folder",
    **dict.fromkeys(("import", "watch"), "examples/transcript.json"),
    **dict.fromkeys(("episodes", "review", "review --list", "receipt", "dream", "dream --undo"), ""),
    "receipt --entry": "1",
    "outcome": "last pass",
    "lessons": "--add 'Deploy to staging with --port 8081'",
    "run": PLAYED,
    "compare": f"{PLAYED} none v0",
    "evolve": f"{PLAYED} --rounds 0",
    "study": f"{PLAYED} --collect 1",
    "thief": PLAYED,
    "lessons --drop": "LESSON",
    "replicate --estimate": "crafter",
    "scaffold check": "none",
    **dict.fromkeys(("install", "uninstall"), "codex --dry-run"),
    "token create": "ada --all-spaces",
    "token list": "",
    "token revoke": "ada",
    "copy": "store.db copy.db",
    "forget": "log.md",
}
TOO_SLOW_HERE = {"train", "replicate", "serve", "ui"}  # each needs a model or a port, and has tests of its own


@pytest.mark.parametrize(
    "section", [pytest.param(name, marks=[pytest.mark.extras] * (name in WITH_EXTRAS)) for name in SECTIONS]
)
def test_the_surface_is_as_listed(section):
    promised, found = listed()[section], list(SECTIONS[section]())
    gone, new = [line for line in promised if line not in found], [line for line in found if line not in promised]
    assert not gone, f"Programs rely on these, so only an optional argument may be added: {gone}. There is now: {new}"
    assert not new, f"If these are to be public for good, run `python tests/public_surface.py`: {new}"


def test_every_module_of_connect_is_a_listed_plug_or_known_to_be_private():
    found = {path.stem for path in (ROOT / "src/memknack/connect").iterdir() if not path.name.startswith("_")}
    assert found - {"coding", "live", "proxy", "server"} == set(PLUGS)


def test_the_reference_has_every_command_name_route_and_variable():
    assert with_command_table(PAGE) == PAGE, "run `python tests/public_surface.py`"
    lines = "\n".join(line for section in listed().values() for line in section)
    names = re.findall(r"^memknack(?:\.connect\.\w+)?\.(\w+)", lines, re.MULTILINE)
    names += re.findall(r"^(?:variable|header|GET|POST|ANY) ([\w/-]+)$", lines, re.MULTILINE)
    assert not [name for name in {*names, *PLUGS} if not re.search(rf"[` ]{name}/?`", PAGE)]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert not [extra for extra in re.findall("^extra (.*)", lines, re.MULTILINE) if f"`{extra}`" not in readme]


def promised_keys():
    keys = {}
    for uses, named in re.findall(
        r"^\| (\[?`.*) \| (.*) \|$", PAGE.split("### Output as JSON")[1].split("\n## ")[0], re.M
    ):
        for use in re.findall("`(.*?)`", uses):
            keys.setdefault(use, []).extend(re.findall("`(.*?)`", named))
    return keys


def has(value, path):
    if not path:
        return True
    key, _, rest = path.partition(".")
    if key == "*" or key.endswith("[]"):
        within = value.values() if key == "*" else value.get(key[:-2])
        return bool(within) and all(has(each, rest) for each in within)
    return key in value and has(value[key], rest)


def test_each_command_prints_the_keys_that_the_reference_names(tmp_path, monkeypatch, capsys):
    promised = promised_keys()
    assert promised.keys() == USES.keys() | TOO_SLOW_HERE
    assert {name for name, command in commands().items() if "--json" in flags_of(command)} <= promised.keys()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    own = dict.fromkeys(("HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"), str(tmp_path))
    for name, value in (own | {"MEMKNACK_STORE": str(tmp_path / "store.db"), "VISUAL": "true"}).items():
        monkeypatch.setenv(name, value)
    with Memory(policy=Policy(approval=frozenset({"untrusted"}))) as memory:
        memory.append("log.md", "port 8080 is taken")
        for text in ("one that waits", "another"):
            with suppress(AwaitingApproval):
                memory.append("web.md", text, origin="untrusted")

    printed = {}
    for use, arguments in USES.items():
        words = shlex.split(f"{use} {arguments} --json")
        words = [printed["lessons"]["lessons"][0]["id"] if word == "LESSON" else word for word in words]
        printed[use] = json.loads(run_command(monkeypatch, capsys, words, status=int(use == "compare")).out)
        assert not [key for key in promised[use] if not has(printed[use], key)], use
