"""What `memknack serve` serves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from memknack.api import Memory
from memknack.connect.live import Conversations, Learner
from memknack.connect.proxy import routes
from memknack.connect.server import Door, Needs, Part, hooks
from memknack.connect.server.answers import read_object
from memknack.connect.server.signing_in import signing_in
from memknack.connect.server.tools import mcp
from memknack.connect.server.viewing import viewer
from memknack.memory import Author
from memknack.own_agent import checked_score
from memknack.roles.dreamer.unattended import Learning

LEARNING_SECONDS = 10.0  # between two looks for episodes that have ended, and the wait for their lessons at the end


def all_parts(
    memory: Memory,
    conversations: Conversations,
    upstream: str | None,
    transient: bool = False,
    learning: Learning | None = None,
    door: Door | None = None,
) -> list[Part]:
    return [
        routes.proxy(conversations, upstream, transient),
        outcomes(conversations),
        hooks.hooks(conversations),
        mcp(memory),
        whoami(),
        health(),
        *([signing_in(door)] if door and door.required else []),  # before the viewer, which answers all under /ui
        viewer(memory.space),
        *([lessons(memory, learning, conversations.idle_seconds)] if learning else []),
    ]


def outcomes(conversations: Conversations) -> Part:
    async def report(request: Request) -> Response:
        given = await read_object(request, most=10_000)
        if given.keys() != {"episode", "score"} or not isinstance(episode := given["episode"], str):
            raise HTTPException(400, 'send {"episode": its id or name, "score": 0 to 100, true or false}')
        score, grant = checked_score(given["score"]), request.state.grant
        saving = conversations.report(request.state.space, episode, score, Author(grant.actor) if grant.token else None)
        return JSONResponse({"episode": await asyncio.wrap_future(saving), "score": score})

    return Part([Route("/outcomes", report, methods=["POST"])], needs=Needs.WRITING)


def lessons(memory: Memory, learning: Learning, idle_seconds: float) -> Part:
    hosts = {routes.HOST: idle_seconds, hooks.HOST: 0.0}  # an agent's hooks tell when its session is over

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        learner = Learner(memory.space.store, learning, hosts, scaffold=memory._scaffold)
        learner.wake_every(LEARNING_SECONDS)
        try:
            yield
        finally:
            await asyncio.to_thread(learner.close, LEARNING_SECONDS)

    return Part([], running)


def whoami() -> Part:
    async def answer(request: Request) -> Response:
        grant = request.state.grant
        return JSONResponse({"token": grant.token, "space": request.state.space, "write": grant.write})

    return Part([Route("/whoami", answer)], needs=Needs.READING)


def health() -> Part:
    async def answer(request: Request) -> Response:
        return JSONResponse({"ok": True})

    return Part([Route("/health", answer)], needs=Needs.NOTHING)
