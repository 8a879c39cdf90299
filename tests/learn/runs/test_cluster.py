"""The commands, on two Ray nodes that share no disk with each other or with the command."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from mock_providers import Raw, Say, mock_provider
from playing import command, memknack, result
from ray_nodes import Cluster, until
from recorded_runs import as_lines, refund
from tiny_model import save_tiny_model

from memknack import Memory
from memknack.episodes.adapters import adapter_version
from memknack.learn.review.traces import Traces
from memknack.memory import Author
from memknack.roles.bank import Bank, Lesson

pytestmark = pytest.mark.extras

ERRANDS = Path(__file__).parents[3] / "examples" / "errands.py"
MAZE = ("run", "maze", "--episodes", 6, "--max-steps", 100)
WORDS = """
from pathlib import Path
from memknack import Observation

CLUSTER_FILES = ["words.txt"]

class Words:
    instructions, actions, max_steps = "Walk.", {"left": "", "right": ""}, 2

    def reset(self, seed):
        from rules.scoring import worth

        self.score, self.worth = 0, worth(seed)
        return Observation(Path(UNSENT if seed == 45 else "task/words.txt").read_text())

    def step(self, action):
        self.score += self.worth * (action == "right")
        return Observation("On.", self.score)
"""


@pytest.fixture(scope="module")
def nodes():
    cluster = Cluster()
    try:
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(autouse=True)
def cluster(nodes, monkeypatch, tmp_path):
    for name in ("head", "second"):
        if name not in nodes.nodes:
            nodes.start(name)
    (folder := nodes.root / "command" / tmp_path.name).mkdir()
    monkeypatch.chdir(folder)
    for name, value in nodes.environment("command").items():
        monkeypatch.setenv(name, value)
    yield nodes
    outside = nodes.signals / "outside"
    assert not outside.exists(), outside.read_text()
    for sign in nodes.signals.iterdir():
        sign.unlink()


@pytest.fixture
def on_ray(cluster):
    return ("--ray", cluster.address)


@pytest.fixture
def words():
    Path("task/rules").mkdir(parents=True)
    Path("task/rules/scoring.py").write_text("def worth(seed): return seed - 40")
    Path("task/words.txt").write_text("A word.")
    Path("task/unsent.txt").write_text("Another.")
    Path("task/words.py").write_text(WORDS.replace("UNSENT", repr(str(Path("task/unsent.txt").absolute()))))
    return f"{Path('task/words.py').absolute()}:Words"


@contextmanager
def holding(cluster, *arguments):
    """Starts a command, and waits until each node has a worker in the middle of an episode."""
    (cluster.signals / "hold").touch()
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*arguments), preexec_fn=hearing, **pipes) as process:
        try:
            until(lambda: cluster.held("head") and cluster.held("second"), lambda: process.poll() is None)
            yield process
        finally:
            process.kill()


def records(run):
    return {
        name: (each.info.models, each.info.details, [(step.observation, step.action) for step in each.steps()])
        for name, each in Traces.at(Path(run))
    }


def test_a_killed_worker_and_a_killed_node_change_no_score(cluster, on_ray):
    here = result(*MAZE, "--workers", 1, "--out", "here")
    with holding(cluster, *MAZE, *on_ray, "--out", "there", "--json") as process:
        assert cluster.listening_on() == {"127.0.0.1"}
        os.kill(cluster.held("head"), signal.SIGKILL)
        cluster.kill("second")
        (cluster.signals / "hold").unlink()
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "died with exit code -9" in errors and "Ray lost a worker" in errors
    assert json.loads(output)["episodes"] == here["episodes"] and 0 < here["score"] < 100
    assert records("there") == records("here")
    until(lambda: not cluster.left_on("head"))


def test_ctrl_c_stops_the_work_on_every_node(cluster, on_ray):
    with holding(cluster, "run", "maze", "--episodes", 2, "--max-steps", 5, *on_ray) as process:
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130 and "The same command goes on" in errors and "Traceback" not in errors
    for name in cluster.nodes:
        until(lambda name=name: cluster.held(name) not in [each.pid for each in cluster.processes(name)])
    until(lambda: not cluster.left_on("head"))


def test_a_task_and_its_models_travel_and_nothing_else_does(on_ray, words):
    Path("model.sh").write_text("""echo 'act(action="right") done()'""")
    arguments = (
        "run",
        words,
        "--model",
        "command:sh model.sh",
        "--record",
        "calls.jsonl",
        "--workers",
        1,
        "--out",
        "a",
    )
    calls = result(*arguments, "--episodes", 1)["spent"]["calls"]
    refused = memknack(*arguments, "--episodes", 4, *on_ray, status=2).stderr
    assert "1 of 4 episodes crashed" in refused and "not on the disk of" in refused and "memknack-worker" not in refused
    finished = result(*arguments, "--episodes", 4)
    assert [each["score"] for each in finished["episodes"]] == [4, 6, 8, 10] and finished["spent"]["calls"] == calls

    model = f"recorded:{Path('calls.jsonl').absolute()}"
    replayed = result("run", words, "--model", model, "--episodes", 3, "--workers", 1, "--out", "b", *on_ray)
    assert replayed["episodes"] == finished["episodes"][:3] and replayed["spent"]["calls"] == 3 * calls
    assert {(models["plan"], details["suite"]) for models, details, _ in records("b").values()} == {(model, words)}


def test_one_budget_covers_all_nodes_and_a_failed_call_ends_the_run(on_ray, words):
    def goes_right(request):
        acting = any(tool["function"]["name"] == "act" for tool in request["tools"])
        return Raw(401) if failing else Say(calls=[("act", {"action": "right"}) if acting else ("done", {})])

    failing = False
    with mock_provider(goes_right) as server:
        arguments = ("run", words, "--model", f"openai:any@{server.url}/v1", "--seed", 50, "--concurrency", 1, *on_ray)
        stopped = memknack(*arguments, "--budget-tokens", 1000, status=2).stderr
        # Each call takes 110 tokens. The other worker's may be under way as the tenth ends.
        assert "budget of 1,000 tokens is spent" in stopped and len(server.requests) in (10, 11)
        failing = True
        failed = memknack(*arguments, "--on-crash", "zero", "--workers", 1, status=2)
    assert not failed.stdout and "on the node" in failed.stderr and server.url in failed.stderr


def test_the_thief_takes_its_banks_along(on_ray):
    shutil.copy(ERRANDS, ".")
    steps = ("go to {C}", "take {A} from {C}", "go to oven", "bake {A} with oven", "go to {B}", "put {A} on {B}")
    recipe = Lesson("workflow", "Put a hot {A} on the {B}.", steps=steps, values={"C": ("shelf", "cupboard", "crate")})
    with Memory("bank.db") as memory:
        Bank(memory.space).add([recipe, Lesson("fact", "Zebras have stripes")], Author("writer", "agent"))
    arguments = ("thief", "errands.py:Hot", "--store", "bank.db", "--episodes", 6, "--workers", 1)
    there, here = result(*arguments, *on_ray), result(*arguments)
    assert there["lessons"] == here["lessons"] and there["lessons"][0]["utility"] > 50


def test_an_evolution_takes_its_corpus_and_its_scaffolds_along(on_ray):
    Path("log.jsonl").write_text(as_lines([{"task_id": task, "traj": refund(task, 6)} for task in range(9)]))
    arguments = ("evolve", "replay:log.jsonl", "--scaffold", "work", "--rounds", 1, "--candidates", 1, "--workers", 1)
    there, here = result(*arguments, *on_ray), result(*arguments)
    assert there["held_out"] == here["held_out"] and there["held_out"]["start"]["score"] > 0


def test_a_node_needs_the_same_memknack(cluster, on_ray, words, monkeypatch):
    shutil.copytree(cluster.root / "installed", "newer")
    Path("newer/memknack/addition.py").write_text("NEW = True")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", f"{Path('newer').absolute()}{os.pathsep}{os.environ['PYTHONPATH']}")
        assert "Install the same on each node" in memknack("run", words, "--workers", 1, *on_ray, status=2).stderr
    (cluster.signals / "bare").touch()
    assert "cannot import memknack" in memknack("run", words, "--workers", 1, *on_ray, status=2).stderr


def test_a_ray_of_its_own_contacts_nothing_outside_and_leaves_nothing(cluster, words, monkeypatch):
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    monkeypatch.delenv("RAY_AUTH_MODE")
    (own := cluster.root / "own").mkdir()
    monkeypatch.setenv("RAY_TMPDIR", str(own))
    assert result("run", words, "--episodes", 1, "--workers", 1, "--ray", "Local")["n"] == 1
    assert not cluster.left_on("command") and not any(own.iterdir())


def test_an_adapter_travels_to_the_nodes_own_base(cluster, on_ray, words):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    base = save_tiny_model(cluster.root / "weights")
    lora = LoraConfig(r=4, lora_alpha=64, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained("adapter")
    model = f"local:{base}+{Path('adapter').absolute()}"
    limits = ("--episodes", 1, "--max-steps", 1, "--max-output-tokens", 2, "--workers", 1, "--scaffold", "none")
    assert result("run", words, "--model", model, *limits, "--out", "run", *on_ray)["spent"]["calls"]
    (store,) = Path("run").glob("episodes/*/*.db")
    assert adapter_version(model).encode() in store.read_bytes()


def test_a_watchers_training_episodes_are_played_on_the_nodes(cluster, on_ray):
    signing = "import os, pathlib\nfrom release import agent as unsigned\nasync def agent(episode, seed):\n"
    signing += "    pathlib.Path(os.environ['TEST_SIGNALS'], os.environ['TEST_MACHINE']).touch()\n"
    Path("signed.py").write_text(signing + "    return await unsigned(episode, seed)")
    shutil.copy(ERRANDS.with_name("release.py"), ".")
    arguments = ("train", "watcher", "signed.py:agent", "--model", "any", "--scaffold", "watch-short", "--data-only")
    there = result(*arguments, "--collect", 3, "--out", "there", "--workers", 1, *on_ray)
    assert [sign.name for sign in cluster.signals.iterdir()] in (["head"], ["second"])
    here = result(*arguments, "--collect", 3, "--out", "here")
    assert "remind(" in Path(there["data"]).read_text() == Path(here["data"]).read_text()


def test_a_lost_cluster_is_an_error_and_no_rejection(cluster, on_ray):
    with holding(cluster, "compare", "maze", "none", "v0", "--episodes", 2, "--max-steps", 5, *on_ray) as process:
        cluster.close_nodes()
        errors = process.communicate()[1]
    assert process.returncode == 2 and "is lost" in errors
