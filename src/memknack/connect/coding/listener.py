"""Takes the hooks' events from a client's inbox, in order, and answers each hook that waits.

Each of a client's sessions has an MCP server, and each of those has a listener. The one that holds the folder's lock
takes the events of all, and when its session ends, another takes over.
"""

import os
import secrets
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from socketserver import ThreadingTCPServer

from memknack.connect._failures import log_failure
from memknack.connect.coding import hook
from memknack.connect.coding.clients import Client
from memknack.connect.coding.folder import prepare
from memknack.connect.coding.options import Options
from memknack.connect.coding.sessions import Sessions, Taken
from memknack.connect.coding.settings.files import write
from memknack.connect.live import Conversations, Learner
from memknack.errors import MemknackError
from memknack.memory import Store
from memknack.memory.location import Location
from memknack.models import RULES, open_model
from memknack.roles.dreamer.unattended import Learning

DREAM_EVERY = 10
_LOOK_EVERY = 0.25  # seconds, for the lock and for events that no hook announced
_LEARN_EVERY = 60.0  # for the sessions that end in silence
_PATIENCE = 10.0  # a hook has a deadline of its own
_MOST_UNANSWERED = 256


@contextmanager
def listening(store: Location, client: Client) -> Iterator[None]:
    """Listens on a thread, or stands by to, for the length of the block."""
    stop = threading.Event()
    thread = threading.Thread(target=_run, args=(store, client, stop), name="memknack hooks", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def catch_up(store: Location, client: Client) -> bool:
    """Takes the events that wait, and calls no model. Returns False, having done nothing, if a listener runs."""
    folder = client.folder(store)
    with _lock(folder) as held:
        if held:
            options = Options.load(folder)
            with Store(store) as opened, _conversations(opened, options) as conversations:
                _Inbox(folder, Sessions(conversations, client.name, None)).drain()
                if not options.has_model:
                    with closing(Learner(opened, Learning(RULES, DREAM_EVERY), {client.name: 0.0})) as learner:
                        learner.wake().result()
        return held


def empty_inbox(store: Location, client: Client) -> None:
    """Events that wait are not redacted, so an uninstall must not leave them."""
    inbox = client.folder(store) / hook.INBOX
    if inbox.is_dir() and any(inbox.iterdir()):
        try:
            catch_up(store, client)
        except MemknackError as error:
            log_failure(f"unread events stay in {inbox}", error)


def _run(store: Location, client: Client, stop: threading.Event) -> None:
    folder = client.folder(store)
    pause = _LOOK_EVERY
    while True:
        try:
            prepare(folder)
            with _lock(folder) as held:
                if held:
                    _listen(store, client, stop)
        except Exception as error:  # the events wait in the inbox meanwhile
            log_failure("the hooks' events are not being taken", error)
            pause = min(pause * 2, 60)
        if stop.wait(pause):
            return


def _listen(path: Location, client: Client, stop: threading.Event) -> None:
    """Returns when told to stop, or when the options change."""
    folder = client.folder(path)
    chosen, options = _options_time(folder), Options.load(folder)
    with ExitStack() as stack:
        store = stack.enter_context(Store(path))
        try:
            conversations, failure = stack.enter_context(_conversations(store, options, options.has_model)), None
        except MemknackError as error:  # a key is missing, say. The rules still work.
            conversations, failure = stack.enter_context(_conversations(store, options)), error
        learner = Learner(store, Learning(RULES if failure else options.model, DREAM_EVERY), {client.name: 0.0})
        stack.callback(learner.close, patience=2.0)
        sessions = Sessions(conversations, client.name, learner)
        learner.on_failure = lambda space, error: sessions.fail(space, "writer", error)
        if failure:
            sessions.fail("", "model", failure)
        inbox = _Inbox(folder, sessions)
        stack.callback(inbox.drain)
        server = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), inbox.answer, bind_and_activate=False))  # type: ignore[arg-type]
        server.timeout, server.request_queue_size = _LOOK_EVERY, 128
        server.server_bind()
        server.server_activate()
        inbox.drain()
        write(folder / hook.ADDRESS, b"%d %b" % (server.server_address[1], inbox.secret))
        stack.callback((folder / hook.ADDRESS).unlink, missing_ok=True)
        learner.wake_every(_LEARN_EVERY)
        looked = 0.0
        while not stop.is_set() and _options_time(folder) == chosen:
            if time.monotonic() - looked >= _LOOK_EVERY:
                inbox.drain()
                looked = time.monotonic()
            server.handle_request()


@contextmanager
def _conversations(store: Store, options: Options, with_model: bool = False) -> Iterator[Conversations]:
    conversations = Conversations(
        store,
        open_model(options.model) if with_model else None,
        withhold=options.withhold,
        patience=_PATIENCE,
        log_only=options.log_only,
        max_dollars=options.max_dollars,
    )
    try:
        yield conversations
    finally:
        conversations.close(end=False)  # other sessions go on


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """SQLite's lock works on every platform, and is released however the process ends."""
    with closing(sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
            held = True
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise MemknackError(f"{folder / 'lock'} cannot be locked: {error}") from error
            held = False
        yield held


def _options_time(folder: Path) -> int | None:
    with suppress(FileNotFoundError):
        return (folder / hook.OPTIONS).stat().st_mtime_ns
    return None


class _Inbox:
    def __init__(self, folder: Path, sessions: Sessions) -> None:
        self.secret = secrets.token_hex(16).encode()
        self._folder, self._sessions = folder, sessions
        self._unanswered: dict[str, Taken] = {}  # by the name of the event's file
        self._in_turn = threading.RLock()

    def drain(self) -> None:
        """A file goes once its event is saved, so a crash loses none."""
        with self._in_turn:
            for path in sorted((self._folder / hook.INBOX).iterdir()):
                if path.suffix:  # a hook is writing it, or was killed in doing so
                    with suppress(FileNotFoundError):
                        if path.stat().st_mtime < time.time() - 60:
                            path.unlink()
                    continue
                if taken := self._sessions.take(path.read_bytes()):
                    self._unanswered[path.name] = taken
                path.unlink()
                if len(self._unanswered) > _MOST_UNANSWERED:
                    del self._unanswered[next(iter(self._unanswered))]
            if (full := self._folder / hook.FULL).exists():
                self._sessions.tally.add("", "(any)", "dropped, since nothing listened", count=full.stat().st_size)
                full.unlink()

    def answer(self, line: socket.socket, *_: object) -> None:
        keep = None
        try:
            line.settimeout(_PATIENCE / 5)
            name = os.fsdecode(line.recv(100).strip())
            with self._in_turn:
                self.drain()
                taken = self._unanswered.pop(name, None)
                body, keep = self._sessions.answer(taken) if taken else (b"", None)
            if body:
                line.sendall(self.secret + body + b"\n")
                keep = None if line.recv(1) else keep
        except (TimeoutError, ConnectionError):
            pass
        except Exception as error:
            log_failure("a hook goes unanswered", error)
        if keep:
            with self._in_turn:
                keep()
