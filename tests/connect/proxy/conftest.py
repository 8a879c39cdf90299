import asyncio
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from serving import on_a_port
from strict_upstream import strict_upstream

from memknack import Memory
from memknack.connect.live import Conversations
from memknack.connect.server import build_app
from memknack.connect.server.parts import all_parts
from memknack.connect.server.starting import door_for
from memknack.episodes import list_episodes
from memknack.episodes.transcripts import read_episode
from memknack.memory import Store
from memknack.memory.tokens import Tokens


@pytest.fixture(autouse=True)
def quick_shutdown(monkeypatch):
    """uvicorn sleeps 0.1 s at a time, which would be half of what these tests take."""
    hasty = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 20)})
    monkeypatch.setattr("uvicorn.server.asyncio", hasty)


@pytest.fixture
def upstream():
    with strict_upstream() as upstream:
        yield upstream


@pytest.fixture
def path(location):
    return location


@pytest.fixture
def serve(upstream, path):
    """Starts the server, in place of the one before. By default it reminds at every step, which tries it hardest."""

    @contextmanager
    def served(
        model=None, to=upstream.url + "/v1", transient=False, learning=None, tokens=False, scaffold=None, **settings
    ):
        settings = {"mode": "always", "patience": 30} | settings
        with (
            Memory(path, scaffold=scaffold, durable=False) as memory,
            Conversations(memory.space.store, model, **settings) as conversations,
            door_for(memory.space, tokens) as door,
            on_a_port(app := build_app(all_parts(memory, conversations, to, transient, learning, door), door)) as url,
        ):
            store = memory.space.store

            def settled(read):
                return conversations.submit(read).result()

            yield SimpleNamespace(
                url=url,
                app=app,
                memory=memory,
                conversations=conversations,
                turns=lambda episode: settled(lambda: list(read_episode(store, episode).turns)),
                episodes=lambda space="default": settled(lambda: list_episodes(store, space)),
            )

    with ExitStack() as stack:

        def start(*arguments, **options):
            stack.close()
            return stack.enter_context(served(*arguments, **options))

        yield start
    with Memory(path) as memory:
        memory.verify()


@pytest.fixture
def tokens(path):
    """On a connection of its own, as `memknack token` has."""
    with Store(path, durable=False) as store:
        yield Tokens(store)


@pytest.fixture
def token(tokens):
    """Makes a token, and gives the headers that carry it."""

    def make(name, *spaces, write=True):
        return {"x-memknack-token": tokens.create(name, spaces or None, write)[0]}

    return make
