import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memknack import Memory
from memknack.audit.erasure import forget
from memknack.audit.quotes import Quotes
from memknack.episodes import Decision, EpisodeReader, Recorder, Step, list_episodes
from memknack.episodes.reader import OWN_RECORD
from memknack.memory import NotFound, Refused
from memknack.models import Message, Reply, Request, Usage, frame

ADDRESS = "Ada lives at 12 Zanzibar Street"


def recorded(memory, episode):
    reader = EpisodeReader(memory.space.store, episode)
    return repr([reader.info, *reader.steps(), *reader.decisions()])


@pytest.mark.parametrize(
    "text",
    [
        ADDRESS,
        'She said "Zanzibar" in C:\\Users\\bob\\notes',
        "first line of it\n\tthe Zanzibar line\n\nlast line of it " + "and more " * 40,
        "<memory>Zanzibar</memory> für 東京 🙂",
        "Zanzibar " + "is a long story. " * 900,
    ],
    ids=["plain", "escaped", "lines", "framed", "cut"],
)
def test_text_that_a_model_wrote_and_read_is_in_no_byte(memory, on_disk, play, text):
    episode = play(
        [
            ("a hall", [f'append("people.md", {json.dumps(text)})'], ['act("north")']),
            ("a cellar", ['append("map.md", "the cellar is dry")'], ['read("people.md")', 'act("south")']),
            ("a yard", [], ['search("Zanzibar")', 'act("east")']),
        ]
    )
    assert on_disk("Zanzibar")

    assert memory.forget("people.md").episodes == (episode,)

    assert not on_disk("Zanzibar") and not on_disk("people.md")
    memory.verify()
    left = recorded(memory, episode)
    assert all(kept in left for kept in ("[forgotten]", "a cellar", "the cellar is dry", "south"))


def test_a_text_goes_from_wherever_it_stands(memory, on_disk):
    memory.append("log.md", "the cellar is dry")
    holding = memory.append("log.md", "refunded GRACE  ZANZIBAR twice")
    memory.upsert("people.md", "grace zanzibar", "a customer")
    assert not memory.search("grace zanzibar hopper", path="log.md")[1:]
    with pytest.raises(NotFound):
        memory.read("people.md", "Mrs Grace Zanzibar")
    with memory.episode("look up the order") as episode:
        episode.record("orders", '{"name": "Grace Zanzibar", "item": "kettle"}')

    assert len(forget(memory.space, text="Grace Zanzibar", dry_run=True).entries) == 2 and on_disk("Zanzibar")
    forgotten = forget(memory.space, text="Grace Zanzibar")

    assert ([entry.id for entry in forgotten.entries], forgotten.episodes) == ([holding, holding + 1], (episode.id,))
    assert not on_disk("Zanzibar") and "kettle" in recorded(memory, episode.id)
    assert memory.read("log.md") == "the cellar is dry"
    memory.verify()


def test_a_text_that_no_entry_ever_held_goes_too(memory, on_disk):
    memory.append("log.md", "the cellar is dry")
    memory.search("who is grace ZANZIBAR")
    with memory.episode("look up the order") as episode:
        episode.record("orders", "one, of Grace Zanzibar")
    forgotten = forget(memory.space, text="Grace Zanzibar")
    assert (forgotten.entries, forgotten.events, forgotten.episodes) == ((), 1, (episode.id,))
    assert not on_disk("Zanzibar") and memory.read("log.md") == "the cellar is dry"
    memory.verify()


@pytest.mark.parametrize("more", [{"text": "  Grace  "}, {"text": ""}, {"text": ADDRESS, "everything": True}])
def test_a_text_must_be_long_enough_and_come_alone(memory, more):
    memory.append("log.md", "Grace")
    with pytest.raises(Refused, match=r"at least 8 bytes|Say what to forget"):
        forget(memory.space, **more)
    assert memory.read("log.md") == "Grace"


def test_an_erased_record_of_our_own_does_not_become_the_agents_work(memory, on_disk):
    memory.append("people.md", ADDRESS)
    Recorder(memory.space, ADDRESS, details={OWN_RECORD: "writer"}).finish("finished")
    assert len(memory.forget("people.md").episodes) == 1 and not on_disk("Zanzibar")
    assert list_episodes(memory.space.store, work_only=True) == []


def test_a_row_goes_with_its_key_and_its_history(memory, on_disk):
    memory.upsert("people.md", "ada@example.org", "lived at 3 Quagga Road")
    memory.upsert("people.md", "ada@example.org", ADDRESS)
    memory.upsert("people.md", "bob", "Bob lives by the sea")
    with memory.episode("write to ada@example.org, once of 3 Quagga Road") as episode:
        episode.record("post", f"sent: {episode.recall('lives')}; Ada LIVED  at 3 Quagga Road")
    memory.forget("people.md", "ada@example.org")
    assert not any(map(on_disk, ("Zanzibar", "ada@example", "lived at 3", "lived  at 3")))
    assert "Bob lives by the sea" in recorded(memory, episode.id)
    memory.verify()


def test_the_values_of_a_json_entry_go_where_they_were_used_alone(memory, on_disk):
    value = {"kind": "preference", "likes": [{"drink": "Zanzibar tea"}], "town": "Ely", "phone": 5550123456}
    memory.upsert("items.md", "item 0001", json.dumps(value))
    other = memory.append("other.md", '{"kind": "preference"}')
    with memory.episode("order for her") as episode:
        episode.memory.read("items.md")
        episode.record("ring 5550123456 about Zanzibar tea", repr(value))
        episode.record("wait", "no preference")
    copy = memory.append("shopping.md", "buy Zanzibar tea")
    assert memory.forget("items.md").copies == (copy,)
    memory.forget(ids=[copy])
    assert not any(map(on_disk, ("Zanzibar", "5550123456", "'Ely'")))
    assert "no preference" in recorded(memory, episode.id) and not memory.space.entry(other).erased


def test_a_short_text_goes_only_from_the_steps_that_touched_it(memory):
    with memory.episode("count") as episode:
        episode.record("wait", "4711")
        episode.record("wait", "nothing")
        episode.memory.append("pin.md", "4711")
        episode.record("type 4711", "14711 is not it")
        episode.record("wait", "nothing")
        episode.record("wait", "4711")
    memory.forget("pin.md")
    steps = list(EpisodeReader(memory.space.store, episode.id).steps())
    assert steps[2].action == "type [forgotten]"
    assert [step.observation for step in steps[1:]] == ["4711", "nothing", "14711 is not it", "nothing", "4711"]


def test_a_piece_that_other_steps_share_is_changed_for_its_own_steps_alone(memory, play):
    look = ['read("pin.md")', 'act("4711")']
    episode = play(
        [("a", ['append("pin.md", "4711")'], look), *[("b", [], ['act("x")'])] * 2, ("c", [], ['act("4711")'])]
    )
    memory.forget("pin.md")
    reader = EpisodeReader(memory.space.store, episode)
    assert [step.action for step in reader.steps()] == ["[forgotten]", "x", "x", "4711", None]
    assert "4711" not in repr(list(reader.decisions(0, 0)))


def test_what_was_derived_goes_and_independent_copies_are_reported(memory, on_disk):
    source = memory.append("people.md", ADDRESS)
    summary = memory.append("summary.md", "Ada is in the Quagga quarter", sources=[source])
    with memory.episode("one") as first:
        before = first.memory.append("mail.md", f"from the post office: {ADDRESS}")
        first.memory.read("people.md")
        quote = first.memory.append("todo.md", f"{ADDRESS}, so take the Okapi bus")
        first.memory.append("todo.md", "buy stamps")
    with memory.episode("two") as second:
        second.memory.read("todo.md")
        onward = second.memory.append("plan.md", f"Plan: {ADDRESS}, so take the Okapi bus at noon")
        second.record("go", "Ada is in the Quagga quarter")

    forgotten = memory.forget("people.md")

    assert (forgotten.derived, forgotten.copies) == ((summary, quote, onward), (before,))
    assert memory.read("todo.md") == "buy stamps"
    assert not on_disk("Quagga") and not on_disk("Okapi")
    memory.forget(ids=forgotten.copies)
    assert not on_disk("Zanzibar")
    memory.verify()


def test_a_dry_run_tells_the_same_and_changes_nothing(memory):
    memory.append("people.md", ADDRESS)
    with memory.episode(ADDRESS) as episode:
        position = memory.space.position
        plan = memory.forget("people.md", dry_run=True)
        assert memory.forget(everything=True, dry_run=True).episodes == (episode.id,)
        assert memory.space.position == position
        episode.record(f"say {ADDRESS}", "ok")
    assert recorded(memory, episode.id).count(ADDRESS) == 3
    assert [hit.text for hit in memory.space.lookup([1]).values()] == [ADDRESS]
    assert memory.forget("people.md") == plan


def test_a_whole_space_leaves_an_outline_and_the_other_spaces(memory, on_disk, play):
    episode = play([("a Zanzibar hall", ['append("map.md", "a Quagga cellar")'], ['act("Okapi")'])])
    with Memory(memory.space.store.path, "other") as other, other.episode("a task to keep") as kept:
        other.append("log.md", "a note to keep")
        memory.forget(everything=True)
    assert not any(map(on_disk, ("Zanzibar", "Quagga", "Okapi")))
    assert on_disk("a note to keep") and "a task to keep" in recorded(memory, kept.id)
    receipt = memory.receipt(episode, 0)
    assert (receipt.action, receipt.episode.score) == ("[forgotten]", 100)
    memory.verify()


def test_a_running_episode_does_not_write_it_back(memory, on_disk):
    memory.append("people.md", ADDRESS)
    with memory.episode("post") as episode:
        episode.record("look", episode.recall("Ada"))  # this result waits for the end of its step
        memory.forget("people.md")
        episode.record("wait", f"again: {ADDRESS}")
        episode.record("leave", "outside")
    assert not on_disk("Zanzibar")
    assert "outside" in recorded(memory, episode.id)


def test_a_forget_in_another_process_withholds_the_step_under_way(memory, on_disk, location):
    memory.append("people.md", ADDRESS)
    recorder = Recorder(memory.space, "post")
    request = Request((Message("user", ADDRESS),))
    recorder.add_decision(Decision(0, "plan", 0, "m", request, Reply(Message("assistant", "ok"), Usage()), ()))
    script = "import sys, memknack; memknack.Memory(sys.argv[1]).forget('people.md')"
    subprocess.run([sys.executable, "-c", script, location], check=True)
    recorder.add_step(Step(0, f"I see {ADDRESS}", "post", 0.0, 0))
    recorder.add_step(Step(1, "outside", None, 0.0, 0))
    assert not on_disk("Zanzibar")
    assert [step.observation for step in EpisodeReader(memory.space.store, recorder.id).steps()] == [
        "[forgotten]",
        "outside",
    ]


def test_a_scaffolds_file_name_stays_in_the_prompts(memory, play):
    episode = play([("a hall", [f'append("strategy.md", "{ADDRESS}")'], ['act("north")'])])
    memory.forget("strategy.md")
    assert "strategy.md" in recorded(memory, episode)


def test_a_refused_forget_changes_no_episode(memory):
    memory.append("people.md", ADDRESS)
    with memory.episode(ADDRESS) as episode, pytest.raises(Refused, match="Only a user"):
        episode.memory.forget("people.md")
    with pytest.raises(NotFound):
        memory.forget("nobody.md")
    with pytest.raises(Refused, match="Say what to forget"):
        memory.forget("people.md", everything=True)
    assert ADDRESS in recorded(memory, episode.id)


awkward = st.text(st.sampled_from("ab nu0\"'\\\n\t<>&/é東🙂İ"), max_size=25)
spellings = [
    str,
    repr,
    ascii,
    json.dumps,
    lambda text: json.dumps(json.dumps(text)),
    lambda text: frame("memory", text),
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(awkward, awkward, st.sampled_from(spellings), st.lists(st.text("abc", min_size=8, max_size=12), max_size=40))
def test_a_quote_is_found_however_it_is_escaped(before, after, spell, others):
    text = f"start {before} Zanzibar {after} end"
    erased = Quotes([text, *others]).erase(f"kept: {spell(text)} :kept")
    assert "Zanzibar" not in erased and erased.startswith("kept: ") and erased.endswith(" :kept")
