"""Where a run is now: each agent's state, and who waits on what since when."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from time import time
from typing import Any

from hubbub.bus.message import ARBITER, TO_ARBITER
from hubbub.errors import BadInput
from hubbub.journal.eventlog import latest_events
from hubbub.journal.events import Event
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports.turns import bounds

STATES = ("idle", "processing", "waiting", "completed", "failed")

Row = dict[str, Any]


@dataclass(frozen=True)
class Pulse:
    """`progress` is the last word of a command that is running or was killed."""

    live: bool
    killed: bool
    progress: Event

    @classmethod
    def of(cls, folder: RunFolder) -> "Pulse":
        live, kinds = folder.is_live, ("progress", "status")
        last = next((it for it in latest_events(folder.path) if it["type"] in kinds), {})
        unended = bool(last) and last.get("status", "running") == "running"
        progress = last if last.get("type") == "progress" else {}
        return cls(live, unended and not live and not folder.is_live, progress)


def live_status(
    folder: RunFolder,
    episode: int | None = None,
    *,
    state: str | None = None,
    offset: int = 0,
    limit: int | None = 50,
) -> dict[str, Any]:
    """Without an episode, only who is waiting and processing in the whole folder.

    `agents` is a page of the roster, the arbiter first, or of those in one `state`. A progress
    event names only some of a crowd that waits: `waiting_unnamed` counts the calls of the rest,
    whose agents are listed as idle. `was_waiting` is where a killed run stood.
    """
    if state not in (None, *STATES):
        raise BadInput(f"No state is named {state!r}.", f"Use one of: {', '.join(STATES)}.")
    pulse, page = Pulse.of(folder), slice(*bounds(offset, limit))
    calls, unnamed = _calls_awaited(folder, pulse)
    waiting = [*_approvals_awaited(folder), *(calls if pulse.live else [])]
    processing = pulse.progress.get("processing", []) if pulse.live else []
    waiting, processing, calls = (
        [row for row in rows if episode in (None, row["episode"])]
        for rows in (_longest_of_each(waiting), processing, _longest_of_each(calls))
    )
    now = time()
    for row in waiting:
        row["waited_s"] = round(max(0.0, now - row["since"]), 3)
    status: dict[str, Any] = {
        "live": pulse.live,
        "killed": pulse.killed,
        "as_of": pulse.progress.get("time"),
        "waiting": waiting[page],
        "waiting_count": len(waiting),
        "waiting_unnamed": unnamed if pulse.live else 0,
        "processing": processing[page],
        "was_waiting": calls[page] if pulse.killed else [],
    }
    for name in ("waiting", "processing", "was_waiting"):
        for row in status[name]:
            row["episode_id"] = folder.episode_id(row["episode"])
    if episode is None:
        return status
    kept = folder.episode(episode)
    roster = folder.roster(episode)
    usual = "completed" if kept.status == "finished" else "idle"
    special = _unusual(folder, kept, pulse, waiting, processing)
    strangers = [name for name in special if roster.get(name) is None]
    counts = Counter(row["state"] for row in special.values())
    everyone = 1 + roster.base + len(roster.spawned) + len(strangers)
    counts[usual] += everyone - len(special)
    names = (name for part in ([ARBITER], roster.everyone(), strangers) for name in part)
    if state is not None:
        names = (n for n in names if (special[n]["state"] if n in special else usual) == state)
    ticks = [row["tick"] for row in waiting]
    return status | {
        "pending_tick": None if kept.status == "finished" else max([kept.ticks, *ticks]),
        "states": {name: counts[name] for name in STATES},
        "agents": [
            {"agent": name} | special.get(name, {"state": usual})
            for name in islice(names, page.start, page.stop)
        ],
    }


def _unusual(
    folder: RunFolder, episode: Episode, pulse: Pulse, waiting: list[Row], processing: list[Row]
) -> dict[str, Row]:
    """The states of all who are not simply idle, or done because the episode is."""
    roster = folder.roster(episode.number)
    states: dict[str, Row] = {roster.name(index): {"state": "completed"} for index in roster.gone}
    sql = "SELECT tick, failures FROM ticks WHERE episode = ? ORDER BY tick DESC LIMIT 1"
    for tick, failures in folder.query(sql, [episode.number]):
        rows = folder.tick(episode.number, tick).notes.failures if failures else []
        for _, name, kind, message, _ in rows:
            states[name] = {"state": "failed", "tick": tick, "error": f"{kind}: {message}"}
    if episode.status == "failed" and episode.error and not pulse.live:
        states[roster.name(TO_ARBITER)] = {"state": "failed", "error": episode.error["message"]}
    if episode.status != "finished":
        states |= {row["agent"]: {"state": "processing"} for row in processing}
        for row in waiting:
            about = {name: row[name] for name in ("tick", "on", "since", "waited_s")}
            states[row["agent"]] = {"state": "waiting"} | about
    return states


def _calls_awaited(folder: RunFolder, pulse: Pulse) -> tuple[list[Row], int]:
    """The journal knows of every call in flight, and sooner than a progress event does."""
    if not (pulse.live or pulse.killed):
        return [], 0
    told = pulse.progress.get("waiting", [])
    sql = "SELECT episode, tick, agent, {} AS 'on', started AS since FROM {}"
    flying = folder.query(sql.format("model", "ledger WHERE state = 'open'"))
    done = "SELECT 1 FROM ticks WHERE episode = ? AND tick = ?"
    rows = [dict(row) for row in flying]
    known = {(row["episode"], row["agent"]) for row in rows}
    rows += [
        dict(row)
        for row in told
        if (row["episode"], row["agent"]) not in known
        and not folder.query(done, [row["episode"], row["tick"]])
    ]
    count = pulse.progress.get("waiting_count", 0)
    return rows, max(0, count - len(rows)) if count > len(told) else 0


def _approvals_awaited(folder: RunFolder) -> list[Row]:
    sql = (
        "SELECT episode, tick, agent, 'approval ' || id AS 'on', asked AS since FROM approvals"
        " WHERE status = 'pending'"
    )
    return [dict(row) for row in folder.query(sql)]


def _longest_of_each(rows: list[Row]) -> list[Row]:
    """One row for each agent, the longest wait first. A queue follows those who hold it up."""
    first: dict[tuple[int, str], Row] = {}
    for row in sorted(rows, key=lambda row: (row["on"].startswith("a free slot"), row["since"])):
        first.setdefault((row["episode"], row["agent"]), row)
    return list(first.values())
