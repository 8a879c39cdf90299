"""Every role, by its own way in, is held to the same behaviour, since the one loop gives it."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import pytest
from deploys import Says, deploy, dreamed, stock

from memknack import Memory
from memknack.episodes import EpisodeReader, Recorder, list_episodes
from memknack.episodes.transcripts import Turn
from memknack.models import Message, ModelError, Reply, ToolCall, Usage, format_call
from memknack.roles import Notebook, choose_action, keep_notes
from memknack.roles.bank import Bank
from memknack.roles.watcher import Watcher
from memknack.roles.watcher.phases import WatcherFailed
from memknack.roles.writer import WriterFailed, write_lessons
from memknack.scaffold import Scaffold

TURNS = 3  # the writer's, which is fixed
SCAFFOLD = Scaffold(
    {
        "scaffold.yaml": f"""
            format: 1
            roles: {{log: {{operations: [append], turns: {TURNS}}}, plan: {{turns: {TURNS}}}}}
            bank: {{dream_turns: {TURNS}}}
            """,
        "prompts/log.md": "{{ observation }}",
        "prompts/plan.md": "{{ observation }}",
    }
)


def step(memory, role, model):
    recorder = Recorder(memory.space, "Leave.")
    with closing(Notebook(memory.space, SCAFFOLD, recorder, "Leave.", 0)) as notebook:
        notebook.observe("A dark room.")
        try:
            return asyncio.run(role(notebook, model))
        finally:
            notebook.commit("wait")


def log(memory, model):
    step(memory, keep_notes, model)
    return bool(memory.space.files())


def plan(memory, model):
    return step(memory, choose_action, model) == "north"


def write(memory, model):
    try:
        return bool(asyncio.run(write_lessons(Bank(memory.space), *deploy(memory, "billing"), model)))
    except WriterFailed:
        return False


def dream(memory, model):
    stock(memory, "Fact: kettle\nIt is on shelf 2.")
    return dreamed(memory, model, SCAFFOLD).applied


def watch(mode):
    """In the mode `bank` the model only keeps, and in `advice` it only speaks."""

    def watching(memory, model):
        watcher = Watcher(memory.space, "a", model, mode=mode, blocking=True, every=1, turns=TURNS, in_view=0)
        watcher.see([Turn("user", "Serve the site.")])
        reminder = watcher.remind()
        watcher.close()
        if watcher.failure:
            assert watcher.decisions()[1].verdict == "error"
            if not isinstance(watcher.failure, WatcherFailed):
                raise watcher.failure
        return reminder is not None

    return watching


class Part(NamedTuple):
    name: str
    play: Callable  # with a memory and a model; gives whether the role's work was done
    work: ToolCall  # its first argument is required
    last_word: str  # the tool with which it may end its work
    must_say_it: bool = False

    @property
    def ending(self):
        return [ToolCall(self.last_word, {})] * self.must_say_it


LESSON = {"kind": "fact", "name": "ports", "summary": "8080 is taken."}
PARTS = [
    Part("log", log, ToolCall("append", {"path": "map.md", "text": "a door"}), "done", True),
    Part("plan", plan, ToolCall("act", {"action": "north"}), "act"),
    Part("writer", write, ToolCall("add_lesson", LESSON), "done"),
    Part("dreamer", dream, ToolCall("synthesize", {"sources": [1], **LESSON}), "finish", True),
    Part("watcher.keep", watch("bank"), ToolCall("save_fact", {"text": "Port 80 is taken."}), "done"),
    Part(
        "watcher.speak", watch("advice"), ToolCall("remind", {"text": "Port 80 was taken.", "why": "x"}), "stay_silent"
    ),
]


class Calls(Says):
    """Each reply is a list of calls, which it makes natively or in the text syntax; or an exception."""

    def __init__(self, native, *replies):
        self.native_tools = native
        super().__init__(*(each if isinstance(each, Exception) else self._reply(each) for each in replies))

    def _reply(self, calls):
        said = ("", tuple(calls)) if self.native_tools else ("\n".join(map(format_call, calls)),)
        return Reply(Message("assistant", *said), Usage(1, 100, 10))


pytestmark = [
    pytest.mark.parametrize("part", PARTS, ids=lambda part: part.name),
    pytest.mark.parametrize("native", [False, True], ids=["text", "native"]),
]


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "m.db", durable=False) as memory:
        yield memory


def recorded(memory):
    readers = (EpisodeReader(memory.space.store, id) for id in list_episodes(memory.space.store))
    return [decision for reader in readers for decision in reader.decisions()]


def test_a_malformed_call_gets_an_error_that_says_how_to_mend_it(memory, part, native):
    name, (first, *rest) = part.work.name, part.work.arguments.items()
    short, misspelt = ToolCall(name, dict(rest)), ToolCall(name, {**part.work.arguments, "colour": "red"})
    model = Calls(native, [ToolCall("fly", {"to": "x"}), short, misspelt, *part.ending], [part.work, *part.ending])
    assert part.play(memory, model) and not model.replies
    told = model.saw()
    assert "There is no tool 'fly' here. The tools are: " in told
    assert f"{name} needs {first[0]}. The form is {name}({first[0]}" in told
    assert f"{name} has no argument 'colour'. The form is {name}({first[0]}" in told
    assert all(call.error for call in recorded(memory)[0].reply.message.calls[:3])
    # A provider must get its own message back unchanged, or its signed thinking is lost.
    assert not any(call.error for message in model.requests[1].messages for call in message.calls)


def test_a_malformed_call_ends_no_roles_work(memory, part, native):
    model = Calls(native, [ToolCall(part.last_word, {"colour": "red"})], [part.work, *part.ending])
    assert part.play(memory, model) and not model.replies


def test_the_turns_run_out_and_that_is_no_success(memory, part, native):
    model = Calls(native, *([ToolCall("fly", {"to": str(number)})] for number in range(TURNS + 1)))
    assert not part.play(memory, model) and len(model.requests) == TURNS == len(recorded(memory))


def test_a_failed_call_to_the_model_is_a_failure_and_the_calls_before_it_stay_on_record(memory, part, native):
    with pytest.raises(ModelError, match="the server is down"):
        part.play(memory, Calls(native, [ToolCall("fly", {"to": "x"})], ModelError("the server is down")))
    assert [decision.role for decision in recorded(memory)] == [part.name]


def test_each_call_is_recorded_verbatim_as_a_decision(memory, part, native):
    model = Calls(native, [ToolCall("fly", {"to": "x"})], [part.work, *part.ending])
    said = model.replies[-1]
    assert part.play(memory, model)
    first, second = decisions = recorded(memory)
    assert [(each.role, each.turn, each.model) for each in decisions] == [(part.name, n, "scripted") for n in (0, 1)]
    assert [each.request for each in decisions] == model.requests
    assert (second.reply.message.text, second.reply.usage) == (said.message.text, said.usage)
    assert second.reply.message.calls == (part.work, *part.ending) and len(second.results) == 1 + len(part.ending)
    assert first.results[0] in model.requests[1].messages[-1].text
