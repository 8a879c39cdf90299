"""Event loops on threads of their own, for hosts that are not async or must not be kept waiting."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    """For work that blocks its loop, as the store and a dream by rules do. All else goes on `shared_loop`."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return in_background(work, self.loop)

    def close(self, after: Coroutine[Any, Any, None] | None = None, patience: float = 0.1) -> None:
        """Other work has `patience` seconds once `after` is done, and is then cancelled. The thread always ends."""
        if self.loop.is_closed():
            return after.close() if after else None
        try:
            self.start(_wind_up(after, patience)).result()
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()


async def _wind_up(last: Coroutine[Any, Any, None] | None, patience: float) -> None:
    try:
        if last:
            await last
    finally:
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            _, unfinished = await asyncio.wait(others, timeout=patience)
            for task in unfinished:
                task.cancel()
            await asyncio.wait(others)


_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process, since a fork leaves the thread behind
_starting = threading.Lock()


def in_background(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, loop or shared_loop())


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = LoopThread("memknack").loop
        return _loops[os.getpid()]
