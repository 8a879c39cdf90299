"""The commands that serve a store: serve, ui and mcp."""

import sys
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memknack.cli.calling import Calling, WatcherModel, grouped
from memknack.cli.opening import opened, passes_over_project, store_path, whole_store
from memknack.cli.options import (
    AsJson,
    Blocking,
    LogOnly,
    PolicyScaffold,
    SpaceName,
    StorePath,
    WatcherMode,
    Withhold,
    scaffold_option,
    space_named,
)
from memknack.cli.output import answer
from memknack.errors import MemknackError

Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on. With 0, any that is free.")]


@grouped
def serve(
    upstream: Annotated[
        str | None, Option(metavar="URL", help="The base URL that your SDK had. It turns the proxy on.")
    ] = None,
    port: Port = 8642,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. Any but loopback needs --tokens.")
    ] = "127.0.0.1",
    tokens: Annotated[bool, Option("--tokens", help="Serve only those who have a token.")] = False,
    model: WatcherModel = "rules",
    scaffold: Annotated[str | None, scaffold_option("A scaffold with the watcher's prompts and settings.")] = None,
    mode: WatcherMode = None,
    blocking: Blocking = False,
    log_only: LogOnly = False,
    transient: Annotated[bool, Option("--transient", help="Show each reminder once, where the API allows.")] = False,
    withhold: Withhold = 0.0,
    learn: Annotated[
        str | None, Option(metavar="MODEL", help="Write each episode's lessons: by 'rules', or by a model.")
    ] = None,
    dream_every: Annotated[int | None, Option(help="Dream after so many episodes.")] = None,
    idle_minutes: Annotated[float, Option(help="So long a silence ends an episode.")] = 30.0,
    *,
    calling: Calling,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Serve the proxy, which gives an unchanged agent reminders.

    The same port has the viewer, MCP over HTTP and the hooks of coding agents.
    """
    from memknack.connect.live import Conversations
    from memknack.connect.server import build_app, listen, run, url_of
    from memknack.connect.server.parts import all_parts
    from memknack.connect.server.starting import checked_learning, door_for, log_to_stderr, refuse_circle
    from memknack.models import open_unless_rules
    from memknack.ui.serving import access_lines, serving_lines

    options = calling.model_options
    with (
        listen(port, host, has_tokens=tokens) as listener,
        opened(store, space, scaffold, create=True) as memory,
        door_for(memory.space, tokens) as door,
    ):
        url = url_of(listener)
        refuse_circle(url, upstream, model, calling.base_url)
        learning = checked_learning(url, learn, dream_every, memory._scaffold)
        log_to_stderr()
        with Conversations(
            memory.space.store,
            open_unless_rules(model, options, calling.new_budget()),
            memory._scaffold,
            withhold=withhold,
            idle_seconds=60 * idle_minutes,
            mode=mode,
            blocking=blocking or None,
            log_only=log_only or None,
        ) as conversations:

            def ready() -> None:
                path, address = memory.space.store.path, listener.getsockname()[0]
                lines = serving_lines(url, upstream, path, space, model, conversations.spec, withhold)
                answer(as_json, {"url": url}, [*lines, *access_lines(address, tokens)])
                sys.stdout.flush()

            run(build_app(all_parts(memory, conversations, upstream, transient, learning, door), door), listener, ready)


def ui(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="PATH", exists=True, help="A store, runs, or folders of runs. By default, ./runs."),
    ] = None,
    port: Port = 8643,
    browser: Annotated[bool, Option(help="Open it in your browser, when started from a terminal.")] = True,
    scaffold: PolicyScaffold = None,
    store: StorePath = None,
    space: SpaceName = "default",
    as_json: AsJson = False,
) -> None:
    """Browse memory, episodes and what was learned, in your browser."""
    import webbrowser

    from memknack.connect.server import listen, run, url_of
    from memknack.connect.server.viewing import viewer_app
    from memknack.ui.viewer import first_page

    folders, files = [path for path in paths or () if path.is_dir()], [path for path in paths or () if path.is_file()]
    if len(files) > 1:
        raise MemknackError(f"the viewer shows one store at a time, and both {files[0]} and {files[1]} are files")
    page = first_page(folders)
    # Your usual store may be yet to begin. One that you name, with no run to look at, is more likely misspelt.
    create = store is None or bool(folders)
    store = str(files[0]) if files else store
    with whole_store(store, create) as whole:
        space = space_named(".") if passes_over_project(whole, space) and space not in whole.spaces() else space
    with listen(port) as listener, opened(store, space, scaffold, create=create) as memory:
        url = url_of(listener) + page

        def ready() -> None:
            answer(as_json, {"url": url}, [f"Showing {memory.space.store.path} at {url}"])
            sys.stdout.flush()
            if browser and sys.stdout.isatty():
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # a text browser blocks

        run(viewer_app(memory.space, folders), listener, ready)


def mcp(
    read_only: Annotated[bool, Option("--read-only", help="Offer no tool that writes.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="Mark all that the model writes untrusted.")] = False,
    hooks: Annotated[
        str | None, Option(metavar="AGENT", help="Serve the project's space, and take this coding agent's hooks too.")
    ] = None,
    scaffold: PolicyScaffold = None,
    store: StorePath = None,
    space: SpaceName = "default",
) -> None:
    """Serve one space to an MCP client, over stdin and stdout."""
    if hooks:
        from memknack.connect.coding.clients import client_named
        from memknack.connect.coding.serving import serve_client
        from memknack.memory.location import absolute

        if scaffold or space != "default":
            raise MemknackError("with --hooks the space is the project's, so --space and --scaffold cannot be given")
        serve_client(absolute(store_path(store)), client_named(hooks), read_only=read_only, untrusted=untrusted)
        return
    from memknack.api import Memory
    from memknack.connect.mcp import serve_stdio

    with Memory(store_path(store), space, scaffold) as memory:
        serve_stdio(memory, read_only=read_only, untrusted=untrusted)
