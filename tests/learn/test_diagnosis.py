import pytest

from memknack import MemknackError, Memory
from memknack.learn.review import views
from memknack.scaffold import Scaffold, load_scaffold

ROOMS = [f"Room {number}" for number in range(8)]


def steps_of(evidence, kind):
    (finding,) = evidence.diagnosis.of_kind(kind)
    return [(span.first, span.last) for span in finding.where]


def test_a_plain_walk_has_no_fault(played):
    assert {finding.kind for finding in played(ROOMS).diagnosis.findings} == {"unused", "tokens"}


def test_stuck_steps(played):
    evidence = played(["a", "b", "c", "c", "c", "c", "d", "e"])
    assert steps_of(evidence, "stuck") == [(2, 4)]
    assert evidence.diagnosis.measures.stuck == 3 / 8


def test_oscillation_but_not_backing_out_of_a_dead_end(played):
    assert steps_of(played([*"xababab", "y"]), "oscillating") == [(3, 5)]
    assert not played([*"abcdcba"]).diagnosis.of_kind("oscillating")


def test_repeated_and_unread_notes_and_growth(played):
    evidence = played(ROOMS, log=lambda seen: 'append("map.md", "ten chars.")' if seen >= "Room 4" else "")
    measures = evidence.diagnosis.measures
    assert steps_of(evidence, "repeated_writes") == [(5, 7)]
    assert steps_of(evidence, "never_read") == [(4, 7)]
    assert (measures.repeated_writes, measures.never_read, measures.growth_chars_per_step) == (0.75, 1, 5)


def test_empty_searches_and_writes_per_search(played):
    queries = {"Room 2": 'search("room")', "Room 5": 'search("pelican")'}
    evidence = played(ROOMS, log=lambda seen: f'append("map.md", "in {seen}")', plan=queries.get)
    assert steps_of(evidence, "empty_searches") == [(5, 5)]
    assert (evidence.diagnosis.measures.empty_searches, evidence.diagnosis.measures.writes_per_search) == (0.5, 4)


def test_input_tokens_are_those_of_the_recorded_calls(played):
    evidence = played(ROOMS)
    with evidence.traces.open("script-0") as episode:
        tokens = sum(decision.reply.usage.input_tokens for decision in episode.decisions())
    assert evidence.diagnosis.measures.input_tokens_per_step == tokens / 8 > 0


def test_views_show_any_part_within_a_page(played):
    evidence = played([f"Room {n}. {'Dust. ' * 50}" for n in range(300)], lambda seen: f'write("at.md", "{seen[:9]}")')
    assert "Steps that match: 1. Some of them:\nscript-0 step 271: " in views.search_traces(
        evidence.traces, "ROOM 271."
    )
    with evidence.traces.open("script-0") as episode:
        page = views.show_steps(episode, 100, 299)
        assert len(page) < views.PAGE_CHARS + 100 and "go on from step 1" in page
        page = views.show_outline(episode, 100, 299)
        assert len(page) < views.PAGE_CHARS + 100 and "\n250. Room 250. Dust." in page and "go on from step 2" in page
        assert "Room 150." in views.show_memory(episode, 150)
        assert "=== reply ===\nwrite(" in views.show_decisions(episode, 150)
        with pytest.raises(MemknackError, match="from 0 to 300"):
            views.show_memory(episode, 301)


def test_forgotten_steps_are_neither_stuck_nor_repeated(played, tmp_path):
    evidence = played([f"The room is number {n}." for n in range(12)], lambda seen: f'append("map.md", "{seen}")')
    with Memory(tmp_path / "script-0.db") as memory:
        memory.forget("map.md")
    assert {finding.kind for finding in evidence.diagnosis.findings} == {"unused", "tokens"}


def test_growth_counts_the_whole_of_an_edited_note(played):
    edits = {"Room 0": f'append("map.md", "a{"-" * 79}")', "Room 1": 'replace("map.md", "a", "b")'}
    texts = load_scaffold("v0").texts
    scaffold = Scaffold(texts | {"scaffold.yaml": texts["scaffold.yaml"].replace("create]", "replace]")})
    assert played(ROOMS, log=edits.get, scaffold=scaffold).diagnosis.measures.growth_chars_per_step == 10


def test_a_page_of_steps_shortens_what_repeats(played):
    pack = "Pack: " + "rope, " * 20
    notes = "\n".join(f'append("map.md", "note {number}")' for number in range(9))
    with played([f"{room}\n{pack}" for room in ROOMS], lambda seen: notes).traces.open("script-0") as episode:
        page = views.show_steps(episode, 1, 3)
    assert page.count(pack) == 1 and page.count("[as before]") == 2 and "Room 3" in page
    assert page.count("note 4") == page.count("[and 4 more such operations]") == 3 and "note 5" not in page
