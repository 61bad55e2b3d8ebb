"""What one agent, or the arbiter, saw, asked and decided in a tick, as JSON data."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from hubbub.bus.codec import show
from hubbub.bus.message import TO_ARBITER
from hubbub.errors import BadInput, UnknownAgent
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.journal.reports.history import STEPS, History
from hubbub.journal.ticks import Recalled

_TICK = "SELECT steps, messages, started, seconds FROM ticks WHERE episode = ? AND tick = ?"


class Turns:
    """One episode's ticks and turns. Keep it between questions: it follows a live run.

    `offset` and `limit` page the lists that grow with the crowd, and each has a `_count`.
    """

    def __init__(self, folder: RunFolder, episode: int) -> None:
        self.folder, self.episode = folder, episode
        self.history = History(folder, episode)

    def turn(
        self, name: str, tick: int, *, offset: int = 0, limit: int | None = None
    ) -> dict[str, Any]:
        """Of a tick that is not `committed` yet, only the calls are known, and `awake` by them.

        The arbiter's turn also has `whole_tick`: what it showed, was handed and ruled.
        """
        history, page = self.history, _Page(offset, limit)
        history.refresh()
        name = name.encode(errors="replace").decode()
        calls = calls_in(self.folder, self.episode, tick, name)
        # One who was spawned in a tick that is not committed is in no roster yet.
        index = None if calls and history.roster.get(name) is None else self._place(name)
        profile = None if index is None else history.profile(index)
        turn: dict[str, Any] = {
            "agent": name,
            "tick": tick,
            "committed": False,
            "role": profile and profile.role,
            "phase": None,
            "awake": True if calls else None,
            "why_asleep": None,
            "topics": [] if index is None else history.topics(index, tick),
            "keep_last": profile and profile.keep_last,
            "view": None,
            **page("inbox", []),
            "calls": calls,
            "asks": [],
            "groups": [],
            "recalled": [],
            "record": None,
            "meeting": None,
            **page("sent", []),
            "decision": None,
            "failure": None,
            "rejection": None,
        }
        if index is None or self._is_pending(tick):
            return turn
        record = self.folder.tick(self.episode, tick)
        notes = record.notes
        turn |= {"committed": True, "phase": record.covered.phase, "awake": False}
        turn["rejection"] = next((why for who, why in notes.rejections if who == name), None)
        if not history.is_present(index, (tick, STEPS)):
            return turn | {"why_asleep": "not in the world"}
        meeting = next((it for it in record.meetings() if name in it["members"]), None)
        is_called = history.is_called(index, tick)
        if not is_called and not meeting:
            return turn | {"why_asleep": "not woken"}
        inbox = history.mailbox(index, record) if is_called else []
        if profile and profile.reactive and not inbox and not meeting:
            return turn | {"why_asleep": "no mail"}
        sent = record.letters_from(name)
        if index == TO_ARBITER:
            whole = self.tick(tick, offset=offset, limit=limit).items()
            turn["whole_tick"] = {k: v for k, v in whole if not k.startswith(("calls", "messages"))}
        groups = record.rows.groups(name)
        for group in groups:
            calls += calls_in(self.folder, self.episode, tick, group)
        return turn | {
            "awake": True,
            "groups": groups,
            "view": None if index == TO_ARBITER else record.view(index),
            **page("inbox", inbox, record.message),
            "asks": [
                {"source": ask.source, "prompt": ask.prompt, "answer": ask.answer}
                for ask in notes.asks
                if ask.agent == name or ask.agent in groups
            ],
            "recalled": [_recalled(it) for it in notes.recalls if it.agent == name],
            "record": record.recorded.get(name),
            "meeting": meeting,
            **page("sent", sent, record.message),
            "decision": record.decision(name),
            "failure": next((_failure(row) for row in notes.failures if row[1] == name), None),
        }

    def tick(self, number: int, *, offset: int = 0, limit: int | None = None) -> dict[str, Any]:
        """A whole tick: what the arbiter did, and everyone's decisions, failures and messages."""
        self.history.refresh()
        page, folder = _Page(offset, limit), self.folder
        pending = self._is_pending(number)
        record = None if pending else folder.tick(self.episode, number)
        calls = folder.query(
            "SELECT agent, kind, name, purpose, fault, invalid, seconds FROM calls"
            " WHERE episode = ? AND tick = ? ORDER BY agent, number, step",
            [self.episode, number],
        )
        known = {"tick": number, "committed": not pending, **page("calls", calls, dict)}
        if record is None:
            return known
        covered, notes, name = record.covered, record.notes, record.roster.name
        row = folder.query(_TICK, [self.episode, number])[0]
        hooks = covered.opening, covered.closing
        return known | {
            "phase": covered.phase,
            "steps": row["steps"],
            "started": row["started"],
            "seconds": row["seconds"],
            "view": record.view(TO_ARBITER),
            **page("views", record.shown, lambda who: _shown(record, who)),
            "everyone_woken": notes.woken is None,
            **page("woken", record.woken),
            **page("decisions", record.decided, lambda who: _decision(record, who)),
            **page("failures", notes.failures, lambda row: {"agent": row[1]} | _failure(row)),
            **page("rejections", notes.rejections, lambda it: {"agent": it[0], "reason": it[1]}),
            "messages": page.of(record.letters(), record.message),
            "messages_count": row["messages"],
            **page("spawned", [who for hook in hooks for who in hook.spawned]),
            **page("removed", [index for hook in hooks for index in hook.removed], name),
            **page("meetings", record.meetings()),
            **page("records", record.recorded.items(), lambda it: {"agent": it[0], "row": it[1]}),
            "metrics": covered.metrics,
            "stop": covered.stop,
        }

    def last_tick(self, name: str) -> int:
        """The latest in which an agent called or had its turn, or else the latest of all."""
        history = self.history
        history.refresh()
        name = name.encode(errors="replace").decode()
        sql = "SELECT max(tick) FROM calls WHERE episode = ? AND tick >= ? AND agent = ?"
        if (tick := self.folder.query(sql, [self.episode, history.ticks, name])[0][0]) is not None:
            return int(tick)
        index = self._place(name)
        profile = history.profile(index)
        for tick in range(history.ticks - 1, -1, -1):
            if history.is_called(index, tick) and (
                not (profile and profile.reactive)
                or history.mailbox(index, self.folder.tick(self.episode, tick))
            ):
                return tick
        return max(0, history.ticks - 1)

    def _is_pending(self, tick: int) -> bool:
        """Whether a tick has begun, or is the next to, and is not committed."""
        if tick < self.history.ticks:
            return False
        if self.folder.episode(self.episode).status == "finished":
            self.history.refresh()  # It may have ended this moment.
            return False
        sql = "SELECT coalesce(max(tick), 0) FROM calls WHERE episode = ?"
        return tick <= max(self.history.ticks, int(self.folder.query(sql, [self.episode])[0][0]))

    def _place(self, name: str) -> int:
        try:
            return self.history.roster.find(name)
        except UnknownAgent as error:
            raise BadInput(error.message, error.fix, error.code) from None


def calls_in(
    folder: RunFolder,
    episode: int,
    tick: int,
    agent: str | None = None,
    *,
    calls: list[dict[str, Any]] | None = None,
) -> list[dict[str, Any]]:
    """An exchange also has its `prompt`, `reply` and usage; a tool its `arguments` and `value`.

    `calls` are the tick's calls, if they have been read already.
    """
    where = "episode = ? AND tick = ?" + " AND agent = ?" * (agent is not None)
    values = [episode, max(-1, min(tick, 2**62)), *([] if agent is None else [agent])]
    cost = "CASE count(cost_usd) WHEN count(*) THEN round(total(cost_usd), 10) END"
    sql = f"SELECT agent, number, step, {cost} FROM ledger WHERE {where} GROUP BY 1, 2, 3"
    calls = list(folder.calls(where, values)) if calls is None else calls
    costs = {tuple(row[:3]): row[3] for row in folder.query(sql, values)}
    for call in calls:
        request, result = call["request"], call["result"] or {}
        call["message"] = result.get("message") or None
        if call["kind"] != "model":
            call |= {"arguments": request["arguments"], "value": result.get("value")}
            continue
        reply = result.get("reply") or {}
        tokens = reply.get("tokens", {})
        call |= {
            "prompt": request["entries"][-1]["text"],
            "images": request["entries"][-1].get("images", []),
            "reply": reply.get("text"),
            "input_tokens": tokens.get("input", 0),
            "output_tokens": tokens.get("output", 0),
            "cost_usd": costs.get((call["agent"], call["number"], call["step"]), 0.0),
        }
    return calls


def bounds(offset: int, limit: int | None) -> tuple[int, int | None]:
    """Where a page starts and stops."""
    if offset < 0 or (limit or 0) < 0:
        raise BadInput("An offset or a limit cannot be negative.", "Give 0 or more.")
    return min(offset, 2**62), None if limit is None else min(offset + limit, 2**62)


class _Page:
    def __init__(self, offset: int, limit: int | None) -> None:
        self._start, self._stop = bounds(offset, limit)

    def __call__(self, name: str, items: Any, shown: Any = None) -> dict[str, Any]:
        return {name: self.of(items, shown), f"{name}_count": len(items)}

    def of(self, items: Iterable[Any], shown: Any = None) -> list[Any]:
        page = islice(items, self._start, self._stop)
        return list(page if shown is None else map(shown, page))


def _failure(row: tuple[int, str, str, str, str]) -> dict[str, str]:
    return {"type": row[2], "message": row[3], "traceback": row[4]}


def _recalled(recall: Recalled) -> dict[str, Any]:
    keys = ("text", "tick", "kind", "score")
    return {
        "query": recall.query,
        "items": [dict(zip(keys, it, strict=True)) for it in recall.items],
    }


def _decision(record: TickRecord, name: str) -> dict[str, Any]:
    return {"agent": name, "decision": record.decision(name)}


def _shown(record: TickRecord, name: str) -> dict[str, Any]:
    return {"agent": name, "view": show(record.shown[name], record.fields)}
