"""How a trained adapter reaches the user's server.

vLLM's filesystem resolver answers a request for an unknown model by loading the folder of that name. So an adapter is
copied there under the hash of its files, and asked for by that name. No restart is needed, and none loses it.
"""

import asyncio
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from memknack.episodes.adapters import adapter_version
from memknack.learn.runs.jobs import Setup
from memknack.learn.training.session import Settings
from memknack.learn.training.tuning import TrainingError
from memknack.models import Message, ModelError, ModelOptions, Request, open_model
from memknack.models.settings import UNHOSTED

WITHOUT_LOOP_2 = "Or leave loop 2 out with --trials 0."


@dataclass(frozen=True)
class Server:
    provider: str
    model: str
    address: str  # with its key's variable
    adapters: Path

    @classmethod
    def of(cls, setup: Setup, adapters: Path | None) -> "Server":
        provider, _, rest = (part.strip() for part in setup.model.partition(":"))
        endpoint = None
        if rest and provider.lower() not in UNHOSTED:
            from memknack.models.hosted.endpoint import Endpoint

            endpoint = Endpoint.parse(provider.lower(), rest, setup.options.base_url)
        if not (endpoint and endpoint.url):
            raise TrainingError(
                "Loop 2 trains the model that plays, so that must be on your own server or in this process. "
                f"Name it as openai:NAME@URL or local:NAME. {WITHOUT_LOOP_2}"
            )
        if not adapters:
            raise TrainingError(
                f"Loop 2 needs --adapters, the folder in which your server looks for adapters. {WITHOUT_LOOP_2}"
            )
        address = endpoint.url + f"#{endpoint.key_variable}" * bool(endpoint.key_variable)
        return cls(endpoint.provider, endpoint.model, address, adapters.expanduser().absolute())

    def name(self, model: str | None = None) -> str:
        return f"{self.provider}:{model or self.model}@{self.address}"

    def publish(self, adapter: Path) -> str:
        """The adapter's name as a model. The server never sees half of its folder."""
        served = self.adapters / f"memknack-{adapter_version(f'local:base+{adapter}')}"
        if not served.exists():
            self.adapters.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.adapters, prefix=".") as scratch:
                (whole := Path(scratch, "adapter")).mkdir()
                for file in adapter.glob("adapter_*"):
                    shutil.copyfile(file, whole / file.name)
                try:
                    whole.rename(served)
                except OSError:
                    if not served.exists():  # else another game's command was first
                        raise
        return self.name(served.name)

    def check(self, base: str, rank: int, options: ModelOptions) -> None:
        """Days of play come before the first adapter. So a blank one is tried now, as is one that does not exist."""
        options = replace(options, max_output_tokens=1, record=None)
        asyncio.run(_ask(self.name(), options))
        try:
            asyncio.run(_ask(self.name("memknack-absent"), options))
        except ModelError:
            pass
        else:
            raise TrainingError(
                "The server answers for a model that does not exist, so its base could pass for a trained adapter. "
                "Loop 2 needs one that chooses the adapter by its name, as vLLM does."
            )
        with tempfile.TemporaryDirectory() as scratch:
            _save_blank_adapter(base, rank, Path(scratch))
            blank = self.publish(Path(scratch))
        try:
            asyncio.run(_ask(blank, options))
        except ModelError as error:
            raise TrainingError(
                f"The server did not load a test adapter from {self.adapters}. Start it with that folder as\n"
                "  VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 VLLM_PLUGINS=lora_filesystem_resolver "
                f"VLLM_LORA_RESOLVER_CACHE_DIR={self.adapters} \\\n"
                f"  vllm serve {base} --enable-lora --max-lora-rank {rank} --api-server-count 1\n"
                f"If its model is not spelled {base} there, give that spelling as --weights.\n{error}"
            ) from None


@dataclass(frozen=True, kw_only=True)
class Served(Settings):
    """A training whose specialist plays on the server."""

    server: Server

    @property
    def identity(self) -> dict[str, object]:
        return {name: value for name, value in super().identity.items() if name != "server"}

    def model_name(self, adapter: Path | None) -> str:
        return self.server.publish(adapter) if adapter else self.server.name()


async def _ask(name: str, options: ModelOptions) -> None:
    model = open_model(name, options)
    try:
        await model.complete(Request((Message("user", "Say yes."),)))
    finally:
        await model.close()


def _save_blank_adapter(base: str, rank: int, folder: Path) -> None:
    """Zeros on one linear map. Only the base's configuration is read, and none of its weights."""
    import torch
    from peft import LoraConfig
    from safetensors.torch import save_file
    from transformers import AutoConfig, AutoModelForCausalLM

    try:
        with torch.device("meta"):
            network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(base))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise TrainingError(
            f"Cannot find {base} to train. Give its folder or hub name as --weights.\n{error}"
        ) from None
    name, linear = next(each for each in network.named_modules() if isinstance(each[1], torch.nn.Linear))
    shapes = {"A": (rank, linear.in_features), "B": (linear.out_features, rank)}
    weights = {f"base_model.model.{name}.lora_{part}.weight": torch.zeros(shape) for part, shape in shapes.items()}
    save_file(weights, folder / "adapter_model.safetensors")
    config = LoraConfig(r=rank, target_modules=[name.rpartition(".")[2]], base_model_name_or_path=base)
    config.save_pretrained(str(folder))
