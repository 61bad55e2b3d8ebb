"""Real `ray start` nodes on loopback addresses, with token auth and a private home."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.processes import until

from hubbub.runtime.ray.local_ray import clear

# `ray start --address` refuses with the switch that keeps Ray from looking up its own address by
# way of a public one. So that is lifted for the command alone, and stays for all that it starts.
_RAY = """
from ray._private import ray_constants
from ray.scripts.scripts import main
import sys

ray_constants.ENABLE_RAY_CLUSTER = "--address" in sys.argv
main()
"""
_SMALL = "--num-cpus 1 --object-store-memory 100000000 --include-log-monitor=false"
_ANY_PORTS = "--min-worker-port 0 --max-worker-port 0 --dashboard-agent-listen-port 0"


class Cluster:
    """`environment` is what a driver needs to join."""

    def __init__(self, folder, exits):
        self.folder, self._exits = Path(folder), exits
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.environment = os.environ | {
            "HOME": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "PYTHONUNBUFFERED": "1",
        }
        head = "--head --port 0 --include-dashboard=false --no-monitor --disable-usage-stats"
        head += f" --temp-dir {folder}"
        self.head = self._start("127.0.0.2", head)
        self.address = (self.folder / "ray_current_cluster").read_text().strip()

    def add_node(self, before=()):
        return self._start("127.0.0.3", f"--address {self.address}", before)

    def kill(self, node):
        """As if its machine had lost power."""
        node.kill()
        clear(node.pid, None)
        node.wait()

    def _start(self, ip, options, before=()):
        log = self.folder / f"{ip}.log"
        arguments = f"start --block --node-ip-address {ip} {options} {_SMALL} {_ANY_PORTS}".split()
        with log.open("w") as file:
            node = subprocess.Popen(
                [*before, sys.executable, "-c", _RAY, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=self.environment,
                cwd=self.folder,
                start_new_session=True,
            )
        self._exits.callback(lambda: node.returncode is None and self.kill(node))
        until(lambda: node.poll() is not None or "will now block" in log.read_text())
        assert node.poll() is None, log.read_text()
        return node


@contextmanager
def cluster():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ExitStack() as exits:
        yield Cluster(folder, exits)
