"""`hubbub insights`: what is worth improving in past runs."""

from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.layout import Layout, duration
from hubbub.cli.rendering.output import cost_of, counted


@common.command
def command(
    folders: Annotated[
        list[str], typer.Argument(metavar="DIR...", help="Runs, or folders that hold runs.")
    ],
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Rows in each ranking.")] = 10,
    full: Annotated[bool, typer.Option("--full", help="Shorten no text.")] = False,
    *,
    output: common.Output,
) -> None:
    """Rank the costliest agents, slowest stages, most repaired schemas and failing tools."""
    from hubbub.journal.reports.insights import insights

    found = insights(*folders, limit=limit)
    output.result(found, lambda: _show(Layout(output, full=full), found))


def _show(layout: Layout, found: dict[str, Any]) -> None:
    def ranking(name: str, advice: str, columns: tuple[str, ...], row: Any) -> None:
        layout.heading(name.replace("_", " ").capitalize(), advice if found[name] else "none")
        layout.table(columns, map(row, found[name]))

    layout.title(f"{counted(len(found['runs']), 'run')},", cost_of(found))
    ranking(
        "costliest_agents",
        "try a cheaper model or a smaller context",
        ("agent", ">calls", ">tokens in", ">tokens out", ">cost", ">share"),
        lambda it: (
            it["agent"],
            *(f"{it[name]:,}" for name in ("calls", "input_tokens", "output_tokens")),
            cost_of(it),
            "" if it["share"] is None else f"{it['share']:.0%}",
        ),
    )
    ranking(
        "slowest_stages",
        "calls overlap, and include their wait for a free slot",
        ("stage", ">count", ">total", ">mean", ">longest"),
        lambda it: (
            "ticks" if it["name"] is None else f"{it['kind']} {it['name']}",
            f"{it['count']:,}",
            *(duration(it[name]) for name in ("seconds", "mean_s", "max_s")),
        ),
    )
    ranking(
        "repaired_schemas",
        "say the rule in the prompt or the field's description",
        ("schema", ">asks", ">repaired", ">rate", "commonest complaint"),
        lambda it: (it["schema"], it["asks"], it["repaired"], f"{it['rate']:.0%}", it["commonest"]),
    )
    ranking(
        "failing_tools",
        "",
        ("tool", ">calls", ">failed", ">rate", "commonest fault"),
        lambda it: (it["tool"], it["calls"], it["failed"], f"{it['rate']:.0%}", it["commonest"]),
    )
    layout.end()
