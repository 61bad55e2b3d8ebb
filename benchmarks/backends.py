"""The CPU that each way of calling a chat server costs: to load, and for one call.

    python benchmarks/backends.py [--calls N]

Each is measured in a process of its own, against an instant server on loopback.
"""

import argparse
import asyncio
import subprocess
import sys
from pathlib import Path
from time import process_time

SPECS = {"openai:local": "Hubbub's own client", "vllm:local": "pydantic-ai"}


async def measure(spec: str, url: str, calls: int) -> None:
    from hubbub.models import Entry, Request
    from hubbub.models.registry import Access, open_backend

    request = Request((Entry("user", "What do you bid? " * 100),), system="You trade.")
    began = process_time()
    backend = open_backend(f"{spec}@{url}", Access())
    await backend.complete(request)
    loaded = process_time()
    for _ in range(calls):
        await backend.complete(request)
    each_ms = (process_time() - loaded) / calls * 1000
    await backend.aclose()
    print(f"{SPECS[spec]}: {loaded - began:.2f} s to load, {each_ms:.2f} ms a call")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return asyncio.run(measure(*options.one, options.calls))
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.model_server import ModelServer

    with ModelServer(lambda seen: "Five.") as server:
        for spec in SPECS:
            flags = ["--calls", str(options.calls), "--one", spec, server.url]
            subprocess.run([sys.executable, __file__, *flags], check=True)


if __name__ == "__main__":
    main()
