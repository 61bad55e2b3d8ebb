"""`doctor`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from hubbub.cli import common
from hubbub.cli.rendering.output import counted, money

if TYPE_CHECKING:
    from hubbub.runtime.checks.doctor import Diagnosis

_COLOURS = {"ok": "green", "failed": "bold red", "skipped": "dim"}


@common.command
def command(*, options: common.Options, output: common.Output) -> int:
    """Try a text, a schema and a tool on --model, and say what works and what to change.

    It makes about four short calls, which are paid for.
    """
    from hubbub.runtime.checks.doctor import doctor

    found = doctor(**options)
    output.result(asdict(found), lambda: _show(found, output))
    return 0 if found.ok else 1


def _show(found: "Diagnosis", output: common.Output) -> None:
    output.say((found.model, "bold"))
    for check in found.checks:
        status = f"  {check['status']:8}", _COLOURS[check["status"]]
        output.say(status, f"{check['name']:7} {check['detail']}".rstrip())
        if check["fix"]:
            output.say(" " * 18, (check["fix"], "cyan"))
    for note in found.notes:
        output.say(("Note: ", "yellow"), note)
    cost = "" if found.cost_usd is None else f", for {money(found.cost_usd)}"
    output.say(f"It answered {counted(found.calls, 'call')}{cost}.")
