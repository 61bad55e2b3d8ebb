"""Pins the hash seed.

A process gets its seed as it starts. So the command line, and a script that has done nothing yet,
start again with the right one. `import hubbub` loads this module, which therefore imports little.
"""

import os
import sys
from functools import cache
from types import FrameType

VARIABLE = "PYTHONHASHSEED"
PINNED = 0

for_workers = PINNED
"""Another only while the command line takes up a folder that was made under another."""


@cache
def current() -> int | None:
    """This process's seed, or None if it is a random one."""
    if not sys.flags.hash_randomization:
        return 0
    if (claimed := _in_environment()) is None:
        return None
    import subprocess

    # Programs often set the variable once they are running, which has no effect on them.
    probe = [sys.executable, "-S", "-c", "print(hash('hubbub'))"]
    said = subprocess.run(probe, capture_output=True, text=True, check=False).stdout
    return claimed if said.strip() == str(hash("hubbub")) else None


def of_hooks(engine: str) -> int | None:
    """The seed under which agents and the arbiter run."""
    return current() if engine == "inline" else for_workers


def pin_command(words: list[str]) -> None:
    """Start the command again, unless it has the seed of the folder that it names, or else 0."""
    global for_workers
    if _top_level(sys._getframe(2)):
        for_workers = next((it for it in map(_seed_for, words) if it is not None), PINNED)
        if _in_environment() != for_workers:
            _start_again(for_workers)


def pin_script() -> None:
    """Start the running script again, if it uses sets and has done nothing but import libraries.

    A notebook, a test runner, and a script that was given a seed of its own are left alone.
    """
    if VARIABLE not in os.environ and (frames := _top_level(sys._getframe(2))):
        from hubbub.hash_seed.scripts import is_worth_restarting

        if is_worth_restarting([(it.f_code.co_filename, it.f_lineno) for it in frames]):
            _start_again(PINNED)


def _top_level(frame: FrameType | None) -> list[FrameType]:
    """The stack, outermost first, if it is a program's file and what that is importing."""
    frames: list[FrameType] = []
    while frame is not None:
        if not frame.f_code.co_filename.startswith("<frozen "):
            frames.insert(0, frame)
        frame = frame.f_back
    is_plain = all(it.f_code.co_name == "<module>" for it in frames) and not sys.flags.inspect
    if is_plain and frames and frames[0].f_globals.get("__name__") == "__main__":
        return frames if os.path.isfile(frames[0].f_code.co_filename) else []
    return []


def _start_again(seed: int) -> None:
    if os.name == "posix" and sys.executable and not sys.flags.ignore_environment:
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {VARIABLE: str(seed)})


def _in_environment() -> int | None:
    text = os.environ.get(VARIABLE, "")
    return int(text) if text.isdecimal() else None


def _seed_for(word: str) -> int | None:
    """For a run folder. One that does not know its seed gets the one that the user has chosen."""
    if not os.path.isfile(path := os.path.join(os.path.expanduser(word), "manifest.json")):
        return None
    import json

    try:
        with open(path, "rb") as file:
            seed = json.load(file).get("pythonhashseed")
    except (OSError, ValueError, AttributeError, RecursionError):
        return None
    return seed if type(seed) is int and 0 <= seed < 2**32 else _in_environment()
