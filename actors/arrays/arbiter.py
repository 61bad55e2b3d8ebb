"""The arbiter's side of array crowds."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from hubbub.actors.arrays.columns import Array, repeated, widened
from hubbub.actors.arrays.directory import Directory, Extent
from hubbub.actors.arrays.entries import Entries
from hubbub.actors.arrays.host import build_block, profile_of
from hubbub.actors.arrays.mailboxes import MixedMailboxes, RowLetter
from hubbub.actors.arrays.outbox import NEWCOMERS, Mail, Outbox, kind_code
from hubbub.actors.arrays.parts import Part, merged, part_of
from hubbub.actors.arrays.population import Population
from hubbub.actors.arrays.random_numbers import RowRandom
from hubbub.actors.arrays.values import Values, values_of
from hubbub.actors.crowd import MAX_AGENTS
from hubbub.actors.hosting.state import HostState
from hubbub.actors.hosting.tick_base import TickBase
from hubbub.actors.protocol import ArbiterResult
from hubbub.bus.batches import ROWS_FIRST, Batch, Use, decode_batch
from hubbub.bus.message import ARBITER
from hubbub.bus.packets import Packet, encode
from hubbub.errors import BadInput

_NOTHING = [encode(None)]


class CrowdTick:
    """One array crowd in one tick, as `tick.crowd(prefix)` gives it.

    Rows are given by their indices, or by a boolean array with an entry for every index so far.
    Without them, a call is about all the rows that are in the world.
    """

    def __init__(self, rows: "RowArbiter", extent: Extent, tick: TickBase) -> None:
        self._rows, self._extent, self._tick, self._state = rows, extent, tick, tick._state
        self._decisions: tuple[int, Entries] | None = None

    def __repr__(self) -> str:
        return f"<CrowdTick of {self._extent.prefix} at tick {self._tick.number}>"

    @property
    def size(self) -> int:
        """How many indices there have been. A removed row's is not given out again."""
        return self._extent.size

    @property
    def index(self) -> Array:
        """The rows that are in the world, with those that this hook has spawned or will remove."""
        return np.flatnonzero(self._rows.present(self._extent))

    @property
    def decisions(self) -> Entries:
        """In `resolve`: an entry for each row that decided and was not rejected, by index."""
        rejections = self._state.notes.rejections
        if self._decisions is None or self._decisions[0] != len(rejections):
            parts = self._rows.decided.get(self._extent.prefix, [])
            if rejections:
                rows = [self._rows.row_named(name) for name, _ in rejections]
                out = [row[1] for row in rows if row is not None and row[0] is self._extent]
                parts = [part.where(~np.isin(part.index, out)) for part in parts]
            self._decisions = len(rejections), self._rows.entries(self._extent, parts)
        return self._decisions[1]

    @cached_property
    def rng(self) -> RowRandom:
        """It gives a number for each of the `size` indices that there were at its first use."""
        key = self._state.segment.seed, ARBITER, self._extent.prefix, self._tick.number
        return RowRandom(key, np.arange(self.size))

    def names(self, rows: Any = None) -> list[str]:
        return self._extent.names(self._picked(rows)[0])

    def show(self, view: object, to: Any = None) -> None:
        """Give each row its own entry of the view's columns, as `turn.views`."""
        self._tick._only_in_open("crowd(...).show")
        self._rows.show(self._extent, *self._lined_up(view, to))

    def wake(self, rows: Any = None) -> None:
        """As `tick.wake`: calls of both add up, and whoever is not named sleeps."""
        self._tick.wake(())
        self._rows.wake(self._extent, self._picked(rows)[0])

    def send(self, to: Any, payload: object, kind: str = "task") -> None:
        """Queue a message for each row, with its own entry of the payload's columns."""
        tick, code = self._tick, kind_code(kind)
        index, values = self._lined_up(payload, to)
        if len(index):
            numbers = np.arange(tick._sent, tick._sent + len(index))
            mail = Mail(repeated(0, len(index)), index, numbers, values, [])
            use = Use.CLOSING_MAIL if tick._resolving else Use.OPENING_MAIL
            self._rows.outbox.post(use, 0, ARBITER, self._extent, mail, code)
            tick._sent += len(index)

    def reject(self, rows: Any, reason: str) -> None:
        for name in self.names(rows):
            self._tick.reject(name, reason)

    def remove(self, rows: Any) -> None:
        """Remove rows when this hook ends. Mail to them is dropped and counted."""
        places = self._extent.places(self._picked(rows)[0])
        self._tick._arbiter_host.done.removals += places.tolist()

    def spawn(self, count: int, factory: Callable[..., Population]) -> Array:
        """Add rows when this hook ends, and return their indices, which follow the last.

        `factory` is like an `ArrayCrowd`'s. It is called with the new indices, or with several
        runs of them.
        """
        self._tick._open()
        extent, state, start = self._extent, self._state, self.size
        if (
            isinstance(count, bool)
            or not isinstance(count, Integral)
            or not (0 <= int(count) <= MAX_AGENTS - start)
        ):
            message = f"The crowd {extent.prefix!r} cannot gain {count!r:.60} rows."
            raise BadInput(message, f"Give a whole number from 0 to {MAX_AGENTS - start:,}.")
        born, rows = np.arange(start, start + count), extent.block_rows
        for index in np.split(born, range(-start % rows, count, rows)):
            if not len(index):
                continue
            block = build_block(extent.prefix, index.copy(), factory, state)
            pickled = state.for_host(block)
            added = [(state.roster.add(name), name, None) for name in extent.names(index)]
            self._tick._arbiter_host.done.spawns += added
            state.notes.profiles.append(profile_of(block, added[0][0]))
            host = self._rows.directory.host_of(extent, int(index[0]))
            self._rows.outbox.buckets[host].append((0, NEWCOMERS, pickled))
        self._rows.directory.extent(extent.prefix)
        self._decisions = None
        return born

    def _picked(self, rows: Any) -> tuple[Array, bool]:
        """The indices, and whether they were picked from all that there are."""
        self._tick._open()
        if rows is None:
            return self.index, True
        given = np.atleast_1d(rows)
        if given.ndim == 1 and given.dtype != bool:
            return self._extent.checked(given), False
        if given.shape != (self.size,):
            raise BadInput(
                f"Rows of {self._extent.prefix!r} are picked by an array of shape {given.shape}.",
                f"Give their indices, or True or False for each of the {self.size:,} indices.",
            )
        return np.flatnonzero(given), True

    def _lined_up(self, value: object, rows: Any) -> tuple[Array, Values]:
        index, from_all = self._picked(rows)
        if from_all and len(index) < self.size:
            return index, values_of(value, self.size, self._state.codec, index)
        return index, values_of(value, len(index), self._state.codec)


class RowArbiter:
    """The part of the arbiter's host that deals with rows."""

    def __init__(self, state: HostState) -> None:
        self._state = state
        self.directory = Directory(state.roster, state.setup)
        state.mail = MixedMailboxes(state, self.directory, self)
        self.begin(-1)
        self._present: dict[Extent, Array] = {}

    def begin(self, tick: int) -> None:
        self.outbox = Outbox(self._state, self.directory, tick)
        self.decided: dict[str, list[Part]] = {}
        self._crowds: dict[str, CrowdTick] = {}

    def crowd(self, prefix: str, tick: TickBase) -> CrowdTick:
        extent = self.directory.extent(prefix)
        if not extent.block_rows:
            fix = "Its agents are in tick.decisions, and are shown and woken by name."
            raise BadInput(f"The crowd {prefix!r} is not an ArrayCrowd.", fix)
        return self._crowds.setdefault(prefix, CrowdTick(self, extent, tick))

    def receive(
        self, newcomers: list[object], letters: list[RowLetter], batches: list[Batch]
    ) -> None:
        if batches:
            self.decided = self._by_crowd(batches)
            for crowd in self._crowds.values():
                crowd._decisions = None

    def present(self, extent: Extent) -> Array:
        """For each index, whether its row is in the world."""
        if extent not in self._present:
            self._present[extent] = np.ones(extent.size, bool)
            self._mark_gone(list(self._state.roster.gone))
        if (born := extent.size - len(self._present[extent])) > 0:
            self._present[extent] = np.concatenate([self._present[extent], np.ones(born, bool)])
        return self._present[extent]

    def row_named(self, name: str) -> tuple[Extent, int] | None:
        return self.directory.row_at(self._state.roster.find(name))

    def show(self, extent: Extent, index: Array, values: Values) -> None:
        if not (index[1:] > index[:-1]).all():
            index, last = np.unique(index[::-1], return_index=True)
            values = values.take(values.count - 1 - last)
        if len(index):
            self.outbox.tell(Use.VIEW, extent, index, values)

    def wake(self, extent: Extent, index: Array) -> None:
        index = index if (index[1:] > index[:-1]).all() else np.unique(index)
        if len(index):
            self.outbox.tell(Use.WAKE, extent, index, Values(len(index), _NOTHING, []))

    def entries(self, extent: Extent, parts: list[Part]) -> Entries:
        return Entries(parts, extent.prefix, extent.size, widened, self._state)

    def outcomes(self, packets: list[Packet], *, by_name: bool) -> dict[str, Any]:
        """Each crowd's under its prefix, or else each row's under its name."""
        found = self._by_crowd([decode_batch(it[2]) for it in packets if it[0] >= ROWS_FIRST])
        crowds = {
            prefix: self.entries(self.directory.extent(prefix), found.get(prefix, []))
            for prefix in self._state.setup.arrays
        }
        return dict(it for own in crowds.values() for it in own.items()) if by_name else crowds

    def _take_named(self, done: ArbiterResult) -> None:
        """Rows that were shown or woken by name get the same batches as any others."""
        shown: dict[tuple[Extent, bytes], list[int]] = {}
        for place in sorted(done.views):
            if (row := self.directory.row_at(place)) is not None:
                shown.setdefault((row[0], done.views.pop(place)), []).append(row[1])
        for (crowd, body), rows in shown.items():
            self.outbox.tell(Use.VIEW, crowd, np.array(rows), Values(len(rows), [body], []))
        if done.woken:
            woken, done.woken = np.array(done.woken), []
            for extent, _, index in self.directory.split(woken):
                if extent is None:
                    done.woken = index.tolist()
                else:
                    self.wake(extent, index)

    def end_hook(self, done: ArbiterResult) -> None:
        self._take_named(done)
        outbox, report = self.outbox, done.report
        self._mark_gone(done.removals)
        if any(outbox.buckets):
            letters = report.buckets or [[] for _ in outbox.buckets]
            report.buckets = [a + b for a, b in zip(outbox.buckets[:-1], letters, strict=False)]
        report.batches = outbox.kept
        self.outbox = Outbox(self._state, self.directory, outbox.tick)

    def _mark_gone(self, places: list[int]) -> None:
        for extent, _, index in self.directory.split(np.array(places)) if places else ():
            if extent is not None and extent in self._present:
                self.present(extent)[index] = False

    def _by_crowd(self, batches: list[Batch]) -> dict[str, list[Part]]:
        parts: dict[str, list[Part]] = {}
        for batch in batches:
            parts.setdefault(batch.crowd, []).append(part_of(batch, (0, 0, 0), self._state.codec))
        return {crowd: merged(own) for crowd, own in parts.items()}


def places_of(entries: Entries) -> Array:
    mail = entries._state.mail
    assert isinstance(mail, MixedMailboxes)
    return mail.directory.extent(entries._crowd).places(entries.index)


def show_at(tick: TickBase, rows: RowArbiter | None, places: Array, values: Values) -> None:
    """Show agents of either kind a value each."""
    tick._only_in_open("show")
    state, done = tick._state, tick._arbiter_host.done
    shares = [(None, np.arange(len(places)), places)]
    for extent, chosen, index in shares if rows is None else rows.directory.split(places):
        own = values if len(chosen) == len(places) else values.take(chosen)
        if extent is None or rows is None:
            bodies = own.bodies(state.codec, state.roster)
            done.views.update(zip(index.tolist(), bodies, strict=True))
        else:
            rows.show(extent, index, own)
