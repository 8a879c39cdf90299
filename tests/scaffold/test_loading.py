import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.learn.smoke import Sample, smoke_run
from memknack.memory import OPERATIONS
from memknack.scaffold import (
    BUILT_IN,
    Scaffold,
    ScaffoldError,
    diff_texts,
    edit_settings,
    load_scaffold,
    reference_text,
    save_scaffold,
)

V0 = load_scaffold("v0").texts
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def changed(path, old, new):
    assert old in V0[path]
    return V0 | {path: V0[path].replace(old, new, 1)}


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_saved_built_in_keeps_its_id(name, tmp_path):
    scaffold = load_scaffold(name)
    save_scaffold(scaffold.texts, tmp_path)
    assert load_scaffold(tmp_path).id == scaffold.id == pickle.loads(pickle.dumps(scaffold)).id


def test_any_edit_changes_the_id():
    assert Scaffold(changed("prompts/plan.md", "agent", "Agent")).id != Scaffold(V0).id


def test_files_saved_on_windows_make_the_same_scaffold(tmp_path):
    for name, text in V0.items():
        path = tmp_path / name.upper()
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "PROMPTS" / "plan.md~").write_text("an editor's backup")
    (tmp_path / "README.md").write_text("not part of it")
    assert load_scaffold(tmp_path).id == Scaffold(V0).id


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (changed("scaffold.yaml", "kind: log", "kind: diary"), "scaffold.yaml: files.map.md.kind: "),
        (changed("scaffold.yaml", "turns: 10", "turns: 0"), "scaffold.yaml: roles.log.turns: "),
        (changed("scaffold.yaml", "turns:", "trns:"), "roles.log: unknown field 'trns'; did you mean 'turns'?"),
        (changed("scaffold.yaml", "[read,", "[reed,"), "scaffold.yaml: roles.log.operations: unknown 'reed'"),
        (changed("scaffold.yaml", "map.md", "../map.md"), "scaffold.yaml: files.../map.md: "),
        (changed("scaffold.yaml", "format: 1", "format: 99"), "format: 99 is newer than 1; upgrade"),
        (changed("scaffold.yaml", "format: 1", "Format: 2"), "format: 2 is newer than 1; upgrade"),
        (changed("scaffold.yaml", "format: 1", "format: '2'"), "format: Input should be less than or equal to 1"),
        (changed("scaffold.yaml", "format: 1\n", ""), "scaffold.yaml: format: "),
        (changed("scaffold.yaml", "files:", "files: [\n"), "scaffold.yaml, line "),
        (changed("scaffold.yaml", "roles:", "pins: [{file: x.md}]\nroles:"), "pins.0.file: 'x.md' is neither"),
        (changed("scaffold.yaml", "roles:", "window: 3\nroles:"), "plan.md: the prompt never shows {{ window }}"),
        ({"scaffold.yaml": "format: &a [1]\nabout: *a"}, "line 2: aliases"),
        ({"scaffold.yaml": "format: " + "[" * 5000}, "nested over 8 deep"),
        (changed("prompts/plan.md", "{{ task }}", "{{ score }}"), "prompts/plan.md, line 4: unknown variable 'score'"),
        (changed("prompts/plan.md", "{{ observation }}", "{{ observation"), "prompts/plan.md, line "),
        (changed("prompts/plan.md", "{{ task }}", "{{ task.__class__ }}"), "line 4: a prompt may hold only"),
        (changed("prompts/plan.md", "{{ task }}", "{{ task * 999999999999 }}"), "line 4: a prompt may hold only"),
        (V0 | {"hooks.py": "x = 1\ndef sync(:"}, "hooks.py, line 2: "),
        (V0 | {"hooks.py": "def guard(step): pass"}, "hooks.py: expected guard(action, step, state)"),
        (V0 | {"hooks.py": "def advise(step, state): pass"}, "never shows {{ advice }}"),
        (V0 | {"../escape.md": ""}, "../escape.md: a scaffold holds only"),
        (V0 | {"knowledge/big.md": "x" * 64_001}, "knowledge/big.md: longer than the limit"),
        ({name: text for name, text in V0.items() if name != "prompts/log.md"}, "roles.log: the role needs a prompt"),
    ],
)
def test_a_broken_scaffold_names_the_file_and_the_field(texts, message):
    with pytest.raises(ScaffoldError, match=re.escape(message)):
        Scaffold(texts)


def test_a_link_cannot_pull_in_a_file_from_outside(tmp_path):
    save_scaffold(V0, tmp_path / "mine")
    (tmp_path / "private.md").write_text("private")
    (tmp_path / "mine" / "knowledge").mkdir()
    (tmp_path / "mine" / "knowledge" / "a.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(ScaffoldError, match="leads out of the scaffold's folder"):
        load_scaffold(tmp_path / "mine")


PIECES = st.sampled_from(
    [*"{}[]:,-&*!|>'\"#%?\t\n ", "{{", "}}", "{%", "%}", "{#", " if ", "endif", "null", "2026-13-45", "!!set", "1e999"]
)


@seeded
@given(st.sampled_from(sorted(V0)), st.integers(0, 700), st.integers(0, 20), st.lists(PIECES | st.text(max_size=3)))
def test_any_damage_gives_a_scaffold_or_an_error_that_names_a_file(path, start, length, pieces):
    text = V0[path][:start] + "".join(pieces) + V0[path][start + length :]
    try:
        scaffold = Scaffold(V0 | {path: text})
    except ScaffoldError as error:
        assert str(error).startswith(("scaffold.yaml", "prompts/"))
    else:
        assert Scaffold(scaffold.texts).spec == scaffold.spec


def test_an_edit_of_the_settings_keeps_comments_and_layout():
    before = changed("scaffold.yaml", "files:", "# mine\nfiles:")
    text = edit_settings(before["scaffold.yaml"], lambda settings: settings["files"]["map.md"].update(kind="table"))
    lines = diff_texts(before, before | {"scaffold.yaml": text}).splitlines()[2:]
    assert [line for line in lines if line[0] in "+-"] == ["-    kind: log", "+    kind: table"]


def from_the_reference():
    blocks = dict(reversed(re.findall(r"```(yaml|python)\n(.*?)```", reference_text(), re.DOTALL)))
    return Scaffold(
        {
            "scaffold.yaml": blocks["yaml"],
            "hooks.py": blocks["python"],
            "prompts/log.md": "{{ observation }}",
            "prompts/plan.md": "{{ index }} {{ pins }} {{ window }} {{ advice }} {{ observation }}",
            "knowledge/rules.md": "Walls are hard.",
        }
    )


def test_the_examples_of_the_reference_work():
    shown = smoke_run(from_the_reference(), None, Sample("walk", [("At 1,2: a door", "east")] * 5))
    assert '<memory file="map.md">\n1,2: a door' in shown
    assert "Nothing has changed for a while" in shown
    assert "guard vetoes 'east'" in shown
    assert "step 4: found a key" in shown


def test_the_reference_gives_each_operation_as_it_is():
    for name, operation in OPERATIONS.items():
        schema = operation.parameters
        arguments = (each + "?" * (each not in schema.get("required", ())) for each in schema["properties"])
        assert f"{name}({', '.join(arguments)})" in reference_text()


def test_each_part_can_be_switched_off_alone():
    whole = from_the_reference()
    assert whole.parts == ("memory", "knowledge", "advice", "guards")
    for part in whole.parts:
        assert whole.without(part).parts == tuple(each for each in whole.parts if each != part)
    assert len({whole.id, *(whole.without(part).id for part in whole.parts)}) == 5


def test_switching_memory_off_leaves_the_plan_roles_other_settings():
    texts = V0 | {"scaffold.yaml": "format: 1\nroles: {plan: {operations: [read], line_tokens: 9, specialist: false}}"}
    plan = Scaffold(texts).without("memory").spec.roles["plan"]
    assert (plan.operations, plan.line_tokens, plan.specialist) == ((), 9, False)


@pytest.mark.parametrize("name", ["crafter", "nethack", "watch-short"])
def test_an_edit_of_the_settings_leaves_long_and_quoted_lines_alone(name):
    text = load_scaffold(name).texts["scaffold.yaml"]
    assert edit_settings(text, lambda settings: None) == text
