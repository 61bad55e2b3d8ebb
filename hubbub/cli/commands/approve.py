"""`hubbub approve`."""

import json
import shlex
from typing import Annotated, Any

import typer

from hubbub.cli import common

_WHY = {
    "destructive": "It is destructive.",
    "fork": "It may repeat an effect of the run that this one was forked from or tries again.",
    "unknown": "It may have happened already. Find out first: granting it calls the tool again.",
}


@common.command
def command(
    folder: common.Folder,
    grant: Annotated[list[str] | None, typer.Option(metavar="ID", help="Let it run.")] = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="ID", help="Tell the agent no.")] = None,
    *,
    output: common.Output,
) -> None:
    """List, grant or deny the tool calls that wait for a person."""
    from hubbub import approve

    decided = {"granted": grant or [], "denied": deny or []}
    pending = approve(folder, grant=grant, deny=deny)
    document = {"path": folder, "pending": pending} | decided
    output.result(document, lambda: _show(pending, decided, shlex.quote(folder), output))


def _show(
    pending: list[dict[str, Any]], decided: dict[str, list[str]], path: str, output: common.Output
) -> None:
    for verdict, ids in decided.items():
        if ids:
            output.say(f"{verdict.title()} {', '.join(ids)}.")
    for item in pending:
        who = common.safe(f"{item['agent']}, at tick {item['tick']}, would call", line=True)
        output.say((item["id"], "bold yellow"), f"  {who} ", (item["tool"], "bold"))
        # Never cut short: a person has to see all that they approve.
        output.say(f"  {json.dumps(item['arguments'], ensure_ascii=False)}")
        output.say((f"  {_WHY.get(item['why'], item['why'])}", "dim"))
    if pending:
        output.say("Decide with: ", (f"hubbub approve {path} --grant ID", "cyan"), " or --deny ID")
    elif any(decided.values()):
        output.say("Nothing else is waiting. Go on with: ", (f"hubbub resume {path}", "cyan"))
    else:
        output.say("Nothing is waiting for approval.")
