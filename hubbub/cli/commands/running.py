"""`run`, `resume`, `replay` and `fork`."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.summary import report, report_many, report_replay
from hubbub.cli.rendering.transcript import TranscriptPrinter

Wanted = Annotated[
    bool | None,
    typer.Option("--transcript/--quiet", help="Print every tick, or none."),
]
Moved = Annotated[
    str | None,
    typer.Option("--scenario", metavar="FILE", help="Where the scenario's code is now."),
]


@contextmanager
def _watched(
    output: common.Output, wanted: bool | None, noun: str = "episode"
) -> Iterator[common.ProgressLine]:
    transcript = TranscriptPrinter(output, wanted)
    with common.ProgressLine(output, noun=noun, also=transcript) as progress:
        yield progress
    transcript.catch_up()


def _run_command(about: str, default: Any = ..., **defaults: Any) -> common.Command:
    def command(
        scenario: common.Scenario = default,
        seed: common.Seed = 0,
        ticks: common.Ticks = None,
        out: common.Out = None,
        wanted: Wanted = None,
        *,
        params: common.Params,
        options: common.Options,
        output: common.Output,
    ) -> int:
        output.known |= {"scenario": scenario, "seed": seed}
        keywords: common.Options = defaults | options | {"seed": seed, "ticks": ticks, "out": out}
        with _watched(output, wanted) as progress:
            from hubbub import run

            result = run(scenario, params, on_event=progress, **keywords)
        words = ["hubbub", "run", scenario]
        for name, value in params.items():
            words += "-p", f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        if ticks is not None:
            words += "--ticks", str(ticks)
        return report(result, output, again=shlex.join(words))

    command.__doc__ = about
    return common.command(command)


run = _run_command("Play a scenario, and keep its record in a new folder.")
run_on_ray = _run_command(
    "Play a scenario on Ray. With no options, the town plays by rules and needs no key.",
    "town",
    engine="ray",
)


@common.command
def resume(
    folder: common.Folder,
    ticks: common.Ticks = None,
    scenario: Moved = None,
    wanted: Wanted = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Go on with a run, a sweep or a document batch that has stopped.

    It keeps its settings, unless flags say otherwise. No recorded call is paid for again.
    """
    from hubbub.journal.manifest import read_manifest
    from hubbub.runtime.result import Result

    folder = os.path.expanduser(folder)
    kind = read_manifest(Path(folder)).kind
    noun = "document" if kind == "docs" else "episode"
    with _watched(output, wanted, noun) as progress:
        from hubbub import resume

        result = resume(folder, ticks=ticks, scenario=scenario, on_event=progress, **options)
    if isinstance(result, list):
        return report_many(result, folder, output)
    if isinstance(result, Result):
        return report(result, output)
    module = "survey" if kind == "score" else kind
    return int(import_module(f"hubbub.cli.commands.{module}").report(result, output))


@common.command
def replay(
    folder: common.Folder,
    episode: common.Episode = None,
    scenario: Moved = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Play a run again from its record alone, and confirm its digest."""
    with common.ProgressLine(output) as progress:
        from hubbub import replay

        result = replay(folder, episode=episode, scenario=scenario, on_event=progress, **options)
    return report_replay(result, output)


@common.command
def fork(
    folder: common.Folder,
    at: Annotated[int, typer.Option(metavar="TICK", help="The first tick that may differ.")],
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed from then on.")] = None,
    intervention: Annotated[
        str | None,
        typer.Option(metavar="FILE:NAME", help="A function of (arbiter, tick) to run first."),
    ] = None,
    episode: common.Episode = None,
    ticks: common.Ticks = None,
    out: common.Out = None,
    scenario: Moved = None,
    wanted: Wanted = None,
    *,
    options: common.Options,
    output: common.Output,
) -> int:
    """Share a run's first ticks at no cost, then go another way."""
    with _watched(output, wanted) as progress:
        from hubbub import fork

        result = fork(
            folder,
            at,
            seed=seed,
            intervention=intervention,
            ticks=ticks,
            out=out,
            episode=episode,
            scenario=scenario,
            on_event=progress,
            **options,
        )
    return report(result, output, parent=folder)
