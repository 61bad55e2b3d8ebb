"""Reads a run folder, live or not, and changes nothing in it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import zstandard
from msgspec import msgpack

from hubbub.bus.codec import show
from hubbub.bus.roster import Roster
from hubbub.bus.shapes import Described
from hubbub.errors import BadInput
from hubbub.journal import requests, schema
from hubbub.journal.lock import is_locked
from hubbub.journal.manifest import Plan, damaged, read_manifest
from hubbub.journal.records import TickRecord
from hubbub.journal.sql.approvals import ApprovalRows
from hubbub.journal.sql.calls import CallRows
from hubbub.journal.sql.data_files import DataFileRows
from hubbub.journal.sql.episodes import LATEST, EpisodeRows
from hubbub.journal.sql.ledger import LedgerRows
from hubbub.journal.sql.orders import OrderRows
from hubbub.journal.sql.ticks import TickRows
from hubbub.journal.ticks import Cast, expand

VALIDITY = (
    "offline",
    "repaired",
    "trimmed",
    "degraded",
    "dropped",
    "grouped",
    "unanswered",
    "interpreted",
)
# These are in a folder's usage once the prompt cache has been used.
CACHE_USAGE = ("cache_read_tokens", "cache_write_tokens", "cache_saved_usd")

_EPISODE = (
    "SELECT number, id, cell, attempt, plan, label, status, reason, error, ticks, agents, digest,"
    " outcome, failures, validity, setup_s, run_s, pace FROM episodes"
)
_USAGE = """
    coalesce(sum(state = 'answered'), 0) AS calls,
    coalesce(sum(input_tokens), 0) AS input_tokens,
    coalesce(sum(output_tokens), 0) AS output_tokens,
    coalesce(sum(cache_read_tokens), 0) AS cache_read_tokens,
    coalesce(sum(cache_write_tokens), 0) AS cache_write_tokens,
    total(cache_saved_usd) AS cache_saved_usd,
    total(cost_usd) AS cost_usd,
    count(*) - count(cost_usd) AS unpriced_calls,
    total(reserved_usd * (state = 'unknown' OR (state = 'open' AND ?))) AS unconfirmed_usd
"""
_BY_ID_OR_CELL = "id = ? OR number = (SELECT max(number) FROM episodes WHERE cell = ?)"


@dataclass(frozen=True)
class Episode:
    """An episode that has not ended has the status `paused`, even while it is being run."""

    number: int
    id: str
    cell: str
    attempt: int
    plan_json: str
    label: dict[str, Any]
    status: str
    reason: str | None
    error: dict[str, str] | None
    ticks: int
    agents: int
    digest: str | None
    outcome: Any
    failures: int
    validity: dict[str, int]
    setup_s: float
    run_s: float
    pace: dict[str, Any]
    """For a single run, what set the pace of the last command that made calls."""

    @property
    def timing(self) -> dict[str, Any]:
        return {"setup_s": round(self.setup_s, 6), "run_s": round(self.run_s, 6)} | self.pace

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self.plan_json)


class _Wakes(msgspec.Struct):
    woken: list[int] | None = None


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = read_manifest(self.path)
        if not (self.path / "journal.db").is_file():
            raise damaged(self.path, "journal.db is missing")
        self.db = self._connect()
        self.db.row_factory = sqlite3.Row
        self.episode_rows, self.tick_rows = EpisodeRows(self), TickRows(self)
        self.call_rows, self.ledger_rows = CallRows(self), LedgerRows(self)
        self.order_rows = OrderRows(self)
        self.approval_rows = ApprovalRows(self)
        self.data_file_rows = DataFileRows(self)
        self._rosters: dict[int, tuple[Roster, int]] = {}
        self._classes: dict[bytes, Described] = {}
        try:
            self.query("SELECT 1 FROM episodes, ticks, calls, ledger LIMIT 0")
            self._fit_schema()
        except BadInput:
            self.db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    def _connect(self) -> sqlite3.Connection:
        uri = f"{(self.path / 'journal.db').resolve().as_uri()}?mode=ro"
        try:
            return sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.Error as error:
            raise damaged(self.path, f"journal.db: {error}") from None

    def _fit_schema(self) -> None:
        schema.stand_in(self.db)

    @property
    def is_live(self) -> bool:
        """Whether a process is writing to the folder now."""
        return is_locked(self.path)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        return list(self.stream(sql, values))

    def stream(self, sql: str, values: Sequence[object] = ()) -> Iterator[sqlite3.Row]:
        try:
            yield from self.db.execute(sql, values)
        except sqlite3.DatabaseError as error:
            if "closed database" in str(error):
                raise BadInput(f"{self.path} is closed.", "Read it inside the `with`.") from None
            raise damaged(self.path, f"journal.db: {error}") from None

    def write(self, sql: str, values: Sequence[object] = ()) -> int:
        raise TypeError("A folder that was opened for reading cannot be changed.")

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self.write(sql)

    def data_version(self) -> int:
        """Changes whenever another process has written to the journal."""
        return int(self.query("PRAGMA data_version")[0][0])

    def extent(self) -> tuple[int, int]:
        """How many ticks and calls the folder holds."""
        sql = "SELECT (SELECT count(*) FROM ticks), (SELECT count(*) FROM calls)"
        [(ticks, calls)] = self.query(sql)
        return ticks, calls

    def check(self) -> None:
        """Read the whole journal, and refuse it if any page is broken."""
        if (verdict := self.query("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise damaged(self.path, f"journal.db: {verdict.splitlines()[-1]}")

    def episodes(self, where: str = "1", values: Sequence[object] = ()) -> Iterator[Episode]:
        for row in self.stream(f"{_EPISODE} WHERE {where} ORDER BY number", values):
            fields = dict(row)
            try:
                for name in ("label", "error", "outcome", "validity", "pace"):
                    fields[name] = json.loads(fields[name] or "null")
            except ValueError:
                raise damaged(self.path, f"episode {row['id']} cannot be read") from None
            fields["validity"] = dict.fromkeys(VALIDITY, 0) | fields["validity"]
            yield Episode(plan_json=fields.pop("plan"), **fields)

    def last_attempts(self) -> Iterator[Episode]:
        return self.episodes(LATEST)

    def last_attempt(self, cell: str) -> Episode | None:
        return [None, *self.episodes("cell = ?", [cell])][-1]

    def episode(self, which: str | int | None = None) -> Episode:
        """An episode by number, by id or the start of one, or the only one.

        A cell's id stands for its last attempt.
        """
        if isinstance(which, int):
            found = list(self.episodes("number = ?", [which]))
        elif not (found := list(self.episodes(_BY_ID_OR_CELL, [which, which]))):
            start = which or ""
            matching = (
                "SELECT max(number) FROM episodes WHERE substr(id, 1, ?) = ? GROUP BY cell LIMIT 2"
            )
            found = list(self.episodes(f"number IN ({matching})", [len(start), start]))
        if len(found) == 1:
            return found[0]
        if which is None and not found:
            raise BadInput(f"{self.path} has no episode yet.", "Resume it.", "unknown_episode")
        problem = "more than one episode" if found else "no episode"
        raise BadInput(
            f"{self.path} has {problem}" + (f" with the id {which!r}." if which else "."),
            f"Pass --episode with an id that `hubbub show {self.path}` lists.",
            "unknown_episode",
        )

    def episode_id(self, number: int) -> str | None:
        """Events know an episode by its number, and commands by its id."""
        rows = self.query("SELECT id FROM episodes WHERE number = ?", [number])
        return rows[0][0] if rows else None

    def cast(self, episode: int) -> Cast:
        blob = self.query("SELECT roster FROM episodes WHERE number = ?", [episode])[0][0]
        if blob is None:
            return Cast([], {}, [])
        with self._decoding("the roster"):
            cast = msgpack.decode(expand(blob), type=Cast)
        # MessagePack has no tuples, and a crowd's count is the only number in a group.
        cast.groups = [tuple(g) if g and isinstance(g[-1], int) else g for g in cast.groups]
        return cast

    def roster(self, episode: int) -> Roster:
        """Everyone who has been in an episode so far. `gone` has those who were removed."""
        roster, seen = self._rosters.get(episode) or (Roster(self.cast(episode).groups), -1)
        sql = "SELECT tick, covered, notes FROM ticks WHERE episode = ? AND tick > ? AND changed"
        last = self.query("SELECT max(tick) FROM ticks WHERE episode = ?", [episode])[0][0]
        if last is None:
            return roster
        for row in self.query(f"{sql} AND tick <= ? ORDER BY tick", [episode, seen, last]):
            covered = self._record(row, roster).covered
            for hook in (covered.opening, covered.closing):
                for name in hook.spawned:
                    roster.add(name)
                roster.gone.update(hook.removed)
        self._rosters = {episode: (roster, last)}
        return roster

    def classes(self) -> dict[bytes, Described]:
        if len(self._classes) != self.query("SELECT count(*) FROM classes")[0][0]:
            self._classes = {
                tag: Described(tag, name, json.loads(fields), json.loads(form))
                for tag, name, fields, form in self.query("SELECT * FROM classes")
            }
        return self._classes

    def tick(self, episode: int, number: int) -> TickRecord:
        sql = "SELECT tick, covered, notes FROM ticks WHERE episode = ? AND tick = ?"
        rows = self.query(sql, [episode, min(number, 2**62)]) if number >= 0 else []
        if not rows:
            ticks = self.episode(episode).ticks
            fix = f"Give a tick from 0 to {ticks - 1}." if ticks else "It has none yet."
            raise BadInput(f"{self.path} has no tick {number}.", fix, "unknown_tick")
        return self._record(rows[0], self.roster(episode))

    def woken(self, episode: int, number: int) -> list[int] | None:
        """Whom the arbiter woke in a tick, or None for everyone, without decoding the rest."""
        sql = "SELECT notes FROM ticks WHERE episode = ? AND tick = ?"
        with self._decoding(f"tick {number}"):
            blob = self.query(sql, [episode, number])[0][0]
            return msgpack.decode(expand(blob), type=_Wakes).woken

    def covered(self, episode: int, number: int) -> bytes:
        """The bytes that a tick added to the digest."""
        sql = "SELECT covered FROM ticks WHERE episode = ? AND tick = ?"
        with self._decoding(f"tick {number}"):
            return expand(self.query(sql, [episode, number])[0][0])

    def metrics(self, episode: int) -> list[dict[str, Any]]:
        """A row for each tick that recorded any, with its `tick`."""
        sql = "SELECT tick, metrics FROM ticks WHERE episode = ? AND metrics NOT NULL ORDER BY tick"
        return [{"tick": tick} | json.loads(data) for tick, data in self.stream(sql, [episode])]

    def latest_metrics(self, episode: int) -> dict[str, Any]:
        """The last value of each metric."""
        latest: dict[str, Any] = {}
        sql = "SELECT metrics FROM ticks WHERE episode = ? AND metrics NOT NULL ORDER BY tick"
        for (data,) in self.stream(sql, [episode]):
            latest |= json.loads(data)
        return latest

    def calls(self, where: str = "1", values: Sequence[object] = ()) -> Iterator[dict[str, Any]]:
        """Model exchanges and tool calls, each with its whole request and result as JSON data."""
        order = "ORDER BY episode, tick, agent, number, step"
        return map(self.call, self.stream(f"SELECT * FROM calls WHERE {where} {order}", values))

    def call(self, row: sqlite3.Row) -> dict[str, Any]:
        with self._decoding(f"a call in tick {row['tick']}"):
            return self._call(row)

    def _call(self, row: sqlite3.Row) -> dict[str, Any]:
        call = dict(row) | {"hash": row["hash"].hex(), "result": None}
        request = expand(row["request"])
        is_model = row["kind"] == "model"
        call["request"] = requests.fill(request, self.part) if is_model else json.loads(request)
        if row["result"] is not None and is_model:
            call["result"] = json.loads(expand(row["result"]))
        elif row["result"] is not None:
            outcome = msgpack.decode(expand(row["result"]))
            fields = {item["tag"]: item["fields"] for item in outcome["described"]}
            value = None if outcome["body"] is None else show(outcome["body"], fields)
            call["result"] = {"value": value} | {k: outcome[k] for k in ("fault", "message")}
        return call

    def usage(self, episode: int | None = None) -> dict[str, Any]:
        """What the folder, or one episode, has used over its whole life."""
        where, values = ("", []) if episode is None else ("WHERE episode = ?", [episode])
        row = self.query(f"SELECT {_USAGE} FROM ledger {where}", [not self.is_live, *values])[0]
        return _rounded(row)

    def usage_by(
        self, column: Literal["agent", "model", "episode"], episode: int | None = None
    ) -> list[dict[str, Any]]:
        """The dearest first."""
        where, values = ("", []) if episode is None else ("WHERE episode = ?", [episode])
        order = f"GROUP BY {column} ORDER BY cost_usd DESC, input_tokens DESC, {column}"
        sql = f"SELECT {column}, {_USAGE} FROM ledger {where} {order}"
        return [_rounded(row) for row in self.query(sql, [not self.is_live, *values])]

    def approvals(self) -> list[dict[str, Any]]:
        rows = self.query("SELECT * FROM approvals ORDER BY episode, tick, agent, asked")
        return [dict(row) | {"arguments": json.loads(row["arguments"])} for row in rows]

    def part(self, name: str) -> bytes:
        rows = self.query("SELECT body FROM parts WHERE hash = ?", [name])
        if not rows:
            raise damaged(self.path, "a piece of a request is missing")
        return expand(rows[0][0])

    def image(self, id: str) -> bytes:
        """The bytes of an image that a request names, as the model was sent them."""
        return self.part(id)

    def _record(self, row: sqlite3.Row, roster: Roster) -> TickRecord:
        fields = {tag: described.fields for tag, described in self.classes().items()}
        with self._decoding(f"tick {row['tick']}"):
            return TickRecord(row["tick"], row["covered"], row["notes"], roster, fields)

    @contextmanager
    def _decoding(self, what: str) -> Iterator[None]:
        try:
            yield
        except BadInput:
            raise
        except (msgspec.DecodeError, zstandard.ZstdError, ValueError, LookupError, TypeError):
            raise damaged(self.path, f"{what} cannot be read") from None


def whole_cost(usage: dict[str, Any]) -> float | None:
    """For a row that has a cost and no counts: None unless every call had a price."""
    return None if usage.get("unpriced_calls") else usage["cost_usd"]


def _rounded(row: sqlite3.Row) -> dict[str, Any]:
    usage = {k: v for k, v in dict(row).items() if v or k != "unpriced_calls"}
    if not usage["cache_read_tokens"] and not usage["cache_write_tokens"]:
        usage = {k: v for k, v in usage.items() if k not in CACHE_USAGE}
    return {k: round(v, 10) if isinstance(v, float) else v for k, v in usage.items()}
