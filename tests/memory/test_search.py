import random
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack.memory import Store, search

NOTES = [
    "Port 8080 is taken by the staging server",
    "数据库的密码放在保险箱里",
    "東京タワーの近くで会議があります",
    "내일 서울에서 회의가 있습니다",
    "Zoë prefers crème brûlée at the café",
    "The loader is in src/memory/config_loader.py",
    "parseHttpResponse drops the trailer",
    "Die Straße ist gesperrt",
    "Встреча в Москве",
    "The release went well 🎉",
    "A > marks the way down",
    "Call the loader before the config is read from src",
]


def texts(hits):
    return [hit.text for hit in hits]


def filled(space, notes):
    """One file each, so that none has neighbours."""
    for number, text in enumerate(notes):
        space.append(f"{number}.md", text)
    return space


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.extras)])
def library(request):
    place = nullcontext(":memory:") if request.param == "sqlite" else request.getfixturevalue("postgres").store()
    with place as location, Store(location) as store:
        yield filled(store.space("library"), NOTES)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("Which ports are taken?", 0),
        ("８０８０", 0),  # noqa: RUF001
        ('port AND "NEAR(* -x', 0),
        ("保险箱", 1),
        ("密码在哪里", 1),
        ("箱", 1),
        ("タワー", 2),
        ("ﾀﾜｰ", 2),
        ("会議はどこですか", 2),
        ("서울 회의", 3),
        ("creme brulee", 4),
        ("CAFE\u0301", 4),
        ("zoe", 4),
        ("src/memory/config_loader.py", 5),
        ("config_loader", 5),
        ("configLoader", 5),
        ("parseHttpResponse", 6),
        ("parsehttpresponse", 6),
        ("http response", 6),
        ("parse_http_response", 6),
        ("STRASSE", 7),
        ("москве", 8),
        ("🎉", 9),
        (">", 10),
    ],
)
def test_the_right_note_comes_first(library, query, best):
    hits = library.search(query)
    assert (hits[0].text, hits[0].score) == (NOTES[best], 1)


@pytest.mark.parametrize("query", ["", "  ", "zebra", "\0", '"', "*", "\ud800"])
def test_nothing_matches(library, query):
    assert library.search(query) == []


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_is_a_query(library, query):
    scores = [hit.score for hit in library.search(query)]
    assert scores == sorted(scores, reverse=True) and all(0 < score <= 1 for score in scores)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])).filter(str.strip))
def test_any_note_is_found_by_its_own_text_until_it_is_deleted(library, text):
    space = library.store.space("own")
    space.write("note.md", text)
    assert texts(space.search(text)) == [text]
    space.delete("note.md")
    assert space.search(text) == []


def test_a_huge_query_is_cut_not_refused(library):
    assert library.search("staging " + "x y " * 400_000)[0].text == NOTES[0]


def test_rare_words_repeats_and_brevity_count(notes):
    filled(notes, ["cat sat", "cat ran", "cat hid", "owl sat", "fox fox den", "fox big den", "elk", "elk " + "z " * 50])
    assert notes.search("cat owl")[0].text == "owl sat"
    assert texts(notes.search("fox")) == ["fox fox den", "fox big den"]
    assert notes.search("elk")[0].text == "elk"


@pytest.mark.parametrize("language", ["C", "C++", "C#"])
def test_names_that_differ_only_by_a_sign(notes, language):
    filled(notes, ["written in C++", "written in C#", "written in C"])
    assert notes.search(language.lower())[0].text == f"written in {language}"


def test_the_newer_of_two_equals_comes_first(notes):
    filled(notes, ["lives in Rome", "lives in Oslo"])
    assert texts(notes.search("lives")) == ["lives in Oslo", "lives in Rome"]


def test_a_match_beside_a_good_match_is_boosted(notes):
    notes.append("chat.md", "where did you hide the spare key")
    notes.append("chat.md", "key in shed")
    notes.append("chat.md", "good night")
    notes.append("other.md", "key in sale")
    assert texts(notes.search("hide spare key"))[1:] == ["key in shed", "key in sale"]


def test_replaced_deleted_and_expired_values_are_never_hits(notes, clock):
    notes.upsert("facts.md", "city", "lives in Rome")
    notes.write("card.md", "visit Rome")
    notes.append("log.md", "left Rome")
    notes.append("log.md", "rain in Rome", ttl=5)
    assert len(notes.search("Rome")) == 4
    notes.upsert("facts.md", "city", "lives in Oslo")
    notes.replace("card.md", "Rome", "Bern")
    deletion = notes.delete("log.md", text="left Rome")
    clock.seconds += 6
    assert notes.search("Rome") == []
    assert [(hit.path, hit.key, hit.text) for hit in notes.search("city")] == [("facts.md", "city", "lives in Oslo")]
    notes.undo(deletion.position)
    assert texts(notes.search("Rome")) == ["left Rome"]


def test_another_space_changes_neither_hits_nor_scores(store, notes):
    before = filled(notes, ["red fox", "red hen", "old fox den"]).search("red den")
    filled(store.space("other"), ["den"] * 30).search("den")
    assert notes.search("red den") == before


def test_very_common_words(store, notes):
    with store.transaction():
        notes.append("small.md", "user likes tea")
        for number in range(3 * search.COMMON_FLOOR):
            notes.append("big.md", f"user event n{number}")
        notes.append("a.md", "zebra user")
        notes.append("b.md", "zebra crew")
    assert texts(notes.search("zebra user")) == ["zebra user", "zebra crew"]
    assert texts(notes.search("user event", 1)) == ["user event n1499"]
    assert len(notes.search("user", 1200)) == 1200
    assert texts(notes.search("user", path="small.md")) == ["user likes tea"]
    notes.delete("big.md")  # and the word is rare again
    assert "user likes tea" in texts(notes.search("zebra user"))


def test_a_word_that_was_very_common_only_in_a_rolled_back_transaction(store, notes):
    with pytest.raises(ZeroDivisionError), store.transaction():
        for _ in range(2 * search.COMMON_FLOOR):
            notes.append("big.md", "user")
        notes.search("user")
        raise ZeroDivisionError
    assert len(filled(notes, ["user", "zebra"]).search("zebra user")) == 2


def test_results_do_not_depend_on_when_the_index_caught_up(store):
    eager, lazy, chance = store.space("eager"), store.space("lazy"), random.Random(0)
    for _ in range(search.INDEX_BATCH + 100):
        key, text = f"k{chance.randrange(40)}", " ".join(chance.choices("ant bee cow doe elk".split(), k=3))  # noqa: SIM905
        for space in (eager, lazy):
            space.upsert("table.md", key, text)
        eager.search("ant")
    assert eager.search("ant cow", 50) == lazy.search("ant cow", 50) != []


@pytest.mark.sqlite
def test_a_search_does_no_more_work_after_many_reads(store, notes):
    def steps():
        notes.search("fox")
        assert notes.position  # writes the events that wait
        counted = []
        connection = store._database._cursor.connection
        connection.set_progress_handler(lambda: counted.append(1), 1)
        notes.search("fox")
        connection.set_progress_handler(None, 1)
        return len(counted)

    before = filled(notes, ["red fox"]) and steps()
    for _ in range(1000):
        notes.read("0.md")
    assert steps() < 2 * before
