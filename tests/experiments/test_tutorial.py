"""The tutorial, followed step by step."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.model_server import ModelServer

from hubbub import analyse

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
# The last file that the prose names before a block is the one that the block's text goes into.
_STEP = re.compile(r"(?:`(\w+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_tutorial_is_short_prints_what_it_shows_and_draws_its_figure():
    printed, shown, lines = "", 0, 0
    with ModelServer() as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "ANTHROPIC_BASE_URL": server.url}
        for file, language, text in _STEP.findall(PAGE.read_text()):
            if language in ("py", "csv"):
                lines += len(text.splitlines())
                with open(file, "a") as source:
                    source.write(text)
            elif language == "bash":
                command = ["bash", "-ec", text]
                done = subprocess.run(command, env=environment, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed += done.stdout
            else:
                assert text in printed
                shown += 1

    assert shown and lines < 60 and Path("effects.png").read_bytes().startswith(b"\x89PNG")
    assert len(server.requests) == 6 * (12 + 36) + 12 * 4 + 12
    for measure in ("support", "talk.favour"):
        assert analyse("runs/model").effects(measure)["framing"].n == 3
