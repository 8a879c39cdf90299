"""Serves an application on a thread of the test's own process."""

import threading
from contextlib import contextmanager

from memknack.connect.server import listen, url_of
from memknack.connect.server.running import Server


@contextmanager
def on_a_port(app):
    """Gives the URL, for the length of the block."""
    started = threading.Event()
    server = Server(app, started.set)

    def serve():
        try:
            server.run([listener])
        finally:
            started.set()

    with listen(0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        started.wait()
        assert server.started
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
