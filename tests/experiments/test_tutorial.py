"""The tutorial, followed step by step."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.model_server import ModelServer

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
# The last file that the prose names before a block is the one that the block's code goes into.
_STEP = re.compile(r"(?:`(\w+\.py)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_tutorial_prints_what_it_shows_and_draws_its_plots():
    printed, shown = "", 0
    with ModelServer() as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "ANTHROPIC_BASE_URL": server.url}
        for file, language, text in _STEP.findall(PAGE.read_text()):
            if language == "py":
                with open(file, "a") as source:
                    source.write(f"\n\n{text}")
            elif language == "bash":
                command = ["bash", "-ec", text]
                done = subprocess.run(command, env=environment, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed += done.stdout
            else:
                assert text in printed
                shown += 1

    assert shown and "Ran 20, and kept 40." in printed and server.requests
    for name in ("quota/outcomes.png", "quota/metrics.png", "claude/outcomes.png"):
        assert Path("runs", name).read_bytes().startswith(b"\x89PNG")
