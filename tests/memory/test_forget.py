from contextlib import suppress

import pytest

from memknack.memory import Author, FileRule, NotFound, Policy, Refused, Store, StoreError, database

SECRET = "Quentin Zolberg owes xyloquartz"
WORDS = ["quentin", "zolberg", "xyloquartz"]


@pytest.fixture
def gone(on_disk):
    return lambda: not any(map(on_disk, WORDS))


def pad(space, count=300):
    """Enough to split pages, which leaves stale copies of rows, and to merge the index's segments."""
    for number in range(count):
        space.append("other.md", f"filler number{number} " * 5)
        if number % 20 == 0:
            space.search("filler")


@pytest.mark.parametrize("target", [{"path": "t.md"}, {"path": "t.md", "key": "k"}, {"ids": [1]}, {"everything": True}])
def test_the_text_is_in_no_byte_of_the_files(store, notes, gone, target):
    notes.upsert("t.md", "k", SECRET * 200)  # long enough for overflow pages
    pad(notes)
    assert notes.search("Zolberg xyloquartz") and notes.read("t.md")
    notes.replace("t.md", SECRET * 200, SECRET * 200 + "!")
    notes.apply("append", {"path": "t.md", "text": SECRET}, Author())  # refused, and logged
    pad(notes)
    assert not gone()
    notes.forget(**target)
    assert gone()  # with the store still open
    store.verify()
    assert notes.search(SECRET) == [] and notes.position and gone()
    assert all(entry.erased and not entry.text for entry in notes.lookup([1, 302]).values())
    assert len(notes.search("number7")) == (0 if "everything" in target else 2)


def test_names_go_too_and_checking_does_not_put_them_back(notes, gone):
    notes.append("quentin.md", "x")
    notes.rename("quentin.md", "zolberg.md")
    notes.upsert("t.md", "xyloquartz", "y")
    notes.apply("read", {"path": "nope.md"}, Author())  # its error lists the files
    notes.forget("zolberg.md")
    notes.forget("t.md", "xyloquartz")
    for arguments in (["zolberg.md"], ["t.md", "xyloquartz"]):
        with pytest.raises(NotFound):
            notes.read(*arguments)
    assert notes.position and gone()


def test_history_snapshots_and_undo_cannot_bring_it_back(notes, gone):
    notes.upsert("t.md", "k", SECRET)
    notes.upsert("t.md", "k", "settled")
    notes.upsert("t.md", "other", "kept")
    deletion = notes.delete("t.md", "k")
    assert [entry.text for entry in notes.forget("t.md", "k").entries] == [SECRET, "settled"]
    assert [entry.text for entry in notes.history("t.md")] == ["kept"]
    assert notes.snapshot(1) == {"t.md": []}
    for position in (None, deletion.position, notes.position):
        with pytest.raises(Refused):
            notes.undo(position)
    assert gone()


def test_what_derives_from_it_goes_and_copies_are_reported(notes):
    [source] = notes.append("f.md", SECRET).added
    [summary] = notes.append("g.md", "Q. Z. is in debt", sources=[source]).added
    [second] = notes.append("g.md", "do not lend", sources=[summary]).added
    [copy] = notes.append("h.md", SECRET).added
    erasure = notes.forget(ids=[source])
    assert (erasure.derived, erasure.copies) == ((summary, second), (copy,))
    assert (notes.read("g.md"), notes.read("h.md")) == ("", SECRET)


def test_a_dry_run_changes_nothing(notes):
    notes.append("f.md", SECRET)
    preview = notes.forget("f.md", dry_run=True)
    assert notes.position == 1
    assert notes.forget("f.md") == preview


def test_a_file_that_once_had_the_name_is_spared(notes):
    notes.write("draft.md", "finished")
    notes.rename("draft.md", "final.md")
    with pytest.raises(Refused, match=r"renamed to final\.md"):
        notes.forget("draft.md")
    notes.write("draft.md", SECRET)
    notes.forget("draft.md")
    assert notes.read("final.md") == "finished"


def test_waiting_changes_dropped_notes_and_duplicates(store, gone):
    space = store.space("s", Policy({"f.md": FileRule(max_entries=1, unique=True)}, approval={"untrusted"}))
    for text in (SECRET, SECRET, "next"):
        space.append("f.md", text)
    with suppress(Refused):
        space.append("f.md", SECRET + " again", author=Author(origin="untrusted"))
    space.forget("f.md")
    assert gone() and space.pending() == [] and space.read("f.md") == ""


def test_other_spaces_stay_whole(store, notes):
    other = store.space("other")
    for space in (notes, other):
        space.append("f.md", "red fox")
        space.search("fox")
    notes.forget(everything=True)
    assert notes.files() == [] and [hit.text for hit in other.search("fox")] == ["red fox"]


def test_a_search_that_another_connection_has_yet_to_log(path, notes, gone):
    notes.append("f.md", SECRET)
    with Store(path) as other:
        other.space("notes").search("Zolberg")
        other.space("notes").search("Zolberg")
        notes.forget("f.md")
    assert gone()


def test_a_reader_in_the_way_is_reported_and_the_next_open_finishes(path, notes, gone, monkeypatch):
    monkeypatch.setattr(database, "SCRUB_TIMEOUT", 0.05)
    notes.append("f.md", SECRET)
    with Store(path) as reader, reader._database.transaction(write=False):
        reader.execute("SELECT * FROM spaces")
        with pytest.raises(StoreError, match="its bytes may remain"):
            notes.forget("f.md")
    assert notes.files() == [] and not gone()
    with Store(path):
        assert gone()


@pytest.mark.parametrize(
    "target", [{}, {"key": "k"}, {"path": "f.md", "everything": True}, {"path": "nope.md"}, {"ids": [1, 99]}]
)
def test_an_unclear_target_erases_nothing(notes, target):
    notes.append("f.md", "kept")
    with pytest.raises(Refused):
        notes.forget(**target)
    assert notes.read("f.md") == "kept"


def test_an_id_given_as_text_is_not_read_as_its_digits(notes):
    for number in range(12):
        notes.append("f.md", f"note {number}")
    with pytest.raises(Refused, match="ids is a list of entry ids, not str"):
        notes.forget(ids="12")
    assert len(notes.entries("f.md")) == 12
