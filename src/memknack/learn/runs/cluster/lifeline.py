"""Ends the command as an error when the cluster is lost.

Ray would end it soon after, from native code and with exit code 1, which a user's CI takes for the gate's rejection.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

HEAD_SECONDS = 45.0  # Ray waits 60 for a head that restarts
_ERROR = 2
_QUIET_SECONDS = 5.0


@contextmanager
def lifeline(name: str, host: str, port: int, patience: float = 0.0) -> Iterator[None]:
    """While this lasts, the process ends once nothing has listened there for `patience` seconds."""
    released = threading.Event()

    def hold() -> None:
        heard = time.monotonic()
        while not released.is_set():
            try:
                with socket.create_connection((host, port), _QUIET_SECONDS) as line, suppress(OSError):
                    while line.recv(1024):  # a death closes the line at once, and a lost machine fails the next try
                        pass
                heard = time.monotonic()
            except OSError as error:
                if time.monotonic() - heard >= patience and not released.is_set():
                    lost = f"error: {name} at {host}:{port} is lost ({error}). The same command goes on from here.\n"
                    os.write(2, lost.encode())
                    os._exit(_ERROR)
                released.wait(1)

    threading.Thread(target=hold, daemon=True).start()
    try:
        yield
    finally:
        released.set()
