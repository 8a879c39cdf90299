"""Names, sizes, and files that are no store of ours."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack import Memory
from memknack.memory import Policy, Refused, Store, StoreError, check_path

BAD_PATHS = ["", " ", "/etc/passwd", "../x", "a/../../x", "a/./b", "a//b", "a/", "..\\x", ".. /x", "a\nb", "a\0b"]


@pytest.mark.parametrize("bad", [*BAD_PATHS, "\x1b[2J", "\x9b2J", "\ud800", None])
def test_a_bad_path_is_refused_everywhere(notes, bad):
    notes.append("f.md", "x")
    for attempt in (
        lambda: notes.write(bad, "x"),
        lambda: notes.read(bad),
        lambda: notes.rename("f.md", bad),
        lambda: notes.history(bad),
        lambda: notes.forget(bad),
    ):
        with pytest.raises(Refused):
            attempt()
    assert [file.path for file in notes.files()] == ["f.md"]


@settings(max_examples=300, derandomize=True)
@given(st.text("./\\a é\u0301~"))
def test_an_accepted_path_stays_below_any_folder(text):
    try:
        path = check_path(text)
    except Refused:
        return
    assert Path("/top", path).resolve().parts == ("/", "top", *path.split("/"))


def test_spaces_are_apart_whatever_their_names(store, tmp_path):
    names = ["a", "A", "a ", "a/b", "../a", "/tmp/a", "%", "a' OR '1'='1", "空间", "1", "01"]
    for number, name in enumerate(names):
        store.space(name).append("f.md", f"shared {number}")
    store.space("%").forget(everything=True)
    for number, name in enumerate(names):
        expected = [] if name == "%" else [f"shared {number}"]
        assert [hit.text for hit in store.space(name).search("shared")] == expected
    assert store.spaces() == sorted(names)
    assert {file.name for file in tmp_path.rglob("*")} <= {"store", "notes.db", "notes.db-wal", "notes.db-shm"}


@pytest.mark.parametrize("number", [2**32 + 1, 2**80, -(2**32) + 1])
def test_no_id_or_position_reaches_another_space(store, number):
    spaces = [store.space(name) for name in "abc"]
    for space in spaces:
        space.append("f.md", space.name)
    middle = spaces[1]
    assert middle.lookup([number]) == {}
    assert {e.arguments["text"] for e in [*middle.events(after=number), *middle.events(until=number)]} == {"b"}
    assert [entry.text for entries in middle.snapshot(number).values() for entry in entries] in ([], ["b"])
    for attempt in (
        lambda: middle.edit(number, "x"),
        lambda: middle.undo(number),
        lambda: middle.approve(number),
        lambda: middle.event(number),
        lambda: middle.forget(ids=[number]),
        lambda: middle.append("f.md", "x", sources=[number]),
    ):
        with pytest.raises(Refused):
            attempt()
    assert [space.read("f.md") for space in spaces] == list("abc")


@pytest.mark.parametrize("name", ["", "a\nb", "x" * 256, "\ud800", 5])
def test_a_bad_space_name(store, name):
    with pytest.raises(Refused, match="space's name"):
        store.space(name)


def test_composed_and_decomposed_names_are_one(notes):
    notes.upsert("cafe\u0301.md", "zoe\u0308", "x")
    assert notes.read("caf\xe9.md", "zo\xeb") == "x"


@pytest.mark.parametrize(("argument", "limit"), [("path", 255), ("key", 1_000), ("text", 1_000_000)])
def test_the_documented_limits(notes, argument, limit):
    given = {"path": "t.md", "key": "k", "text": "x"}
    notes.upsert(**given | {argument: "é" * limit})
    with pytest.raises(Refused, match=f"{argument} has {limit + 1:,} characters; the limit is {limit:,}"):
        notes.upsert(**given | {argument: "é" * (limit + 1)})
    assert len(str(list(notes.events())[-1].arguments)) < 1000


def test_the_limits_on_a_growing_card_and_on_sources(notes):
    notes.write("card.md", "x" * 1_000_000)
    with pytest.raises(Refused, match="the limit is 1,000,000"):
        notes.append("card.md", "y")
    with pytest.raises(Refused, match="the limit is 10,000"):
        notes.append("f.md", "y", sources=[1] * 10_001)
    with pytest.raises(Refused, match="sources"):
        notes.append("f.md", "y", sources=1)


@pytest.mark.parametrize(("text", "cause"), [("a\0b", "NUL"), ("\ud800", "surrogate"), (b"x", "not bytes")])
def test_what_is_not_text(notes, text, cause):
    with pytest.raises(Refused, match=cause):
        notes.write("f.md", text)


@pytest.mark.sqlite
def test_a_newer_format_is_refused_and_left_alone(path):
    with Store(path) as store:
        store.execute("UPDATE formats SET version = 2")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"format 2; this memknack reads 1\. It was written by a newer memknack"):
        Store(path)
    assert path.read_bytes() == before


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my shopping list\n" * 20)
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.execute("CREATE TABLE users (name)")
    for name, message in (("notes.txt", "not a database"), ("app.db", "another program's")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=message):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for unfit, message in ((tmp_path, "is a folder"), (tmp_path / "notes.txt" / "x.db", "cannot be opened")):
        with pytest.raises(StoreError, match=message):
            Store(unfit)


@pytest.mark.sqlite
def test_a_store_is_private_and_one_file_when_closed(path):
    with Memory(path) as memory:
        memory.append("f.md", "x")
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(StoreError, match="is closed"):
        memory.read("f.md")


@pytest.mark.sqlite
def test_a_scaffold_and_a_policy_do_not_mix(path):
    with pytest.raises(Refused, match="not both"):
        Memory(path, scaffold="v0", policy=Policy())


@pytest.mark.sqlite
def test_the_store_needs_the_standard_library_alone(path):
    code = """
import sys
before = set(sys.modules)
from memknack import Memory
memory = Memory(sys.argv[1])
memory.append("f.md", "red fox")
memory.search("fox")
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "{'memknack'}\n"
