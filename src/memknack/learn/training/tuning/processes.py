"""One SFT in several processes on this machine, a GPU each, which Accelerate keeps in step."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.multiprocessing.spawn import ProcessException, start_processes

from memknack.errors import MemknackError
from memknack.learn.training.tuning.folder import CURVE, read_curve
from memknack.learn.training.tuning.recipe import TrainingError

START_METHOD = "spawn"  # CUDA cannot be used after a fork


def in_processes(train: Callable[[], object], count: int, out: Path, steps: int, show: Callable[..., None]) -> None:
    if 0 < (gpus := torch.cuda.device_count()) < count:
        raise TrainingError(f"The recipe asks for {count} processes, and only {gpus} GPUs are visible.")
    with tempfile.TemporaryDirectory() as folder:
        meeting = Path(folder)
        running = start_processes(  # type: ignore[no-untyped-call]
            _work, (train, count, meeting), count, join=False, start_method=START_METHOD
        )
        try:
            while not running.join(timeout=1):
                show("Training", len(read_curve(out)) if (out / CURVE).exists() else 0, steps)
        except ProcessException as error:
            causes = [path.read_text(encoding="utf-8") for path in sorted(meeting.glob("error-*"))]
            raise TrainingError(causes[0] if causes else f"A training process failed: {error}") from None
        finally:
            for process in running.processes:
                process.kill()
                process.join()


def _work(rank: int, train: Callable[[], object], count: int, meeting: Path) -> None:
    """The processes find each other through a file, and talk on the loopback interface alone."""
    loopback = socket.if_indextoname(1)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    if cuda := torch.cuda.is_available():
        torch.cuda.set_device(rank)
    place = (meeting / "group").as_uri()
    torch.distributed.init_process_group("nccl" if cuda else "gloo", place, world_size=count, rank=rank)
    try:
        train()
    except MemknackError as error:
        (meeting / f"error-{rank}").write_text(str(error), encoding="utf-8")
        raise
    torch.distributed.destroy_process_group()
