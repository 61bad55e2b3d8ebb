"""`sweep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.spending import spent
from hubbub.errors import BadInput

if TYPE_CHECKING:
    from hubbub.experiments.results import SweepResult

_REASONS = 3
_FORKS = "Counterfactuals"
_STATISTICS = "Statistics"

Baseline = Annotated[
    str | None,
    typer.Option(
        metavar="KEY=VALUE",
        help="The condition that others are compared with, by default the first.",
        rich_help_panel=_STATISTICS,
    ),
]
Measures = Annotated[
    list[str] | None,
    typer.Option(
        "--measure",
        metavar="NAME",
        help="Show only these measures. * stands for any characters.",
        rich_help_panel=_STATISTICS,
    ),
]
MaxFailedShare = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="Exclude an episode if more of its steps or asks failed. By default 0.2.",
        rich_help_panel=_STATISTICS,
    ),
]


@common.command
def command(
    scenario: Annotated[
        str,
        typer.Argument(
            metavar="SCENARIO",
            help="As for run, or an experiment in TOML or YAML. With --at, a run's folder.",
        ),
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=A,B",
            help="Values of a parameter, model or tier. Lists vary as a JSON array of arrays.",
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Run seeds 0 to N-1. By default 1, or 10 with --at."),
    ] = None,
    ticks: common.Ticks = None,
    out: common.Out = None,
    plots: Annotated[bool, typer.Option(help="Draw the plots.")] = True,
    baseline: Baseline = None,
    measures: Measures = None,
    max_failed_share: MaxFailedShare = None,
    rerun_changed: Annotated[
        bool,
        typer.Option("--rerun-changed", help="Pay again for episodes whose calls have changed."),
    ] = False,
    rerun_unanswered: Annotated[
        bool,
        typer.Option("--rerun-unanswered", help="Pay again for episodes with an unanswered ask."),
    ] = False,
    at: Annotated[
        int | None,
        typer.Option(metavar="TICK", help="Fork the run at this tick.", rich_help_panel=_FORKS),
    ] = None,
    intervention: Annotated[
        str | None,
        typer.Option(
            metavar="FILE:NAME",
            help="A function of (arbiter, tick), for one fork of each pair.",
            rich_help_panel=_FORKS,
        ),
    ] = None,
    episode: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Fork this episode of a batch.", rich_help_panel=_FORKS),
    ] = None,
    *,
    params: common.Params,
    options: common.Options,
    output: common.Output,
) -> int:
    """Run every condition with the same seeds, and compare them.

    A used --out is extended: only the new episodes are run.
    """
    varied = common.pairs("--vary", vary or [], "KEY=A,B")
    if len(varied) < len(vary or []):
        raise BadInput("--vary names one key twice.", "Give its values together: KEY=A,B.", "usage")
    keywords: dict[str, Any] = options | {"ticks": ticks, "out": out, "plots": plots}
    keywords |= {"rerun_changed": rerun_changed} | ({} if seeds is None else {"seeds": seeds})
    keywords |= {"measures": measures or None, "max_failed_share": max_failed_share}
    keywords |= {"rerun_unanswered": True} if rerun_unanswered else {}
    forking = (at, intervention, episode) != (None, None, None)
    if (forking or Path(scenario, "manifest.json").is_file()) and (
        at is None or intervention is None or params or varied or baseline
    ):
        raise BadInput(
            "A counterfactual takes a run's folder, --at and --intervention, and no -p, --vary or "
            "--baseline.",
            "Write: hubbub sweep DIR --at TICK --intervention FILE:NAME. To go on with a sweep: "
            "hubbub resume DIR",
            "usage",
        )
    with common.ProgressLine(output) as progress:
        keywords["on_event"] = progress
        if at is not None and intervention is not None:
            from hubbub.experiments.counterfactuals import counterfactual

            keywords |= {"intervention": intervention, "episode": episode}
            result = counterfactual(scenario, at, **keywords)
        else:
            from hubbub.experiments.sweeps import sweep

            result = sweep(scenario, params, vary=varied, baseline=baseline, **keywords)
    return report(result, output)


@common.command
def analyse(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A sweep's folder.")],
    baseline: Baseline = None,
    measures: Measures = None,
    max_failed_share: MaxFailedShare = None,
    *,
    output: common.Output,
) -> None:
    """Show a sweep's statistics again, with another baseline or other measures."""
    from hubbub.experiments.reopening import analyse

    result = analyse(
        folder, baseline=baseline, measures=measures or None, max_failed_share=max_failed_share
    )
    output.result(result.to_dict(), lambda: show_statistics(result, output))


@common.command
def remeasure(
    folder: common.Folder, out: common.Out = None, *, options: common.Options, output: common.Output
) -> int:
    """Work out outcomes and records again with edited code, from the recorded calls."""
    from hubbub.cli.rendering import summary
    from hubbub.experiments.remeasuring import remeasure
    from hubbub.runtime.result import Result

    with common.ProgressLine(output) as progress:
        result = remeasure(folder, out=out, on_event=progress, **options)
    return summary.report(result, output) if isinstance(result, Result) else report(result, output)


def report(result: "SweepResult", output: common.Output) -> int:
    """A failed episode is exit 1, as a failed step is."""
    document = result.to_dict()
    output.result(document, lambda: _show(result, output))
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return common.exit_code(document | {"failures": result.failures + result.episodes["failed"]})


def show_statistics(result: "SweepResult", output: common.Output) -> None:
    from hubbub.experiments.output.text import blocks_of, remarks_on

    blocks = blocks_of(result.conditions, result.all_effects)
    show_blocks(blocks, [*remarks_on(result.conditions), *result.notes], output)


def show_blocks(blocks: list[list[list[str]]], notes: list[str], output: common.Output) -> None:
    from hubbub.experiments.output.text import aligned

    for block in blocks:
        heading, *lines = aligned(block).split("\n")
        output.say((heading, "bold"))
        output.say("\n".join(lines), "\n")
    for note in notes:
        output.say((note, "yellow"))


def _show(result: "SweepResult", output: common.Output) -> None:
    show_statistics(result, output)
    failed = {row["reason"]: row for row in reversed(result.rows) if row["status"] == "failed"}
    for reason, row in list(failed.items())[:_REASONS]:
        where = common.safe(f"{row['condition']}, seed {row['seed']}", line=True, limit=100)
        output.say((f"Failed ({where}): ", "red"), common.safe(reason, line=True, limit=300))
    if hurt := next((row for row in result.rows if row["failures"]), None):
        look = f"hubbub show {shlex.quote(str(result.path))} --episode {hurt['episode']}"
        output.say(
            (f"{common.counted(result.failures, 'step')} failed. ", "red"), f"See why: {look}"
        )
    if len(result.seeds) == 1:
        output.say("One seed says nothing of the spread. Add --seeds 20.")
    episodes, usage = result.episodes, result.usage
    parts = [f"{episodes['finished']:,} of {common.counted(episodes['total'], 'episode')} finished"]
    parts += [f"{result.skipped:,} kept from before"] * bool(result.skipped)
    if usage["calls"] or usage["unconfirmed_usd"]:
        parts.append(spent(usage))
    output.say((", ".join(parts) + ".", "bold"))
    named = [name for name in result.files if name.endswith((".csv", ".png"))]
    output.say(("In ", "dim"), str(result.path), (f": {', '.join(named)}", "dim"))
    if first := next((row["episode"] for row in result.rows if row["episode"]), None):
        folder = shlex.quote(str(result.path))
        output.suggest(
            {
                f"hubbub view {folder}": "browse the episodes",
                f"hubbub show {folder} --episode {first}": "see one",
            }
        )
