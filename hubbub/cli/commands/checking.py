"""`verify` and `estimate`."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hubbub.cli import common
from hubbub.cli.rendering.output import counted, money

if TYPE_CHECKING:
    from hubbub.runtime.checks.estimate import Estimate
    from hubbub.runtime.checks.verify import Verdict


def _rehearsing(report: Callable[[Any, common.Output], int]) -> common.Command:
    """A command that calls the public function of `report`'s name, and reports what it gives."""

    def command(
        scenario: common.Scenario,
        seed: common.Seed = 0,
        ticks: common.Ticks = None,
        *,
        params: common.Params,
        options: common.Options,
        output: common.Output,
    ) -> int:
        with common.ProgressLine(output) as progress:
            rehearse = getattr(import_module("hubbub"), report.__name__)
            found = rehearse(scenario, params, seed=seed, ticks=ticks, on_event=progress, **options)
        return report(found, output)

    command.__doc__ = report.__doc__
    return common.command(command)


@_rehearsing
def verify(verdict: "Verdict", output: common.Output) -> int:
    """Check that a scenario is repeatable, or name the agent that is not.

    It calls no model and no tool that writes. --engine inline leaves out the trial on Ray.
    """
    output.result(verdict.to_dict(), lambda: _show_verdict(verdict, output))
    if verdict.error:
        output.explain(verdict.error)
    return 0 if verdict.repeatable else 1


def _show_verdict(verdict: "Verdict", output: common.Output) -> None:
    for trial in verdict.trials[1:]:
        mark = ("  same     ", "green") if trial.same else ("  differs  ", "bold red")
        output.say(mark, trial.name)
    if verdict.repeatable:
        size = f"{counted(verdict.ticks, 'tick')} of {counted(verdict.agents, 'agent')}"
        said = f": {len(verdict.trials)} processes played the same {size}."
        output.say((f"{verdict.scenario} is repeatable", "bold green"), said)
        if not verdict.trials[-1].name.startswith("on Ray"):
            output.say(("The trial on Ray was left out, so shared state may have passed.", "dim"))
        if verdict.failures:
            said = f"It had {counted(verdict.failures, 'failure')}, so later code went unchecked."
            output.say(("Warning: ", "yellow"), said, " Tools that write are denied here.")


@_rehearsing
def estimate(found: "Estimate", output: common.Output) -> int:
    """Count the calls and tokens that a run would take, and price them.

    Give it the run's own flags. It calls no model and no tool that writes.
    """
    output.result(found.to_dict(), lambda: _show_estimate(found, output))
    if found.error:
        output.explain(found.error, paused=found.status == "paused")
    return common.exit_code(found.to_dict())


def _show_estimate(found: "Estimate", output: common.Output) -> None:
    from rich.table import Table

    size = f"{counted(found.ticks, 'tick')} of {counted(found.agents, 'agent')}"
    calls = counted(found.calls, "model call")
    if found.error:
        output.say((found.scenario, "bold"), f" was counted only in part: {calls} in {size}.")
    else:
        output.say((found.scenario, "bold"), f" would make {calls} in {size}.")
    if found.denied and not found.error:
        said = f"{counted(found.denied, 'write')} denied, so a real run may ask more or less."
        output.say(("Warning: ", "yellow"), said)
    if not found.models:
        return
    table = Table(box=None, padding=(0, 0, 0, 2))
    table.add_column("Model", overflow="fold")
    for heading in ("Calls", "Tokens in", "Tokens out", "Price"):
        table.add_column(heading, justify="right")
    for row in found.models:
        figures = (f"{row[name]:,}" for name in ("calls", "input_tokens", "output_tokens"))
        table.add_row(common.safe(row.model or "none"), *figures, _range(row.low_usd, row.high_usd))
    if len(found.models) > 1 and not found.error:
        table.add_row("All", "", "", "", _range(found.low_usd, found.high_usd), style="bold")
    output.console.print("", table, "")
    if any(row.high_usd for row in found.models):
        saved = found.cache_saved_usd or 0
        caching = f"prompt caching, which saves {money(saved)}" if saved > 0 else "prompt caching"
        output.say((f"Low: answers as short as the offline ones, and {caching}.", "dim"))
        output.say(("High: every answer fills --max-tokens, and nothing is cached.", "dim"))
        output.say(("Repairs and a model's tool rounds come on top; --budget-usd caps all.", "dim"))
    for row in found.models:
        if row.model is None:
            output.say("For a price, name a model: ", ("--model claude-haiku-5-5", "cyan"))
        elif row.high_usd is None:
            output.say("For a price, pass ", (f"--price {row.model}=IN,OUT", "cyan"))


def _range(low: float | None, high: float | None) -> str:
    return "unknown" if low is None or high is None else f"{money(low)} to {money(high)}"
