import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import httpx2
import pytest
from playing import TASK, WALK, command, memknack, result
from viewed import MARKUP, Parsed, crawl, viewing

from memknack import Memory, gate
from memknack.learn.training.outcome import Arm, Outcome

ERRANDS = f"{Path(__file__).parents[2] / 'examples' / 'errands.py'}:ERRANDS"


def trained(folder, finished=True):
    (folder / "adapter").mkdir(parents=True)
    settings = {"command": "train", "task": "maze", "role": "dreamer"}
    (folder / "run.json").write_text(json.dumps({"format": 1, "finished": finished, "settings": settings}))
    points = [{"step": step, "loss": 1 / step, "reward": step / 1000} for step in range(1, 901)]
    (folder / "adapter" / "curve.jsonl").write_text("".join(f"{json.dumps(point)}\n" for point in points) + '{"st')
    if finished:
        arms = {
            "untrained": Arm([0, 100] * 5, MARKUP, {"writes": 2.0}),
            "trained": Arm([100] * 10, "", {"writes": None}),
        }
        outcome = Outcome(held_out=arms, verdict=gate([0] * 10, [100] * 10), adapter=folder / "adapter")
        (folder / "result.json").write_text(json.dumps(outcome.as_json()))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run of each kind, and what its command printed."""
    folder = tmp_path_factory.mktemp("viewed")
    (folder / "walk.py").write_text(TASK.replace("Step 0.", MARKUP.replace('"', "")))
    (folder / "crash-43").touch()
    commands = {
        "run": ("run", WALK, "--episodes", 3, "--on-crash", "zero"),
        "plain": ("run", WALK, "--episodes", 1, "--scaffold", "none"),
        "evolve": ("evolve", WALK, "--episodes", 2, "--rounds", 1, "--candidates", 1),
        "study": ("study", ERRANDS, "--collect", 3, "--episodes", 1),
        "thief": ("thief", ERRANDS, "--episodes", 1, "--store", "runs/study/banks/dreamed.db"),
    }
    with chdir(folder):
        printed = {name: result(*words, "--workers", 1, "--out", f"runs/{name}") for name, words in commands.items()}
        printed["compare"] = result("compare", WALK, "none", "v0", "--episodes", 2, "--out", "runs/compare", status=1)
    trained(folder / "runs" / "train")
    for arm, played in (("trained", "run"), ("untrained", "plain")):
        shutil.copytree(folder / "runs" / played, folder / "runs" / "train" / "arms" / arm)
    return folder / "runs", printed


@pytest.fixture(scope="module")
def client(made):
    with Memory(":memory:") as memory, viewing(memory.space, [made[0]]) as client:
        yield client


def text(client, path):
    return Parsed(client.get(path).raise_for_status()).text


def test_every_link_of_every_kind_of_run_opens(client):
    pages = [answer for answer in crawl(client, "/ui/", each=1).values() if "html" in answer.headers["content-type"]]
    assert len(pages) > 100 and not any(Parsed(page).tags["marquee"] or Parsed(page).forms for page in pages)


def test_a_runs_page_gives_the_figures_that_its_command_printed(made, client):
    printed = made[1]
    assert f"Score {printed['run']['score']:.1f}" in text(client, "run?run=run")
    assert "1 episode crashed" in text(client, "run?run=run")
    assert "no such room" in text(client, f"step?run=run&db=episodes/{printed['run']['scaffold']}/Walk-43.db")
    [candidate] = printed["evolve"]["candidates"]
    page = client.get("run?run=evolve")
    assert candidate["title"] in Parsed(page).text and candidate["outcome"] in page.text and 'class="diff"' in page.text
    assert f"Dreamed {printed['study']['held_out']['dreamed']['success']['mean']:.1f}" in text(client, "run?run=study")
    assert "the dreamed bank" in text(client, "episodes?run=study")
    assert f"Whole bank {printed['thief']['whole']['mean']:.1f}" in text(client, "run?run=thief")
    assert printed["compare"]["reason"][1:] in text(client, "run?run=compare")


def test_a_study_of_episodes_that_are_partly_won_shows_their_scores(made, tmp_path):
    study = shutil.copytree(made[0] / "study", tmp_path / "study")
    figures = json.loads((study / "result.json").read_text())
    figures["held_out"]["dreamed"]["episodes"][0]["score"] = figures["held_out"]["dreamed"]["score"] = 41.7
    (study / "result.json").write_text(json.dumps(figures))
    with Memory(":memory:") as memory, viewing(memory.space, [tmp_path]) as client:
        page = text(client, "run?run=study")
    assert "Dreamed 41.7" in page and "Dreaming changes the score" in page


def test_the_thief_tests_utilities_stay_with_the_lessons(made, client):
    for lesson in made[1]["thief"]["lessons"]:
        page = text(client, f"entry?run=study&db=banks/dreamed.db&id={lesson['id']}")
        assert lesson["verdict"] in page and f"{lesson['utility']:+.1f}" in page


def test_a_training_shows_its_curves_and_verdict(client):
    answer = client.get("run?run=train")
    page = Parsed(answer)
    assert "+50.0" in page.text and "accepted: better" in page.text and page.tags["polyline"] == 2
    assert "Reward of adapter: 0.899 after 900 steps" in page.text and len(answer.text) < 30_000


def test_one_seed_is_found_in_another_run(made, client):
    db = f"episodes/{made[1]['run']['scaffold']}/Walk-42.db"
    links = [link for link in Parsed(client.get(f"twins?run=train/trained&db={db}")).links if "db2=" in link]
    runs = [httpx2.URL(link).params["run2"] for link in links]
    assert runs[0] == "train/untrained" and sorted(runs[1:]) == ["plain", "run"]
    assert text(client, client.address + links[0]).count("Observation") == 2
    assert "Step 4." in text(client, "step?run=train&step=last")


def test_a_runs_stores_are_only_read_and_nothing_outside_is_opened(made, client):
    assert client.post("delete?run=study&db=banks/dreamed.db&id=1").status_code == 403
    outside = made[0] / "study" / "banks" / "writer.db"
    for db in ("../study/banks/writer.db", outside, "run.json", "missing.db", "episodes", "x" * 5000 + ".db"):
        assert client.get("memory", params={"run": "run", "db": str(db)}).status_code in (404, 503)
    assert client.get("scaffold?run=run&scaffold=../../evolve/best").status_code == 404
    assert not (made[0] / "run" / "missing.db").exists()


def test_unfinished_and_damaged_runs(made, tmp_path):
    shutil.copytree(made[0] / "evolve", tmp_path / "midway")
    journal = json.loads((tmp_path / "midway" / "evolution.json").read_text()) | {"held_out": None}
    (tmp_path / "midway" / "evolution.json").write_text(json.dumps(journal))
    trained(tmp_path / "training", finished=False)
    for name in ("torn", "newer", "odd"):
        shutil.copytree(made[0] / "study", tmp_path / name)
    (tmp_path / "torn" / "run.json").write_text('{"form')
    (tmp_path / "newer" / "run.json").write_text('{"format": 99, "settings": {}}')
    (tmp_path / "odd" / "result.json").write_text('{"gain": 3}')
    with Memory(":memory:") as memory, viewing(memory.space, [tmp_path]) as client:
        assert "Candidates" in (page := text(client, "run?run=midway")) and "Score by version" not in page
        assert "data-live" in client.get("run?run=training").text and "Loss" in text(client, "run?run=training")
        assert "No step is recorded yet" in text(client, "step?run=training&step=last")
        assert "Step 4." in text(client, "step?run=midway&step=last")
        assert "damaged" in text(client, "learning")
        for name, cause in (("torn", "is damaged"), ("newer", "upgrade memknack"), ("odd", "is damaged")):
            assert cause in (answer := client.get(f"run?run={name}")).text and answer.status_code == 400


@pytest.mark.parametrize("words", [("ui", "runs/evolve"), ("serve",)])
def test_the_commands_serve_it(made, tmp_path, words):
    arguments = command(*words, "--port", 0, "--store", tmp_path / "new.db", "--json")
    with subprocess.Popen(arguments, cwd=made[0].parent, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            page = httpx2.get(url, follow_redirects=True, trust_env=False, timeout=60)
            assert ("Score by version" if words[0] == "ui" else "Scaffolds and training") in page.text
        finally:
            server.terminate()
    assert server.returncode == 0


def test_a_path_that_cannot_be_shown_is_refused(tmp_path):
    assert "is not a run, and holds none" in memknack("ui", tmp_path, status=2).stderr
    assert "there is no store" in memknack("ui", "--port", 0, "--store", tmp_path / "typo.db", status=2).stderr
