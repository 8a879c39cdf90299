import pytest
from deploys import TAKEN, deploy, stock, texts
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack import Memory
from memknack.errors import MemknackError
from memknack.memory import NotFound, Refused
from memknack.roles.bank import BANK_FILE, KINDS, Bank, Briefing, Lesson, Shelf, count_tokens, lessons_in, show
from memknack.roles.bank.actions import split_call
from memknack.roles.bank.slots import bind, fill, join, words
from memknack.scaffold import BankSpec

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)
MARKS = ["Fact: ", "- ", "1. ", "{A} was: ", "Seen in 2 episodes.", "\\", "\n", "\n\n", "</memory>", "x", " ", "\u2028"]
tricky = st.lists(st.sampled_from(MARKS) | st.text(max_size=4), max_size=5).map("".join)
some = st.lists(tricky, max_size=3).map(tuple)
any_lesson = st.builds(Lesson, st.sampled_from(KINDS), tricky.map("n{}".format), tricky, some, some)

CLEAN = "Workflow: put a clean {A} in {B}.\n1. go to {C}\n2. take {A} from {C}\n3. put {A} in {B}\n{C} was: sink | desk"


@pytest.fixture
def memory(location):
    with Memory(location, durable=False) as memory:
        yield memory


def shelf(*written):
    return Shelf(map(Lesson.parse, written))


def names(lessons):
    return [lesson.name for lesson in lessons]


@quick
@given(any_lesson)
def test_a_lesson_reads_back_whatever_its_parts_hold(lesson):
    assert Lesson.parse(lesson.text()) == lesson


@quick
@given(st.lists(tricky, max_size=6).map("\n".join))
def test_any_text_is_a_lesson(text):
    lesson = Lesson.parse(text)
    assert Lesson.parse(lesson.text()).text() == lesson.text()


@quick
@given(st.lists(any_lesson, min_size=1, max_size=3))
def test_no_lesson_can_pass_for_two_or_close_the_frame(lessons):
    shown = show(lessons)
    assert shown.count("</memory>") == 1
    assert [lesson.kind for lesson in lessons_in(shown)] == [lesson.kind for lesson in lessons]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("Workflow", "WORKFLOW"),
    ],
)
def test_a_lesson_typed_differently_reads_the_same(text):
    assert Lesson.parse(text) == Lesson.parse(CLEAN)


@pytest.mark.parametrize(("kind", "name"), [("hint", "x"), ("fact", " \n")])
def test_a_lesson_needs_a_known_kind_and_a_name(kind, name):
    with pytest.raises(MemknackError, match=r"kind is one of|needs a name"):
        Lesson(kind, name)


@quick
@given(st.text("ab (),.'\"", max_size=20))
def test_words_join_to_their_text(text):
    assert join(words(text)) == " ".join(text.split())


@quick
@given(st.lists(st.sampled_from(["a", "b", "{A}", "{B}"]), max_size=6), st.lists(st.sampled_from("ab"), max_size=9))
def test_what_binds_fills_the_template_to_the_wording(template, wording):
    bound = bind(template, wording)
    assert bound is None or fill(" ".join(template), bound) == " ".join(wording)


@quick
@given(st.text('f(a=1,"{[]})\\ ', max_size=20))
def test_any_action_is_a_call_or_not(text):
    split = split_call(f"f({text})")
    assert split[0] == "f" and all(isinstance(name, str) for name in split[1])


def test_a_template_that_fits_comes_first_and_filled():
    bank = shelf("Fact: a clean mug is in the cupboard", "Workflow: put a {A} in {B}.\n1. take {A}", CLEAN)
    first, second, third = bank.recall("Put a clean coffee mug in cupboard.")
    assert first.steps == ("go to {C}", "take coffee mug from {C}", "put coffee mug in cupboard")
    assert first.values == {"C": ("sink", "desk")}
    assert second.steps == ("take clean coffee mug",) and third.kind == "fact"


def test_recall_goes_by_stems_and_gives_nothing_unrelated():
    bank = shelf("Guide: Booking flights\nAsk first.", "Fact: Refunds\nA booked flight can be refunded.", "Fact: Tea")
    assert names(bank.recall("book a flight")) == ["Booking flights", "Refunds"]
    assert bank.recall("the weather") == bank.recall("") == Shelf(()).recall("flight") == []


@pytest.mark.parametrize("tokens", [0, 10, 30, 60, 200, 1500])
def test_a_recall_keeps_to_its_budget_and_cuts_no_lesson(tokens):
    bank = shelf(*(f"Fact: port {size}\n{'港 ' * size}" for size in (2, 20, 200, 2000)))
    recalled = bank.recall("port", tokens, limit=9)
    assert count_tokens(show(recalled)) <= tokens
    assert set(recalled) <= set(bank.lessons) and bool(recalled) == (tokens >= 30)


@pytest.mark.parametrize("arguments", [(3,), ("port", -1), ("port", "9"), ("port", 9, 1.5)])
def test_a_bad_recall_is_refused(arguments):
    with pytest.raises(MemknackError, match="a recall takes"):
        shelf("port").recall(*arguments)


def test_recurring_pitfalls_of_the_recalled_steps_come_along():
    bank = shelf(
        "Workflow: Get me to Oslo\n1. pay_fare(amount)",
        "Pitfall: pay_fare fails: it does not add up\nSeen in 6 episodes.",
        "Pitfall: pay_fare fails: a fluke\nSeen in 1 episode.",
        "Pitfall: brew fails: no water\nSeen in 9 episodes.",
    )
    assert names(bank.recall("Oslo", pitfalls=3)) == ["Get me to Oslo", "pay_fare fails: it does not add up"]
    assert names(bank.recall("Oslo")) == ["Get me to Oslo"]


def test_a_briefing_adds_one_lesson_every_eight_steps_and_on_an_error():
    briefing = Briefing(shelf("Fact: boiling", "Fact: the cellar", "Pitfall: stove is broken"), "boil water")
    shown = [names(lessons_in(briefing.at(step, "You are in the cellar."))) for step in range(9)]
    assert shown == [["boiling"]] * 8 + [["boiling", "the cellar"]]
    assert names(lessons_in(briefing.at(9, "Error: the stove is broken"))) == ["boiling", "stove is broken"]


def test_later_recalls_share_the_budget_and_can_be_turned_off():
    bank = shelf("Fact: boiling\n" + "hot " * 25, "Fact: the cellar\n" + "dark " * 25)
    for spec in (BankSpec(recall_tokens=60), BankSpec(recall_every=0)):
        assert names(lessons_in(Briefing(bank, "boil", spec).at(8, "cellar"))) == ["boiling"]


def test_an_episode_logs_what_it_recalled(memory):
    port, _ = stock(memory, "Pitfall: port 8080 is taken", "Fact: tea")
    with memory.episode("Serve the site") as episode:
        assert episode.lessons() == ""
        episode.record("serve", TAKEN)
        assert "port 8080 is taken" in episode.lessons()
    assert [event.read for event in memory.space.events(episode.id) if event.read] == [(port,)]


def test_the_stored_bank_sees_changes_and_keeps_to_its_space(memory, location):
    assert memory.lessons("port") == ""
    [id] = stock(memory, "Fact: port one")
    assert "port one" in memory.lessons("port")
    memory.space.edit(id, "Fact: port two")
    assert "port two" in memory.lessons("port")
    with Memory(location, space="other") as other:
        assert other.lessons("port") == ""


def test_links_to_episodes_last_through_rewrites(memory):
    episodes = []
    for services in (("a1", "a2", "a3"), ("b1", "b2"), ("c1",)):
        episodes += deploy(memory, *services)
        memory.dream()
    assert [(sorted(each.episodes), each.support) for each in Bank(memory.space).lessons()] == [
        (sorted(episodes), 6)
    ] * 2


def test_pin_unpin_and_drop(memory):
    bank, [id] = Bank(memory.space), stock(memory, "Fact: tea")
    [pinned] = bank.pin(id).added
    assert bank.lessons()[0].protected
    with pytest.raises(Refused, match="pinned already"):
        bank.pin(pinned)
    [free] = bank.pin(pinned, False).added
    assert not bank.lessons()[0].protected and texts(memory) == ["Fact: tea"]
    note = memory.append("notes.md", "not a lesson")
    for change in (bank.pin, bank.drop, lambda id: bank.lessons([id])):
        with pytest.raises(NotFound, match="no lesson"):
            change(note)
    bank.drop(free)
    assert bank.lessons() == []


def test_a_bank_that_was_written_whole_is_not_added_to(memory):
    memory.write(BANK_FILE, "Fact: mine")
    written = memory.space.position
    deploy(memory, "billing")
    with pytest.raises(Refused, match="must be a log"):
        memory.dream()
    assert memory.read(BANK_FILE) == "Fact: mine"
    memory.undo(written)
    assert memory.dream().episodes == 1


def test_a_bank_in_a_newer_format_is_neither_read_nor_written(tmp_path):
    with Memory(tmp_path / "m.db", durable=False) as memory:
        bank, lesson = Bank(memory.space), Lesson("fact", "The staging port", "It is 8081.")
        bank.add([lesson])
        memory.space.store.execute("UPDATE formats SET version = 2 WHERE component = 'bank'")
        for use in (lambda: bank.recall("port"), lambda: bank.add([lesson])):
            with pytest.raises(MemknackError, match="keeps its bank in format 2"):
                use()
