import re
import shlex
from urllib.parse import urlsplit

import pytest
from viewed import MARKUP, Parsed, crawl, fill, record, viewing

from memknack.episodes import Recorder, Step
from memknack.memory import Author, FileRule, Policy
from memknack.memory.limits import MAX_TEXT
from memknack.roles.bank import Bank
from memknack.ui.viewer.routing import PAGES


def text(client, path, status=200):
    answer = client.get(path)
    assert answer.status_code == status, answer.text[-1500:]
    return Parsed(answer).text


def marked(client, path, mark):
    """The texts of the rows of memory that carry this mark."""
    memory = client.get(path).text.partition('class="remembered"')[2]
    rows = re.findall(rf'class="row {mark}".*?class="text[^>]*>(.*?)</span>\s*<span class="facts', memory, re.DOTALL)
    return [re.sub("<.*?>", "", row) for row in rows]


def test_every_page_opens_and_shows_markup_as_text(memory, client):
    filled = fill(memory.space, MARKUP)
    memory.space.store.space(MARKUP).write("a.md", "b")
    starts = ["/ui/", "/ui/search?q=staging+<marquee>", f"/ui/entry?id={filled.lesson}", "/ui/step?id=defa-talk0"]
    answers = crawl(client, *starts, f"/ui/twins?id={filled.episodes[0]}", each=2)
    reached = {urlsplit(link).path.removeprefix("/ui/") for link in answers}
    assert reached == PAGES.keys() - {"run", "scaffold", "tile"}
    pages = {link: Parsed(answer) for link, answer in answers.items() if "html" in answer.headers["content-type"]}
    assert all(page.tags["script"] == 1 and not page.tags["marquee"] for page in pages.values())
    assert all(MARKUP in page.text for page in pages.values())
    for answer in answers.values():
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert {answers[link].headers["cache-control"] for link in pages} == {"no-store"}


def test_an_empty_store_says_what_to_do_and_stays_empty(memory, client):
    advice = {
        "memory": "memknack import",
        "search?q=port": "Type a few whole words",
        "log": "See how to begin",
        "pending": "approval: [untrusted]",
        "episodes": "memknack run maze",
        "step?step=last": "Start the agent",
        "learning": "--withhold 0.5",
    }
    for path, words in advice.items():
        assert words in text(client, path)
    assert "memknack dream" in text(client, "learning") and "memknack evolve" in text(client, "learning")
    assert memory.space.store.spaces() == []


def test_looking_changes_nothing_but_a_search_is_logged(memory, filled, client):
    before = memory.space.position
    crawl(client, "/ui/", each=1)
    assert memory.space.position == before
    assert "The staging port is 8081." in (found := text(client, "search?q=staging+port")) and "8080" not in found
    assert [event.operation for event in memory.space.events(after=before)] == ["search"]


def test_a_step_shows_memory_as_it_stood_with_its_changes(filled, client):
    path = f"step?id={filled.episodes[0]}&step=2"
    page = text(client, path)
    assert "You are in room 2." in page and "I go east." in page and "You were here before." in page
    assert "Room 1 is dark." in page and "Room 3" not in page and "Sign every image" not in page
    assert marked(client, path, "added") == ["Room 2 is dark.", "me room 2"]
    assert marked(client, path, "removed") == ["me room 1"]
    assert marked(client, path, "read") == ["staging The staging port is 8081."]
    outline = client.get(path).text
    assert 'class="invalid" x1="1"' in outline and 'class="reminded" x1="2"' in outline
    before = text(client, f"step?id={filled.episodes[0]}&step=1")
    assert "silent no rule applies" in before and "Action not valid" in before and "You were here" not in before
    assert "Prompt 2." in text(client, f"prompt?id={filled.episodes[0]}&step=2&call=0")
    assert "at this step" in text(client, f"receipt?id={filled.episodes[0]}&step=2")


def test_a_conversation_shows_its_turns(filled, client):
    page = text(client, "step?id=defa-talk2")
    assert all(said in page for said in ("memory withheld", "Where is it?", "Be brief.", "Let me see.", "Shipped."))


def test_two_episodes_of_a_seed_lead_to_their_first_difference(filled, client):
    one, other = filled.episodes
    assert sum("id2=" in link for link in Parsed(client.get(f"twins?id={one}")).links) == 1
    answer = client.get(f"difference?id={one}&id2={other}")
    assert answer.url.params["step"] == "2" and Parsed(answer).text.count("differs") == 2
    assert "ended at step 3" in text(client, f"step?id={one}&id2={other}&step=4")


def test_following_shows_the_latest_step_of_the_latest_episode(memory, client):
    record(memory.space, ["north"])
    running = record(memory.space, ["up", "down"], finish=False)
    assert "I go down." in text(client, "step?step=last") and "data-live" in client.get(f"step?id={running.id}").text
    running.finish("crashed", error="KeyError: no such room")
    assert "no such room" in text(client, f"step?id={running.id}&step=1")
    assert "data-live" not in client.get(f"step?id={running.id}").text


def test_an_entry_has_its_history_sources_uses_and_utility(filled, client):
    port = text(client, f"entry?id={filled.port}")
    assert "8080" in port.partition("History")[2]
    uses = text(client, f"uses?id={filled.port}")
    assert "Read 7 times, in 2 episodes." in uses and "scored 100.0 (n = 2)" in uses and "others 75.0 (n = 4)" in uses
    assert "Nothing has read it." in text(client, f"uses?id={filled.port - 1}")
    lesson = text(client, f"entry?id={filled.lesson}")
    assert "+12.5 +2.0 to +23.0" in lesson and "Sign b" in lesson and "Sign c" not in lesson
    assert "Learned from 1 episode" in lesson
    assert "merged into: Fact: Sign every image" in text(client, f"entry?id={filled.lesson - 3}")


def test_learning_shows_the_effect_and_each_dream(filled, client):
    page = text(client, "learning")
    assert "No clear difference yet: +50.0" in page and "3 → 1" in page
    assert re.search(
        "Sign a.*Sign b.*Sign every image.*Sign c.*Dropped", text(client, f"dream?position={filled.dream}")
    )
    client.post(f"undo?position={filled.dream}").raise_for_status()
    assert "undone" in text(client, "learning")


def test_an_edit_keeps_line_ends_and_can_be_undone(memory, filled, client):
    edited = client.post(f"edit?id={filled.port}", data={"text": "\r\nÉté\r\n9090"})
    assert memory.read("ports.md", "staging") == "\nÉté\n9090" and "required>\n\nÉté" in edited.text
    [undo] = (form for form in Parsed(edited).forms if "undo" in form)
    client.post(client.address + undo).raise_for_status()
    assert memory.read("ports.md", "staging") == "The staging port is 8081."
    memory.verify()


def test_an_edit_that_fails_gives_the_text_back(memory, filled, client):
    memory.upsert("ports.md", "staging", "Changed meanwhile.")
    answer = client.post(f"edit?id={filled.port}", data={"text": "My long thoughts."})
    assert answer.status_code == 404 and re.search("not saved.*My long thoughts", answer.text)
    assert memory.read("ports.md", "staging") == "Changed meanwhile."


@pytest.mark.sqlite
def test_the_longest_text_can_be_edited_and_a_longer_is_refused(memory, client):
    id = memory.append("log.md", "a")
    assert client.post(f"edit?id={id}", data={"text": "b" * (MAX_TEXT + 1)}).status_code == 400
    assert client.post(f"edit?id={id}", data={"text": "語" * MAX_TEXT}).is_success
    assert len(client.get("memory").text) < 20_000


def test_a_pinned_lesson_keeps_its_utility(memory, filled, client):
    pinned = client.post(f"pin?id={filled.lesson}")
    [lesson] = Bank(memory.space).lessons()
    assert lesson.protected and "+12.5" in pinned.text and "Pinned:" in pinned.text
    assert "+12.5" in Parsed(client.post(f"pin?id={lesson.id}&off=1")).text
    assert not Bank(memory.space).lessons()[0].protected
    assert "+12.5" in text(client, "memory")


@pytest.mark.parametrize(("verdict", "files"), [("approve", 1), ("reject", 0)])
def test_a_held_change_is_decided(memory, filled, client, verdict, files):
    [form] = (form for form in Parsed(client.get("pending")).forms if verdict in form)
    assert "Nothing waits" in Parsed(client.post(client.address + form)).text
    assert sum(file.path == "web.md" for file in memory.files()) == files


def test_forget_asks_first_and_then_no_page_has_the_text(memory, filled, client):
    assert "Would erase" in text(client, "forget?file=map.md") and "Room 1 is dark." in memory.read("map.md")
    assert "Erased 7 entries for good." in Parsed(client.post("forget?file=map.md")).text
    client.post(f"forget?id={filled.lesson}").raise_for_status()
    starts = ["/ui/", f"/ui/step?id={filled.episodes[0]}&step=2", f"/ui/entry?id={filled.lesson}"]
    for answer in crawl(client, *starts, f"/ui/dream?position={filled.dream}", each=1).values():
        assert "is dark" not in answer.text and "Sign every" not in answer.text
    memory.forget(everything=True)
    crawl(client, *starts, each=1)


def test_a_form_stays_with_the_space_that_it_was_shown_in(memory, client):
    memory.space.store.space("shop").append("log.md", "Of the shop.")
    [delete] = (form for form in Parsed(client.get("entry?id=1")).forms if "delete" in form)
    memory.append("log.md", "Written meanwhile.")
    client.post(client.address + delete).raise_for_status()
    assert memory.read("log.md") == "Written meanwhile." and memory.space.store.space("shop").read("log.md") == ""


def test_long_lists_come_in_pages_that_leave_nothing_out(memory, client):
    with memory.space.store.transaction():
        ids = {memory.append("log.md", f"Note {number}.") for number in range(120)}
    for start in ("memory?file=log.md", "log"):
        seen, answer = [], client.get(start)
        while True:
            seen += map(int, re.findall(r'href="/ui/entry\?id=(\d+)', answer.text))
            if not (more := re.search('data-key="n" href="(.*?)"', answer.text)):
                break
            answer = client.get(client.address + more[1].replace("&amp;", "&"))
        assert sorted(seen) == sorted(ids)


def test_a_long_observation_is_cut_until_asked_for(memory, client):
    recorder = Recorder(memory.space, "")
    recorder.add_step(Step(0, "word " * 10_000 + "\x1b[2Jthe end", "go", 0.0, 0))
    assert "the end" not in text(client, "step") and "\\x1b[2Jthe end" in text(client, "step?whole=1")


@pytest.mark.sqlite
def test_the_served_scaffolds_rules_bind(memory):
    store, policy = memory.space.store, Policy({"fixed.md": FileRule(writers=frozenset({"log"}))})
    [id] = store.space("default", policy).append("fixed.md", "Stays.", author=Author("log")).added
    with viewing(store.space("default", policy)) as client:
        assert client.post(f"edit?id={id}", data={"text": "Goes."}).status_code == 400
    with viewing(store.space("default", Policy(viewers=frozenset({"log"})))) as client:
        assert "Stays" not in text(client, "memory", 403)


def test_bad_addresses_get_a_page_that_names_the_cause(filled, client):
    episode = filled.episodes[0]
    causes = {
        "entry": (400, "whole number for 'id'"),
        "entry?id=-1": (400, "whole number"),
        "entry?id=" + "9" * 5000: (400, "whole number"),
        "entry?id=999": (404, "no entry 999"),
        "memory?file=nope.md": (404, "no file nope.md"),
        "memory?run=a%00&db=%00": (404, "no run"),
        "memory?space=a%0A%01b": (400, "space's name"),
        "memory?did=999": (404, "no event 999"),
        f"step?id={episode}&step=5": (404, "from 0 to 4"),
        "step?id=nope": (404, "no episode 'nope'"),
        f"prompt?id={episode}&step=0&call=9": (404, "no such model call"),
        "dream?position=1": (404, "not a dream"),
        "run?run=nope": (404, "no run 'nope'"),
        "nope": (404, "no such page"),
    }
    for path, (status, cause) in causes.items():
        assert cause in text(client, path, status), path
    names = ("id", "step", "skip", "at", "before", "position", "call", "did", "forgot", "file", "q", "id2")
    for page in PAGES:
        for value in ("0", "999999999999999", "%ff%fe"):
            for own in ("", f"&id={episode}"):
                query = "&".join(f"{name}={value}" for name in names if name != "did" or value == "0")
                assert client.get(f"{page}?{query}{own}").status_code < 500, (page, value)


def test_a_suggested_command_names_the_space_and_store_that_are_shown(memory, client):
    shop = memory.space.store.space("shop")
    for file in ("a.md", "b.md"):
        shop.append(file, "the same long text")
    place = f" --store {shlex.quote(str(memory.space.store.path))} --space shop"
    assert f"memknack forget --id NUMBER{place}" in text(client, "forget?id=1&space=shop")
    assert f"memknack dream{place}" in text(client, "learning?space=shop")
    assert f"memknack import logs/{place}" in text(client, "episodes?space=shop")
