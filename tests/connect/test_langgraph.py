import asyncio
import operator
from datetime import datetime
from typing import Annotated, TypedDict

import pytest

from memknack.memory import AwaitingApproval, Refused

pytestmark = pytest.mark.extras

ADA = ("users", "ada")


@pytest.fixture
def store_over():
    from memknack.connect.langgraph import MemknackStore

    return MemknackStore


@pytest.fixture
def store(store_over, memory):
    return store_over(memory)


@pytest.fixture
def wait(monkeypatch):
    """Moves the store's clock on by some minutes."""
    import time

    ahead, real, real_ns = [0.0], time.time, time.time_ns
    monkeypatch.setattr(time, "time", lambda: real() + ahead[0])
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + int(ahead[0] * 1e9))
    return lambda minutes: ahead.append(ahead.pop() + minutes * 60)


def keys(items):
    return [item.key for item in items]


def test_a_read_only_store_neither_writes_nor_renews(store, store_over, memory, wait):
    store.put(ADA, "drink", {"text": "tea"}, ttl=10)
    reader = store_over(memory, read_only=True)
    for value in ({"text": "coffee"}, None):
        with pytest.raises(Refused, match="read-only"):
            reader.put(ADA, "drink", value)
    wait(9)
    assert reader.get(ADA, "drink").value == {"text": "tea"}
    wait(3)
    assert reader.get(ADA, "drink") is None


class State(TypedDict):
    seen: Annotated[list, operator.add]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_parallel_nodes_of_a_real_graph_share_a_store_that_lasts(asynchronous, store_over, open_memory):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.config import get_store
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    def save(number):
        get_store().put(ADA, str(number), {"number": number})

    async def asave(number):
        await get_store().aput(ADA, str(number), {"number": number})

    def gather(state):
        return {"seen": sorted(item.value["number"] for item in get_store().search(ADA, limit=50))}

    def run(numbers):
        builder = StateGraph(State).add_node("save", asave if asynchronous else save).add_node(gather)
        builder.add_conditional_edges(START, lambda _: [Send("save", n) for n in numbers]).add_edge("save", "gather")
        with open_memory() as memory:
            graph = builder.compile(store=store_over(memory), checkpointer=InMemorySaver())
            arguments = {"seen": []}, {"configurable": {"thread_id": "1"}}
            return (asyncio.run(graph.ainvoke(*arguments)) if asynchronous else graph.invoke(*arguments))["seen"]

    assert run(range(1, 9)) == list(range(1, 9))
    assert run(range(9, 17)) == list(range(1, 17))
    assert {event.author.origin for event in open_memory().space.events()} == {"agent"}


def test_the_stored_form_is_readable_and_the_owner_can_search_undo_and_forget_it(store, memory):
    store.put(ADA, "drink", {"text": "green\ntea"})
    store.put(ADA, "drink", {"text": "coffee"})
    memory.undo()

    [hit] = memory.search("tea")
    assert (hit.path, hit.key, hit.text) == ("langgraph-v1/users.ada", "drink", '{"text": "green\ntea"}')
    assert store.get(ADA, "drink").value == {"text": "green\ntea"}
    memory.forget(hit.path)
    assert (store.get(ADA, "drink"), store.list_namespaces()) == (None, [])


def test_a_row_that_the_owner_wrote_as_plain_text_is_an_item(store, memory):
    memory.upsert("langgraph-v1/users.ada", "drink", "tea, not coffee")
    assert store.get(ADA, "drink").value == {"text": "tea, not coffee"}


def test_it_sees_no_other_space_no_other_file_and_no_namespace_that_only_starts_alike(store_over, open_memory):
    memory = open_memory()
    store = store_over(memory)
    store_over(open_memory(space="theirs")).put(ADA, "theirs", {"text": "tea"})
    memory.upsert("people.md", "owners", "tea")
    store.put(("users", "adam"), "adams", {"text": "tea"})
    store.put(("users", "ada-m"), "dashed", {"text": "tea"})
    store.put(("users", "ada/m"), "odd", {"text": "tea"})
    store.put(ADA, "adas", {"text": "tea"})

    assert keys(store.search(ADA, query="tea")) == ["adas"]
    assert sorted(keys(store.search((), query="tea"))) == ["adams", "adas", "dashed", "odd"]


def test_matches_come_first_with_scores_and_then_the_newest(store):
    for key, text in {"best": "green tea", "old": "rain", "next": "black tea", "new": "snow"}.items():
        store.put(ADA, key, {"text": text})
    found = store.search(ADA, query="green tea")

    assert keys(found) == ["best", "next", "new", "old"]
    assert found[0].score > found[1].score > 0
    assert (found[2].score, found[3].score) == (None, None)


@pytest.mark.parametrize("query", [None, "tea"])
def test_pages_hold_each_item_once_and_the_log_holds_each_page(query, store, memory):
    for number in range(180):
        value = {"text": "tea " * (number % 4) + "x" * number, "wanted": number % 5 > 0}
        store.put((("users", "ada", "likes"), ("users", "bob"), ADA)[number % 3], str(number), value)
    seen = []
    while True:
        before = memory.space.position
        page = store.search(ADA, query=query, filter={"wanted": True}, limit=7, offset=len(seen))
        logged = [id for event in memory.space.events(after=before) for id in event.read]
        assert sorted(entry.key for entry in memory.space.lookup(logged).values()) == sorted(keys(page))
        if not page:
            break
        seen += page

    assert sorted(map(int, keys(seen))) == [number for number in range(180) if number % 5 and number % 3 != 1]
    scores = [item.score or 0 for item in seen]
    assert scores == sorted(scores, reverse=True)


def test_an_order_filter_compares_dates_and_passes_over_items_without_the_field(store):
    store.put(ADA, "old", {"day": "2025-01-01"})
    store.put(ADA, "new", {"day": "2026-01-01"})
    store.put(ADA, "none", {})
    assert keys(store.search(ADA, filter={"day": {"$gt": "2025-06-01"}})) == ["new"]


def test_an_update_keeps_the_time_of_creation(store, store_over, memory, wait):
    store.put(ADA, "k", {"n": 1})
    first = store.get(ADA, "k")
    wait(5)
    store.put(ADA, "k", {"n": 2})

    for reader in (store, store_over(memory)):
        second = reader.get(ADA, "k")
        assert second.created_at == first.created_at == first.updated_at
        assert (second.updated_at - first.updated_at).total_seconds() >= 300


def test_an_item_expires_unless_a_read_renews_it(store_over, memory, wait):
    store = store_over(memory, ttl={"default_ttl": 10})
    for key in ("read", "peeked", "left"):
        store.put(ADA, key, {})
    store.put(ADA, "for ever", {}, ttl=None)
    wait(9)
    before = store.get(ADA, "read")
    assert store.get(ADA, "peeked", refresh_ttl=False)
    wait(9)

    assert sorted(keys(store.search(ADA, refresh_ttl=False))) == ["for ever", "read"]
    assert store.get(ADA, "read", refresh_ttl=False) == before
    wait(3)
    assert keys(store.search(ADA)) == ["for ever"]


def test_a_held_put_or_delete_raises_and_takes_effect_when_approved(store_over, guarded):
    store = store_over(guarded, untrusted=True)
    store.delete(ADA, "k")  # there is nothing to approve
    with pytest.raises(AwaitingApproval) as held:
        store.put(ADA, "k", {"n": 1})
    assert store.get(ADA, "k") is None
    assert [event.position for event in guarded.space.pending()] == [held.value.position]

    guarded.space.approve(held.value.position)
    with pytest.raises(AwaitingApproval):
        store.delete(ADA, "k")
    assert store.get(ADA, "k").value == {"n": 1}
    assert guarded.history("langgraph-v1/users.ada")[0].author.origin == "untrusted"


def test_an_agent_that_may_not_view_learns_nothing(store_over, open_memory):
    store = store_over(open_memory("trust: {viewers: [user]}"))
    store.put(ADA, "k", {})
    for read in (lambda: store.get(ADA, "k"), lambda: store.search(ADA), store.list_namespaces):
        with pytest.raises(Refused, match="may not read"):
            read()


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"value": {"when": datetime(2026, 1, 1)}}, "no datetime"),
        ({"value": {"n": float("nan")}}, "no nan"),
        ({"value": {1: "one"}}, "strings, not int"),
        ({"value": ["one"]}, "a dict, not list"),
        ({"value": {"text": "x" * 1_000_000}}, "limit"),
        ({"value": nested(100)}, "nested more than 100"),
        ({"key": "k" * 1001}, "limit is 1,000"),
        ({"namespace": ("n" * 243,)}, "limit is 242"),
        ({"key": "ghp_" + "a1B2" * 9}, "looks like a secret"),
        ({"ttl": -1}, "minutes above 0"),
    ],
    ids=range(10),
)
def test_a_batch_with_a_put_that_cannot_be_kept_stores_nothing(fields, message, store):
    from langgraph.store.base import PutOp

    good = PutOp(ADA, "good", {})
    with pytest.raises(Refused, match=message):
        store.batch([good, good._replace(key="bad")._replace(**fields)])
    assert store.search(()) == []


def test_a_batch_cannot_join_namespaces_with_a_dot(store):
    from langgraph.store.base import GetOp, InvalidNamespaceError

    store.put(ADA, "k", {})
    with pytest.raises(InvalidNamespaceError):
        store.batch([GetOp(("users.ada",), "k")])


def test_an_unknown_filter_operator_is_named(store):
    with pytest.raises(Refused, match=r"no filter operator '\$in'"):
        store.search(ADA, filter={"n": {"$in": [1]}})


def test_secrets_are_redacted_and_the_rest_of_the_value_survives(store, store_over, open_memory, secret):
    value = {"note": f"use {secret} here", "password": 12345678, "steps": ["set the password", "v2 is next"], "n": 1}
    store.put(ADA, "password", value)
    assert store.get(ADA, "password").value == value | {"note": "use [REDACTED] here", "password": "[REDACTED]"}

    verbatim = store_over(open_memory(redact=False))
    verbatim.put(ADA, secret, value)
    assert verbatim.get(ADA, secret).value == value


def test_slips_of_the_keyboard_are_named(store, store_over, memory):
    for slip in (lambda: store.put("users", "k", {}), lambda: store.search("users")):
        with pytest.raises(ValueError, match=r"Write \('users',\)"):
            slip()
    with pytest.raises(Refused, match="default_ttl"):
        store_over(memory, ttl=60)
    assert not memory.files()
