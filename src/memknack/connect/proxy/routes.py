"""The routes under /v1."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from memknack.connect._failures import log_failure
from memknack.connect.live import Conversations
from memknack.connect.proxy.apis import GENERATING, MESSAGES, READING, Api, blocks
from memknack.connect.proxy.body import Body, Starts
from memknack.connect.proxy.following import Follower, Names, Plan
from memknack.connect.proxy.replies import MOST_BYTES, ReplyCopy
from memknack.connect.proxy.upstream import Headers, Upstream, headers_to_send
from memknack.connect.server import Needs, Part
from memknack.connect.server.answers import header_text, read_body

HOST = "proxy"
CONVERSATION_HEADER, EPISODE_HEADER = "x-memknack-conversation", "x-memknack-episode"
# The other requests whose answers hold nothing that the upstream has kept from anybody.
_OF_NO_SPACE = re.compile(
    r"GET /models(/\w[\w.:-]*)*|POST /(embeddings|completions|moderations|conversations)", re.ASCII
)


def proxy(conversations: Conversations, upstream: str | None, transient: bool = False) -> Part:
    if upstream is None:
        return Part([Route("/v1/{rest:path}", _NoUpstream())], needs=Needs.WRITING)
    served = _Proxy(conversations, Upstream(upstream), transient)
    return Part([Route("/v1/{rest:path}", served)], served.running, Needs.WRITING)


class _NoUpstream:
    """There is no default, since a key must never go to a provider that the user did not name."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        raise HTTPException(404, "the proxy is off. Start `memknack serve` with --upstream and your SDK's base URL")


class _Proxy:
    def __init__(self, conversations: Conversations, upstream: Upstream, transient: bool) -> None:
        self._upstream, self._starts = upstream, Starts()
        self._follower = Follower(conversations, HOST, transient)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with closing(self._follower):
            yield
            await self._upstream.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise HTTPException(426, "the proxy has no WebSocket mode; have the client use HTTP")
        path, headers = scope["path"].removeprefix("/v1").rstrip("/"), headers_to_send(request)
        api = GENERATING.get(path) or READING.get(path)
        if api is None or request.method != "POST":
            if not (request.state.grant.everything or _OF_NO_SPACE.fullmatch(f"{request.method} {path}")):
                raise HTTPException(403, "the upstream may hold other spaces' data here, so it needs a token for all")
            has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
            return await self._upstream.relay(request, send, headers, None if has_body else b"")

        raw = await read_body(request, MOST_BYTES)
        plan, raw = await self._plan(request, api, raw, path in GENERATING)
        try:
            added = [(EPISODE_HEADER.encode(), plan.talk.episode.encode())] if plan and plan.talk else []
            listener = _Listener(self._follower, plan) if plan and plan.talk else None
            return await self._upstream.relay(request, send, _adjusted(headers, raw, plan), raw, added, listener)
        finally:
            if plan:
                self._follower.release(plan)

    async def _plan(self, request: Request, api: Api, raw: bytes, is_step: bool) -> tuple[Plan | None, bytes]:
        """What cannot be read is passed on as it is, and the upstream says what is wrong with it."""
        try:
            body = Body(raw, api.listed, self._starts)
        except ValueError as error:
            why = "it is compressed" if "content-encoding" in request.headers else "it is not this API's JSON"
            log_failure(f"a request was passed on unwatched, since {why}", error)
            return None, raw
        plan = await self._follower.plan(api, body, _names(request, body), is_step)
        return plan, body.with_changes(plan.changes) if plan else raw


def _names(request: Request, body: Body) -> Names:
    session = header_text(request, "x-claude-code-session-id")
    # Claude Code asks for titles and the like within a session, and those requests have no tools of its own.
    is_agent = session and any("input_schema" in tool for tool in blocks(body.fields, "tools"))
    agent = f"{session} proxied {header_text(request, 'x-claude-code-agent-id')}" if is_agent else ""
    state = request.state
    return Names(state.space, header_text(request, CONVERSATION_HEADER), session, agent, state.grant.token)


def _adjusted(headers: Headers, body: bytes, plan: Plan | None) -> Headers:
    given = dict(headers)
    changed = {b"content-length": str(len(body)).encode()}
    # A copy of the answer must be readable, which one in Brotli or Zstandard is not.
    if plan and (accepted := given.get(b"accept-encoding", b"gzip")) not in (b"gzip", b"identity"):
        changed[b"accept-encoding"] = b"gzip" if b"gzip" in accepted else b"identity"
    if plan and any("clear_at" in items[-1] for items in plan.changes.values()):
        betas = [beta.strip() for name, value in headers if name == b"anthropic-beta" for beta in value.split(b",")]
        changed[b"anthropic-beta"] = b",".join(dict.fromkeys([*betas, MESSAGES.CLEAR_AT_BETA]))
    return [(name, value) for name, value in headers if name not in changed] + list(changed.items())


class _Listener:
    """The reply is in the ledger before the client has its end, and so before the client's next request."""

    def __init__(self, follower: Follower, plan: Plan) -> None:
        self._follower, self._plan = follower, plan
        self._copy: ReplyCopy | None = None

    def begin(self, headers: httpx2.Headers) -> None:
        self._copy = ReplyCopy(self._plan.history.api, headers)

    async def hear(self, chunk: bytes) -> None:
        if self._copy:
            self._copy.feed(chunk)
            if self._copy.complete:
                await self.end(arrived=True)

    async def end(self, arrived: bool) -> None:
        if copy := self._copy:
            await self._follower.answered(self._plan, *copy.response(arrived))
            self._copy = None
