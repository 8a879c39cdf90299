"""Puts parts and guards together as one ASGI application."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute

from memknack.connect.server.access import Door, Guarded, Needs, SignInFirst
from memknack.connect.server.answers import failure
from memknack.connect.server.guards import addressed_to_loopback, from_no_other_page, guarded
from memknack.errors import MemknackError
from memknack.memory import NotFound, StoreError

SIGN_IN = "/ui/sign-in"


@dataclass(frozen=True, slots=True)
class Part:
    """Some routes, what must be open while they are served, and what a client needs for them."""

    routes: Sequence[BaseRoute]
    running: Callable[[], AbstractAsyncContextManager[Any]] = nullcontext
    needs: Needs = Needs.EVERYTHING


def build_app(parts: Sequence[Part], door: Door | None = None) -> Starlette:
    """Without a `door` it serves the local user alone."""
    door = door or Door()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for part in parts:
                await stack.enter_async_context(part.running())
            yield

    routes = [Guarded(route, part.needs, door) for part in parts for route in part.routes]
    handlers = dict.fromkeys((HTTPException, MemknackError, ClientDisconnect), _explain)
    # A page that has pointed a name of its own at this server has no token.
    guards = [from_no_other_page] if door.required else [addressed_to_loopback, from_no_other_page]
    middleware = [Middleware(guarded, guards)]
    return Starlette(routes=routes, middleware=middleware, lifespan=lifespan, exception_handlers=handlers)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, SignInFirst) and "text/html" in request.headers.get("accept", ""):
        path, query = request.scope["raw_path"], request.scope["query_string"]
        wanted = path + b"?" * bool(query) + query if request.method == "GET" else b"/"
        return RedirectResponse(f"{SIGN_IN}?{urlencode({'next': wanted})}", 303)
    if isinstance(error, HTTPException):
        unknown = error.detail == "Not Found"
        hint = f"nothing is served at {request.url.path:.200}; the proxy is under /v1"
        return failure(error.status_code, hint if unknown else error.detail, error.headers)
    return failure(404 if isinstance(error, NotFound) else 503 if isinstance(error, StoreError) else 400, str(error))
