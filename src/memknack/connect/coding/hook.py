"""The hook command: `python -I -S hook.py FOLDER`, with the client's event on stdin.

It runs at each of the agent's steps, so it avoids even `json`, `pathlib` and `socket`, each of which would add half
again to its time. It starts no process, and whatever happens it exits with 0, since 2 would block the agent.
"""
# ruff: noqa: PTH100, PTH105, PTH118, PTH119, PTH123, PTH208

import _socket
import os
import sys
import time

# A file in the inbox holds this, the project's folder, the notes already shown and the event, with NULs between.
FORMAT = b"1"
MOST_BYTES = 8_000_000
MOST_WAITING = 2000
WAIT = 0.3  # seconds. A reply that comes later is given with the next event.
INBOX, ADDRESS, FULL, OPTIONS = "inbox", "address", "full", "options.json"
RECORD_FORMAT = 1  # of the folder's JSON files
SWITCH, OFF, OWN_WAIT = "MEMKNACK_HOOKS", ("off", "0", "false"), "MEMKNACK_HOOK_WAIT"


def exchange(folder: str, event: bytes, project: str = "") -> bytes:
    """Leaves the event in the inbox, and returns what the client should be told.

    The connection only says which file to read. So a stranger that connects learns nothing, and one that has taken the
    port of a dead listener gets no event, and cannot reply, since it lacks the secret.
    """
    deadline = time.monotonic() + float(os.environ.get(OWN_WAIT) or WAIT)
    line = _socket.socket()
    try:
        try:
            with open(os.path.join(folder, ADDRESS), "rb") as address:
                port, secret = address.read().split()
            line.settimeout(max(deadline - time.monotonic(), 0.001))
            line.connect(("127.0.0.1", int(port)))
        except (OSError, ValueError):
            return _alone(folder, event, project)
        line.sendall(_leave(folder, event, project, b"").encode() + b"\n")
        reply = b""
        while not reply.endswith(b"\n"):
            line.settimeout(max(deadline - time.monotonic(), 0.001))
            reply += (more := line.recv(65536))
            if not more or len(reply) > MOST_BYTES:
                return b""
        if not reply.startswith(secret):
            return b""
        line.sendall(b"+")  # or the listener keeps the reply for the next event
        return reply[len(secret) :].strip()
    except (TimeoutError, ConnectionError):
        return b""
    finally:
        line.close()


def _alone(folder: str, event: bytes, project: str) -> bytes:
    """A session starts before its MCP server does, so the hook then reads the notes itself."""
    reply, shown = b"", b""
    try:
        if b'"SessionStart"' in event or b'"SubagentStart"' in event:
            from memknack.connect.coding.notes import first_reply

            reply, shown = first_reply(folder, event, project)
    except Exception:
        pass  # the listener meets the same fault, and reports it
    if len(os.listdir(os.path.join(folder, INBOX))) < MOST_WAITING:
        _leave(folder, event, project, shown)
    else:
        with open(os.path.join(folder, FULL), "ab") as dropped:
            dropped.write(b".")
    return reply


def _leave(folder: str, event: bytes, project: str, shown: bytes) -> str:
    name = f"{time.time_ns():020}-{os.urandom(12).hex()}"
    path = os.path.join(folder, INBOX, name)
    with open(path + ".part", "wb") as file:
        file.write(b"\0".join((FORMAT, os.fsencode(project), shown, event)))
    os.replace(path + ".part", path)
    return name


def main() -> None:
    try:
        event = sys.stdin.buffer.read(MOST_BYTES + 1)
        while sys.stdin.buffer.read(1 << 20):  # Codex reports a hook that leaves its input unread
            pass
        if os.environ.get(SWITCH, "").lower() not in OFF:
            sys.path.append(os.path.abspath(os.path.join(__file__, *[os.pardir] * 4)))
            folder = sys.argv[1]
            is_claude = os.path.basename(folder) == "claude-code"  # Codex may have inherited the variable
            project = os.environ.get("CLAUDE_PROJECT_DIR", "") if is_claude else ""
            sys.stdout.buffer.write(exchange(folder, event, project))
            sys.stdout.buffer.flush()
    except Exception as error:
        print(f"memknack: {error!r}", file=sys.stderr, flush=True)  # for the client's debug log
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
