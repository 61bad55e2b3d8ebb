"""Keeps ticks and calls, and holds a second run of them to the first."""

import json
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from time import time
from typing import Any

import pydantic
import zstandard
from msgspec import msgpack

from hubbub.actors.protocol import EpisodeStatus, Key
from hubbub.bus.message import ARBITER
from hubbub.bus.packets import encode
from hubbub.bus.roster import Roster
from hubbub.bus.shapes import Described
from hubbub.errors import Divergence
from hubbub.journal.events import Events, span_id
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import Difference, TickRecord, first_difference
from hubbub.journal.requests import as_asked
from hubbub.journal.ticks import Cast, Notes, TickRow, expand, squeeze
from hubbub.journal.writer import Journal
from hubbub.masking import mask, mask_text
from hubbub.runtime.driver.shutdown import Shutdown

# A long or fast run keeps its ticks' timings in the journal alone.
_EVENTFUL_TICKS = 200
_ERROR_EVENTS = 20


@dataclass
class _Known:
    ticks: int
    horizon: int
    """The last tick that has any record."""
    began: float = field(default_factory=time)
    used: set[Key] = field(default_factory=set)
    eventful: set[int] = field(default_factory=set)
    classes: dict[bytes, list[str] | None] = field(default_factory=dict)
    phase: str | None = None


class EpisodeDiverged(Divergence):
    episode = 0


def diverged(episode: int, difference: Difference) -> Divergence:
    fix = (
        "The code or its data has changed, or it is not repeatable. Undo the change (source/ has "
        "the old code), find the cause with `hubbub verify`, or go on from here with "
        f"`hubbub fork DIR --at {difference.tick}`."
    )
    if difference.what in ("record", "metrics", "outcome"):
        fix += " If only what is measured has changed, `hubbub remeasure DIR` costs nothing."
    error = EpisodeDiverged(difference.describe(), fix)
    error.episode = episode
    return error


class Recorder:
    def __init__(self, folder: RunFolder, events: Events, shutdown: Shutdown) -> None:
        self.folder, self._events, self._shutdown = folder, events, shutdown
        self.replaying = not isinstance(folder, Journal)
        self.latest = EpisodeStatus(0)
        """The episode that was last heard of."""
        self.broken_out_at: float | None = None
        """When a hook was first broken out of. If it caught that and went on, nothing counts."""
        self.compare: Callable[[int, TickRow], None] = self._compare
        """Given each tick that is kept already. By default it must be the same, byte for byte."""
        self._known: dict[int, _Known] = {}
        self._stored: set[bytes] = set()
        # No hash covers a result, so even a short one gets a frame with a checksum.
        self._checked = zstandard.ZstdCompressor(level=1, write_checksum=True).compress

    @property
    def journal(self) -> Journal:
        assert isinstance(self.folder, Journal)
        return self.folder

    def begin(self, episode: int, cast: Cast | None) -> int:
        """Returns the last tick that has any record."""
        last = self.folder.tick_rows.count(episode) - 1
        called = self.folder.call_rows.last_tick(episode)
        self._known[episode] = _Known(last + 1, max(last, called))
        if cast is not None and last >= 0:
            before = self.folder.cast(episode).groups
            if before != cast.groups:
                raise diverged(episode, Difference(0, "the world", "roster", before, cast.groups))
        elif cast is not None and not self.replaying:
            roster, agents = squeeze(encode(cast), hashed=True), len(Roster(cast.groups))
            self.journal.episode_rows.keep_roster(episode, roster, agents)
        if not self.replaying and self.folder.data_file_rows.of(episode):
            self.journal.data_file_rows.forget_from(episode, last + 1)
        return max(last, called)

    def commit(self, rows: list[TickRow], classes: list[Described], status: EpisodeStatus) -> None:
        episode, known = status.episode, self._known[status.episode]
        if self.broken_out_at and rows and rows[-1].started + rows[-1].seconds > self.broken_out_at:
            return
        known.classes.update((item.tag, item.fields) for item in classes)
        for row in rows:
            if row.tick > known.horizon:
                break
            if row.tick < known.ticks:
                self.compare(episode, row)
            self._check_all_used(episode, row.tick)
        self.latest = status
        if self.replaying:
            return
        if fresh := [item for item in classes if item.tag not in self._stored]:
            self._stored.update(item.tag for item in fresh)
            self.journal.tick_rows.add_classes(fresh)
        if not (new := [row for row in rows if row.tick >= known.ticks]):
            return
        self.journal.tick_rows.add(episode, new)
        self._update(status)
        self._shutdown.progress += 1
        self._tell_of(episode, known, new)

    def end(self, status: EpisodeStatus) -> None:
        """Keep how an episode ended, after checking that the record does not go on."""
        if self.broken_out_at:
            return
        episode, known = status.episode, self._known.pop(status.episode, None)
        self.latest = status
        if known is not None and status.status == "finished" and status.ticks <= known.horizon:
            difference = Difference(status.ticks, "the world", "course", "goes on", "has ended")
            raise diverged(episode, difference)
        if self.replaying:
            return
        if known is not None and status.ticks >= known.ticks:
            self._update(status)
        ending = status.reason, status.outcome, status.setup_s, status.run_s
        self.journal.close_episode(episode, status.status, status.error, *ending)
        self._shutdown.progress += 1
        if known is not None:
            self._events.emit(
                "trace_span",
                kind="episode",
                name=f"episode {episode}",
                id=span_id(episode),
                parent=span_id(),
                episode=episode,
                start=known.began,
                seconds=time() - known.began,
                status="ok" if status.status == "finished" else "error",
            )

    def is_past(self, episode: int, tick: int) -> bool:
        """Whether a tick is only being run again, so that nothing of it is to be kept."""
        return self.replaying or (episode in self._known and tick < self._known[episode].ticks)

    def find(self, key: Key, digest: bytes, shown: Callable[[], Any]) -> sqlite3.Row | None:
        """The record under a key. None means that the call may be made."""
        known = self._known[key.episode]
        known.eventful.add(key.tick)
        if key.tick > known.horizon:
            return None
        known.used.add(key)
        row = self.folder.call_rows.at(key)
        if row and row["hash"] == digest:
            return row
        if row or key.tick < known.ticks or self.replaying:
            before, now = self.folder.call(row)["request"] if row else None, shown()
            if row and before and "entries" in before and "entries" in now:
                same = row["pydantic"] == pydantic.VERSION
                before, now = (as_asked(it, same_pydantic=same) for it in (before, now))
            if row and mask_text(json.dumps(before)) == mask_text(json.dumps(now)):
                return row
            raise diverged(key.episode, _requests_differ(key, before, now))
        return None

    def keep(self, key: Key, **columns: Any) -> None:
        columns["request"] = squeeze(columns["request"], hashed=True)
        columns["result"] = columns["result"] and self._checked(mask(columns["result"]))
        self.journal.call_rows.keep(key, columns)
        self._shutdown.progress += columns["result"] is not None

    def mark_invalid(self, key: Key, why: str) -> None:
        if not self.replaying:
            self.journal.call_rows.mark_invalid(key, why)

    def _update(self, status: EpisodeStatus) -> None:
        self.journal.episode_rows.keep_progress(
            status.episode,
            ticks=status.ticks,
            agents=status.agents,
            digest=status.digest,
            failures=status.failures,
            validity=status.validity,
        )

    def _compare(self, episode: int, row: TickRow) -> None:
        folder = self.folder
        kept = folder.tick_rows.digest(episode, row.tick)
        if kept is None:
            raise damaged(folder.path, f"tick {row.tick} is missing")
        if kept == row.digest and not self.replaying:
            return
        # A replay also vouches for what `show` will say.
        if folder.covered(episode, row.tick) == row.covered:
            if kept == row.digest:
                return
            raise damaged(folder.path, f"the digest of tick {row.tick} is not that of its record")
        if kept == row.digest:
            raise damaged(folder.path, f"tick {row.tick} is not what its digest says")
        before = folder.tick(episode, row.tick)
        roster = Roster(before.roster.groups)
        now = TickRecord(row.tick, row.covered, row.notes, roster, self._known[episode].classes)
        now.fields = {**before.fields, **now.fields}
        earlier = before.roster.spawned
        for name in dict.fromkeys(
            [*earlier, *now.covered.opening.spawned, *now.covered.closing.spawned]
        ):
            roster.add(name)
        difference = first_difference(before, now)
        raise diverged(episode, difference or Difference(row.tick, ARBITER, "tick", "", ""))

    def _check_all_used(self, episode: int, tick: int) -> None:
        used = self._known[episode].used
        for key in self.folder.call_rows.keys(episode, tick):
            if key not in used and (row := self.folder.call_rows.at(key)):
                before = self.folder.call(row)["request"]
                raise diverged(episode, _requests_differ(Key(*key), before, None))
        used.clear()

    def _tell_of(self, episode: int, known: _Known, rows: list[TickRow]) -> None:
        emit, alone = self._events.emit, self.folder.manifest.kind == "run"
        for row in rows:
            eventful = row.tick in known.eventful or row.seconds > 1
            if eventful or (alone and row.tick < _EVENTFUL_TICKS):
                known.eventful.discard(row.tick)
                where = {"episode": episode, "tick": row.tick}
                if row.phase != known.phase:
                    emit("phase_boundary", **where, phase=row.phase, previous=known.phase)
                emit(
                    "trace_span",
                    kind="tick",
                    name=f"tick {row.tick}",
                    id=span_id(episode, row.tick),
                    parent=span_id(episode),
                    start=row.started,
                    seconds=row.seconds,
                    **where,
                    status="ok",
                )
            known.phase = row.phase
            if row.failures:
                failures = msgpack.decode(expand(row.notes), type=Notes).failures
                for _, name, kind, message, trace in failures[:_ERROR_EVENTS]:
                    fields = {"code": "step_failed", "message": f"{kind}: {message}"}
                    emit(
                        "error",
                        episode=episode,
                        tick=row.tick,
                        agent=name,
                        **fields,
                        traceback=trace,
                    )

    def mark_eventful(self, episode: int, tick: int) -> None:
        """Have a tick's span told, since there is one under it."""
        if episode in self._known:
            self._known[episode].eventful.add(tick)


def _requests_differ(key: Key, before: Any, now: Any) -> Difference:
    """Show only the part that differs."""
    what = "request"
    if isinstance(before, dict) and isinstance(now, dict):
        for name in dict.fromkeys([*before, *now]):
            if json.dumps(before.get(name)) != json.dumps(now.get(name)):
                what, before, now = f"request ({name})", before.get(name), now.get(name)
                break
    return Difference(key.tick, key.agent, what, before, now)
