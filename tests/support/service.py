"""A real `hubbub serve` in a process of its own, and a caller for it."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import httpx2
import psutil
from support.cli import COMMAND
from support.processes import is_running, until

TOKEN = "dummy-service-token"
MODEL = "openai:small"
PRICE = ["--price", "small=1000,1000"]

WORLDS = """
from hubbub import Agent, Arbiter, World, scenario


class Talker(Agent):
    def __init__(self, topic):
        self.topic = topic

    async def step(self, turn):
        return await turn.ask(f"{self.topic} {turn.name} {turn.tick}", context=None, max_tokens=20)


class Listener(Arbiter):
    said = 0

    def resolve(self, tick):
        self.said += len(tick.decisions)

    def outcome(self, agents):
        return {"said": self.said}


@scenario
def talk(topic: str = "tea", talkers: int = 1, rounds: int = 2):
    return World(Listener(), {f"t{n}": Talker(topic) for n in range(talkers)}, ticks=rounds)
"""

# In a file of their own, since every job's process loads its scenario's file anew.
OTHERS = '''
import os
import subprocess
from pathlib import Path

from pydantic import ImportString
from worlds import Listener

from hubbub import Agent, World, scenario, tool


@tool(effect="destructive")
def shred(name: str) -> str:
    """Shred a paper."""
    with open("shredded.txt", "a") as file:
        file.write(name + "\\n")
    return "done"


class Clerk(Agent):
    async def step(self, turn):
        return await turn.call(shred, name="will")


@scenario
def office():
    return World(Listener(), {"clerk": Clerk()}, ticks=1)


class Crasher(Agent):
    def step(self, turn):
        with open("orphans.txt", "a") as file:
            print(subprocess.Popen(["sleep", "600"]).pid, file=file)
        os._exit(1)


@scenario
def crash():
    return World(Listener(), {"crasher": Crasher()}, ticks=1)


@scenario
def reads(file: Path | None = None, name="", names: list[str] = [], code: ImportString = None):
    return World(Listener(), {}, ticks=1)
'''


class Server:
    """It runs in `folder`, with its scenarios in `offered`, and its root among them."""

    def __init__(self, folder, *flags, environment=None):
        self.folder, self.flags, self.port = Path(folder), list(map(str, flags)), 0
        self.root = self.folder / "offered" / "root"
        self.family = []
        """Every process that it had when it was stopped or killed."""
        self._environment = {"HUBBUB_TOKEN": TOKEN} if environment is None else environment
        (self.folder / "offered").mkdir(exist_ok=True)
        (self.folder / "offered" / "worlds.py").write_text(WORLDS)
        (self.folder / "offered" / "others.py").write_text(OTHERS)

    def __enter__(self):
        self.start()
        self.http = self.client()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.stop()
        self.wait_until_all_has_ended()

    def client(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, verify=False)

    def start(self, *flags):
        """On the same port as before, with any further flags."""
        words = ["serve", "--root", self.root, "--scenarios", "offered", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [*COMMAND, *words, *self.flags, *map(str, flags), "--json"],
            cwd=self.folder,
            env=os.environ | self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        with self.process.stdout:
            said = json.loads(self.process.stdout.readline())
        assert "url" in said, said["error"]["message"][-500:]
        self.url, self.token = said["url"], said["token"] or TOKEN
        self.port = int(self.url.rpartition(":")[2])

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.family += psutil.Process(self.process.pid).children(recursive=True)
        self.process.send_signal(number)
        return self.process.wait(120)

    def kill(self):
        """The server alone."""
        self.stop(signal.SIGKILL)

    def wait_until_all_has_ended(self):
        until(lambda: not any(map(is_running, self.family)), 60)

    def submit(self, scenario="worlds.py:talk", **job):
        return ok(self.http.post("/jobs", json={"kind": "run", "scenario": scenario} | job))

    def ended(self, job):
        def look():
            time.sleep(0.02)
            now = ok(self.http.get(f"/jobs/{job['id']}"))
            return now["status"] not in ("queued", "running") and now

        return until(look)


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response):
    """The status and the error's code."""
    assert response.is_error, response.text
    error = response.json()["error"]
    assert error["message"] and error["fix"]
    return response.status_code, error["code"]
