import asyncio
import random
import re

import pytest
from mock_providers import Say, mock_provider
from watching import Scripted, idle, play, ran, user, verdicts

from memknack.episodes import EpisodeReader, list_episodes
from memknack.episodes.transcripts import Turn
from memknack.models import Budget, ModelError, metered, open_model
from memknack.roles.background import in_background
from memknack.roles.watcher import Watcher, watcher_space
from memknack.scaffold import Scaffold, load_scaffold

TASK = user("Serve the site. Stay off port 80.")
SAVE = 'save_requirement(quote="Stay off port 80")\nset_status(text="Starting the server.")'
REMIND = 'remind(text="The user ruled out port 80.", cites="k1", why="it may try that port")'
PAPER = {"blocking": True, "every": 1}


def test_the_papers_form_makes_two_calls_at_every_step(space):
    model = Scripted()
    watcher = Watcher(space, "a", model, **PAPER)
    play(watcher, TASK, *idle(4))
    assert (len(model.prompts["keep"]), len(model.prompts["speak"]), watcher.calls) == (5, 5, 10)
    assert verdicts(watcher) == ["woken", "silent"] * 5


def test_by_default_it_sleeps_until_an_event_or_the_interval(space):
    watcher = Watcher(space, "a", Scripted())
    play(watcher, TASK, *idle(11), ran("serve", "Error: taken"), *idle(4, 11), user("I also want a log."))
    woken = [(each.step, each.why) for each in watcher.decisions() if each.verdict == "woken"]
    assert woken == [(8, "interval"), (12, "failure"), (16, "requirement")]


def test_calls_keep_to_their_rate_whatever_happens(space):
    dice, model = random.Random(1), Scripted(SAVE, REMIND)
    watcher = Watcher(space, "a", model)
    notes = play(watcher, TASK, *(ran(f"try{dice.randrange(5)}", dice.choice(["Error: no", "ok"])) for _ in range(60)))
    assert 20 <= watcher.calls <= 0.5 * 60 + 2
    assert watcher.calls == len(model.prompts["keep"]) + len(model.prompts["speak"])
    assert notes and all(later - step > 3 for step, later in zip(notes, list(notes)[1:], strict=False))


def test_the_agent_does_not_wait_for_the_model(space):
    model = Scripted(SAVE, REMIND)
    watcher = Watcher(space, "a", model)
    model.may_answer.clear()
    watcher.see([TASK, *idle(8)])
    assert watcher.remind() is None
    watcher.see([ran("serve", "Error: taken")])
    assert watcher.remind() is None
    assert watcher.decisions()[-1].why == "still at work on step 8"
    model.may_answer.set()
    watcher.wait()
    reminder = watcher.remind()
    assert (reminder.note, reminder.cites, reminder.step) == ("The user ruled out port 80.", ("k1",), 9)
    assert watcher.remind() is None


def test_the_async_form_waits_only_if_blocking(space):
    async def ask(**settings):
        watcher = Watcher(space, str(settings), Scripted(SAVE, REMIND), **settings)
        watcher.see([TASK, *idle(8)])
        first = await watcher.aremind()
        await watcher.settle()
        second = await watcher.aremind()
        watcher.close()
        return bool(first), bool(second)

    assert (asyncio.run(ask(blocking=True)), asyncio.run(ask())) == ((True, False), (False, True))


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (lambda watcher, own: watcher.see(idle(4, 8)), "it was written for step 8"),
        (lambda watcher, own: watcher.see([user("Again: stay off port 80.")]), "its point is in recent view"),
        (lambda watcher, own: own.delete("a/knowledge.md", "k1"), "it cites k1, which is not in the bank"),
        (lambda watcher, own: own.upsert("a/knowledge.md", "k1", "Any port"), "k1 has changed since it was written"),
        (lambda watcher, own: own.forget("a/knowledge.md", "k1"), "the draft was deleted or forgotten"),
    ],
)
def test_a_draft_is_checked_again_when_it_is_due(space, meanwhile, why):
    watcher = Watcher(space, "a", Scripted(SAVE, REMIND))
    play(watcher, TASK, *idle(8))
    meanwhile(watcher, space.store.space(watcher_space("default")))
    assert watcher.remind() is None
    watcher.wait()
    assert [each.why for each in watcher.decisions() if each.verdict == "withheld"] == [why]


def test_the_second_call_is_saved_when_nothing_could_be_sent(space):
    model = Scripted()
    watcher = Watcher(space, "a", model)
    play(watcher, TASK, *idle(8))
    assert (watcher.calls, watcher.decisions()[-1].why) == (1, "not asked: the bank holds nothing that is out of view")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Scripted(ModelError("the server is down")), "the server is down"),
        (Scripted("All looks well."), "no usable edit of the bank"),
        (Scripted(SAVE, "I would say nothing."), "no usable decision: it called no tool"),
        (Scripted(SAVE, 'remind(text="Port 80 is out.", cites="k9", why="x")'), "cites k9"),
        (Scripted(SAVE, KeyError("a bug")), "a bug"),
    ],
)
def test_an_error_is_never_logged_as_silence(space, model, cause):
    watcher = Watcher(space, "a", model, **PAPER)
    assert play(watcher, TASK) == {}
    assert verdicts(watcher) == ["woken", "error"]
    assert cause in watcher.decisions()[-1].why and cause in str(watcher.failure)


def test_a_model_that_is_down_is_not_called_at_every_step(space):
    model = Scripted(ModelError("down"))
    play(Watcher(space, "a", model), TASK, *[ran("serve", "Error: taken")] * 20)
    assert len(model.prompts["keep"]) <= 11


@pytest.mark.parametrize(
    "name", ["openai:gpt-4o-mini@{}/v1", "openai-responses:gpt-5.4-mini@{}/v1", "anthropic:claude-haiku-4-5@{}"]
)
@pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")
def test_a_hosted_model_with_its_own_tool_calls(space, name, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "not-a-key")
    attempt = {"action": "serve", "outcome": "denied", "failed": True, "step": 0}
    replies = [
        Say(calls=[("save_requirement", {"quote": "Stay off port 80"}), ("save_attempt", attempt)]),
        Say(calls=[("remind", {"text": "Use another port.", "cites": "k1", "why": "x"})]),
        Say(calls=[("remind", {"text": "The user ruled out port 80.", "cites": ["k1", "a2"], "why": "x"})]),
    ]
    with mock_provider(lambda body: replies.pop(0)) as server:
        model = metered(open_model(name.format(server.url)), budget := Budget())
        watcher = Watcher(space, "a", model, blocking=True)
        watcher.see([TASK, *idle(8)])
        reminder = watcher.remind()
        in_background(model.close()).result()
    assert (reminder.cites, budget.spent.input_tokens, server.refusals) == (("k1", "a2"), 300, [])
    assert "it gives an order" in str(server.requests[2])


def test_a_flawed_draft_can_be_mended(space):
    model = Scripted(SAVE, [f'remind(text="{"port " * 90}", cites="k1", why="x")', REMIND])
    watcher = Watcher(space, "a", model, blocking=True)
    watcher.see([TASK, *idle(8)])
    assert watcher.remind().note == "The user ruled out port 80."
    assert "the limit is 400" in model.prompts["speak"][1] and watcher.calls == 3


@pytest.mark.parametrize("cap", [{"max_tokens": 1500}, {"max_dollars": 0.025}])
def test_the_cap_holds_across_restarts(space, cap):
    model = Scripted(cost=0.01)
    play(Watcher(space, "a", model, **PAPER, **cap), TASK, *idle(4))
    again = Watcher(space, "a", model, **PAPER, **cap)
    calls = again.calls
    play(again, *idle(2, 4))
    assert again.calls == calls <= 4 and verdicts(again)[-3:] == ["capped"] * 3


def test_a_cap_in_dollars_needs_a_price(space):
    watcher = Watcher(space, "a", Scripted(cost=None), max_dollars=1, **PAPER)
    play(watcher, TASK, ran("ls"))
    assert verdicts(watcher) == ["woken", "error", "capped"] and "No price" in str(watcher.failure)


def test_one_budget_covers_all_conversations(space):
    model = metered(Scripted(), Budget(tokens=1))
    play(Watcher(space, "a", model, **PAPER), TASK)
    play(other := Watcher(space, "b", model, **PAPER), TASK)
    assert verdicts(other) == ["woken", "capped"]


def test_stopped_work_is_logged(space):
    model = Scripted()
    model.may_answer.clear()
    watcher = Watcher(space, "a", model, every=1)
    watcher.see([TASK])
    watcher.remind()
    assert model.asked.wait(20)
    in_background(watcher.stop()).result()
    assert (watcher.decisions()[-1].verdict, watcher.decisions()[-1].why) == ("error", "the work was cancelled")


def test_the_modes_differ_in_their_calls(space):
    made = {}
    for mode in ("always", "bank", "retrieval", "advice"):
        model = Scripted(SAVE, REMIND if mode == "always" else 'remind(text="An earlier ls showed nothing.", why="x")')
        notes = play(Watcher(space, mode, model, mode=mode, **PAPER), TASK, ran("serve on port 80"))
        made[mode] = (len(model.prompts["keep"]), len(model.prompts["speak"]), list(notes))
        assert ("stay_silent" in "".join(model.prompts["speak"])) == (mode == "advice")
    assert made == {
        "always": (2, 2, [0, 1]),
        "bank": (2, 0, [0, 1]),
        "retrieval": (2, 0, [0, 1]),
        "advice": (0, 2, [0]),
    }


def test_the_model_edits_the_bank(space):
    first = (
        f'{SAVE}\nsave_fact(text="nginx holds 8080", step=0)\nsave_attempt(action="serve", outcome="no", failed=true)'
    )
    model = Scripted([first, 'delete(key="k2")', 'delete(key="k7")', "done()"])
    watcher = Watcher(space, "a", model, **PAPER)
    play(watcher, TASK, *idle(2))
    assert [(note.key, note.kind) for note in watcher.view().notes] == [("k1", "requirement"), ("a3", "failure")]
    assert "Starting the server." in model.prompts["speak"][0] and "no entry k7" in model.prompts["keep"][-1]


def test_past_fifty_entries_the_model_sees_the_best_twenty(space):
    facts = ["\n".join(f'save_fact(text="host{n} is up")' for n in range(start, start + 30)) for start in (0, 30)]
    model = Scripted([*facts, "done()"])
    play(Watcher(space, "a", model, **PAPER), TASK, ran("ls"), ran("ping host7"))
    shown = re.findall(r"\] fact.*: (host\d+)", model.prompts["speak"][-1])
    assert len(shown) == 20 and "host7" in shown


def test_the_prompts_come_from_the_scaffold_and_their_start_is_fixed(space):
    texts = load_scaffold("watch").texts
    model = Scripted()
    scaffold = Scaffold(texts | {"prompts/keep.md": "Keep only ports.\n{# each step #}\n{{ steps }}"})
    play(Watcher(space, "a", model, scaffold, **PAPER), Turn("system", "Be brief."), TASK, *idle(2))
    assert model.prompts["keep"][0].startswith("Keep only ports.")
    assert len({prompt.partition("stay_silent(")[0] for prompt in model.prompts["speak"][1:]}) == 1


def test_its_calls_are_recorded_apart_from_the_agents_episodes(space):
    watcher = Watcher(space, "a", Scripted(SAVE), **PAPER)
    play(watcher, TASK, ran("ls"))
    watcher.close()
    [own] = list_episodes(space.store, watcher_space("default"))
    reader = EpisodeReader(space.store, own)
    roles = [(decision.step, decision.role) for decision in reader.decisions()]
    assert roles == [(step, f"watcher.{phase}") for step in (0, 1) for phase in ("keep", "speak")]
    assert reader.info.status == "finished" and list_episodes(space.store, work_only=True) == []
