"""`hubbub improve`."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.common import counted
from hubbub.cli.rendering.spending import spent

if TYPE_CHECKING:
    from hubbub.improving.running import Improvement

_TARGET = "A document batch's folder, or a scenario."


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help)


@common.command
def command(
    target: Annotated[str, typer.Argument(metavar="DIR|SCENARIO", help=_TARGET)],
    labels: Annotated[
        str | None, _option("--labels", "FILE", "A batch's right values, or else its corrections.")
    ] = None,
    text: Annotated[
        str | None, _option("--text", "PARAMETER", "The scenario's parameter to rewrite.")
    ] = None,
    measure: Annotated[
        str | None, _option("--measure", "NAME", "The value of its outcome to raise.")
    ] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower the measure.")] = False,
    cases: Annotated[
        int | None, _option("--cases", "N", "Seeds (40) or the most documents (200).")
    ] = None,
    rounds: Annotated[int, _option("--rounds", "N", "How many new texts to ask for.")] = 8,
    ticks: common.Ticks = None,
    out: common.Out = None,
    *,
    params: common.Params,
    options: common.Options,
    output: common.Output,
) -> int:
    """Search for better instructions, and test the best on held-out cases.

    It writes them to a file only if they did better there. Nothing else is changed.
    """
    with common.ProgressLine(output) as progress:
        from hubbub.improving.running import improve

        result = improve(
            target,
            params,
            labels=labels,
            text=text,
            measure=measure,
            minimize=minimize,
            ticks=ticks,
            cases=cases,
            rounds=rounds,
            out=out,
            on_event=progress,
            **options,
        )
    return report(result, output)


def report(result: "Improvement", output: common.Output) -> int:
    document = result.to_dict()
    output.result(document, lambda: _show(result, output))
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return common.exit_code(document)


def _show(result: "Improvement", output: common.Output) -> None:
    gain, rounds = result.gain, counted(result.rounds, "round")
    if gain is not None:
        change = f"{result.measure} went from {result.before:.3g} to {result.after:.3g}"
        ends = "" if gain.low is None else f" (95% interval {gain.low:.3g} to {gain.high:.3g})"
        held_out = counted(gain.n, "held-out case")
        output.say(f"After {rounds}, on {held_out}: {change}, a gain of {gain.mean:.3g}{ends}.")
    if result.file is not None:
        flag = "docs ... --instructions" if result.file.suffix == ".txt" else "run ... --params"
        output.say(("Proposed:\n", "bold"), result.text or "")
        output.say("Use it with: ", (f"hubbub {flag} {shlex.quote(str(result.file))}", "cyan"))
    elif result.error is None:
        why = "the gain may be chance" if gain else f"no text did better in {rounds}"
        output.say(("Nothing is proposed: ", "bold"), f"{why}.")
    for note in result.notes:
        output.say(("Note: ", "yellow"), note)
    output.say(("This folder has used: ", "bold"), spent(result.usage))
    output.say(("Folder: ", "bold"), str(result.path))
