"""A dream as a whole: what it takes, what it may not touch, and how it is undone."""

import re
import threading

import pytest
from deploys import Says, cut_off, deploy, dreamed, stock, texts

from memknack import Memory
from memknack.errors import MemknackError
from memknack.memory import FileRule, NotFound, Policy
from memknack.models import BudgetSpent, ModelError
from memknack.roles.bank import BANK_FILE, Bank, tokens_of
from memknack.roles.dreamer import undo_dream
from memknack.scaffold import Scaffold

FACTS = ("Fact: kettle\nIt is on shelf 2.", "Fact: teapot\nIt is in the attic.", "Fact: spoon\nIt is in the drawer.")


@pytest.fixture
def memory(location):
    with Memory(location, durable=False) as memory:
        yield memory


def settings(**values):
    return Scaffold({"scaffold.yaml": f"format: 1\nbank: {values}"})


def synthesize(sources="[1, 2, 3]", name="tea things", summary="They are about the house.", kind="fact"):
    return f'synthesize(sources={sources}, kind="{kind}", name="{name}", summary="{summary}")\n'


def merging_all(request):
    count = int(re.search(r"The region has (\d+)", request.messages[-1].text)[1])
    return synthesize(list(range(1, count + 1)), summary=f"Made of {count}.") + "finish()"


def test_the_region_is_replaced_whole_in_one_event(memory):
    ids = stock(memory, *FACTS)
    done = dreamed(memory, Says(synthesize("[1]") + "finish(keep=[2])"))
    assert texts(memory) == [FACTS[2], "Fact: tea things\nThey are about the house."]
    [event] = memory.space.events(after=done.position - 1, until=done.position)
    assert sorted(event.removed) == list(ids) and list(event.added) == [lesson.id for lesson in done.added]
    assert done.tokens_after == tokens_of(Bank(memory.space).lessons()) < done.tokens_before
    memory.verify()


def test_the_five_tools(memory):
    memory.append(BANK_FILE, "Fact: my staging note\nAsk first.")
    deploy(memory, "billing")
    model = Says(
        'search(query="note")\nread(lessons=[3])\nopen_episode(lesson=1)\nopen_episode(lesson=3)\nread(lessons=[9])',
        synthesize("[1, 3]"),
        synthesize("[]"),
        synthesize("[1, 2]") + "finish()",
    )
    assert dreamed(memory, model).applied
    assert "Ask first." not in model.saw(0) and "[3] (not in the region) Fact: my staging note\nAsk" in model.saw(1)
    for answer in ("FAILED: Error: port 8080", "No episode of that", "no lesson 9", "3 is not in the", "at least one"):
        assert answer in model.saw()


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        (["", "", ""], "no usable call"),
        (["Here is a summary."] * 3, "no usable call"),
        (["finish()"], "wrote no lesson"),
        ([cut_off(synthesize() + "finish()")], "cut off"),
        ([synthesize() + 'synthesize(sources=[2], kind="fact", name="tea', "finish()"], "without mending"),
        ([synthesize(kind="hint") + synthesize("[1]", "b") + "finish()", "finish()"], "without mending"),
        (['search(query="tea")'] * 3, "looping"),
        ([synthesize() * 3 + "finish()"], "looping"),
        ([synthesize(summary="and so on " * 99) + "finish()"], "looping"),
        (["".join(synthesize(name=f"n{n}") for n in range(9)) + "finish()"], "looping"),
        ([synthesize("[1, 7]") + "finish()"], "invented a source"),
        ([synthesize() + "finish(keep=[0])"], "invented a source"),
        ([synthesize(), *(f'search(query="{n}")' for n in range(39))], "did not finish in 40"),
    ],
    ids=range(13),
)
def test_bad_output_leaves_the_bank_as_it_was(memory, replies, problem):
    stock(memory, *FACTS)
    before, model = Bank(memory.space).lessons(), Says(*replies)
    done = dreamed(memory, model)
    assert problem in done.problems[0] and not done.applied and model.replies == []
    assert Bank(memory.space).lessons() == before and done.tokens_after == done.tokens_before


def test_one_slip_in_every_call_of_a_reply_is_no_loop_and_can_be_mended(memory):
    stock(memory, *FACTS)
    calls = "".join(synthesize([number], f"thing {number}") for number in (1, 2, 3)) + "finish()"
    done = dreamed(memory, Says(calls.replace("summary=", "text="), calls))
    assert (done.problems, done.applied, len(done.added)) == ((), True, 3)


def test_a_failed_call_is_raised(memory):
    stock(memory, *FACTS)
    with pytest.raises(ModelError, match="down"):
        dreamed(memory, Says(synthesize(), ModelError("down")))
    assert texts(memory) == sorted(FACTS)


def test_a_large_region_is_split_and_the_parts_are_then_merged(memory):
    ids = stock(memory, *(f"Fact: thing {n}\n{'word ' * 70}" for n in range(12)))
    model = Says(*[merging_all] * 4)
    done = dreamed(memory, model, settings(region_tokens=400))
    assert texts(memory) == ["Fact: tea things\nMade of 3."] and sorted(done.added[0].sources) == list(ids)
    assert "The region has 4 lessons" in model.saw(0)


@pytest.mark.parametrize("failure", [ModelError("down"), BudgetSpent("spent"), "finish()"], ids=repr)
def test_the_parts_before_a_failure_are_kept_and_the_next_dream_goes_on(memory, failure):
    stock(memory, *(f"Fact: item {n}\n{'word ' * 70}" for n in range(8)))
    if isinstance(failure, str):
        assert dreamed(memory, Says(merging_all, failure), settings(region_tokens=400)).problems
    else:
        with pytest.raises(type(failure), match="The 4 lessons before that were rewritten"):
            dreamed(memory, Says(merging_all, failure), settings(region_tokens=400))
    assert len(texts(memory)) == 5
    assert dreamed(memory, Says(merging_all)).applied and len(texts(memory)) == 1


def test_a_hopeless_model_is_given_up_on(memory):
    stock(memory, *(f"Fact: item {n}\n{'word ' * 300}" for n in range(9)))
    done = dreamed(memory, Says(*["finish()"] * 3), settings(region_tokens=400))
    assert "6 parts were left" in done.problems[-1]


def test_the_region_is_what_is_new_or_recalled_with_what_the_new_resembles(memory):
    stock(memory, *FACTS)
    memory.dream()
    assert not memory.dream().removed
    memory.lessons("spoon")
    stock(memory, "Fact: kettle lid")
    model = Says(merging_all)
    assert {lesson.name for lesson in dreamed(memory, model).removed} == {"kettle", "kettle lid", "spoon"}
    assert len(dreamed(memory, Says(merging_all), everything=True).removed) == 2


def test_a_lesson_that_is_never_recalled_is_revisited(memory):
    stock(memory, *FACTS)
    memory.dream()
    for revisited in (False, True):
        memory.lessons("the weather")
        model = Says(merging_all)
        assert dreamed(memory, model, settings(revisit_after=2)).applied == revisited
    assert "[1] (passed over) Fact: kettle" in model.saw()


@pytest.mark.parametrize("model", [None, merging_all], ids=["rules", "model"])
def test_pinned_edited_and_user_written_lessons_are_never_rewritten(memory, model):
    bank, (_, _, pinned, edited) = Bank(memory.space), stock(memory, *[FACTS[0]] * 4)
    bank.pin(pinned)
    memory.space.edit(edited, FACTS[0] + " ")
    memory.append(BANK_FILE, FACTS[0])
    mine = [lesson for lesson in bank.lessons() if lesson.protected]
    memory.lessons("kettle")
    assert len(dreamed(memory, model and Says(model), everything=True).removed) == 2
    assert bank.lessons()[:3] == mine and len(bank.lessons()) == 4


def test_a_dry_run_changes_nothing_and_foretells_the_dream(memory):
    deploy(memory, "billing", "search")
    memory.dream()
    deploy(memory, "mailer", "ledger")
    position = memory.space.position
    proposed = memory.dream(dry_run=True)
    assert memory.space.position == position and not proposed.applied and proposed.episodes == 2
    memory.dream()
    assert texts(memory) == sorted(lesson.text() for lesson in proposed.after)


def test_a_judge_can_refuse(memory):
    stock(memory, FACTS[0], FACTS[0])

    async def judge(proposed):
        return f"only {len(proposed.after)} is left"

    done = memory.dream(judge=judge)
    assert (done.refusal, done.applied, done.tokens_after) == ("only 1 is left", False, done.tokens_before)
    with pytest.raises(MemknackError, match="a judge returns"):
        memory.dream(judge=lambda proposed: True)
    assert len(texts(memory)) == 2 and memory.dream(judge=lambda proposed: None).applied


def test_a_value_that_was_used_and_would_be_lost_is_flagged(memory):
    kettle, _ = stock(memory, "Fact: kettle\nIt is on shelf 2, never on shelf 9.", "Fact: teapot\nIt is in box 7.")
    with memory.episode("Find the kettle") as episode:
        episode.lessons()
        episode.record("go to shelf 2", "Found.")
    [lost] = dreamed(memory, Says(merging_all), dry_run=True).lost
    assert (lost.value, lost.lesson, lost.reason) == ("shelf 2", kettle, "recalled and then used in 1 episode")
    assert not dreamed(memory, Says(synthesize("[1, 2]", summary="Try shelf 2.") + "finish()")).lost


def test_lessons_written_during_a_dream_stay(memory, location):
    stock(memory, *FACTS)

    def meanwhile(request):
        with Memory(location) as other:
            deploy(other, "billing", learn="rules")
        return merging_all(request)

    assert dreamed(memory, Says(meanwhile)).applied and len(texts(memory)) == 3
    assert len(memory.dream().removed) == 2


@pytest.mark.parametrize("change", ["pin", "drop", "forget", "dream"])
def test_a_dream_gives_way_to_a_change_of_its_region(memory, change):
    bank, ids, seen = Bank(memory.space), stock(memory, *FACTS), []
    changes = {"forget": lambda id: memory.forget(ids=[id]), "dream": lambda id: memory.dream()}

    def meanwhile(request):
        (changes.get(change) or getattr(bank, change))(ids[0])
        seen.extend(bank.lessons())
        return merging_all(request)

    assert "meanwhile" in dreamed(memory, Says(meanwhile)).refusal and bank.lessons() == seen


def test_no_episode_is_lost_or_counted_twice_while_agents_write_and_dream(memory, location):
    episodes = []

    def agent(name):
        with Memory(location, durable=False) as own:
            for n in range(6):
                episodes.extend(deploy(own, f"{name}{n}", learn="rules"))
                own.dream()

    threads = [threading.Thread(target=agent, args=(name,)) for name in ("app", "job", "site")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    memory.dream()
    for kind in ("pitfall", "workflow"):
        linked = [id for lesson in Bank(memory.space).lessons() if lesson.kind == kind for id in lesson.episodes]
        assert sorted(linked) == sorted(episodes) and len(linked) == 18
    memory.verify()


def test_a_dream_that_the_policy_refuses_changes_nothing(location):
    policy = Policy(files={BANK_FILE: FileRule(writers=frozenset({"writer"}))})
    with Memory(location, policy=policy) as memory:
        deploy(memory, "billing", "search")
        assert "do not allow it" in memory.dream().refusal and len(texts(memory)) == 4


def test_dreams_are_undone_one_by_one_and_later_lessons_stay(memory):
    bank = Bank(memory.space)
    stock(memory, *FACTS)
    dreamed(memory, Says(merging_all))
    stock(memory, "Fact: tea towel")
    middle = texts(memory)
    dreamed(memory, Says(merging_all))
    memory.undo(undo_dream(bank).position)
    assert texts(memory) == ["Fact: tea things\nMade of 2."]
    undo_dream(bank)
    assert texts(memory) == middle
    undo_dream(bank)
    assert texts(memory) == sorted([*FACTS, "Fact: tea towel"])
    with pytest.raises(NotFound, match="no dream to undo"):
        undo_dream(bank)


@pytest.mark.parametrize("change", ["pin", "drop", "forget"])
def test_a_dream_is_undone_after_one_of_its_lessons_changed(memory, change):
    bank, ids = Bank(memory.space), stock(memory, *FACTS)
    dreamed(memory, Says(synthesize("[1]", "old") + "finish(keep=[2, 3])"))
    done = dreamed(memory, Says(synthesize("[1]", "new") + synthesize("[2, 3]", "newer") + "finish()"), everything=True)
    memory.forget(ids=[ids[0]]) if change == "forget" else getattr(bank, change)(done.added[0].id)
    pinned = {"new"} if change == "pin" else set()
    for first in ("old", "kettle"):
        undo_dream(bank)
        expected = {"spoon", "teapot"} | pinned | (set() if change == "forget" else {first})
        assert sorted(lesson.name for lesson in bank.lessons()) == sorted(expected)
    assert {lesson.name for lesson in bank.lessons() if lesson.protected} == pinned
    with pytest.raises(NotFound):
        undo_dream(bank)
    memory.verify()


def test_forgetting_a_lesson_reaches_what_was_made_of_it_and_the_models_record(memory, stored_bytes):
    ids = stock(memory, "Fact: kettle\nIt is in Zanzibar.", FACTS[1])
    dreamed(memory, Says(synthesize("[1]", summary="Look in Zanzibar.") + "finish(keep=[2])"))
    memory.forget(ids=[ids[0]])
    assert texts(memory) == [FACTS[1]]
    assert b"Zanzibar" not in stored_bytes()
