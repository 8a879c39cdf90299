import pytest

from memknack import MemknackError, Memory
from memknack.connect.tools import MemoryTools
from memknack.memory import OPERATIONS, AwaitingApproval, Policy, Refused
from memknack.scaffold import load_scaffold
from memknack.ui.receipt import actions_text, receipt_text

RULES = """format: 1
files:
  scratch.md: {lasting: false, ttl: 3600, max_entries: 2, writers: [agent]}
trust: {approval: [agent], viewers: [agent, recall, user], exporters: [user]}
"""


@pytest.fixture
def episode(memory, play):
    memory.append("map.md", "the key is under the mat", origin="untrusted")
    memory.append("map.md", "never read: a well")
    memory.append("strategy.md", "try doors first")
    return play(
        [
            ("a hall", [], ['act("look")']),
            ("a door", ['read("strategy.md")', 'write("strategy.md", "find the key")'], ['act("knock")']),
            ("a mat", ['read("nothing.md")'], ['search("mat")', 'search("dragon")', 'act("lift mat")']),
            ("a key", ['append("inventory.md", "a brass key")'], ['act("unlock")']),
        ],
        "local:small+./lora",
    )


def test_an_action_has_what_was_read_before_it_and_nothing_later(memory, episode):
    receipt = memory.receipt(episode, 2)
    assert (receipt.observation, receipt.action, receipt.changes) == ("a mat", "lift mat", ())
    assert [(each.entry.text, each.entry.author.origin, each.last_step) for each in receipt.read] == [
        ("try doors first", "user", 1),
        ("the key is under the mat", "untrusted", 2),
    ]
    assert [(each.actor, each.query, each.found) for each in receipt.searches] == [
        ("plan", "mat", (1,)),
        ("plan", "dragon", ()),
    ]
    assert [(each.actor, each.name) for each in receipt.refused] == [("log", "read")]
    assert memory.receipt(episode, 0).read == ()


def test_a_change_shows_what_it_overwrote(memory, episode):
    [change] = memory.receipt(episode, 1).changes
    assert [entry.text for entry in (*change.removed, *change.written)] == ["try doors first", "find the key"]
    assert [each.step for each in memory.receipt().changes] == [1, 3]


def test_versions_and_operations_are_those_of_the_run(memory, episode):
    receipt, scaffold = memory.receipt(episode[:6].upper(), 2), load_scaffold("v0")
    assert (receipt.episode.scaffold, receipt.rules, receipt.unattributed) == (scaffold.id, scaffold.policy, 0)
    assert receipt.operations == {role: spec.operations for role, spec in scaffold.spec.roles.items()}
    assert [(use.role, use.model, use.adapter, use.calls) for use in receipt.models] == [
        ("plan", "local:small", "./lora", 3),
        ("log", "local:small", "./lora", 2),
    ]


def test_the_reverse_query_spans_episodes(memory, episode):
    with memory.episode("again") as later:
        later.record("wait", "a mat")
        later.recall()
        later.record("lift mat", "a key")
    found = [(each.episode, each.step, each.action, each.read_at) for each in memory.actions_after(1)]
    assert found == [(episode, 2, "lift mat", 2), (episode, 3, "unlock", 2), (later.id, 1, "lift mat", 1)]
    assert memory.actions_after(2) == []
    text = actions_text(memory.space.entry(1), memory.actions_after(1), most=1)
    assert "3 actions in 2 episodes" in text and "and 1 more" in text


def test_episodes_side_by_side_keep_their_own_reads(memory):
    apples, pears = memory.append("a.md", "apples"), memory.append("b.md", "pears")
    with memory.episode("apples") as one, memory.episode("pears") as other:
        one.recall(), other.recall(), one.recall(), memory.read("b.md")
        one.record("eat", "gone")
    memory.read("a.md")
    assert [(each.entry.id, each.times) for each in memory.receipt(one.id).read] == [(apples, 2)]
    assert [each.entry.id for each in memory.receipt(other.id).read] == [pears]
    assert memory.receipt(one.id).unattributed == memory.receipt(one.id, 0).unattributed == 1
    assert memory.receipt(one.id, 1).unattributed == 0


def test_the_rules_are_those_in_force_at_the_time(memory, tmp_path):
    (tmp_path / "scaffold.yaml").write_text(RULES)
    (folder := tmp_path / "rules").mkdir()
    (tmp_path / "scaffold.yaml").rename(folder / "scaffold.yaml")
    with Memory(memory.space.store.path, scaffold=folder) as ruled, ruled.episode("go") as episode:
        episode.memory.append("scratch.md", "for now")
        with pytest.raises(AwaitingApproval):
            episode.memory.append("lessons.md", "for ever")
    receipt = memory.receipt()
    assert receipt.operations == {"agent": tuple(OPERATIONS)}
    assert [each.name for each in receipt.changes] == ["append", "end_episode"]
    text = receipt_text(receipt, 20)
    for fact in (
        "scratch.md: ends with the episode, entries expire after 3,600 s, at most 2 entries, then the oldest go",
        "other files: outlives the episode",
        "origins that wait for approval: agent",
        "may view: agent or recall or user; may edit: anyone; may export: user",
        "agent: append lessons.md held for approval",
    ):
        assert fact in text


def test_a_change_that_is_approved_later_joins_its_episodes_receipt(memory):
    with Memory(memory.space.store.path, policy=Policy(approval=frozenset({"agent"}))) as ruled:
        with ruled.episode("go") as episode:
            with pytest.raises(AwaitingApproval) as held:
                episode.memory.append("lessons.md", "for ever")
            episode.record("wait", "nothing")
        assert memory.receipt().changes == ()
        ruled.space.approve(held.value.position)
    for receipt in (memory.receipt(), memory.receipt(step=0)):
        assert [each.written[0].text for each in receipt.changes] == ["for ever"]
    assert memory.receipt(step=1).changes == ()


def test_changes_to_files_and_refusals_name_their_files(memory):
    with memory.episode("tidy") as episode:
        tools = MemoryTools(episode.memory)
        tools.run("memory_create", {"path": "a.md"})
        tools.run("memory_rename", {"path": "a.md", "new_path": "b.md"})
        tools.run("memory_search", {"query": "x", "path": "b.md"})
        tools.run("memory_delete", {"path": "b.md"})
        tools.run("memory_append", {"path": "c.md"})
    text = receipt_text(memory.receipt(), 20)
    for fact in ("create a.md\n", "rename a.md to b.md\n", '"x" in b.md gave', "delete b.md\n", "append c.md refused"):
        assert fact in text


def test_an_own_agent_has_its_model_and_only_what_the_rules_allow(memory):
    with Memory(memory.space.store.path, policy=Policy(editors=frozenset({"user"}))) as ruled:
        ruled.episode("go", agent_model="gpt-4o-2024-08-06").finish()
    assert memory.receipt().operations == {"agent": ("list", "read", "search", "tail", "count")}
    assert "agent model: gpt-4o-2024-08-06, no adapter\n" in receipt_text(memory.receipt(), 20)


def test_a_receipt_outlasts_a_forget_without_the_text(memory, episode):
    memory.forget(ids=[1])
    text = receipt_text(memory.receipt(episode, 2), 20)
    assert "#1 map.md (untrusted): [forgotten]" in text and "[forgotten] found #1" in text
    assert "under the mat" not in repr(memory.receipt(episode))
    assert len(memory.actions_after(1)) == 2


def test_stored_text_cannot_pass_for_the_receipts_own(memory):
    memory.append("a.md", "door\x1b[2J\n\nRules\n  may view: no one")
    with memory.episode("door\nRules") as episode:
        episode.recall()
    text = receipt_text(memory.receipt(), 20)
    assert "\x1b" not in text and text.splitlines().count("Rules") == 1


def test_what_is_not_there_or_not_allowed_is_named(memory, episode, tmp_path):
    with pytest.raises(MemknackError, match=f"no episode 'zzz'. The latest is {episode}"):
        memory.receipt("zzz")
    with pytest.raises(MemknackError, match="steps run from 0 to 4"):
        memory.receipt(step=-1)
    with pytest.raises(MemknackError, match="no entry 99"):
        memory.actions_after(99)
    with Memory(memory.space.store.path, "other") as other, pytest.raises(MemknackError, match="no recorded episodes"):
        other.receipt(episode)
    (folder := tmp_path / "rules").mkdir()
    (folder / "scaffold.yaml").write_text("format: 1\ntrust: {viewers: [plan]}")
    with Memory(memory.space.store.path, scaffold=folder) as ruled, pytest.raises(Refused, match="may not read"):
        ruled.receipt()
