import re
from dataclasses import replace
from unittest import mock

import pytest

from memknack import MemknackError
from memknack.episodes import Recorder, Step
from memknack.learn.evolution.briefing import briefing
from memknack.learn.evolution.journal import Attempt, Proposal
from memknack.learn.evolution.model_reviewer import ModelReviewer
from memknack.learn.evolution.rules import RulesReviewer
from memknack.learn.review.traces import Traces
from memknack.memory import Store
from memknack.models import Message, Reply, Usage
from memknack.scaffold import Scaffold, load_scaffold

SHELVES = [f"Stock> shelf {number % 6}: {number % 6 * 7} jars" for number in range(18)]


def copy(seen):
    return f'append("inventory.md", "{seen.removeprefix("Stock> ")}")\ndone()'


def proposals(evidence):
    found = {}
    while (proposal := RulesReviewer().propose(evidence)).texts:
        found[proposal.title] = Scaffold(proposal.texts)
        evidence.history.append(Attempt(1, "rules", proposal, ""))
    return found


def test_rules_turn_findings_into_edits_that_do_what_they_say(played):
    found = proposals(played(SHELVES, log=copy))
    assert list(found) == [
        "Pin inventory.md",
        "Keep inventory.md by code",
        "Drop unused operations and files",
        "Key inventory.md",
        "Store each note of inventory.md once",
    ]
    assert played(SHELVES, copy, scaffold=found["Pin inventory.md"]).diagnosis.measures.never_read == 0
    by_code = played(SHELVES, scaffold=found["Keep inventory.md by code"])
    assert by_code.tally.writes == {"inventory.md": 18} and not by_code.tally.calls["log"]
    assert played(SHELVES, copy, scaffold=found["Store each note of inventory.md once"]).tally.notes.total() == 6


@pytest.mark.parametrize(("kind", "write"), [("card", 'write("own.md", '), ("table", 'upsert("own.md", "stock", ')])
def test_rules_keep_the_kind_of_a_file_that_the_agent_made(played, kind, write):
    texts = load_scaffold("v0").texts
    scaffold = Scaffold(texts | {"scaffold.yaml": texts["scaffold.yaml"].replace("create]", "create, upsert]")})
    found = proposals(played(sorted(SHELVES), log=lambda seen: f'{write}"{seen}")\ndone()', scaffold=scaffold))
    kinds = {title: each.spec.files["own.md"].kind for title, each in found.items() if "own.md" in title}
    assert kinds == {"Pin own.md": kind} | ({"Keep own.md by code": kind} if kind == "card" else {})


def test_rules_answer_a_stuck_or_circling_agent(played):
    none = load_scaffold("none")
    guarded = proposals(played(["a wall"] * 6, scaffold=none))["Veto actions that just did nothing"]
    assert played(["a wall"] * 6, scaffold=guarded).diagnosis.of_kind("vetoes")
    found = proposals(circling := played([*"ab" * 6], scaffold=none))
    assert "You have seen exactly this" in circling.try_out(found["Warn of going in circles"].texts)
    assert '<past step="10">' in circling.try_out(found["Show the last 8 steps"].texts)


class Says:
    name, native_tools = "scripted", False

    def __init__(self, *replies):
        self.replies, self.saw = list(replies), []

    async def complete(self, request):
        self.saw.append(request.messages[-1].text)
        return Reply(Message("assistant", self.replies.pop(0)), Usage(1))


@pytest.fixture
def review(played, tmp_path):
    def reviewing(model, history=()):
        evidence = played(SHELVES, log=copy)
        evidence.history = history
        return ModelReviewer(model, "paired", tmp_path / "reviews.sqlite").propose(evidence)

    return reviewing


def test_a_model_explores_is_told_of_its_faults_and_submits(review):
    model = Says(
        'steps("script-0", 3, 4)\nmemory("script-0", 2)\nsteps("script-9", 0, 1)',
        'write_file("../../task.py", "x")\nsubmit("Escape", "")',
        'delete_file("../../task.py")\nwrite_file("hooks.py", "def sync(step, state): return 1/0")\nsubmit("Bad", "")',
        'delete_file("hooks.py")\nsubmit("Nothing", "")',
        'edit_file("scaffold.yaml", "format: 1", "format: 1\\nnew_files: false")\nsubmit("No new files", "Because.")',
    )
    proposal = review(model)
    assert "shelf 4: 28 jars" in model.saw[1] and "inventory.md (3 entries)" in model.saw[1]
    assert "no episode is called 'script-9'" in model.saw[1]
    assert "a scaffold holds only" in model.saw[2]
    assert "ZeroDivisionError" in model.saw[3]
    assert "The draft is unchanged" in model.saw[4]
    assert (proposal.title, proposal.usage.calls, Scaffold(proposal.texts).spec.new_files) == ("No new files", 5, False)


def test_a_model_sees_how_episodes_ended_and_previews_any_step(review):
    model = Says('preview("script-0", 4)', 'preview("script-9")', 'give_up("Enough.")')
    review(model)
    assert re.search(r"--- script-0: score \d+, steps 0-18\nThe end.", model.saw[0])
    assert "plan, at step 4" in model.saw[1] and "shelf 4: 28 jars" in model.saw[1]
    assert "no episode is called 'script-9'" in model.saw[2]


def test_a_model_outlines_an_episode(review):
    model = Says('outline("script-0", 16, 99)', 'outline("script-0", 5, 2)', 'give_up("Enough.")')
    review(model)
    assert re.search(r"\n17\. Stock> shelf 5: 35 jars -> \w+\n18\. The end\. -> \(the end\)\n", model.saw[1])
    assert "comes before the first" in model.saw[2]


def test_a_model_sees_earlier_rejected_diffs(review):
    model = Says('give_up("Nothing is left.")')
    rejected = Attempt(1, "rules", Proposal("", {}, "Shout"), "+ALL CAPS", fault="it broke")
    assert review(model, [rejected]).texts is None
    assert "Shout: NOT ACCEPTED, it broke" in model.saw[0] and "+ALL CAPS" in model.saw[0]
    assert "cut short" not in model.saw[0]
    review(model := Says('give_up("Nothing is left.")'), [replace(rejected, diff="+ALL CAPS\n" * 1000)])
    assert "The diff is cut short. For the whole, call start_from(1)" in model.saw[0]


def test_a_model_plays_its_draft_within_a_limit(played, tmp_path):
    evidence = played(SHELVES)
    played(["A new room."])

    def play(draft, names):
        assert names == ["script-0"] and "You are a guest" in draft.texts["prompts/plan.md"]
        return [tmp_path / "script-1.db"]

    edit = 'edit_file("prompts/plan.md", "You are an agent", "You are a guest")'
    looks = 'decisions("script-0-draft1", 0)\nfindings("script-0-draft1")\nsteps("script-0", 0, 0)'
    model = Says(f'{edit}\nplay("script-0, 0")', looks, 'play("script-7")', 'play("0")\n' * 2, 'give_up("Enough.")')
    with mock.patch("memknack.learn.evolution.model_reviewer.PLAYS", 2):
        ModelReviewer(model, "paired", tmp_path / "reviews.sqlite").propose(replace(evidence, play=play))
    assert "script-0-draft1: score 50, steps 0-1" in model.saw[1]
    assert all(text in model.saw[2] for text in ("A new room.", "never called", "shelf 0"))
    assert "no episode is called 'script-7'" in model.saw[3]
    assert "script-0-draft2" in model.saw[4] and "this one has 0 left" in model.saw[4]


def test_a_run_that_fails_under_a_draft_ends_the_review(played, tmp_path):
    def play(draft, names):
        raise MemknackError("the budget is spent")

    reviewer = ModelReviewer(Says('play("script-0")\ngive_up("Oh.")'), "paired", tmp_path / "reviews.sqlite")
    with pytest.raises(MemknackError, match="the budget is spent"):
        reviewer.propose(replace(played(SHELVES), play=play))


def test_a_model_mends_an_earlier_candidate(review):
    earlier = Attempt(
        1,
        "rules",
        Proposal("", load_scaffold("v0").texts | {"knowledge/a.md": "Shout."}, "Shout"),
        "",
        fault="it broke",
    )
    model = Says(
        'start_from(2)\nsubmit("Lost", "")',
        'start_from(1)\nedit_file("knowledge/a.md", "Shout", "Whisper")\nsubmit("Whisper", "")',
    )
    assert review(model, [earlier]).texts["knowledge/a.md"] == "Whisper."
    assert "1. Shout" in model.saw[0] and "There is no candidate 2" in model.saw[1]


def test_a_reviewer_that_never_submits_is_an_error(review):
    with pytest.raises(MemknackError, match="used its 40 turns"):
        review(Says(*["Hmm."] * 40))


def test_a_model_is_briefed_on_every_subtask(played, tmp_path):
    endings = {"a-1": 0, "a-2": 0, "a-3": 0, "a-4": 0, "b-1": 10, "c-1": 100}
    for name, score in endings.items():
        with Store(tmp_path / f"{name}.sqlite") as store:
            recorder = Recorder(store.space("default"), f"Shared.\nGoal {name[0]}.", details={"subtask": name[0]})
            recorder.add_step(Step(0, f"End of {name}.", None, 0.0, 0))
            recorder.finish("finished", score=score)
    shown = briefing(replace(played(SHELVES), traces=Traces.of_files(sorted(tmp_path.glob("*.sqlite")))))
    assert "Shared.\nGoal a.\n[b] Goal b.\n" in shown
    assert re.findall(r"End of (\S+)\.", shown) == ["a-1", "b-1", "a-2"]
