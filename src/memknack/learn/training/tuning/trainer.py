"""TRL's trainer, which keeps the optimiser, the schedule, the processes and the checkpoints, with our own step."""

import math
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import torch
from datasets import Dataset
from torch.optim.lr_scheduler import LambdaLR
from transformers import PrinterCallback, TrainerCallback
from trl.trainer.sft_config import SFTConfig
from trl.trainer.sft_trainer import SFTTrainer

from memknack.learn.training.tuning.card import Card, write_card
from memknack.learn.training.tuning.folder import TrainingFolder, read_curve
from memknack.learn.training.tuning.network import for_this_machine, load
from memknack.learn.training.tuning.packing import Call, Pack, pack
from memknack.learn.training.tuning.recipe import Recipe, TrainingError
from memknack.learn.training.tuning.scoring import attention_for, longest_path, reply_log_probs
from memknack.learn.training.tuning.tokens import Tokens

# From a step's number, this process's calls and what was measured. The curve gets each measure's mean.
Batch = Callable[[int], tuple[Sequence[Call], dict[str, list[float]]]]
_NOTHING = Call([0], [0], weight=0.0)  # every process must take part in a backward pass


class Tuner(SFTTrainer):
    """SFT and GRPO both raise the likelihood of reply tokens. GRPO scales each by its advantage, and adds a KL term."""

    def __init__(
        self,
        method: Literal["sft", "grpo"],
        base: str,
        tokens: Tokens,
        recipe: Recipe,
        folder: TrainingFolder,
        start: Path | None,
        steps: int,
    ) -> None:
        recipe = for_this_machine(recipe)
        arguments = _arguments(recipe, folder, steps)
        arguments._n_gpu = min(arguments.n_gpu, 1)  # or it would wrap a model on one of several GPUs in DataParallel
        self.network, self.recipe = load(base, recipe, start)
        self._method, self._base, self._folder, self._start = method, base, folder, start
        self._longest_path = longest_path(self.network.eval())
        self._temperature = recipe.temperature if method == "grpo" else 1.0
        self._kl = recipe.kl if method == "grpo" else 0.0
        learning = [(name, weights) for name, weights in self.network.named_parameters() if weights.requires_grad]
        self._reference = {name: weights.detach().clone() for name, weights in learning} if self._kl else {}
        super().__init__(
            self.network,
            arguments,
            data_collator=lambda _: {"nothing": torch.zeros(1)},  # a step's calls come from its number
            train_dataset=Dataset.from_dict({"process": range(arguments.world_size)}),
            processing_class=tokens.tokenizer,
        )
        self.remove_callback(PrinterCallback)

    def share(self, size: int) -> range:
        """This process's places in a batch."""
        return range(self.args.process_index, size, self.args.world_size)

    def run(self, batch: Batch, episodes: Sequence[str], progress: Callable[[str, int, int], None]) -> None:
        self._batch = batch
        main = self.accelerator.is_main_process
        if main:
            self._folder.begin()
            self.add_callback(_Watching(progress))
        self.accelerator.wait_for_everyone()
        checkpoint = self._folder.last_checkpoint()
        try:
            self.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
        except torch.OutOfMemoryError as error:
            raise TrainingError(
                "The device ran out of memory. Lower the recipe's pack_tokens, set processes to 1, or use more GPUs. "
                f"The training then goes on from its last checkpoint. ({str(error)[:200]})"
            ) from error
        if main:
            self.network.save_pretrained(self._folder.path, save_embedding_layers=False)
            write_card(self._folder.path, self._card(episodes))
            shutil.rmtree(self._folder.checkpoints)
        self.accelerator.wait_for_everyone()
        self._let_go()

    def _let_go(self) -> None:
        """The trainer is full of cycles, so its tensors would still be there when the adapter is loaded to be tried."""
        self.network.to_empty(device="meta")
        self.optimizer, self._reference = None, {}
        self.accelerator.free_memory()

    def training_step(self, model: Any, *_: Any, **__: Any) -> torch.Tensor:
        began, step = time.monotonic(), self.state.global_step
        calls, measures = self._batch(step)
        total = self._sum(sum(call.weight * len(call.reply) for call in calls)) or 1.0
        telling = [call for call in calls if call.weight and call.advantage] or [_NOTHING]
        as_tree = max(len(call.inputs) for call in telling) <= self._longest_path
        packs = pack(telling, (self.recipe.pack_tokens or 0) if as_tree else 0)
        model.train()
        sums = torch.zeros(2, device=self.args.device)
        for each in packs:
            syncing = nullcontext() if each is packs[-1] else self.accelerator.no_sync(model)
            with syncing, attention_for(self.network, each):
                loss, kl = self._losses(model, each)
                self.accelerator.backward(loss * self.args.world_size / total)  # the processes' gradients are averaged
            sums += torch.stack([loss, kl]).detach() / total
        point = {"step": step + 1, "loss": self._sum(float(sums[0]))}
        if not math.isfinite(point["loss"]):
            raise TrainingError(f"The loss was {point['loss']} at step {step + 1}. Lower the learning rate.")
        point |= {name: statistics.fmean(values) for name, values in measures.items()}
        if self._kl:
            point["kl"] = self._sum(float(sums[1]))
        point["tokens"] = round(self._sum(sum(len(call.prompt) + len(call.reply) for call in calls)))
        point["tokens_run"] = round(self._sum(sum(len(each.tokens) for each in packs)))
        point["seconds"] = round(time.monotonic() - began, 3)
        if self.accelerator.is_main_process:
            self._folder.add_point(point)
        return sums[0]

    def _losses(self, model: Any, calls: Pack) -> tuple[torch.Tensor, torch.Tensor]:
        """Weighted sums over the reply tokens: the loss, and the KL estimate within it."""
        device = self.args.device
        each_token = [(call.weight, call.advantage) for call in calls.calls for _ in call.reply]
        weights, advantages = torch.tensor(each_token, device=device).T
        if self._kl:
            with torch.no_grad():
                before = reply_log_probs(self._as_it_started, calls, device, self._temperature)
        now = reply_log_probs(model, calls, device, self._temperature)
        if self._method == "sft":
            return -(weights * now).sum(), now.new_zeros(())
        # Each batch is used once, by the model that sampled it. So the ratio is 1, and is never clipped.
        ratio = (now - now.detach()).exp()
        kl = (weights * ((before - now).exp() - (before - now) - 1)).sum() if self._kl else now.new_zeros(())
        return self._kl * kl - (weights * advantages * ratio).sum(), kl

    def _as_it_started(self, **inputs: Any) -> Any:
        return torch.func.functional_call(self.network, self._reference, (), inputs)

    def _sum(self, value: float) -> float:
        """Over the processes."""
        return float(self.accelerator.reduce(torch.tensor(float(value), device=self.args.device), "sum"))

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        """The library's warm-up starts at a rate of 0, which wastes a step, and a step of GRPO is dear."""
        optimizer = optimizer or self.optimizer
        self.lr_scheduler = LambdaLR(optimizer, lambda step: self.recipe.rate_share(step, num_training_steps))
        return self.lr_scheduler

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        super()._save_checkpoint(model, trial)  # type: ignore[no-untyped-call]
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self._folder.keep_checkpoint(self.state.global_step)

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """A checkpoint needs none, and the adapter gets ours."""

    def _card(self, episodes: Sequence[str]) -> Card:
        curve = read_curve(self._folder.path)
        training = {
            "steps": len(curve),
            "tokens": sum(point["tokens"] for point in curve),
            "seconds": round(sum(point["seconds"] for point in curve), 1),
            **{
                f"{name}, first and last": [curve[0][name], curve[-1][name]]
                for name in ("loss", "reward")
                if name in curve[0]
            },
            "device": self.args.device.type,
            "libraries": {name: version(name) for name in ("torch", "transformers", "peft", "trl")},
        }
        recipe = replace(self.recipe, processes=self.args.world_size)
        start = str(self._start) if self._start else None
        return Card(
            base=self._base, method=self._method, start=start, recipe=recipe, training=training, episodes=episodes
        )


class _Watching(TrainerCallback):
    def __init__(self, progress: Callable[[str, int, int], None]) -> None:
        self._progress = progress

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress("Training", state.global_step, state.max_steps)

    on_train_begin = on_step_end


def _arguments(recipe: Recipe, folder: TrainingFolder, steps: int) -> SFTConfig:
    return SFTConfig(
        output_dir=str(folder.checkpoints),
        max_steps=steps,
        per_device_train_batch_size=1,
        learning_rate=recipe.learning_rate,
        seed=recipe.seed % 2**32,
        bf16=recipe.precision == "bf16",
        activation_checkpointing=bool(recipe.gradient_checkpointing),
        use_cpu=not (torch.cuda.is_available() or torch.backends.mps.is_available()),
        ddp_broadcast_buffers=False,
        save_steps=recipe.checkpoint_steps,
        dataset_kwargs={"skip_prepare_dataset": True},
        max_length=None,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
