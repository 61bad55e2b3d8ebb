import os
import signal
import subprocess
import sys
import time
from pathlib import Path

SLEEPER = """
import asyncio, os, signal
from hubbub import Agent, Arbiter, World, run, scenario, tool
from hubbub.models import Reply

asked = asyncio.Event()

@tool(effect="read", timeout_s=2)
async def fetch() -> int:
    await asked.wait()
    os.kill(os.getpid(), signal.SIGSTOP)
    await asyncio.sleep(0.3)
    return 7

class Slow:
    async def complete(self, request):
        asked.set()
        for _ in range(3):
            await asyncio.sleep(0.05)
        return Reply("hi")

class Reader(Agent):
    async def step(self, turn):
        self.got = await asyncio.gather(turn.ask("Say hi.", timeout_s=2), turn.call(fetch))

    def outcome(self):
        return self.got

@scenario
def world():
    return World(Arbiter(), {"ada": Reader()}, ticks=1)

print(run(world, model=Slow(), engine="inline", tick_deadline_s=2).outcome)
"""


def test_a_stopped_process_runs_out_no_time_out():
    Path("sleeper.py").write_text(SLEEPER)
    with subprocess.Popen([sys.executable, "sleeper.py"], stdout=subprocess.PIPE) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        time.sleep(2.2)
        process.send_signal(signal.SIGCONT)

        assert process.stdout.read() == b"{'ada': ['hi', 7]}\n"
