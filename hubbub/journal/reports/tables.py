"""A folder as flat tables, read a tick at a time, and written as JSONL, CSV or Parquet."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from hubbub.bus.codec import type_name
from hubbub.errors import BadInput
from hubbub.files import write_csv
from hubbub.journal.added import Added, added_to, origin_of
from hubbub.journal.reader import Episode, RunFolder, whole_cost
from hubbub.journal.records import TickRecord
from hubbub.journal.reports.frames import frame, write_parquet
from hubbub.journal.reports.naming import leaves, name_of
from hubbub.journal.reports.overview import brief
from hubbub.journal.reports.short_requests import ShortRequests
from hubbub.journal.reports.turns import calls_in
from hubbub.journal.ticks import WORLD_TIME, expand

if TYPE_CHECKING:
    from pandas import DataFrame

Row = dict[str, Any]
Rows = Iterator[Row]

FORMATS = ("jsonl", "csv", "parquet")
# A table's columns, after which come `condition` and `seed`, and what a run has recorded.
# In JSONL a call also has its `request` and `result`.
COLUMNS = {
    "episodes": "episode label scenario params seed model status reason error ticks agents digest"
    " failures outcome cost_usd",
    "messages": "episode tick id sender receiver topic kind payload task_id reply_to metadata",
    "decisions": "episode tick phase agent type decision rejection",
    "failures": "episode tick agent type message traceback",
    "calls": "episode tick agent number step kind name purpose form source attempts fault invalid"
    " message started seconds input_tokens output_tokens cost_usd prompt reply arguments value",
    "asks": "episode tick agent source prompt answer",
    "metrics": "episode tick",
    "agents": "episode tick agent",
    "outcomes": "episode measure value",
    "scores": "episode measure value",
    "recalls": "episode tick agent query rank text item_tick kind score",
    "schemas": "use name schema",
}

_encode = msgspec.json.Encoder().encode


def rows_of(
    folder: RunFolder, table: str, episodes: Sequence[Episode], *, whole_requests: bool = False
) -> Rows:
    _check([table])
    if table == "schemas":
        return _schemas(folder, episodes)
    if table == "scores":
        return _keyed(folder, table, episodes, partial(_scores, added_to(folder.path)))
    read = _whole_calls if table == "calls" and whole_requests else _TABLES[table]
    return _keyed(folder, table, episodes, read)


def frame_of(folder: RunFolder, table: str, episodes: Sequence[Episode]) -> "DataFrame":
    rows, columns = rows_of(folder, table, episodes), _columns(table)
    if table == "calls":  # A request is no one value.
        rows = ({name: row[name] for name in (*columns, WORLD_TIME) if name in row} for row in rows)
    return frame(rows, columns)


def keys_of(folder: RunFolder, episodes: Sequence[Episode]) -> list[Row]:
    """The `episode`, `condition` and `seed` by which every table of a folder names each.

    A sweep's episode is named by its cell, which a retry or a new measure does not change.
    """
    differing: list[str] = []
    if folder.manifest.kind == "many" and (sets := folder.manifest.job["params"]):
        differing = [name for name in sets[0] if any(it[name] != sets[0][name] for it in sets)]
    return [
        {
            "episode": it.cell if folder.manifest.kind == "sweep" else it.id,
            "condition": it.label.get("condition")
            or name_of({name: it.plan.params[name] for name in differing}),
            "seed": it.label.get("seed", it.plan.segments[-1].seed),
        }
        for it in episodes
    ]


def export(
    folder: RunFolder,
    episodes: Sequence[Episode],
    out: Path,
    *,
    format: str,
    tables: Sequence[str],
    force: bool,
    whole_requests: bool,
) -> dict[str, Any]:
    """Each file appears whole or not at all."""
    if format not in FORMATS:
        raise BadInput(f"There is no format {format!r}.", "Use jsonl, csv or parquet.")
    _check(tables)
    paths = {table: out / f"{table}.{format}" for table in tables or COLUMNS}
    if not force and (taken := [path for path in paths.values() if os.path.lexists(path)]):
        fix = "Choose another --out, or replace it with --force."
        raise BadInput(f"{taken[0]} already exists.", fix, "out_exists")
    counts = dict.fromkeys(paths, 0)

    def counted(table: str) -> Rows:
        for row in rows_of(folder, table, episodes, whole_requests=whole_requests):
            counts[table] += 1
            yield row

    try:
        out.mkdir(parents=True, exist_ok=True)
        for table, path in paths.items():
            if format == "jsonl":
                _write_jsonl(path, counted(table))
                continue
            if format == "parquet":
                write_parquet(path, whole := frame_of(folder, table, episodes))
                counts[table] = len(whole)
                continue
            columns = dict.fromkeys(_columns(table))
            if "tick" in columns and any(folder.tick_rows.times(it.number) for it in episodes):
                columns[WORLD_TIME] = None
            for row in rows_of(folder, table, episodes) if table in ("metrics", "agents") else ():
                columns |= dict.fromkeys(row)
            write_csv(path, list(columns), counted(table))
    except OSError as error:
        fix = "Use a folder that you can write to, on a disk with room."
        raise BadInput(f"Cannot write to {out}: {error.strerror}.", fix, "unwritable") from None
    files = [{"table": t, "path": str(path), "rows": counts[t]} for t, path in paths.items()]
    return {"path": str(out), "format": format, "files": files}


def _columns(table: str) -> list[str]:
    listed = COLUMNS[table].split()
    return listed if table == "schemas" else list(dict.fromkeys([*listed, "condition", "seed"]))


def _keyed(
    folder: RunFolder,
    table: str,
    episodes: Sequence[Episode],
    read: Callable[[RunFolder, Episode], Rows],
) -> Rows:
    for episode, keys in zip(episodes, keys_of(folder, episodes), strict=True):
        times = folder.tick_rows.times(episode.number) if "tick" in _columns(table) else {}
        for row in read(folder, episode):
            yield keys | row | keys | ({WORLD_TIME: times.get(row["tick"])} if times else {})


def _apart(row: Row, prefix: str, taken: Sequence[str]) -> Row:
    """A recorded value may have the name of one of the table's own columns."""
    return {f"{prefix}.{name}" if name in taken else name: it for name, it in row.items()}


def _check(tables: Iterable[str]) -> None:
    for table in tables:
        if table not in COLUMNS:
            raise BadInput(f"There is no table {table!r}.", f"Use {', '.join(COLUMNS)}.")


def _write_jsonl(path: Path, rows: Rows) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(map(_line, rows))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _line(row: Row) -> bytes:
    """Some readers end a line at U+2028 and its like, so all but ASCII is escaped."""
    try:
        if (line := _encode(row)).isascii():
            return line + b"\n"
    except UnicodeError:
        pass
    return json.dumps(row, separators=(",", ":")).encode() + b"\n"


def _records(folder: RunFolder, episode: Episode, having: str) -> Iterator[TickRecord]:
    """No query stays open between ticks, where it would hold up a writer."""
    sql = f"SELECT tick FROM ticks WHERE episode = ? AND tick < ? AND {having} ORDER BY tick"
    for (tick,) in folder.query(sql, [episode.number, episode.ticks]):
        yield folder.tick(episode.number, tick)


def _episodes(folder: RunFolder, episode: Episode) -> Rows:
    cost_usd = whole_cost(folder.usage(episode.number))
    yield brief(episode) | {"outcome": episode.outcome, "cost_usd": cost_usd}


def _messages(folder: RunFolder, episode: Episode) -> Rows:
    for record in _records(folder, episode, "messages"):
        yield from record.messages()


def _decisions(folder: RunFolder, episode: Episode) -> Rows:
    for record in _records(folder, episode, "decisions"):
        classes, rejections = folder.classes(), dict(reversed(record.notes.rejections))
        for name, tree in record.decided.items():
            yield {
                "tick": record.tick,
                "phase": record.covered.phase,
                "agent": name,
                "type": type_name(tree, classes),
                "decision": record.decision(name),
                "rejection": rejections.get(name),
            }


def _failures(folder: RunFolder, episode: Episode) -> Rows:
    for record in _records(folder, episode, "failures"):
        for _, *row in record.notes.failures:
            fields = zip(("agent", "type", "message", "traceback"), row, strict=True)
            yield {"tick": record.tick} | dict(fields)


def _called_ticks(folder: RunFolder, episode: Episode) -> list[int]:
    sql = "SELECT DISTINCT tick FROM calls WHERE episode = ? ORDER BY tick"
    return [tick for (tick,) in folder.query(sql, [episode.number])]


def _calls(folder: RunFolder, episode: Episode) -> Rows:
    shorten = ShortRequests()
    for tick in _called_ticks(folder, episode):
        rows: Any = map(shorten, folder.call_rows.of_tick(episode.number, tick))
        yield from calls_in(folder, episode.number, tick, calls=list(map(folder.call, rows)))


def _whole_calls(folder: RunFolder, episode: Episode) -> Rows:
    for tick in _called_ticks(folder, episode):
        yield from calls_in(folder, episode.number, tick)


def _asks(folder: RunFolder, episode: Episode) -> Rows:
    for record in _records(folder, episode, "1") if episode.validity["offline"] else ():
        for ask in record.notes.asks:
            said = {"source": ask.source, "prompt": ask.prompt, "answer": ask.answer}
            yield {"tick": record.tick, "agent": ask.agent} | said


def _metrics(folder: RunFolder, episode: Episode) -> Rows:
    for row in folder.metrics(episode.number):
        yield _apart(row, "metric", ("episode", "condition", "seed"))


def _agents(folder: RunFolder, episode: Episode) -> Rows:
    taken = (*_columns("agents"), WORLD_TIME)
    for record in _records(folder, episode, "steps"):
        for name, row in record.recorded.items():
            yield {"tick": record.tick, "agent": name} | _apart(row, "record", taken)


def _outcomes(folder: RunFolder, episode: Episode) -> Rows:
    return ({"measure": name, "value": value} for name, value in leaves(episode.outcome))


def _scores(added: Added, folder: RunFolder, episode: Episode) -> Rows:
    own = added.get(origin_of(episode), {})
    return ({"measure": name, "value": value} for name, value in own.items())


def _recalls(folder: RunFolder, episode: Episode) -> Rows:
    for record in _records(folder, episode, "1"):
        # Agents recall at the same time, so only each one's own order is fixed.
        for recall in sorted(record.notes.recalls, key=lambda it: it.agent):
            asked = {"tick": record.tick, "agent": recall.agent, "query": recall.query}
            for rank, item in enumerate(recall.items, 1):
                found = zip(("text", "item_tick", "kind", "score"), item, strict=True)
                yield asked | {"rank": rank} | dict(found)


def _schemas(folder: RunFolder, episodes: Sequence[Episode]) -> Rows:
    """Those of the data that was sent, of the answers that were asked for, and of the tools."""
    for described in sorted(folder.classes().values(), key=lambda it: (it.name, it.tag)):
        yield {"use": "data", "name": described.name, "schema": described.schema}
    answers: dict[tuple[str, str], None] = {}
    tools: dict[str, None] = {}
    sql = "SELECT form, request FROM calls WHERE episode = ? AND tick = ? AND kind = 'model'"
    for episode in episodes:
        for tick in _called_ticks(folder, episode):
            for form, request in folder.query(sql, [episode.number, tick]):
                outline = msgspec.json.decode(expand(request))
                tools |= dict.fromkeys(outline.get("tools", ()))
                if "schema" in outline:
                    answers[form, outline["schema"]] = None
    for form, part in answers:
        yield {"use": "answer", "name": form, "schema": json.loads(folder.part(part))}
    for part in tools:
        name, _, parameters = json.loads(folder.part(part))
        yield {"use": "tool", "name": name, "schema": parameters}


_TABLES: dict[str, Callable[[RunFolder, Episode], Rows]] = {
    "episodes": _episodes,
    "messages": _messages,
    "decisions": _decisions,
    "failures": _failures,
    "calls": _calls,
    "asks": _asks,
    "metrics": _metrics,
    "agents": _agents,
    "outcomes": _outcomes,
    "recalls": _recalls,
}
