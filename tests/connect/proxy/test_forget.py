import anthropic
import pytest
from sdk_agents import Chat, Messages

from memknack import Memory
from memknack.memory.grants import WATCHERS
from memknack.models import Message, Reply, ToolCall, Usage
from memknack.roles.bank import BANK_FILE, Bank, Lesson
from memknack.roles.watcher import watcher_space
from memknack.ui.erasure import erasure_data, erasure_lines

PRIVATE = "Zebulon Quarrie"
LESSON = Lesson("fact", "When make build fails with linker cc not found", f"{PRIVATE} has the linker's licence.")


@pytest.fixture
def taught(serve, upstream):
    """A server whose agent was reminded of the lesson."""
    server = serve(mode="selective")
    Bank(server.memory.space).add([LESSON])
    agent = Messages(server.url).run(4)
    assert PRIVATE in "".join(upstream.last.reminders)
    server.episodes()
    return server, agent


def test_a_lesson_goes_from_the_ledger_and_the_broken_conversation_is_named(taught, upstream, path, stored_bytes):
    server, agent = taught
    bystander = Chat(server.url, "Write a poem.")
    bystander.step("a poem")
    server.episodes()
    with Memory(path) as memory:
        plan = memory.forget(BANK_FILE, dry_run=True)
        assert plan.reminders.broken == (agent.episode,)
        assert f"warning: this would change the history of 1 live conversation: {agent.episode}" in [
            *erasure_lines(plan, done=False)
        ]
        agent.step()
        server.episodes()
        forgotten = memory.forget(BANK_FILE)
    assert erasure_data(forgotten, True)["broken"] == (agent.episode,) and forgotten.reminders.count
    assert PRIVATE.encode() not in stored_bytes()

    with pytest.raises(anthropic.BadRequestError, match="prefix"):
        agent.step()
    upstream.binds = False
    agent.run(2)
    bystander.step()
    assert PRIVATE.encode() not in upstream.exchanges[-2].raw + stored_bytes() and len(server.episodes()) == 2


class Paraphrasing:
    name, native_tools = "paraphrasing", True

    async def complete(self, request):
        call = ToolCall("done", {}, "1")
        if any(tool.name == "remind" for tool in request.tools):
            call = ToolCall(
                "remind", {"text": "A man called Zeb holds the licence.", "cites": "l1", "why": "fits"}, "1"
            )
        return Reply(Message("assistant", "", (call,)), Usage(1, 10, 10))

    async def close(self):
        pass


@pytest.mark.parametrize("blocking", [False, True])
def test_a_models_paraphrase_of_a_lesson_goes_too(serve, upstream, blocking, stored_bytes):
    server = serve(Paraphrasing(), blocking=blocking)
    Bank(server.memory.space).add([LESSON])
    agent = Messages(server.url).run(5)
    assert "called Zeb" in upstream.last.reminders[0]
    assert serve().memory.forget(BANK_FILE).reminders.broken == (agent.episode,)
    assert b"Zeb" not in stored_bytes()


def test_a_conversation_that_is_long_over_is_not_called_live(taught, monkeypatch):
    monkeypatch.setattr("memknack.audit.insertions.LIVE_SECONDS", -1)
    erased = taught[0].memory.forget(BANK_FILE).reminders
    assert erased.count and not erased.broken


def test_other_text_leaves_the_reminders_alone(taught):
    server, agent = taught
    server.memory.append("log.md", "nothing that was ever sent")
    assert server.memory.forget("log.md").reminders.count == 0
    agent.step()


def test_everything_goes_from_the_ledger_and_the_watchers_space(taught, upstream, stored_bytes):
    server, agent = taught
    other = Chat(server.url, "Write a poem.", headers={"x-memknack-space": "other"})
    other.step("a poem")
    assert server.memory.forget(everything=True).reminders.broken == (agent.episode,)
    assert not [word for word in (PRIVATE, "Makefile", "linker") if word.encode() in stored_bytes()]
    assert server.memory.space.store.execute("SELECT space FROM proxy_exchanges") == [("other",)]
    upstream.binds = False
    assert len(server.turns(agent.run(1).episode)) > 5  # the client has sent it all again


@pytest.mark.parametrize("everything", [False, True])
def test_forgetting_the_watchers_own_note_reaches_the_ledger(serve, upstream, path, everything):
    server = serve(mode="selective")
    agent = Messages(server.url).run(4)
    assert "linker" in upstream.last.reminders[0] and watcher_space("default") == "default" + WATCHERS
    server.episodes()
    with Memory(path, watcher_space("default")) as notes:
        forgotten = notes.forget(everything=True) if everything else notes.forget(f"{agent.episode}/attempts.md")
    assert forgotten.reminders.broken == (agent.episode,)
    assert not server.memory.space.store.execute("SELECT 1 FROM proxy_exchanges WHERE reminder LIKE '%linker%'")
