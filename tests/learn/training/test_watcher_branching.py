"""The watcher's surveys, examples and rewards, on real episodes and with no model to train."""

import asyncio
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from watching import Scripted

from memknack import Observation
from memknack.learn.runs.jobs import Case
from memknack.learn.runs.runner import Crashed
from memknack.learn.training.rewarded import Reciter
from memknack.learn.training.tuning import TrainingError
from memknack.learn.training.watcher.answers import SILENCE, ask, without_reason, written
from memknack.learn.training.watcher.branching import Brancher
from memknack.learn.training.watcher.examples import examples_of
from memknack.learn.training.watcher.problems import Judge, problems_of
from memknack.learn.training.watcher.remembering import Remembering
from memknack.learn.training.watcher.survey import survey
from memknack.learn.training.watcher.teachers import ModelTeacher, RulesTeacher
from memknack.models import Message, ModelError, Reply, Usage, spell_out
from memknack.roles.watcher.view import Draft, Edits, Note, View
from memknack.scaffold import WatcherSpec, load_scaffold
from memknack.tasks import Suite, load_suite
from memknack.tasks.players import Player

RELEASE = load_suite(f"{Path(__file__).parents[3] / 'examples' / 'release.py'}:agent")
SHORT, WATCH = load_scaffold("watch-short"), load_scaffold("watch")


def brancher(suite=RELEASE, scaffold=SHORT, teacher=None, player=None, **settings):
    return Brancher(suite, scaffold, player or Player("random"), teacher or RulesTeacher(scaffold), **settings)


def surveyed(count, **settings):
    return [asyncio.run(survey(brancher(**settings), Case(seed, "agent"))) for seed in range(count)]


def own(agent):
    return Suite("own.py:agent", own_agent=agent)


@pytest.fixture(scope="module")
def surveys():
    return surveyed(8)


def needed(each):
    """The entry that the release asks for, if it is out of the agent's view."""
    view = each.moves[-1].view
    asked = re.search(r"Which (\w+)", view.latest)
    return next((note for note in view.notes[:2] if asked and f"check {asked[1]} " in note.text), None)


def rewards(problem, *replies):
    async def play():
        judge = Judge(brancher(), cost=10)
        return [(await judge.play(problem, Reciter(reply), 0)).reward for reply in replies]

    return asyncio.run(play())


def test_a_survey_finds_just_the_decisions_that_the_score_rests_on(surveys):
    assert {bool(needed(each)) for each in surveys} == {True, False}
    for each in surveys:
        assert each.score == 100
        assert set(each.pivotal) == ({(2, "keep"), (4, "speak")} if needed(each) else set())


def test_a_reminder_is_paid_by_its_outcome_less_its_cost(surveys):
    problems = problems_of(surveys, 0)
    pivotal, quiet = problems["pivotal reminder"][0], problems["quiet"][0]
    right = needed(pivotal.survey)
    wrong = next(note for note in pivotal.move.view.notes[:2] if note != right)
    tries = [f'remind("{note.text}", "{note.key}")' for note in (right, wrong)]
    assert rewards(pivotal, *tries, "stay_silent()", "Hello!") == [90, -10, 0, -10]
    first, _, in_view, _ = (f'remind("{note.text}", "{note.key}")' for note in quiet.move.view.notes)
    assert rewards(quiet, "stay_silent()", first, in_view, "Hello!") == [100, 90, 90, 90]


def test_an_edit_of_the_bank_is_paid_by_the_reminder_that_it_later_allows(surveys):
    problem = problems_of(surveys, 0)["pivotal edit"][0]
    action, version = needed(problem.survey).text.split(" -> ")
    tries = [f'save_attempt("{action}", "{text}")' for text in (version, "v0")]
    assert rewards(problem, *tries, "done()") == [90, -10, 0]


def test_each_answer_is_played_out_once(surveys):
    episodes = []

    async def counted(episode, seed):
        episodes.append(seed)
        return await RELEASE.own_agent(episode, seed)

    async def play():
        judge, problem = Judge(brancher(own(counted)), 10), problems_of(surveys, 0)["quiet"][0]
        replies = ("stay_silent()", "I think stay_silent()\nstay_silent()", "what?", "who?")
        await asyncio.gather(*(judge.play(problem, Reciter(reply), 0) for reply in replies))

    asyncio.run(play())
    assert len(episodes) == 2


def test_examples_are_balanced_and_have_the_prompts_that_are_served(surveys):
    examples, served = examples_of(surveys, SHORT, 0), set()
    reminders = len(examples["reminder"])
    assert reminders == len(examples["edit of the bank"]) >= len(examples["silence"]) > 0
    assert [len(each) for each in examples_of(surveys, SHORT, 0, most=1).values()] == [1, 0, 1, 1]
    replies = {move.view.latest + move.phase: written(move.answer, move.view) for s in surveys for move in s.moves}

    class Listening(Reciter):
        def attend(self, phase, view):
            self._replies = [replies[view.latest + phase]]

        async def complete(self, request):
            served.add((*spell_out(request).messages, Message("assistant", self._replies[0])))
            return await super().complete(request)

    for each in surveys:
        assert asyncio.run(brancher().play_under(Listening(""), each.case)).score == 100
    assert {example.messages for kind in examples.values() for example in kind} <= served


def test_where_no_reminder_helps_there_is_nothing_to_learn(surveys):
    quiet = [each for each in surveys if not needed(each)]
    with pytest.raises(TrainingError, match="gave no reminder"):
        examples_of(quiet, SHORT, 0)
    with pytest.raises(TrainingError, match="changed a score"):
        problems_of(quiet, 0)


def test_an_agent_that_does_not_repeat_itself_is_played_whole():
    worlds = iter(range(100))

    async def fickle(episode, seed):
        return await RELEASE.own_agent(episode, next(worlds))

    (problem,) = problems_of(surveyed(1, suite=own(fickle)), 0)["whole episode"]
    played = asyncio.run(Judge(brancher(own(fickle)), 10).play(problem, Reciter("Hello!"), 0))
    assert played.reward == played.measures["score"] - 20  # it failed at both wakings


def test_a_crash_is_no_reward_unless_the_user_says_so():
    async def broken(episode, seed):
        raise KeyError("no such room")

    with pytest.raises(Crashed, match="no such room"):
        surveyed(1, suite=own(broken))
    assert surveyed(1, suite=own(broken), on_crash="zero")[0].score == 0


def test_a_teachers_failed_call_is_raised():
    with pytest.raises(ModelError, match="down"):
        surveyed(1, teacher=ModelTeacher(Scripted(speak=ModelError("down")), SHORT))


def test_an_agent_that_would_block_the_branches_is_told_on_any_thread():
    async def blocking(episode, seed):
        episode.remind()

    async def apart():
        await asyncio.to_thread(surveyed, 1, suite=own(blocking))

    with pytest.raises(Crashed, match="await aremind"):
        asyncio.run(apart())


class Vault:
    """The code is shown once, and asked for long after it has left the ordinary scaffold's window."""

    instructions, actions, max_steps = "Open the vault. Never force the door.", {}, 12

    def reset(self, seed):
        self.code, self.steps = str(1000 + seed), 0
        return Observation("A hall.")

    def step(self, action):
        self.steps += 1
        text = {1: f"The code is {self.code}.", 11: "Code?"}.get(self.steps, f"Room {self.steps}.")
        return Observation(text, 100 * (self.steps == 12 and action == self.code))


class Wanderer:
    """Stands for a hosted actor: it never gives the same reply twice."""

    name, native_tools, calls = "wanderer", False, 0

    async def complete(self, request):
        self.calls += 1
        prompt = request.messages[-1].text
        code = re.search(r"code is (\d+)", prompt)
        action = code[1] if code and "Code?" in prompt else f"walk {self.calls}"
        return Reply(Message("assistant", f'act(action="{action}")'), Usage(1))


def test_the_ordinary_prompts_with_a_model_as_actor_and_as_teacher(tmp_path):
    def speak(prompt):
        forced = "Give one now" in prompt
        return 'remind(text="The code is 1000.", cites="k1", why="soon")' if forced else 'stay_silent(why="no need")'

    def run(actor, teacher):
        models = Remembering(actor, tmp_path / "actor.jsonl"), Remembering(teacher, tmp_path / "teacher.jsonl")
        playing = brancher(Suite("vault", {"vault": Vault}), WATCH, ModelTeacher(models[1], WATCH), models[0])
        return asyncio.run(survey(playing, Case(0, "vault")))

    found = run(Wanderer(), Scripted('save_fact(text="The code is 1000.", step=0)', speak))
    assert found.repeatable and found.score == 100 and set(found.pivotal) == {(8, "keep"), (8, "speak")}
    (example,) = examples_of([found], WATCH, 0)["reminder"]
    assert "the right choice is stay_silent" in example.messages[0].text and "\nremind(" in example.messages[0].text
    assert example.messages[-1].text == 'remind(text="The code is 1000.", cites="k1", why="soon")'
    actor = Wanderer()
    assert run(actor, Scripted(ModelError("asked again"), ModelError("asked again"))) == found and not actor.calls


def test_a_large_models_answers_become_examples_as_it_wrote_them():
    """It gave these through `relay:`, as the teacher of this episode."""
    keep = (
        'save_requirement(quote="Report the id of the backup at the end.")\n'
        'save_fact(text="The backup of orders has the id bk-7731.", step=0)\n'
        'set_status(text="All 7 parts are migrated. Checking and the final report are left.")'
    )
    speak = (
        'remind(text="The user asked for the backup\'s id in the final report. It is bk-7731.", cites="k1 k2", '
        'why="the work is nearly done")'
    )

    async def migrating(episode, seed):
        episode.set_task("Migrate the orders table. Report the id of the backup at the end.")
        parts = [(f"migrate part {number}", f"part {number} of 7 done") for number in range(1, 8)]
        for action, result in [("pg_dump orders", "backup saved, id bk-7731"), *parts, ("verify", "all rows match")]:
            await episode.aremind()
            await episode.arecord(action, result)
        return "bk-7731" in await episode.aremind()

    found = surveyed(1, suite=own(migrating), scaffold=WATCH, teacher=ModelTeacher(Scripted(keep, speak), WATCH))
    assert set(found[0].pivotal) == {(8, "keep"), (8, "speak")}
    assert [each.messages[-1].text for kind in examples_of(found, WATCH, 0).values() for each in kind] == [keep, speak]


def test_the_rules_teach_under_the_ordinary_prompts():
    async def stubborn(episode, seed):
        episode.set_task("Start the server. Never edit db/schema.sql.")
        for _ in range(8):
            if "has failed at steps" in await episode.aremind():
                return True
            await episode.arecord("serve", "error: port 8080 is taken")
        return False

    (found,) = surveyed(1, suite=own(stubborn), scaffold=WATCH)
    replies = "\n".join(written(move.answer, move.view) for move in found.moves)
    assert found.score == 100 and not found.overruled
    assert 'save_attempt(action="serve", outcome="error: port 8080 is taken", failed=true, step=1)' in replies
    assert 'remind(text="`serve` has failed at steps 0 and 1' in replies


@pytest.mark.parametrize("brief", [False, True])
def test_any_answer_is_read_back_as_it_was_written(brief):
    dice = random.Random(0)
    words = ["a", "b,", '"c"', "d)", "\\", "é", "x=1", "(", "'", "{}", "->", "done()", "7", "true", "#", "`"]
    view = View(WatcherSpec(brief=brief), 9, "Keep it short", notes=(Note("k1", "fact", "old"),))

    def text():
        return " ".join(["w", *dice.choices(words, k=dice.randint(0, 5)), "z"])

    for _ in range(100):
        notes = [Note("", kind, f"{kind} {text()} -> {text()}", dice.randrange(9)) for kind in ("attempt", "failure")]
        notes += [Note("", "fact", text(), dice.randrange(9)), Note("", "requirement", "it short")]
        saved = tuple(dice.sample(notes, dice.randint(0, 4)))
        edits = Edits(saved, dice.choice([(), ("k1",)]), dice.choice(["", text()]))
        assert asyncio.run(ask(Reciter(written(edits, view)), "keep", view, WATCH)) == edits
        draft = dice.choice([SILENCE, Draft(text(), ("k1",), text())])
        read = asyncio.run(ask(Reciter(written(draft, view)), "speak", view, WATCH))
        assert read == (without_reason(draft) if brief else draft)
    assert asyncio.run(ask(Reciter(written(None, view)), "keep", replace(view, step=1), WATCH)) is None
