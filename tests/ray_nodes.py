"""A Ray cluster on loopback, whose nodes and whose command cannot open each other's folders.

Each node is a process that runs this file. `ray start` will not do: it adds a node only on every interface.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

MACHINES = ("command", "head", "second")
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # where Ray reports that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, and no look-up of its own address
}


def until(condition, alive=lambda: True):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert alive() and time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Cluster:
    def __init__(self):
        import memknack

        self.root = Path(tempfile.mkdtemp(prefix="nodes", dir="/tmp")).resolve()  # short, since it holds Ray's sockets
        self.signals = self.root / "signals"
        for folder in ("signals", *MACHINES, *(f"{name}/tmp" for name in MACHINES)):
            (self.root / folder).mkdir()
        # Command and nodes must have the same source, even if it is edited while the tests run.
        shutil.copytree(Path(memknack.__file__).parent, self.root / "installed" / "memknack")
        self.token = secrets.token_hex()
        self.nodes = {}
        self.address = ""

    def environment(self, name):
        return {
            "PYTHONPATH": os.pathsep.join(map(str, (Path(__file__).parent / "ray_site", self.root / "installed"))),
            "TMPDIR": str(self.root / name / "tmp"),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "TEST_MACHINE": name,
            "TEST_SIGNALS": str(self.signals),
            "TEST_BARRED": os.pathsep.join(str(self.root / other) for other in MACHINES if other != name),
        }

    def start(self, name):
        home = self.root / name
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks the clouds' metadata servers
        self.nodes[name] = node = subprocess.Popen(
            [sys.executable, __file__, self.root / "ray", self.address],
            cwd=home,
            env=os.environ | QUIET | self.environment(name) | {"HOME": str(home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = node.stdout.readline().strip()
        assert self.address

    def processes(self, name):
        import psutil

        node = psutil.Process(self.nodes[name].pid)
        return [node, *node.children(recursive=True)]

    def kill(self, name):
        import psutil

        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.nodes.pop(name).communicate()

    def listening_on(self):
        import psutil

        own = {process.pid for name in self.nodes for process in self.processes(name)}
        sockets = [each for each in psutil.net_connections() if each.pid in own and each.status == "LISTEN"]
        return {each.laddr.ip.removeprefix("::ffff:") for each in sockets}

    def held(self, name):
        """The id of a worker there that waits with its episode all but finished."""
        return next((int(path.name.rpartition("-")[2]) for path in self.signals.glob(f"held-{name}-*")), None)

    def left_on(self, name):
        return [path.name for path in (self.root / name / "tmp").iterdir()]

    def close_nodes(self):
        for name in list(self.nodes):
            self.kill(name)
        self.address = ""

    def close(self):
        self.close_nodes()
        shutil.rmtree(self.root, ignore_errors=True)


def serve(folder, head):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    settings = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    own = {"gcs_address": head} if head else {"include_dashboard": False, "_system_config": settings}
    parameters = RayParams(
        node_ip_address="127.0.0.1",
        num_cpus=1,
        num_gpus=0,
        resources={"TPU": 0},
        object_store_memory=100 * 2**20,
        temp_dir=folder,
        no_monitor=True,
        include_log_monitor=False,
        min_worker_port=0,
        max_worker_port=0,
        **own,
    )
    print(Node(parameters, head=not head).gcs_address, flush=True)
    sys.stdin.read()  # so that it goes with the tests, however they end


if __name__ == "__main__":
    serve(*sys.argv[1:])
