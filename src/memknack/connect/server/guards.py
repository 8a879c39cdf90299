"""What a request must pass before it is routed."""

import re
from collections.abc import Callable, Sequence

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from memknack.connect.server.answers import failure

# Returns the refusal, or None to let the request on.
Guard = Callable[[HTTPConnection], Response | None]

_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)


def addressed_to_loopback(connection: HTTPConnection) -> Response | None:
    """A page can point a name of its own at 127.0.0.1, and the browser then takes this server for the page's."""
    if _LOOPBACK.fullmatch(connection.headers.get("host", "")):
        return None
    return failure(403, "without --tokens, this server answers only to the names 127.0.0.1 and localhost")


def from_no_other_page(connection: HTTPConnection) -> Response | None:
    """A browser says which page made a request, and a page cannot stop it. Another port is another page."""
    headers = connection.headers
    own = [f"{scheme}://{headers.get('host', '')}".lower() for scheme in ("http", "https")]  # TLS may be in front
    origin, site = headers.get("origin", own[0]).lower(), headers.get("sec-fetch-site", "none")
    if origin in own and site in ("none", "same-origin"):
        return None
    return failure(403, "this server takes no requests from other web pages. Paste a link to it into the address bar")


def guarded(app: ASGIApp, guards: Sequence[Guard]) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            connection = HTTPConnection(scope)
            for guard in guards:
                if refusal := guard(connection):
                    return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return check
