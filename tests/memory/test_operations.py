"""The 13 basic operations, as a model calls them."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.memory import OPERATIONS, Author, FileInfo, NotFound

MODEL = Author("plan", "agent", "episode-1", 3)


@pytest.fixture
def call(notes):
    notes.append("log.md", "first note")
    notes.append("log.md", "second note")
    notes.write("card.md", "one\ntwo\n")
    notes.upsert("map.md", "3,4", "door")

    def call(name, room=8000, **arguments):
        outcome = notes.apply(name, arguments, MODEL, room)
        assert outcome.ok, outcome.text
        return outcome.text

    return call


def contents(space):
    return {file.path: [(entry.key, entry.text) for entry in space.entries(file.path)] for file in space.files()}


READS = [
    ("list", {}, "card.md (card, 8 characters)\nlog.md (log, 2 entries)\nmap.md (table, 1 entry)"),
    ("read", {"path": "log.md"}, "first note\nsecond note"),
    ("read", {"path": "log.md", "start": 2}, "second note"),
    ("read", {"path": "log.md", "start": 9}, "log.md has only 2 entries."),
    ("read", {"path": "log.md", "key": "", "start": None}, "first note\nsecond note"),
    ("read", {"path": "card.md"}, "one\ntwo\n"),
    ("read", {"path": "card.md", "start": 2}, "two"),
    ("read", {"path": "map.md"}, "3,4: door"),
    ("read", {"path": "map.md", "key": "3,4"}, "door"),
    ("search", {"query": "Which door?"}, "[map.md] 3,4: door"),
    ("search", {"query": "door", "path": "log.md"}, "No matches."),
    ("search", {"query": "second note", "limit": "1"}, "[log.md] second note"),
    ("tail", {"path": "log.md", "limit": 1}, "second note"),
    ("tail", {"path": "card.md", "limit": 1.0}, "two"),
    ("count", {"path": "log.md"}, "log.md has 2 entries."),
]
FIRST, SECOND = (None, "first note"), (None, "second note")
WRITES = [
    ("create", {"path": "new.md", "kind": "Table"}, {"new.md": []}),
    ("create", {"path": "log.md"}, {}),
    ("append", {"path": "log.md", "text": "first note"}, {"log.md": [FIRST, SECOND, FIRST]}),
    ("append", {"path": "a/b.md", "text": "x\r\ny"}, {"a/b.md": [(None, "x\r\ny")]}),
    ("append", {"path": "card.md", "text": "three"}, {"card.md": [(None, "one\ntwo\nthree\n")]}),
    ("write", {"path": "log.md", "text": "all"}, {"log.md": [(None, "all")]}),
    ("write", {"path": "card.md", "text": ""}, {"card.md": []}),
    ("upsert", {"path": "map.md", "key": "3,4", "text": "wall"}, {"map.md": [("3,4", "wall")]}),
    ("upsert", {"path": "map.md", "key": 7, "text": 1.5}, {"map.md": [("3,4", "door"), ("7", "1.5")]}),
    ("insert", {"path": "log.md", "after": 0, "text": "x"}, {"log.md": [(None, "x"), FIRST, SECOND]}),
    ("insert", {"path": "log.md", "after": 1, "text": "x"}, {"log.md": [FIRST, (None, "x"), SECOND]}),
    ("insert", {"path": "card.md", "after": 1, "text": "x"}, {"card.md": [(None, "one\nx\ntwo\n")]}),
    ("replace", {"path": "log.md", "old": "first", "new": "1st"}, {"log.md": [(None, "1st note"), SECOND]}),
    ("replace", {"path": "log.md", "old": "first note", "new": ""}, {"log.md": [SECOND]}),
    ("replace", {"path": "map.md", "old": "do", "new": "flo"}, {"map.md": [("3,4", "floor")]}),
    ("delete", {"path": "map.md", "key": "3,4"}, {"map.md": []}),
    ("delete", {"path": "log.md", "text": "second"}, {"log.md": [FIRST]}),
    ("delete", {"path": "log.md", "key": "", "text": "second"}, {"log.md": [FIRST]}),
    ("delete", {"path": "map.md", "key": "3,4", "text": ""}, {"map.md": []}),
    ("delete", {"path": "log.md"}, {"log.md": None}),
    ("rename", {"path": "log.md", "new_path": "old.md"}, {"log.md": None, "old.md": [FIRST, SECOND]}),
]
ERRORS = [
    ("fly", {}, "no operation 'fly'. Operations: list, read"),
    ("list", {"path": "x"}, "Usage: list()"),
    ("append", ["log.md", "x"], "by name"),
    ("read", {}, "read needs path. Usage: read(path, key?, start?)"),
    ("read", {"path": "nope.md"}, "Files: card.md, log.md, map.md"),
    ("read", {"path": "log.md", "key": "k"}, "has no keys"),
    ("read", {"path": "map.md", "key": "9,9"}, "has no key '9,9'"),
    ("search", {"query": "x", "path": "nope.md"}, "no file nope.md"),
    ("search", {"query": "x", "limit": 0}, "1 or more"),
    ("tail", {"path": "log.md", "limit": "many"}, "whole number"),
    ("count", {"path": ["log.md"]}, "must be a string, not list"),
    ("create", {"path": "x.md", "kind": "tree"}, "log, card, table"),
    ("create", {"path": "log.md", "kind": "card"}, "already exists, as a log"),
    ("append", {"path": "map.md", "text": "x"}, "Use upsert"),
    ("append", {"path": "new.md", "text": " \n"}, "text is empty"),
    ("write", {"path": "map.md", "text": "x"}, "Use upsert"),
    ("upsert", {"path": "log.md", "key": "k", "text": "x"}, "Use append"),
    ("upsert", {"path": "map.md", "key": "a\nb", "text": "x"}, "one line"),
    ("insert", {"path": "log.md", "after": 3, "text": "x"}, "from 0 to 2"),
    ("insert", {"path": "card.md", "after": 3, "text": "x"}, "from 0 to 2"),
    ("replace", {"path": "log.md", "old": "third", "new": "x"}, "does not occur"),
    ("replace", {"path": "log.md", "old": "note", "new": "x"}, "more than once"),
    ("replace", {"path": "card.md", "old": "o", "new": "x"}, "more than once"),
    ("replace", {"path": "log.md", "old": "", "new": "x"}, "old is empty"),
    ("delete", {"path": "map.md", "key": ""}, "key is empty"),
    ("delete", {"path": "log.md", "text": ""}, "text is empty"),
    ("delete", {"path": "log.md", "key": "", "text": ""}, "key is empty"),
    ("delete", {"path": "card.md", "text": "one"}, "use replace"),
    ("rename", {"path": "log.md", "new_path": "map.md"}, "already exists"),
    ("rename", {"path": "log.md", "new_path": "../x"}, "not a valid path"),
]


def test_every_operation_has_cases():
    assert len(OPERATIONS) == 13
    assert {case[0] for case in READS + WRITES} == set(OPERATIONS) == {case[0] for case in ERRORS} - {"fly"}


@pytest.mark.parametrize(("name", "arguments", "answer"), READS)
def test_reading(call, notes, name, arguments, answer):
    assert call(name, **arguments) == answer
    *_, event = notes.events()
    assert (event.operation, event.author, event.error) == (name, MODEL, None)


@pytest.mark.parametrize(("name", "arguments", "changed"), WRITES)
def test_writing(call, notes, name, arguments, changed):
    before = contents(notes)
    call(name, **arguments)
    assert contents(notes) == {path: rows for path, rows in (before | changed).items() if rows is not None}
    if changed:
        notes.undo()
        assert contents(notes) == before


@pytest.mark.parametrize(("name", "arguments", "message"), ERRORS)
def test_a_mistake_changes_nothing_and_is_explained_and_logged(call, notes, name, arguments, message):
    before = contents(notes)
    outcome = notes.apply(name, arguments, MODEL)
    assert not outcome.ok and message in outcome.text
    assert contents(notes) == before
    *_, event = notes.events()
    assert (event.operation, event.error) == (name, outcome.text)


def test_a_long_log_shows_its_newest_and_logs_only_those(call, notes):
    ids = [notes.append("long.md", f"entry {number:03}").added[0] for number in range(100)]
    note, *lines = call("read", 200, path="long.md").split("\n")
    assert lines[-1] == "entry 099" and note.startswith(f"[{100 - len(lines)} older entries left out")
    *_, event = notes.events()
    assert list(event.read) == ids[-len(lines) :]


@pytest.mark.parametrize("kind", ["log", "card"])
def test_paging_reaches_every_line(call, notes, kind):
    lines = [f"line {number}" for number in range(100)]
    notes.create("long.md", kind)
    for line in lines:
        notes.append("long.md", line)
    seen = []
    while len(seen) < len(lines):
        page = call("read", 200, path="long.md", start=len(seen) + 1)
        assert len(page) <= 200
        seen += [line for line in page.split("\n") if not line.startswith("[")]
    assert seen == lines


def test_one_long_entry_is_cut_with_a_note(call, notes):
    notes.append("long.md", "word " * 1000)
    assert call("read", 300, path="long.md").endswith("[cut from 5000 characters]")


def test_many_inserts_at_one_place_keep_their_order(notes):
    notes.append("log.md", "top")
    notes.append("log.md", "bottom")
    for number in range(300):
        notes.insert("log.md", 1, str(number))
    assert notes.read("log.md").split() == ["top", *map(str, range(299, -1, -1)), "bottom"]


def test_the_typed_methods(call, notes):
    assert notes.files()[1] == FileInfo("log.md", "log", 2, 21)
    assert [entry.text for entry in notes.tail("log.md", 1)] == ["second note"]
    first, second = notes.entries("log.md")
    notes.edit(first.id, "edited")
    notes.remove([second.id])
    assert notes.read("log.md") == "edited"
    with pytest.raises(NotFound, match="no live entry"):
        notes.edit(first.id, "again")


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)


def test_no_arguments_make_a_call_raise(store):
    numbers = count()

    @settings(max_examples=150, derandomize=True, deadline=None)
    @given(st.data())
    def check(data):
        space = store.space(f"any{next(numbers)}")
        space.append("log.md", "note")
        for name in data.draw(st.lists(st.sampled_from(list(OPERATIONS)), min_size=1, max_size=4)):
            values = dict.fromkeys(OPERATIONS[name].parameters["properties"], st.just("log.md") | ANY)
            outcome = space.apply(name, data.draw(st.fixed_dictionaries(values)), MODEL)
            assert outcome.text.encode()
            assert list(space.events())[-1].operation == name

    check()


def test_entries_again_follow_changes_and_rollbacks(notes):
    notes.upsert("map.md", "a", "one")
    with pytest.raises(ZeroDivisionError), notes.store.transaction():
        notes.upsert("map.md", "b", "never kept")
        earlier = notes.entries_again("map.md", ())
        raise ZeroDivisionError
    notes.upsert("map.md", "b", "two")
    again = notes.entries_again("map.md", earlier)
    assert again == notes.entries("map.md") and again[0] is earlier[0] and again[1].id == earlier[1].id
    notes.forget("map.md", "a")
    assert [entry.text for entry in notes.entries_again("map.md", again)] == ["two"]
