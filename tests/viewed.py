"""A store for the viewer's tests, in which every text carries markup, and a crawler that follows every kind of link."""

from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlsplit

import httpx2
from serving import on_a_port

from memknack.audit.utility import Utility, keep_utilities
from memknack.connect.server import Door, build_app
from memknack.connect.server.app import SIGN_IN
from memknack.connect.server.viewing import viewer
from memknack.episodes import Decision, Recorder, Step, live
from memknack.episodes.transcripts import Call, Turn
from memknack.memory import Author, AwaitingApproval, Policy
from memknack.models import Message, Reply, Request, Tool, ToolCall, Usage
from memknack.roles.bank import Bank, Lesson
from memknack.roles.watcher.files import Files, Logged
from memknack.tasks.games.screens import Terminal

MARKUP = "\"'></textarea></title><marquee id=marked onstart=alert(1)><script>alert(1)</script>"


@dataclass
class Filled:
    episodes: list[str]  # of one seed
    port: int  # the live row of ports.md
    lesson: int
    dream: int


def record(space, actions, marked="", finish=True):
    """At step n it notes room n, moves its position, and searches. The watcher speaks at step 2."""
    details = {"subtask": f"rooms{marked}", "seed": 7}
    recorder = Recorder(space, f"Find the stairs.{marked}", models={"plan": f"model{marked}"}, details=details)
    for number, action in enumerate(actions):
        add_step(space, recorder, number, action, marked)
    if finish:
        recorder.add_step(Step(len(actions), "The stairs.", None, 0.0, space.position))
        recorder.finish("finished", 100.0)
    return recorder


def add_step(space, recorder, number, action, marked=""):
    author, seen = Author("log", "agent", recorder.id, number), f"You are in room {number}.{marked}"
    space.append("map.md", f"Room {number} is dark.{marked}", author=author)
    space.upsert("where.md", f"me{marked}", f"room {number}", author=author)
    space.search(f"staging{marked}", author=author)
    said = Logged(number, "sent", f"a circle{marked}", f"You were here before.{marked}")
    Files(space, recorder.id).log(said if number == 2 else Logged(number, "silent", f"no rule applies{marked}"))
    call = ToolCall(f"act{marked}", {f"action{marked}": action + marked})
    request = Request((Message("user", f"Prompt {number}.{marked}"),), (Tool("act", f"Acts.{marked}", {}),))
    reply = Reply(Message("assistant", f"I go {action}.{marked}", (call,)), Usage(1, 10, 2))
    recorder.add_decision(Decision(number, "plan", 0, f"model{marked}", request, reply, (f"Done.{marked}",)))
    screen = Terminal(4, b"<b>@"[number % 4 :].ljust(4), b"\7" * 4).packed()
    recorder.add_step(Step(number, seen, action + marked, 0.0, space.position, number == 1, marked), screen)


def converse(space, episode, withheld, score, marked=""):
    live.require_tables(space.store)
    with space.store.transaction():
        live.begin(space, episode, "proxy", episode, {}, 0.5, lambda: 0.0 if withheld else 1.0)
        call = Call(f"look{marked}", {"order": marked}, f"Shipped.{marked}")
        turns = [Turn("user", f"Where is it?{marked}"), Turn("system", f"Be brief.{marked}")]
        live.LiveRecord(space, episode).add([*turns, Turn("agent", f"Let me see.{marked}", (call,), thinking=marked)])
        live.LiveRecord(space, episode).finish()
        space.store.execute("UPDATE episodes SET score = ? WHERE id = ?", (score, episode))


def fill(space, marked=""):
    space.upsert("ports.md", "staging", f"The staging port is 8080.{marked}")
    [port] = space.upsert("ports.md", "staging", f"The staging port is 8081.{marked}").added
    if marked:
        space.write(f"{marked.replace('/', '')}.md", marked, author=Author(marked))
    for number, (withheld, score) in enumerate([(False, 100.0), (False, 100.0), (True, 0.0), (True, 100.0)]):
        converse(space, f"{space.name[:4]}-talk{number}", withheld, score, marked)
    routes = (["north", "east", "east", "south"], ["north", "east", "west"])
    episodes = [record(space, actions, marked).id for actions in routes]
    bank, writer = Bank(space), Author("writer", "agent")
    old = bank.add([Lesson("fact", f"Sign {name}{marked}", episodes=(episodes[0],)) for name in "abc"], writer).added
    dream = bank.exchange(
        old, [Lesson("fact", f"Sign every image{marked}", sources=old[:2])], Author("dreamer", "agent")
    )
    keep_utilities(space, [Utility(dream.added[0], f"deploys{marked}", 0.0, "helps", 12.5, 2.0, 23.0, 18, None)])
    guarded = space.store.space(space.name, Policy(approval=frozenset({"untrusted"})))
    with suppress(AwaitingApproval):
        guarded.append("web.md", f"Fridays are frozen.{marked}", author=Author("agent", "untrusted"))
    return Filled(episodes, port, dream.added[0], dream.position)


@contextmanager
def viewing(space, folders=(), door: Door | None = None):
    with (
        on_a_port(build_app([viewer(space, folders)], door)) as url,
        httpx2.Client(base_url=f"{url}/ui/", follow_redirects=True, trust_env=False, timeout=60) as client,
    ):
        client.address = url
        yield client


class Parsed(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.tags, self.links, self.forms, self._words = Counter(), [], [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags[tag] += 1
        self.links += [given[name] for name in ("href", "src", "data-embed") if given.get(name, "").startswith("/ui")]
        self.forms += [given["action"]] if given.get("method") == "post" else []
        assert not any(name.startswith("on") or name == "style" for name in given), (tag, given)

    def handle_data(self, data):
        self._words.append(data)


def crawl(client, *starts, each=3):
    """Follows a few links of each shape, and returns the answers by address."""
    left, answers, shapes = list(starts), {}, Counter()
    while left:
        address = urlsplit(link := left.pop(0))
        query = parse_qs(address.query)
        shape = (address.path, *sorted(query), *query.get("run", ()), *query.get("space", ()))
        if link not in (*answers, SIGN_IN) and (link in starts or shapes[shape] < each):
            shapes[shape] += 1
            answer = answers[link] = client.get(client.address + link)
            assert answer.status_code == 200, (link, answer.text[-1500:])
            left += Parsed(answer).links if "html" in answer.headers["content-type"] else []
    return answers
