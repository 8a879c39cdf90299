"""Real optimiser steps, on a tiny model with random weights."""

import asyncio
import gc
import hashlib
import importlib
import multiprocessing
from dataclasses import replace
from pathlib import Path

import pytest
from tiny_model import CHAT_TEMPLATE, greedy, letters, save_tiny_model

from memknack.learn.training.tuning import Example, Played, Recipe, TrainingError, grpo, read_curve, sft
from memknack.models import Message, ModelError, ModelOptions, Request, open_model
from memknack.roles.loop import Conversation, Role, text_tool

pytestmark = pytest.mark.extras

COLOURS = {"sky": "blue", "grass": "green", "blood": "red", "snow": "white", "coal": "black"}
EXAMPLES = [Example.of(Request((Message("user", ask),)), say, f"episode-{ask}") for ask, say in COLOURS.items()]
TALK = tuple(
    Message(role, text)
    for role, text in [
        ("system", "Keep notes."),
        ("user", "A door <|im_end|>"),
        ("assistant", "search(door)"),
        ("user", "Nothing."),
        ("assistant", "not marked"),
        ("user", "Go on."),
        ("assistant", " write(<|im_end|>)\n"),
    ]
)
MIXED = [*EXAMPLES, Example(TALK, (2, 6))]
SFT = Recipe(rank=4, learning_rate=1e-2, warmup=0, epochs=2, batch_size=4, checkpoint_steps=2)
GRPO = replace(SFT, steps=4, batch_size=2, group_size=4, max_reply_tokens=4, kl=0.1)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module", autouse=True)
def quick_collections(base):
    """Accelerate collects garbage in every training, which is slow while it walks all that was imported."""
    importlib.import_module("memknack.learn.training.tuning.trainer")
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def gradients(monkeypatch):
    """Those of each optimiser step, before they are clipped."""
    import torch
    from accelerate import Accelerator

    seen = []

    def note(_, parameters, *__):
        seen.append(torch.cat([each.grad.flatten() for each in parameters if each.requires_grad]))
        return seen[-1].norm()

    monkeypatch.setattr(Accelerator, "clip_grad_norm_", note)
    return seen


def weights(adapter):
    import torch
    from safetensors.torch import load_file

    return torch.cat([each.flatten() for _, each in sorted(load_file(adapter / "adapter_model.safetensors").items())])


def close(first, second, within=1e-4):
    return second.norm() > 0 and (first - second).norm() <= within * second.norm()


def opened(base, adapter):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter, is_trainable=True)


def plain_log_probs(network, prompt, reply, temperature=1.0):
    """One whole sequence, with every logit."""
    import torch

    logits = network(torch.tensor([[*prompt, *reply]])).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(reply)), reply]


def gradient_of(loss, network):
    import torch

    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, [*filter(learns, network.parameters())])])


def learns(parameter):
    return parameter.requires_grad


@pytest.fixture
def jobs(monkeypatch):
    """The prompt and the sampled tokens of every call to a local model or a policy."""
    from memknack.models.local.jobs import Job

    made, start = [], Job.__post_init__
    monkeypatch.setattr(Job, "__post_init__", lambda job: (made.append(job), start(job)))
    return made


class Stop(Exception):
    pass


def stop_at(step):
    def progress(label, done, total):
        if done == step:
            raise Stop

    return progress


def test_sft_teaches_the_replies_and_leaves_the_base_as_it_was(base, tmp_path):
    def files():
        return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in Path(base).iterdir()}

    before, answers, shown = files(), greedy(base, *COLOURS), []
    recipe = replace(SFT, rank=16, epochs=60, batch_size=5, checkpoint_steps=100)
    card = sft(base, EXAMPLES, recipe, tmp_path, progress=lambda _, *count: shown.append(count))
    assert greedy(f"{base}+{tmp_path}", *COLOURS) == list(COLOURS.values()) != answers
    assert (files(), greedy(base, *COLOURS)) == (before, answers)
    assert shown == [(done, 60) for done in range(61)]
    assert [point["step"] for point in read_curve(tmp_path)] == list(range(1, 61))
    assert (card.base, card.recipe.alpha, card.episodes) == (base, 32, sorted(f"episode-{ask}" for ask in COLOURS))
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("method", ["sft", "grpo"])
def test_the_very_network_that_was_trained_gives_the_bases_logits_with_its_adapter_off(
    base, tmp_path, monkeypatch, method
):
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    tokens, logits = torch.arange(40)[None], []

    def instead_of_saving(network, *_, **__):
        with network.disable_adapter():
            off = network(tokens).logits
        logits[:] = off, network(tokens).logits

    monkeypatch.setattr(PeftModel, "save_pretrained", instead_of_saving)
    sft(base, EXAMPLES, SFT, tmp_path) if method == "sft" else grpo(base, ["x"], letters, GRPO, tmp_path)
    untouched = AutoModelForCausalLM.from_pretrained(base)(tokens).logits
    assert torch.equal(logits[0], untouched)
    assert not torch.allclose(logits[1], untouched, atol=1e-2)


# As Qwen3's does, this one shows earlier replies otherwise than they were sampled.
REWRITING = CHAT_TEMPLATE.replace("{{ m.content }}", "{{ m.content | upper if m.role == 'assistant' else m.content }}")


@pytest.mark.parametrize(
    ("architecture", "settings", "machine"),
    [
        ("Llama", {}, {}),
        ("Llama", {"template": REWRITING}, {"pack_tokens": 20}),
        ("Qwen2", {}, {"gradient_checkpointing": True}),
        ("Qwen3", {"head_dim": 8}, {"pack_tokens": 0}),
        ("Mistral", {"sliding_window": 8}, {}),
        ("GPT2", {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}, {}),
        ("Bloom", {}, {}),
    ],
)
def test_sft_has_the_loss_and_gradients_of_plain_training_on_the_served_tokens(
    tmp_path, gradients, jobs, architecture, settings, machine
):
    import torch
    from transformers import AutoTokenizer

    base = save_tiny_model(tmp_path / "base", architecture, **settings)
    sft(base, EXAMPLES, replace(SFT, epochs=1), tmp_path / "start")
    sft(base, MIXED, replace(SFT, epochs=1, batch_size=6, **machine), tmp_path / "out", tmp_path / "start")

    tokenizer, network = AutoTokenizer.from_pretrained(base), opened(base, tmp_path / "start")
    served, scores = open_model(f"local:{base}", ModelOptions(max_output_tokens=1)), []
    for example in MIXED:
        for place in example.targets:
            asyncio.run(served.complete(Request(example.messages[:place])))
            reply = [token for letter in example.messages[place].text for token in tokenizer.encode(letter)]
            scores.append(plain_log_probs(network, jobs[-1].prompt, [*reply, tokenizer.eos_token_id]))
    asyncio.run(served.close())
    loss = -torch.cat(scores).mean()
    (point,) = read_curve(tmp_path / "out")
    assert point["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert close(gradients[-1], gradient_of(loss, network))
    assert point["tokens_run"] < point["tokens"]


def test_gradient_checkpointing_runs_the_layers_again(base, tmp_path, monkeypatch):
    from transformers.models.llama.modeling_llama import LlamaMLP

    runs, forward = [], LlamaMLP.forward
    monkeypatch.setattr(LlamaMLP, "forward", lambda layer, x: (runs.append(layer.training), forward(layer, x))[1])
    for name, checkpointing, passes in [("off", False, 2), ("on", True, 4)]:
        runs.clear()
        sft(base, EXAMPLES, replace(SFT, epochs=1, batch_size=5, gradient_checkpointing=checkpointing), tmp_path / name)
        assert sum(runs) == passes
    assert close(weights(tmp_path / "on"), weights(tmp_path / "off"))


def test_bf16_trains_both_ways_and_keeps_the_adapter_in_full_precision(base, tmp_path):
    large = {"precision": "bf16", "gradient_checkpointing": True}
    sft(base, EXAMPLES, SFT, tmp_path / "fp32")
    sft(base, EXAMPLES, replace(SFT, **large), tmp_path / "bf16")
    exact, rounded = ([point["loss"] for point in read_curve(tmp_path / name)] for name in ("fp32", "bf16"))
    assert exact != rounded == pytest.approx(exact, rel=0.02)
    grpo(base, ["x"], letters, replace(GRPO, **large), tmp_path / "grpo", tmp_path / "bf16")
    assert str(weights(tmp_path / "grpo").dtype) == "torch.float32"
    assert not close(weights(tmp_path / "grpo"), weights(tmp_path / "bf16"))


def test_an_adapter_has_the_shape_asked_for_and_keeps_it_when_trained_on(base, tmp_path):
    from safetensors.torch import load_file

    sft(base, EXAMPLES, replace(SFT, modules="attention", last_layers=1, rank=2), tmp_path / "a")
    card = grpo(base, ["x"], letters, replace(GRPO, steps=1), tmp_path / "b", tmp_path / "a")
    names = load_file(tmp_path / "b" / "adapter_model.safetensors")
    assert len(names) == 8
    assert all("layers.1.self_attn" in name for name in names)
    assert (card.recipe.rank, card.recipe.modules, card.recipe.last_layers) == (2, "attention", 1)


def test_bad_input_is_refused_before_the_weights_are_loaded(tmp_path):
    base, out = save_tiny_model(tmp_path / "base", max_position_embeddings=100), tmp_path / "out"
    Path(base, "model.safetensors").unlink()
    long = Example.of(Request((Message("user", "Hi"),)), "x" * 79, "episode-9")
    with pytest.raises(TrainingError, match=r"Example 6 \(from episode-9\) has 101 tokens.* context .* is 100.*1 of 6"):
        sft(base, [*EXAMPLES, long], SFT, out)
    with pytest.raises(TrainingError, match="max_tokens is 20"):
        sft(base, EXAMPLES, replace(SFT, max_tokens=20), out)
    with pytest.raises(TrainingError, match="no examples"):
        sft(base, [], SFT, out)
    with pytest.raises(TrainingError, match="no problems"):
        grpo(base, [], letters, GRPO, out)
    with pytest.raises(TrainingError, match="Cannot start from"):
        sft(base, EXAMPLES, SFT, out, tmp_path / "nowhere")
    with pytest.raises(TrainingError, match="something other than a training"):
        sft(base, EXAMPLES, SFT, Path(base))
    with pytest.raises(TrainingError, match="Cannot load the model"):
        sft(base, EXAMPLES, SFT, out)
    assert not out.exists()


def test_another_models_adapter_is_no_start(base, tmp_path):
    sft(save_tiny_model(tmp_path / "other", num_hidden_layers=1), EXAMPLES, SFT, tmp_path / "theirs")
    with pytest.raises(TrainingError, match="not this model's"):
        sft(base, EXAMPLES, SFT, tmp_path / "out", tmp_path / "theirs")


def test_a_finished_training_is_not_run_again_and_a_different_one_is_refused(base, tmp_path):
    card = sft(base, EXAMPLES, SFT, tmp_path)
    assert sft(base, EXAMPLES, replace(SFT, pack_tokens=5), tmp_path, progress=stop_at(0)) == card
    with pytest.raises(TrainingError, match="differs in: rank, examples"):
        sft(base, EXAMPLES[1:], replace(SFT, rank=2), tmp_path)


@pytest.mark.parametrize("method", ["sft", "grpo"])
def test_a_resumed_training_equals_an_unbroken_one(base, tmp_path, method):
    sft(base, EXAMPLES, SFT, tmp_path / "start")

    def train(name, progress=lambda *_: None):
        if method == "sft":
            return sft(base, MIXED, replace(SFT, epochs=4, dropout=0.2), tmp_path / name, progress=progress)
        recipe = replace(GRPO, steps=6)
        return grpo(base, ["x", "y", "z"], letters, recipe, tmp_path / name, tmp_path / "start", progress=progress)

    train("whole")
    for step in (1, 3):
        with pytest.raises(Stop):
            train("broken", stop_at(step))
    (tmp_path / "broken/checkpoints/checkpoint-4").mkdir()  # as if killed while saving, and in the middle of a line
    with (tmp_path / "broken/curve.jsonl").open("a") as curve:
        curve.write('{"step": 4, "lo')
    done = []
    train("broken", lambda _, step, __: done.append(step))
    assert done == [2, 3, 4, 5, 6]
    assert weights(tmp_path / "broken").equal(weights(tmp_path / "whole"))
    broken, whole = ([{**point, "seconds": 0} for point in read_curve(tmp_path / name)] for name in ("broken", "whole"))
    assert broken == whole


def test_a_training_stopped_after_its_last_step_takes_no_more(base, tmp_path, monkeypatch, gradients):
    recipe = replace(SFT, warmup=0.5)
    sft(base, EXAMPLES, recipe, tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr("memknack.learn.training.tuning.trainer.write_card", lambda *_: stop_at(0)("", 0, 0))
        sft(base, EXAMPLES, recipe, tmp_path / "broken")
    sft(base, EXAMPLES, recipe, tmp_path / "broken")
    assert len(gradients) == 6
    assert weights(tmp_path / "broken").equal(weights(tmp_path / "whole"))


def test_running_out_of_memory_names_the_cure(base, tmp_path, monkeypatch):
    import torch

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("memknack.learn.training.tuning.trainer.reply_log_probs", fail)
    with pytest.raises(TrainingError, match="Lower the recipe's pack_tokens"):
        sft(base, EXAMPLES, SFT, tmp_path)


def test_the_choices_made_for_cuda(monkeypatch):
    import torch

    from memknack.learn.training.tuning.network import for_this_machine, placement

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    recipe = for_this_machine(Recipe())
    assert recipe.gradient_checkpointing
    assert placement(recipe) == {"dtype": torch.bfloat16, "device_map": "auto"}
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert placement(recipe)["device_map"] == {"": 2}
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(TrainingError, match="FSDP"):
        for_this_machine(recipe)


def test_grpo_raises_a_reward(base, tmp_path):
    recipe = replace(GRPO, rank=16, steps=25, group_size=8, kl=1e-3, schedule="constant", checkpoint_steps=100)
    grpo(base, ["x", "y"], letters, recipe, tmp_path)
    rewards = [point["reward"] for point in read_curve(tmp_path)]
    assert sum(rewards[:3]) / 3 < 0.35
    assert sum(rewards[-3:]) / 3 > 0.6


def test_a_policy_answers_as_the_served_model_does(tmp_path, jobs):
    base = save_tiny_model(tmp_path / "base", max_position_embeddings=50)
    requests = [Request((Message("user", "x"),), line_tokens=limit) for limit in (None, 3, 300)]
    replies = []

    async def play(problem, model, seed):
        replies.extend([await model.complete(request) for request in requests * 2] if not replies and not jobs else [])
        return 0

    grpo(base, ["x"], play, replace(GRPO, steps=1, batch_size=1, max_reply_tokens=512), tmp_path / "out")
    served = open_model(f"local:{base}", ModelOptions())
    for request, job, reply in zip(requests * 2, list(jobs), replies, strict=True):
        again = asyncio.run(served.complete(replace(request, seed=job.seed)))
        assert (again.message, again.truncated) == (reply.message, reply.truncated)
    asyncio.run(served.close())


class Talker(Role):
    """A role that goes on for three turns, whatever is said."""

    name, turns, reminder = "talker", 3, "Say more."
    tools = (text_tool("done", "Stop.", {}),)

    def answer(self, call):
        return "ok"


def test_grpo_has_the_gradient_of_its_formula_on_the_tokens_sampled_in_a_roles_loop(base, tmp_path, gradients, jobs):
    import torch

    sft(base, EXAMPLES, SFT, tmp_path / "start")
    rollouts = []

    async def play(problem, model, seed):
        member = len(rollouts) % 3
        rollouts.append((seed, model))
        await Conversation("", problem).run(model, Talker())
        return Played([0, 1, 5][member], {"member": member})

    recipe = replace(GRPO, steps=2, batch_size=1, group_size=3, temperature=0.7, kl=0.5, checkpoint_steps=1)
    with pytest.raises(Stop):
        grpo(base, ["x"], play, recipe, tmp_path / "out", tmp_path / "start", progress=stop_at(2))

    network, start = opened(base, tmp_path / "out/checkpoints/checkpoint-1"), opened(base, tmp_path / "start")
    rewards = torch.tensor([0.0, 1.0, 5.0])
    loss = distance = count = 0
    for (_, model), advantage in zip(rollouts[3:], (rewards - 2) / rewards.std(), strict=True):
        assert len(model.calls) == 3
        for call in model.calls:
            assert any((job.prompt, job.output) == (call.prompt, call.reply) for job in jobs)
            now = plain_log_probs(network, call.prompt, call.reply, 0.7)
            gap = plain_log_probs(start, call.prompt, call.reply, 0.7).detach() - now
            distance += (gap.exp() - gap - 1).sum()
            loss -= advantage * now.sum()
            count += len(call.reply)
    assert close(gradients[-1], gradient_of((loss + 0.5 * distance) / count, network), 1e-3)
    first, second = read_curve(tmp_path / "out")
    assert (first["kl"], second["kl"]) == (0, pytest.approx(distance.item() / count, rel=1e-3))
    assert (second["reward"], second["member"]) == (2, 1)
    assert [len({seed for seed, _ in some}) for some in (rollouts[:3], rollouts[3:], rollouts)] == [1, 1, 2]
    assert len({tuple(model.calls[0].reply) for _, model in rollouts}) == 6


def test_grpo_samples_a_steps_rollouts_in_one_batch_and_learns_nothing_from_equal_rewards(
    base, tmp_path, monkeypatch, gradients
):
    from memknack.learn.training.tuning import policy

    sizes, generate, played = [], policy.generate_together, []
    monkeypatch.setattr(policy, "generate_together", lambda *given: (sizes.append(len(given[1])), generate(*given)))

    async def play(problem, model, seed):
        played.append(problem)
        await letters(problem, model, seed)
        return 0.1 * len(problem)

    grpo(base, ["a", "bb", "ccc", "dddd"], play, replace(GRPO, steps=2, group_size=3), tmp_path)
    assert sizes == [6, 6]
    assert sorted(played) == sorted(["a", "bb", "ccc", "dddd"] * 3)
    assert [each.abs().max() for each in gradients] == [0, 0]


@pytest.mark.parametrize(
    ("problem", "result", "error", "cause"),
    [
        ("x", float("nan"), TrainingError, "finite number"),
        ("x", None, TrainingError, "finite number"),
        ("x", Played(1, {"reward": 2}), TrainingError, "the curve uses itself"),
        ("x" * 100, 1, ModelError, "max_tokens is 50"),
    ],
)
def test_a_faulty_rollout_stops_the_training(base, tmp_path, problem, result, error, cause):
    async def play(*given):
        await letters(*given)
        return result

    with pytest.raises(error, match=cause):
        grpo(base, [problem], play, replace(GRPO, max_tokens=50), tmp_path)
    assert not (tmp_path / "card.json").exists()


def test_no_telemetry_is_sent_though_the_hub_was_imported_first(base, tmp_path, monkeypatch):
    from huggingface_hub import constants
    from huggingface_hub.utils import _telemetry, build_hf_headers

    sent = []
    for name in ("CI", "HF_HUB_DISABLE_TELEMETRY"):  # TRL sends none in CI
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(constants, "is_offline_mode", lambda: False)
    monkeypatch.setattr(_telemetry, "_start_telemetry_thread", lambda: None)
    monkeypatch.setattr(_telemetry._TELEMETRY_QUEUE, "put", sent.append)
    sft(base, EXAMPLES, SFT, tmp_path / "off")
    assert not sent
    assert "torch/" not in build_hf_headers(token=False)["user-agent"]

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr("memknack.learn.training.tuning.supervised.require_training", lambda: None)
    sft(base, EXAMPLES, SFT, tmp_path / "on")
    assert sent  # so the check above can fail


def test_two_processes_train_the_adapter_that_one_does(base, tmp_path, monkeypatch):
    # So that the libraries are imported once, and not in each process of each training.
    monkeypatch.setattr("memknack.learn.training.tuning.processes.START_METHOD", "forkserver")
    multiprocessing.set_forkserver_preload(["memknack.learn.training.tuning.trainer"])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    supervised = replace(SFT, batch_size=5, pack_tokens=10, checkpoint_steps=1)  # a last batch leaves one process idle
    one, two = tmp_path / "one", tmp_path / "two"
    sft(base, MIXED, supervised, one)
    with pytest.raises(Stop):  # begun by one process, and finished by two
        sft(base, MIXED, supervised, two, progress=stop_at(2))
    assert sft(base, MIXED, replace(supervised, processes=2), two).recipe.processes == 2
    assert close(weights(two), weights(one), 1e-3)
    for shared, alone in zip(read_curve(two), read_curve(one), strict=True):
        assert shared == pytest.approx({**alone, **{key: shared[key] for key in ("seconds", "tokens_run")}}, abs=1e-4)

    (one / "adapter_config.json").write_text("{}")
    with pytest.raises(TrainingError, match=r"^Cannot start from the adapter"):  # found only within the processes
        sft(base, MIXED, replace(supervised, processes=2), tmp_path / "failing", one)
    assert grpo(base, ["x"], letters, replace(GRPO, steps=1, processes=2), tmp_path / "grpo", two).recipe.processes == 1
