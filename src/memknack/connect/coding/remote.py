"""The hook command for a team's server: `python -I -S remote.py URL SPACE`, with the client's event on stdin.

Like `hook.py`, it imports the standard library alone, and exits with 0 whatever happens. The token is in the
environment, and so in no file of settings and no list of processes.
"""

import http.client
import os
import sys
import threading
from urllib.parse import urlsplit

TOKEN = "MEMKNACK_TOKEN"
TOKEN_HEADER, SPACE_HEADER = "x-memknack-token", "x-memknack-space"
WAIT = 1.0  # seconds. Claude Code gives the hooks of a session's end 1.5 in all.


def call(url: str, space: str, body: bytes | None, wait: float) -> tuple[int, bytes]:
    """It follows no redirect, which would take the token along."""
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    given = {TOKEN_HEADER: os.environ.get(TOKEN, "").strip(), SPACE_HEADER: space}
    headers = {name: value.encode() for name, value in given.items() if value}
    if not all(value.isprintable() for value in given.values()):  # the library's own error would quote it
        raise ValueError(f"{TOKEN} and the space must each be one line")
    connection = kind(parts.netloc, timeout=wait)
    try:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read(1 << 20)
    finally:
        connection.close()


def main() -> None:
    try:
        event = sys.stdin.buffer.read()
        if os.environ.get("MEMKNACK_HOOKS", "").lower() not in ("off", "0", "false"):
            wait = float(os.environ.get("MEMKNACK_HOOK_WAIT") or WAIT)
            # A socket's limit is on each wait, and there is none on a name's look-up.
            threading.Timer(wait, os._exit, [0]).start()
            status, reply = call(f"{sys.argv[1]}/hooks", sys.argv[2], event, wait)
            stream = sys.stdout if status == 200 else sys.stderr  # for the client's debug log
            stream.buffer.write(reply)
            stream.buffer.flush()
    except Exception as error:
        print(f"memknack: {error!r}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
