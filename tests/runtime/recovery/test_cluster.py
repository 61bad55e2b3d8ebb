"""Two real nodes. The second cannot see the user's folder."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.chaos import BAZAAR, Driver
from support.ray_nodes import cluster

import hubbub
from hubbub import BadInput

SCENARIO = """
import bazaar
from hubbub import World, scenario

class Late(bazaar.Porter):
    def step(self, turn):
        import lazy.part

        return super().step(turn)

@scenario
def spread(traps: str = "") -> World:
    world = bazaar.bazaar(traps=traps)
    world.agents |= {"porter": Late(traps, False)}
    return World(world.arbiter, [{"first": Late(traps, False)}, world.agents], ticks=10)
"""
# A caller's own `ray.init` lets Ray print notices at any moment, so the answer goes to a file.
OWN_RAY = """
import pathlib, sys, ray, hubbub
ray.init(sys.argv[1], logging_level=40)
digest = hubbub.run("spread.py", hosts=1).digest
pathlib.Path(sys.argv[2]).write_text(f"{digest} {ray.is_initialized()}")
"""


def test_a_run_spreads_over_two_nodes_and_outlives_one(tmp_path, traps):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("This needs the right to make a mount namespace.")
    project, installed = tmp_path / "project", tmp_path / "installed"
    for folder in (project / "lazy", project / "runs", installed, traps / "pids"):
        folder.mkdir(parents=True)
    shutil.copy(BAZAAR, project)
    (project / "spread.py").write_text(SCENARIO)
    (project / "lazy/part.py").write_text("")
    for private in (".env", "runs/earlier.py"):
        (project / private).write_text("UNRELATED='stays-at-home'\n")
    calm = hubbub.run(project / "spread.py", engine="inline")
    [record] = Path(sysconfig.get_path("purelib")).glob("hubbub-*.dist-info")
    hide = 'mount -t tmpfs none "$1" && mount --bind "$2" "$3" && shift 3 && exec "$@"'

    with cluster() as nodes:
        worker = nodes.add_node(["unshare", "-m", "sh", "-c", hide, "", project, installed, record])

        def start(**environment):
            options = "--address", nodes.address, "--hosts", 2, "--out", "runs/now"
            command = "run", "spread.py", "-p", f"traps={traps}", *options
            return Driver(*command, cwd=project, env=nodes.environment | environment)

        def refusal(**environment):
            with start(**environment) as driver:
                code, result = driver.result()
            assert code == 2 and not (project / "runs/now").exists()
            return result["error"]["message"]

        assert "another token" in refusal(RAY_AUTH_TOKEN="0" * 64)
        assert "The node 127.0.0.3 has no Hubbub" in refusal()
        (installed / "METADATA").write_text("Name: hubbub\nVersion: 0.0.1\n")
        assert "The node 127.0.0.3 has Hubbub 0.0.1" in refusal()
        shutil.copy(record / "METADATA", installed)

        (traps / "arbiter-4").write_text("hold")
        with start() as driver:
            driver.wait_for((traps / "sprung").exists)
            hosts = [path for path in (traps / "pids").iterdir() if path.stem != "arbiter"]
            homes = {os.getsid(int(path.suffix[1:])) for path in hosts}
            nodes.kill(worker)
            (traps / "arbiter-4").unlink()
            code, result = driver.result()

        assert homes == {nodes.head.pid, worker.pid}
        assert (code, result["digest"]) == (0, calm.digest)
        assert "Rolling the world back" in (project / "runs/now/events.jsonl").read_text()
        shipped = [path for path in nodes.folder.glob("*/hubbub-*/**/*") if path.is_file()]
        assert {"spread.py", "bazaar.py", "part.py"} <= {path.name for path in shipped}
        assert not any(b"stays-at-home" in path.read_bytes() for path in shipped)

        script = [sys.executable, "-c", OWN_RAY, nodes.address, tmp_path / "answer"]
        done = subprocess.run(script, cwd=project, env=nodes.environment, capture_output=True)
        assert (tmp_path / "answer").exists(), done.stderr
        assert (tmp_path / "answer").read_text() == f"{calm.digest} True"


def test_an_address_without_a_cluster_is_refused_and_leaves_no_folder(world, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        complaints = {
            closed: "No Ray cluster answers",
            f"ray://{closed}": "not a cluster's address",
            server.url.removeprefix("http://"): "another kind of server",
        }
        for address, complaint in complaints.items():
            with pytest.raises(BadInput, match=complaint):
                hubbub.run(world, address=address, out="run")

    assert not Path("run").exists()
