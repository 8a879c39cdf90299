"""Runs an application on a port."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address

import uvicorn
from starlette.types import ASGIApp, Scope
from uvicorn.protocols.http.h11_impl import H11Protocol

from memknack.errors import MemknackError

_GRACE_SECONDS = 10  # for the replies under way, when told to stop
_KEEP_ALIVE_SECONDS = 120  # longer than clients keep a connection, so that it is never closed under a new request


class _Connection(H11Protocol):
    """ASGI has no way to drop a connection, which a proxy must do when its upstream has."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = self.app_state | {"hang_up": transport.close}


def hang_up(scope: Scope) -> None:
    """Closes the request's connection, once what was sent has left."""
    scope["state"]["hang_up"]()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, ready: Callable[[], object]) -> None:
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="on",
            log_config=None,
            log_level="error",
            access_log=False,  # a query may hold a key
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()


def address_for(host: str, *, has_tokens: bool) -> IPv4Address | IPv6Address:
    """Only an address will do, since what a name stands for can change."""
    try:
        address = ip_address("127.0.0.1" if host.strip().lower() == "localhost" else host.strip().strip("[]"))
    except ValueError:
        raise MemknackError(
            f"--host takes an IP address of this machine, or 0.0.0.0 for all, not {host!r:.80}"
        ) from None
    if not (address.is_loopback or has_tokens):
        raise MemknackError(
            f"other machines can reach {address}, so it needs --tokens. Make one with: memknack token create"
        )
    return address


def listen(port: int, host: str = "127.0.0.1", *, has_tokens: bool = False) -> socket.socket:
    """Port 0 takes any that is free."""
    address = address_for(host, has_tokens=has_tokens)
    try:
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((str(address), port), family=family, backlog=1024)
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise MemknackError(f"cannot listen on port {port} of {address}: {why}. Change --port or --host") from None
    # Accepted connections inherit it. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """At which this machine reaches it."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket, ready: Callable[[], object]) -> None:
    """Serves until SIGINT or SIGTERM, and then returns."""
    server = Server(app, ready)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again, before the caller has closed up
        signal.signal(number, server.handle_exit)
    server.run([listener])
