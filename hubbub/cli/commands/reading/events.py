"""`hubbub events`: what happened in wall time, filtered, and followed."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering.layout import Layout, as_json, duration
from hubbub.cli.rendering.output import cost_of, counted
from hubbub.errors import BadInput

Event = Mapping[str, Any]
Names = list[str] | None


@common.command
def command(
    folder: common.Folder,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Wait for more until the run ends.")
    ] = False,
    types: Annotated[
        Names, typer.Option("--type", metavar="TYPE", help="Only this type. Repeatable.")
    ] = None,
    agents: Annotated[
        Names, typer.Option("--agent", metavar="NAME", help="Only this agent's. Repeatable.")
    ] = None,
    tick: Annotated[int | None, typer.Option(metavar="T", help="Only this tick's.")] = None,
    episode: common.Episode = None,
    alerts: Annotated[bool, typer.Option("--alerts", help="Only alerts.")] = False,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Begin with the last N that match.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten no text.")] = False,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print a line of JSON for each.")] = False,
    *,
    output: common.Output,
) -> None:
    """List a run's events, or follow them as they happen."""
    from hubbub.journal.reports.opened import open_run

    if jsonl and output.json:
        raise BadInput("--json is one document and --jsonl is many.", "Give one.", "usage")
    wanted = [name.strip() for listed in types or () for name in listed.split(",")]
    with open_run(folder, episode=episode) as run:
        events = run.events(
            type=wanted, agent=agents or (), tick=tick, alerts=alerts, last=last, follow=follow
        )
        if output.json:
            _stream_document(events, output)
        else:
            layout = Layout(output, full=full)
            for event in events:
                line = json.dumps(event) if jsonl else _line(layout, event)
                print(line, file=output.stdout, flush=follow)
        # A killed run writes no last event, so its end would look like any other.
        if follow and (error := run.summary(limit=1)["error"]) and error["code"] == "killed":
            output.explain(error, paused=True)


def _stream_document(events: Iterable[Event], output: common.Output) -> None:
    """Ctrl-C is how following ends early, and the document is whole all the same."""
    write = output.stdout.write
    write('{"events": [')
    try:
        for count, event in enumerate(events):
            write(f"{',' * bool(count)}\n{json.dumps(event)}")
            output.stdout.flush()
    finally:
        write("\n]}\n")
        output.json = False  # No error's document may follow this one.


def _line(layout: Layout, event: Event) -> str:
    try:
        when, said = f"{datetime.fromtimestamp(event['time']):%H:%M:%S.%f}"[:-3], _said(event)
    except (LookupError, TypeError, ValueError, OverflowError, OSError):  # Not one of ours.
        when, said = "?", as_json(event)
    parts = {"episode_id": "{}", "tick": "tick {}", "agent": "{}"}
    where = [form.format(event[name]) for name, form in parts.items() if name in event]
    kind = "alert" if "alert" in event else layout.short(event["type"])
    return f"{when} {kind:<14} " + layout.short(
        f"{', '.join(where)}: {said}" if where else said, 240
    )


def _said(event: Event) -> str:
    match event["type"]:
        case "log":
            return str(event["message"])
        case "status":
            return f"{event['status']} (process {event['pid']})"
        case "error":
            return f"{event['code']}: {event['message']}"
        case "tool_start":
            return f"{event['tool']} ({event['effect']}, attempt {event['attempt']})"
        case "tool_result":
            return f"{event['tool']} {event['fault'] or 'ok'} {event['message']}"
        case "thinking":
            return str(event["text"])
        case "phase_boundary":
            return f"{as_json(event['previous'])} to {as_json(event['phase'])}"
        case "progress":
            done = counted(event["ticks"], "tick")
            if "episodes" in event:
                done = f"{event['episodes_done']:,} of {counted(event['episodes'], 'episode')}"
            spent = f"{counted(event['calls'], 'call')}, {cost_of(event)}"
            return f"{done}, {spent}, {event['waiting_count']:,} waiting"
        case "trace_span":
            kind, name = event["kind"], event["name"]
            what = kind if kind in ("episode", "tick", "turn") else f"{kind} {name}"
            return f"{what} {event['status']} in {duration(event['seconds'])}"
    return as_json(event)
