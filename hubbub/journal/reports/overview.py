"""How a run, a batch or one of its episodes stands, as JSON data."""

from collections import Counter
from itertools import islice
from typing import Any

from hubbub.journal.eventlog import latest_events
from hubbub.journal.reader import VALIDITY, Episode, RunFolder, whole_cost
from hubbub.journal.reports.status import live_status
from hubbub.journal.reports.turns import bounds
from hubbub.journal.sql.episodes import LATEST

Data = dict[str, Any]


def overview(
    folder: RunFolder,
    episode: int | None = None,
    *,
    state: str | None = None,
    offset: int = 0,
    limit: int | None = 50,
) -> Data:
    """A run's document and more. While a process is writing, its `status` is `running`.

    Without `episode`, a batch gives its totals and a page of its `episodes`.
    """
    if episode is None and folder.manifest.kind == "run":
        episode = folder.episode().number
    page = slice(*bounds(offset, limit))
    now = live_status(folder, episode, state=state, offset=offset, limit=limit)
    shown = _batch(folder, page) if episode is None else _episode(folder, episode, page)
    if now["live"] and (episode is None or shown["status"] == "paused"):
        shown |= {"status": "running", "error": None}
    elif episode is None or (shown["status"] == "paused" and not shown["error"]):
        shown |= last_ending(folder, now["killed"], shown["status"], episode is None)
    usage, by_agent = folder.usage(episode), folder.usage_by("agent", episode)
    if ladders := folder.call_rows.ladders(episode):
        usage["ladder"] = ladders
    pending = [it for it in folder.approvals() if it["status"] == "pending"]
    return shown | {
        "path": str(folder.path),
        "usage": {"calls": usage["calls"], "replayed": 0} | usage,
        "kind": folder.manifest.kind,
        "created": folder.manifest.created,
        "now": now,
        "usage_by_agent": by_agent[page],
        "usage_by_agent_count": len(by_agent),
        "usage_by_model": folder.usage_by("model", episode),
        "approvals": [it for it in pending if episode in (None, it["episode"])],
    }


def brief(episode: Episode) -> Data:
    """What tells one episode from another, and how it ended."""
    plan = episode.plan
    kept = ("status", "reason", "error", "ticks", "agents", "digest", "failures")
    return {
        "episode": episode.id,
        "label": episode.label,
        "scenario": plan.scenario,
        "params": plan.params,
        "seed": plan.segments[-1].seed,
        "model": plan.segments[-1].model,
    } | {name: getattr(episode, name) for name in kept}


def _episode(folder: RunFolder, number: int, page: slice) -> Data:
    episode = folder.episode(number)
    sql = "SELECT tick FROM ticks WHERE episode = ? AND failures ORDER BY tick LIMIT ?"
    ticks = folder.query(sql, [number, -1 if page.stop is None else page.stop])
    failed = (
        {"tick": tick, "agent": name, "type": kind, "message": message}
        for (tick,) in ticks
        for _, name, kind, message, _ in folder.tick(number, tick).notes.failures
    )
    shown = brief(episode) | {
        "outcome": episode.outcome,
        "validity": episode.validity,
        "timing": episode.timing,
        "parent": episode.plan.parent,
        "latest_metrics": folder.latest_metrics(number),
        "failed_steps": list(islice(failed, page.start, page.stop)),
    }
    if folder.manifest.kind == "run":
        del shown["episode"], shown["label"]
    return shown


def _batch(folder: RunFolder, page: slice) -> Data:
    """Only the last attempt at each cell counts. What went wrong is listed first."""
    episodes = list(folder.episodes(LATEST))
    counts = Counter(episode.status for episode in episodes)
    episodes.sort(key=lambda episode: (episode.status == "finished", not episode.failures))
    return {
        "status": "paused" if counts["paused"] or not episodes else "finished",
        **dict.fromkeys(("reason", "error", "seed", "digest", "outcome")),
        "scenario": folder.manifest.scenario,
        **{n: sum(getattr(it, n) for it in episodes) for n in ("ticks", "agents", "failures")},
        "validity": {name: sum(it.validity[name] for it in episodes) for name in VALIDITY},
        "timing": _timing(sum(it.setup_s for it in episodes), sum(it.run_s for it in episodes)),
        "episodes": [
            brief(it) | {"cost_usd": whole_cost(folder.usage(it.number))} for it in episodes[page]
        ],
        "episodes_count": len(episodes),
        "episodes_by_status": {
            "finished": counts["finished"],
            "failed": counts["failed"],
            "unfinished": counts["paused"],
        },
    }


def last_ending(folder: RunFolder, killed: bool, status: str, whole_batch: bool) -> Data:
    """The journal knows why an episode ended. Only the events know why a command did."""
    if killed:
        fix = f"Go on with: hubbub resume {folder.path}"
        message = "The process that was running it has gone."
        return {"status": "paused", "error": {"code": "killed", "message": message, "fix": fix}}
    ending: Data = {}
    for event in latest_events(folder.path):
        if event["type"] == "status" and not ending:
            ended = event.get("status")
            ending["status"] = ended if whole_batch and ended in ("paused", "failed") else status
        elif event["type"] == "error" and "fix" in event:
            return ending | {"error": {n: event.get(n, "") for n in ("code", "message", "fix")}}
        elif event["type"] in ("status", "progress"):
            break
    return ending


def _timing(setup_s: float, run_s: float) -> dict[str, float]:
    return {"setup_s": round(setup_s, 6), "run_s": round(run_s, 6)}
