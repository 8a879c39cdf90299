"""The log, history, undo and expiry."""

import pytest

from memknack.memory import Author, FileRule, NotFound, Policy, Refused, Store


def test_reads_and_changes_are_logged_in_order(path):
    with Store(path) as store:
        space = store.space("s")
        space.append("f.md", "red fox")
        space.search("fox", author=Author(episode="e"))
        space.delete("f.md", text="fox")
        space.call("count", {"path": "f.md"}, Author())
    with Store(path) as store:
        space = store.space("s")
        assert [(e.position, e.operation, e.read, e.added, e.removed) for e in space.events()] == [
            (1, "append", (), (1,), ()),
            (2, "search", (1,), (), ()),
            (3, "delete", (), (), (1,)),
            (4, "count", (), (), ()),
        ]
        assert next(space.events()).arguments == {"path": "f.md", "text": "red fox"}
        assert [event.position for event in space.events("e")] == [2]
        assert [event.position for event in space.events(after=1, until=3)] == [2, 3]


def test_a_long_list_of_ids_comes_back_in_order(notes):
    for number in range(40):
        notes.insert("f.md", 0, str(number))
    notes.read("f.md")
    assert list(notes.events())[-1].read == tuple(range(40, 0, -1))


def test_history_keeps_each_value_through_a_rename(notes):
    for city in ("Rome", "Oslo", "Oslo", "Bern"):
        notes.upsert("facts.md", "city", city)
    notes.upsert("facts.md", "pet", "cat")
    notes.rename("facts.md", "me.md")
    versions = [(entry.text, entry.replaces, entry.removed) for entry in notes.history("me.md", "city")]
    assert versions == [("Rome", None, 2), ("Oslo", 1, 4), ("Bern", 2, None)]
    notes.delete("me.md")
    assert len(notes.history("me.md")) == 4
    with pytest.raises(NotFound):
        notes.history("never.md")


def test_an_earlier_change_can_be_undone_alone(notes):
    for text in "abc":
        notes.append("f.md", text)
    deletion = notes.delete("f.md", text="b")
    notes.append("f.md", "d")
    assert notes.undo(deletion.position).added == deletion.removed
    assert notes.read("f.md").split() == list("abcd")
    with pytest.raises(Refused, match="restored since"):
        notes.undo(deletion.position)


@pytest.mark.parametrize(
    ("change", "later", "message"),
    [
        (("upsert", "t.md", "k", "2"), ("upsert", "t.md", "k", "3"), "has changed since"),
        (("delete", "t.md", "k"), ("upsert", "t.md", "k", "3"), "written there since"),
        (("delete", "t.md", "k"), ("delete", "t.md"), "deleted since"),
        (("delete", "t.md"), ("append", "t.md", "x"), "exists again"),
        (("rename", "t.md", "u.md"), ("append", "t.md", "x"), "exists again"),
        (("rename", "t.md", "u.md"), ("rename", "u.md", "v.md"), "renamed or deleted since"),
        (("upsert", "t.md", "k", "1"), ("append", "f.md", "x"), "changed nothing"),
        (("delete", "t.md", "k"), ("forget", "t.md", "k"), "forgotten since"),
        (("delete", "t.md"), ("forget", "t.md"), "has been forgotten"),
    ],
)
def test_undo_never_overwrites_a_later_change(notes, change, later, message):
    notes.upsert("t.md", "k", "1")
    event = getattr(notes, change[0])(*change[1:])
    getattr(notes, later[0])(*later[1:])
    before = notes.snapshot(notes.position)
    with pytest.raises(Refused, match=message):
        notes.undo(event.position)
    assert notes.snapshot(notes.position) == before


def test_nothing_to_undo(notes):
    for position in (None, 0, 99):
        with pytest.raises(NotFound):
            notes.undo(position)


def test_an_entry_expires_with_a_record_and_can_be_brought_back(notes, clock):
    notes.append("f.md", "lasting")
    brief = notes.append("f.md", "brief", ttl=10).added
    clock.seconds += 9
    assert len(notes.entries("f.md")) == 2
    clock.seconds += 2
    assert notes.files()[0].entries == 1
    *_, expiry = notes.events()
    assert (expiry.operation, expiry.removed) == ("expire", brief)
    notes.undo(expiry.position)
    clock.seconds += 1000
    assert notes.read("f.md") == "lasting\nbrief"


def test_undo_walks_back_past_a_note_that_has_expired(notes, clock):
    notes.append("f.md", "first")
    notes.append("f.md", "second")
    notes.append("f.md", "brief", ttl=1)
    clock.seconds += 2
    notes.undo()
    assert notes.read("f.md") == "first"


def test_undo_brings_back_what_an_expired_value_replaced(notes, clock):
    notes.upsert("t.md", "k", "lasting")
    notes.upsert("t.md", "k", "brief", ttl=1)
    clock.seconds += 2
    notes.undo()
    assert notes.read("t.md") == "k: lasting"


def test_a_writer_can_renew_or_shorten_a_files_ttl_but_not_extend_it(store, clock):
    space = store.space("s", Policy({"t.md": FileRule("table", ttl=10)}))
    for key, ttl in (("short", 1), ("long", 100), ("renewed", None)):
        space.upsert("t.md", key, "x", ttl=ttl)
    clock.seconds += 6
    space.upsert("t.md", "renewed", "x")
    assert space.read("t.md") == "long: x\nrenewed: x"
    clock.seconds += 6
    assert space.read("t.md") == "renewed: x"


@pytest.mark.sqlite
def test_a_read_finishes_while_entries_keep_expiring(store, notes, clock):
    with store.transaction():
        for seconds in range(1, 5000):
            notes.append("f.md", "x", ttl=seconds)
    clock.tick = 1
    assert 4990 < len(notes.entries("f.md")) < 4999


def test_a_ttl_on_one_line_does_not_expire_a_whole_card(notes):
    notes.write("card.md", "lasting")
    with pytest.raises(Refused, match="expires as a whole"):
        notes.append("card.md", "brief", ttl=1)


@pytest.mark.parametrize("ttl", [0, -1, float("nan"), float("inf"), "soon"])
def test_a_bad_ttl(notes, ttl):
    with pytest.raises(Refused, match="ttl"):
        notes.append("f.md", "x", ttl=ttl)


def test_a_transaction_is_all_or_nothing_and_a_refusal_within_it_spoils_nothing(store, notes):
    with store.transaction():
        notes.append("f.md", "kept")
        with pytest.raises(Refused):
            notes.append("new.md", "")
    with pytest.raises(KeyboardInterrupt), store.transaction():
        notes.append("f.md", "lost")
        raise KeyboardInterrupt
    notes.append("f.md", "too")
    assert [(file.path, file.entries) for file in notes.files()] == [("f.md", 2)]
    assert [bool(event.error) for event in notes.events()] == [False, True, False]
