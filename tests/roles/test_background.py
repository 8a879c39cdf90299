import asyncio

import pytest

from memknack.roles.background import LoopThread


def test_closing_waits_for_work_that_ends_and_cancels_the_rest():
    thread, may_end, cleaned = LoopThread("test"), asyncio.Event(), []

    async def endless():
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    async def let_it_end():
        may_end.set()

    ending, _ = thread.start(may_end.wait()), thread.start(endless())
    thread.close(after=let_it_end(), patience=0.01)
    assert ending.result(0) is True and cleaned and thread.loop.is_closed()
    thread.close(after=let_it_end())


def test_the_thread_ends_even_if_its_last_work_fails():
    async def fail():
        raise KeyError("a bug")

    thread = LoopThread("test")
    with pytest.raises(KeyError):
        thread.close(after=fail())
    assert thread.loop.is_closed()
