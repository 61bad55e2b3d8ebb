"""`hubbub export`: a run as flat files."""

from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.layout import Layout

_TABLES = "episodes, outcomes, metrics, agents, decisions, messages, failures, calls, asks, recalls"
_TABLES += " or schemas"


@common.command
def command(
    folder: common.Folder,
    format: Annotated[
        str, typer.Option(metavar="jsonl|csv|parquet", help="The files' format.")
    ] = "jsonl",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to write, by default NAME-export.")
    ] = None,
    tables: Annotated[
        list[str] | None, typer.Option("--table", metavar="NAME", help=f"Only {_TABLES}.")
    ] = None,
    episode: common.Episode = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    whole_requests: Annotated[
        bool, typer.Option("--whole-requests", help="In JSONL, repeat each call's whole history.")
    ] = False,
    *,
    output: common.Output,
) -> None:
    """Write a run's tables and schemas as JSONL, CSV or Parquet."""
    from hubbub.journal.reports.opened import open_run

    wanted = [name.strip() for listed in tables or () for name in listed.split(",")]
    chosen: Any = format.lower()
    with open_run(folder, episode=episode) as run:
        written = run.export(
            out, format=chosen, tables=wanted, force=force, whole_requests=whole_requests
        )
    rows = [(f"{file['rows']:,}", file["path"]) for file in written["files"]]
    output.result(written, lambda: Layout(output, full=True).table((">rows", "file"), rows))
