"""This process's one connection to Ray."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from memknack.errors import MemknackError, MissingExtra
from memknack.learn.runs.cluster.lifeline import HEAD_SECONDS, lifeline

_PROBE_SECONDS = 10
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Keeps a Ray that starts here on loopback. One that is joined tells us our address, so it need not be looked for
    # by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # would upload the whole working folder
    "RAY_COLOR_PREFIX": "0",  # what a task prints may be going to a log
}
_connected_to: list[str] = []  # once for each user
_connection = ExitStack()


@contextmanager
def connected(address: str) -> Iterator[None]:
    address = address.strip()
    address = address.lower() if address.lower() in ("local", "auto") else address
    if not _connected_to:
        _connection.enter_context(_connect(address))
    elif address != _connected_to[0]:
        raise MemknackError(f"this process is using the Ray cluster {_connected_to[0]}, and cannot join {address} too")
    _connected_to.append(address)
    try:
        yield
    finally:
        _connected_to.pop()
        if not _connected_to:
            _connection.close()


@contextmanager
def _connect(address: str) -> Iterator[None]:
    if address not in ("local", "auto"):
        _probe(address)
    if not find_spec("ray"):
        raise MissingExtra.needed_for("--ray", "ray")
    os.environ.update(_SETTINGS)  # Ray reads some as it is imported
    if address == "local":
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())
    import ray

    with ExitStack() as stack:
        try:
            if address == "local":
                # It holds sockets, whose paths must be shorter than a usual TMPDIR on macOS allows.
                parent = os.environ.get("RAY_TMPDIR") or ("/tmp" if os.name == "posix" else None)
                _start_here(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir=parent))))
            else:
                ray.init(address, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise MemknackError(f"cannot use the Ray cluster {address}: {error.__cause__ or error}") from None
        stack.callback(ray.shutdown, wait_for_processes=True)
        context = ray.get_runtime_context()
        head = urlsplit(f"//{context.gcs_address}")
        node = next(each for each in ray.nodes() if each["NodeID"] == context.get_node_id())  # type: ignore[no-untyped-call]
        stack.enter_context(lifeline("Ray's head", head.hostname or "", head.port or 0, HEAD_SECONDS))
        stack.enter_context(lifeline("this node's Ray", node["NodeManagerAddress"], node["NodeManagerPort"]))
        yield


def _probe(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = (parts.hostname, parts.port) if parts.netloc == address and "@" not in address else (None, None)
    except ValueError:
        host = port = None
    if not (host and port):
        raise MemknackError(
            f"--ray takes auto, local or the head node's HOST:PORT, not {address!r}. "
            "The command must run on one of the cluster's nodes, so ray:// and the dashboard's address do not work."
        )
    try:
        socket.create_connection((host, port), _PROBE_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise MemknackError(f"no Ray cluster answers at {address}: {error}") from None


def _start_here(folder: Path) -> None:
    import ray

    # Even with reporting off, Ray asks the clouds' metadata servers where it is, unless its home holds this file.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = {"HOME": str(Path.home())}
    os.environ["HOME"] = str(folder)
    try:
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            resources={"TPU": 0},  # else those servers are asked what kind it is
            runtime_env={"env_vars": home},
            _temp_dir=str(folder),
        )
    finally:
        os.environ.update(home)
