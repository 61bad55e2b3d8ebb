"""`hubbub show`: a run, a tick, one agent's turn, or where two runs part."""

import shlex
from typing import Annotated, Any

import typer

from hubbub.cli import common
from hubbub.cli.rendering import show_turns
from hubbub.cli.rendering.layout import Layout, as_json, duration
from hubbub.cli.rendering.output import cost_of, counted
from hubbub.cli.rendering.spending import spent
from hubbub.errors import BadInput

Data = dict[str, Any]

_ROWS_FOR_PEOPLE, _ROWS_IN_JSON = 20, 1000
_COLOURS = {"finished": "green", "running": "cyan", "paused": "yellow", "failed": "red"}


def _option(metavar: str, help: str, **details: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **details)


@common.command
def command(
    folder: common.Folder,
    tick: Annotated[int | None, _option("T", "One tick.")] = None,
    agent: Annotated[str | None, _option("NAME", "What it saw, asked and decided.")] = None,
    episode: common.Episode = None,
    diff: Annotated[str | None, _option("DIR", "Where this run and another part.")] = None,
    diff_episode: Annotated[str | None, _option("ID", "The episode to compare with.")] = None,
    state: Annotated[str | None, _option("NAME", "List only agents in this state.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten no text and no list.")] = False,
    limit: Annotated[int | None, _option("N", "Rows in each list.", min=0)] = None,
    offset: Annotated[int, _option("N", "Rows to skip in each list.", min=0)] = 0,
    *,
    output: common.Output,
) -> None:
    """Show how a run stands, what happened in a tick, or why an agent acted."""
    from hubbub.journal.reports.opened import open_run

    comparing, closer = (diff, diff_episode) != (None, None), (tick, agent) != (None, None)
    if comparing + closer + (state is not None) > 1:
        message = "--diff, --state, and --tick or --agent ask different questions."
        raise BadInput(message, "Give one of them at a time.", "usage")
    if limit is None and not full and not (output.json and agent is not None):
        limit = _ROWS_IN_JSON if output.json else _ROWS_FOR_PEOPLE
    layout, again = Layout(output, full=full), _again(folder, episode)
    with open_run(folder, episode=episode) as run:
        if comparing:
            with open_run(diff or folder, episode=diff_episode) as other:
                data = run.diff(other)
            commands = again, _again(diff or folder, diff_episode)
            output.result(data, lambda: _diff(layout, data, commands))
        elif agent is not None:
            data = run.turn(agent, tick, offset=offset, limit=limit)
            output.result(data, lambda: show_turns.turn(layout, data))
        elif tick is not None:
            data = run.tick(tick, offset=offset, limit=limit)
            output.result(data, lambda: show_turns.tick(layout, data, again))
        else:
            data = run.summary(state=state, offset=offset, limit=limit)
            output.result(data, lambda: _summary(layout, data, again, state))


def _again(folder: str, episode: str | None) -> str:
    return shlex.join(["hubbub", "show", folder, *(["--episode", episode] if episode else [])])


def _summary(layout: Layout, run: Data, again: str, state: str | None) -> None:
    status, is_batch = run["status"], "episodes" in run
    layout.output.say(
        (layout.short(run["scenario"]), "bold"),
        (f" {layout.short(status)}", f"bold {_COLOURS.get(status, '')}"),
        f": {layout.short(run['reason'])}" if run["reason"] else "",
    )
    for label, value in _fields(run):
        if value:
            layout.field(label, value)
    if run["error"]:
        layout.heading("Why it stopped")
        layout.block("", run["error"]["message"])
        layout.note(run["error"]["fix"])
    _now(layout, run["now"], status, state, is_batch)
    if is_batch:
        _episodes(layout, run)
    elif run["failures"]:
        layout.heading("Failed steps")
        rows = (
            (it["tick"], it["agent"], f"{it['type']}: {it['message']}")
            for it in run["failed_steps"]
        )
        layout.table((">tick", "agent", "error"), rows, run["failures"])
    if run["approvals"]:
        layout.heading("Approvals", f"hubbub approve {shlex.quote(run['path'])}")
        asked = (
            (it["id"], it["agent"], it["why"], f"{it['tool']} {as_json(it['arguments'])}")
            for it in run["approvals"]
        )
        layout.table(("id", "agent", "why", "call"), asked)
    for by in ("model", "agent") if run["usage_by_model"] else ():
        layout.heading(f"Usage by {by}")
        counts = ("calls", "input_tokens", "output_tokens")
        used = (
            (it[by], *(f"{it[name]:,}" for name in counts), cost_of(it))
            for it in run[f"usage_by_{by}"]
        )
        columns = (by, ">calls", ">tokens in", ">tokens out", ">cost")
        layout.table(columns, used, run.get(f"usage_by_{by}_count", 0))
    closer = "--episode ID" if is_batch else "--tick T [--agent NAME]"
    layout.end(f"Look closer: {again} {closer}")


def _fields(run: Data) -> list[tuple[str, object]]:
    usage, parent = run["usage"], run.get("parent")
    size = [counted(run["ticks"], "tick"), counted(run["agents"], "agent")]
    if "episodes" in run:
        size = [f"{count:,} {name}" for name, count in run["episodes_by_status"].items() if count]
    elif run["timing"]["run_s"]:
        size.append(duration(run["timing"]["run_s"]))
    return [
        ("folder", run["path"]),
        ("episode", "episode" in run and f"{run['episode']} {_pairs(run['label'])}"),
        ("episodes" if "episodes" in run else "size", ", ".join(size)),
        ("params", _pairs(run.get("params", {}))),
        ("seed", run["seed"] is not None and str(run["seed"])),
        ("model", run.get("model")),
        ("forked", parent and f"at tick {parent['tick']} of {parent['run']}"),
        ("usage", (usage["calls"] or usage["unconfirmed_usd"]) and spent(usage)),
        ("validity", ", ".join(f"{n:,} {name}" for name, n in run["validity"].items() if n)),
        ("metrics", _pairs(run.get("latest_metrics", {}))),
        ("outcome", run["outcome"] is not None and as_json(run["outcome"])),
        ("digest", run["digest"]),
    ]


def _now(layout: Layout, now: Data, status: str, state: str | None, is_batch: bool) -> None:
    def who(row: Data) -> str:
        return f"{row['episode_id']} {row['agent']}" if is_batch else str(row["agent"])

    if not is_batch and (status != "finished" or state):
        tick = now["pending_tick"]
        states = ", ".join(f"{n:,} {name}" for name, n in now["states"].items() if n)
        layout.heading("Agents" if tick is None else f"At tick {tick}", states)
    if state:
        rows = ((it["agent"], it.get("on") or it.get("error")) for it in now["agents"])
        return layout.table(("agent", ""), rows, now["states"][state])
    if is_batch and (now["waiting"] or now["processing"]):
        layout.heading("Now")
    waits = ((who(it), it["tick"], duration(it["waited_s"]), it["on"]) for it in now["waiting"])
    layout.table(("agent", ">tick", ">for", "waiting on"), waits, now["waiting_count"])
    if now["waiting_unnamed"]:
        layout.note(f"{counted(now['waiting_unnamed'], 'more call')} queued, of agents not named")
    if now["processing"]:
        layout.field("processing", ", ".join(map(who, now["processing"])))
    if now["was_waiting"]:
        layout.heading("When it was killed")
        were = ((who(it), it["tick"], it["on"]) for it in now["was_waiting"])
        layout.table(("agent", ">tick", "was waiting on"), were)


def _episodes(layout: Layout, run: Data) -> None:
    layout.heading("Episodes")
    rows = (
        (
            it["episode"],
            "unfinished" if it["status"] == "paused" else it["status"],
            it["ticks"],
            it["failures"],
            cost_of(it),
            _pairs(_told_apart(it)) + (f": {it['error']['message']}" if it["error"] else ""),
        )
        for it in run["episodes"]
    )
    columns = ("id", "status", ">ticks", ">failures", ">cost", "what")
    layout.table(columns, rows, run["episodes_count"])


def _told_apart(episode: Data) -> Data:
    plain = {name: it for name, it in episode["label"].items() if name not in ("varied", "sha256")}
    return plain or episode["params"] | {"seed": episode["seed"]}


def _diff(layout: Layout, diff: Data, commands: tuple[str, str]) -> None:
    from hubbub.journal.records import Difference

    found, hints = diff["difference"], []
    if found is None:
        layout.title("The runs are the same", f"in {counted(diff['shared_ticks'], 'tick')}.")
    else:
        layout.title("The runs part", f"after {counted(diff['shared_ticks'], 'shared tick')}.")
    for label, side in (("A", diff["left"]), ("B", diff["right"])):
        about = f"{side['status']}, {counted(side['ticks'], 'tick')}"
        layout.field(label, f"{side['path']}, episode {side['episode']}: {about}")
    if found is not None:
        layout.heading(f"At tick {found['tick']}", f"the {found['what']} of {found['agent']}")
        sides = [as_json(found[side]) for side in ("left", "right")]
        for label, text in zip(
            "AB", sides if layout.full else Difference(**found).excerpts(), strict=True
        ):
            layout.block(label, text)
        if found["what"] not in ("roster", "course", "outcome"):
            where = f"--tick {found['tick']} --agent {shlex.quote(found['agent'])}"
            hints = [f"Look closer: {command} {where}" for command in commands]
    if diff["setup"]:
        layout.heading("Set-up")
        rows = ((it["name"], as_json(it["left"]), as_json(it["right"])) for it in diff["setup"])
        layout.table(("", "A", "B"), rows)
    if diff["metrics"]:
        layout.heading("Metrics", "the last value of each")
        metrics = (
            (it["name"], _figure(it["left"]), _figure(it["right"]))
            + (f"{it['change']:+.6g}" if it["change"] else "", it["first_tick"])
            for it in diff["metrics"]
        )
        layout.table(("metric", ">A", ">B", ">change", ">differs from tick"), metrics)
    if diff["left"]["outcome"] != diff["right"]["outcome"]:
        layout.heading("Outcomes")
        layout.block("A", as_json(diff["left"]["outcome"]))
        layout.block("B", as_json(diff["right"]["outcome"]))
    layout.end(*hints)


def _figure(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_json(value)


def _pairs(values: Data) -> str:
    return " ".join(
        f"{name}={it if isinstance(it, str) else _figure(it)}" for name, it in values.items()
    )
