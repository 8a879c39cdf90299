"""A file that was written once and is then appended to must not cost more with each append."""

import pytest

from memknack.memory import Author, FileRule, Policy, Refused


def lines(count):
    return [f"line{number} " + "x" * 100 for number in range(count)]


def grow(space, count, **options):
    space.write("f.md", "# Title\n", **options)
    return [space.append("f.md", line) for line in lines(count)]


def kinds(space):
    return [file.kind for file in space.files()]


def test_it_becomes_a_log_with_the_same_text(notes):
    grow(notes, 1000)
    text = notes.read("f.md")
    assert kinds(notes) == ["log"] and text.split("\n") == ["# Title", *lines(1000)]
    assert sum(len(entry.text) for entry in notes.history("f.md")) < 2 * len(text)


def test_its_trust_and_history_go_on_under_a_new_name(notes, on_disk):
    grow(notes, 40, author=Author(origin="untrusted"))
    notes.rename("f.md", "g.md")
    assert [hit.origin for hit in notes.search("title")] == ["untrusted"]
    assert notes.history("g.md")[0].text == "# Title\n"
    notes.forget("g.md")
    assert not on_disk("title")


def test_the_change_of_kind_can_be_undone_and_redone(store, notes):
    *_, before, turning, after = grow(notes, 33)
    with pytest.raises(Refused, match="Undo the later change first"):
        notes.undo(turning.position)
    notes.undo(after.position)
    notes.rename("f.md", "g.md")
    undoing = notes.undo(turning.position)
    assert kinds(notes) == ["card"] and notes.read("g.md") == notes.snapshot(before.position)["f.md"][0].text
    store.verify()
    notes.undo(undoing.position)
    assert kinds(notes) == ["log"] and notes.read("g.md").split("\n") == ["# Title", *lines(32)]


def test_a_write_straight_after_that_undo_knows_the_cards_size(notes):
    grow(notes, 32)
    assert kinds(notes) == ["log"]
    notes.undo()
    notes.append("f.md", "again")
    [file] = notes.files()
    assert (file.entries, file.chars) == (1, len(notes.read("f.md")))


@pytest.mark.parametrize(
    ("policy", "ttl"),
    [
        (Policy({"f.md": FileRule("card")}), None),
        (Policy(undeclared=FileRule(max_chars=10_000)), None),
        (Policy(undeclared=FileRule(max_entries=1)), None),
        (None, 1000),
    ],
)
def test_a_declared_capped_or_expiring_card_stays_one(store, policy, ttl):
    grow(space := store.space("s", policy), 40, ttl=ttl)
    assert kinds(space) == ["card"]


def test_a_long_card_stays_one_through_a_few_appends(notes):
    notes.write("f.md", "prose " * 1000)
    notes.append("f.md", "postscript")
    assert kinds(notes) == ["card"]
