"""Walks the server's whole table of routes, so that a new one is tried without being named here."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from sdk_agents import Chat, http_client
from serving import on_a_port
from starlette.responses import Response
from starlette.routing import Mount, Route

from memknack import Memory
from memknack.connect.live import episode_id
from memknack.connect.server import Door, Part, build_app
from memknack.memory import Author, AwaitingApproval, Policy
from memknack.memory.grants import WATCHERS

OPEN = {"/health", "/ui/sign-in", "/ui/sign-out"}
THEIRS, CANARY = "default", "walrus"  # the server's own space, which a careless route would fall back on
TASK = f"Build the project. You must never feed the {CANARY}."
ELSEWHERE = [{"origin": "https://example.com"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}]
IN_A_RUN = {"run": "one", "db": "banks/bank.db"}
ACCEPT = {"accept": "application/json, text/event-stream", "x-memknack-conversation": "job"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def addresses(routes, prefix=""):
    """Each path, with its methods."""
    for guarded in routes:
        route = getattr(guarded, "route", guarded)
        if isinstance(route, Mount) and route.routes:
            yield from addresses(route.routes, prefix + route.path)
        else:
            path = re.sub(r"\{\w+(:\w+)?\}", "chat/completions", prefix + route.path)
            yield from ((method, path) for method in sorted({*(getattr(route, "methods", 0) or ["POST"])} - {"HEAD"}))


def mcp_call(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


@dataclass
class Probes:
    """Requests that name what the other space holds, in every way in which a route takes a name."""

    server: object
    episode: str = "0" * 12

    def bodies(self, path):
        hook = {"session_id": "job", "cwd": "/"}
        return {
            "/mcp": [
                mcp_call("memory_search", query="feed"),
                mcp_call("memory_read", operation="list"),
                *(mcp_call("memory_read", operation="read", path=at) for at in ("notes.md", f"../{THEIRS}/notes.md")),
                mcp_call("memory_append", path="notes.md", text="changed"),
            ],
            "/hooks": [
                hook | {"hook_event_name": "SessionStart", "source": "compact"},
                hook | {"hook_event_name": "UserPromptSubmit", "prompt": "feed"},
            ],
            "/outcomes": [{"episode": name, "score": 7} for name in (self.episode, self.episode[:8], "job", "last")],
            "/v1/chat/completions": [{"model": "any", "messages": [{"role": "user", "content": "Go on."}]}],
        }.get(path, [{}])

    def send(self, headers, spaces, methods=("GET", "POST"), query="feed"):
        """The method, the path and the answer of each."""
        client, answers = http_client(), []
        for method, path in addresses(self.server.app.routes):
            for space in spaces if method in methods and path not in OPEN else ():
                named = {"space": space, "q": query, "step": 0, "call": 0, "position": 1, "did": 1, "reads": 1}
                for names in ({"id": self.episode, "id2": self.episode}, {"id": 1}, {"file": "notes.md"}, IN_A_RUN):
                    for body in self.bodies(path):
                        given = {"params": named | names, "headers": ACCEPT | headers | {"x-memknack-space": space}}
                        answer = client.request(method, self.server.url + path, json=body, **given)
                        answers.append((method, path, answer))
                    if not path.startswith("/ui/"):
                        break
        return answers


def fill(server, headers):
    """Gives the other space something of every kind, and returns its episode's id."""
    store = server.memory.space.store
    server.memory.append("notes.md", f"Never feed the {CANARY}.")
    server.memory.append("bank/lessons.md", f"Pitfall: the build fails if you feed the {CANARY}.")
    server.memory.write(f"{CANARY}.md", "A path can be a secret too.")
    store.space(f"{CANARY}-space").append("notes.md", "So can a space's name.")
    with Memory("runs/one/banks/bank.db", "lab", durable=False) as bank:  # a run belongs to no space, whatever it holds
        bank.append("notes.md", f"Never feed the {CANARY}.")
    Path("runs/one/run.json").write_text(json.dumps({"format": 1, "settings": {"command": "run", "task": CANARY}}))
    with pytest.raises(AwaitingApproval):
        store.space(THEIRS, Policy(approval={"agent"})).append("notes.md", CANARY, author=Author("agent", "agent"))
    return Chat(server.url, TASK, headers=headers | {"x-memknack-conversation": "job"}).run(2).episode


def state_of(server, space):
    """Changes to its files, reads and refusals, and its episodes."""

    def read():
        store = server.memory.space.store
        episodes = store.execute("SELECT id, status, score FROM episodes WHERE space = ? ORDER BY id", (space,))
        return [store.space(name).position for name in (space, space + WATCHERS)], episodes

    return server.conversations.submit(read).result()


def test_without_a_token_or_from_another_origin_no_route_answers(serve, token, upstream):
    owner = token("owner")
    server = serve(tokens=True)
    probes = Probes(server, fill(server, owner))
    before, sent = state_of(server, THEIRS), len(upstream.exchanges)
    assert {"/mcp", "/hooks", "/outcomes", "/v1/chat/completions", *OPEN} <= dict(
        map(reversed, addresses(server.app.routes))
    ).keys()
    for headers in (
        {},
        {"x-memknack-token": "mknk_" + "0" * 48},
        {"cookie": f"memknack_session={owner['x-memknack-token']}"},
    ):
        assert {answer.status_code for *_, answer in probes.send(headers, [THEIRS])} == {401}
    for headers in ELSEWHERE:
        for *_, answer in probes.send(owner | headers, [THEIRS]):
            assert answer.status_code == 403 and "access-control-allow-origin" not in answer.headers
    assert state_of(server, THEIRS) == before and len(upstream.exchanges) == sent


def test_a_token_for_one_space_gets_nothing_from_another(serve, token, upstream):
    owner, ours = token("owner"), token("eve", "lab")
    server = serve(tokens=True)
    server.memory.space.store.space("lab").append("notes.md", "Feed the cat.")

    def pages():
        answers = probes.send(ours, ["", THEIRS], ["GET"], query="")
        return [(path, re.sub(r"just now|\d+ min ago", "", answer.text)) for _, path, answer in answers]

    probes = Probes(server, episode_id(THEIRS, "job"))
    while_empty = pages()
    assert fill(server, owner) == probes.episode
    assert pages() == while_empty  # so not even a count or an error tells of it

    before, sent = state_of(server, THEIRS), len(upstream.exchanges)
    for method, path, answer in probes.send(ours, ["", THEIRS, THEIRS + WATCHERS]):
        assert answer.status_code < 500 and CANARY not in answer.text + str(answer.headers), (method, path)
    assert upstream.exchanges[sent:] and not any(CANARY in json.dumps(each.shown) for each in upstream.exchanges[sent:])
    assert state_of(server, THEIRS) == before

    # The same requests do find it with a token for that space, so the check above can fail.
    in_the_run = http_client().get(f"{server.url}/ui/memory", params=IN_A_RUN | {"space": "lab"}, headers=owner)
    assert CANARY in in_the_run.text
    finding = {path for _, path, answer in probes.send(owner, [THEIRS]) if CANARY in answer.text}
    assert finding >= {
        "/mcp",
        "/hooks",
        "/ui/search",
        "/ui/log",
        "/ui/step",
        "/ui/receipt",
        "/ui/episodes",
        "/ui/pending",
    }


def test_a_token_that_reads_changes_nothing(serve, token, upstream):
    owner, reader = token("owner"), token("bob", write=False)
    server = serve(tokens=True)
    probes = Probes(server, fill(server, owner))
    (position, watched), episodes = state_of(server, THEIRS)
    sent = len(upstream.exchanges)
    for method, path, answer in probes.send(reader, [THEIRS]):
        assert answer.status_code == 403 or method == "GET" or path == "/mcp", path
    (_, watched_now), episodes_now = state_of(server, THEIRS)
    assert (watched_now, episodes_now, len(upstream.exchanges)) == (watched, episodes, sent)
    events = list(server.memory.space.events(after=position))
    assert {event.author.actor for event in events} == {"agent+bob", "user+bob"}
    assert not any(event.added or event.removed or event.held for event in events)


def test_a_route_that_says_nothing_needs_a_token_for_everything(tokens, token):
    part = Part([Mount("/new", routes=[Route("/route", lambda request: Response("reached"))])])
    given = [{}, token("ada", "default"), token("bob", write=False), token("owner")]
    with on_a_port(build_app([part], Door(tokens, required=True))) as url:
        assert [http_client().get(f"{url}/new/route", headers=each).status_code for each in given] == [
            401,
            403,
            403,
            200,
        ]
