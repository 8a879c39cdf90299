"""Passes a request to the upstream and its answer back, byte for byte."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from typing import Protocol
from urllib.request import getproxies, proxy_bypass

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Receive, Send

from memknack.connect.server.access import COOKIE, TOKEN_HEADER
from memknack.connect.server.answers import failure
from memknack.connect.server.running import hang_up
from memknack.errors import MemknackError
from memknack.memory.tokens import PREFIX

Headers = list[tuple[bytes, bytes]]

_CONNECT_SECONDS = 30
_OF_ONE_CONNECTION = frozenset(
    (b"connection", b"keep-alive", b"proxy-authorization", b"te", b"trailer", b"transfer-encoding", b"upgrade")
)

_log = logging.getLogger(__name__)


class Listener(Protocol):
    """Hears a successful answer, each part before the client does."""

    def begin(self, headers: httpx2.Headers) -> None: ...
    async def hear(self, chunk: bytes) -> None: ...
    async def end(self, arrived: bool) -> None: ...


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    given = [(name.lower(), value) for name, value in headers]
    named = {word.strip().lower() for name, value in given if name == b"connection" for word in value.split(b",")}
    return [(name, value) for name, value in given if name not in _OF_ONE_CONNECTION and name not in named]


def headers_to_send(request: Request) -> Headers:
    """Nothing that opens this server goes on: not a token, and not a browser's session."""
    headers = [
        (name, value)
        for name, value in _end_to_end(request.headers.raw)
        if name not in (b"host", b"expect") and not name.startswith(b"x-memknack-")
        if not (name == b"cookie" and COOKIE.encode() in value)
    ]
    if any(PREFIX.encode() in value for value in (request.scope["query_string"], *(value for _, value in headers))):
        raise HTTPException(400, f"the API key goes on to the upstream, so send your token in {TOKEN_HEADER} alone")
    return headers


def _network_proxy(base: httpx2.URL) -> str | None:
    """From HTTPS_PROXY and its like, as the client's SDK would have had it."""
    proxies = {} if proxy_bypass(base.netloc.decode()) else getproxies()
    found = proxies.get(base.scheme) or proxies.get("all")
    return found and (found if "://" in found else f"http://{found}")


class Upstream:
    """`base` is what the client's SDK had as its base URL."""

    def __init__(self, base: str) -> None:
        try:
            self.base = httpx2.URL(base.strip())
        except httpx2.InvalidURL as error:
            raise MemknackError(f"the upstream is not a URL: {error}") from None
        if self.base.scheme not in ("http", "https") or not self.base.host:
            raise MemknackError("the upstream must begin with http:// or https://, as in https://api.openai.com/v1")
        if self.base.userinfo:
            raise MemknackError("leave the user and password out of the upstream; the client's own key is passed on")
        # A bare transport, since time limits, retries, redirects and cookies are the client's own affair.
        self._transport = httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20), proxy=_network_proxy(self.base)
        )

    @property
    def shown(self) -> str:
        """Without the query, which may hold a key."""
        return str(self.base.copy_with(query=None, fragment=None))

    async def close(self) -> None:
        await self._transport.aclose()

    def url_for(self, request: Request) -> httpx2.URL:
        """OpenAI's SDKs take /v1 as part of the base, and Anthropic's add it."""
        base = self.base.raw_path.partition(b"?")[0].rstrip(b"/")
        path: bytes = request.scope["raw_path"]
        anthropic = "anthropic-version" in request.headers or path.startswith(b"/v1/messages")
        if not anthropic or base.endswith(b"/v1"):
            path = path.removeprefix(b"/v1")
        query = b"&".join(filter(None, (self.base.query, request.scope["query_string"])))
        return self.base.copy_with(raw_path=base + path + b"?" * bool(query) + query)

    async def relay(
        self,
        request: Request,
        send: Send,
        headers: Headers,
        body: bytes | None,
        added: Headers | None = None,
        listener: Listener | None = None,
    ) -> None:
        """Without a `body`, the request's own is streamed. `added` are headers for the answer."""
        sent = asyncio.Event()

        async def streamed() -> AsyncIterator[bytes]:
            async for chunk in request.stream():
                yield chunk
            sent.set()

        if body is not None:
            sent.set()
        outgoing = httpx2.Request(
            request.method,
            self.url_for(request),
            headers=headers,
            content=streamed() if body is None else body,
            extensions={"timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()},
        )
        passing = asyncio.create_task(self._pass(outgoing, send, added or [], listener))
        leaving = asyncio.create_task(_cancel_when_gone(passing, sent, request.receive))
        try:
            await asyncio.wait([passing])
        finally:
            leaving.cancel()
            passing.cancel()
        if not passing.cancelled():
            await send({"type": "http.response.body"}) if passing.result() else await _drop(request)
        elif listener:
            await listener.end(arrived=False)

    async def _pass(self, outgoing: httpx2.Request, send: Send, added: Headers, listener: Listener | None) -> bool:
        """Sends all but the answer's end. Returns whether the upstream came to that."""
        try:
            answer = await self._transport.handle_async_request(outgoing)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            # A dropped connection would look as if the proxy itself were down.
            message = f"cannot reach the upstream {self.shown}: {error or type(error).__name__}"
            _log.warning("memknack: a request failed: %s", message)
            refusal = failure(502, message)
            await send({"type": "http.response.start", "status": 502, "headers": refusal.raw_headers + added})
            await send({"type": "http.response.body", "body": refusal.body, "more_body": True})
            return True
        except httpx2.TransportError as error:
            _log.warning("memknack: the upstream dropped a request: %s", type(error).__name__)
            return False
        listener = listener if answer.is_success else None
        arrived = True
        try:
            headers = _end_to_end(answer.headers.raw) + added
            await send({"type": "http.response.start", "status": answer.status_code, "headers": headers})
            if listener:
                listener.begin(answer.headers)
            async for chunk in answer.aiter_raw():
                if listener:
                    await listener.hear(chunk)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.TransportError as error:
            _log.warning("memknack: the upstream dropped an answer midway: %s", type(error).__name__)
            arrived = False
        finally:
            await answer.aclose()
        if listener:
            await listener.end(arrived)
        return arrived


async def _cancel_when_gone(passing: "asyncio.Task[bool]", sent: asyncio.Event, receive: Receive) -> None:
    """Closing our connection is how the upstream learns to stop generating."""
    await sent.wait()
    await _until_gone(receive)
    passing.cancel()


async def _drop(request: Request) -> None:
    hang_up(request.scope)
    await _until_gone(request.receive)


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
