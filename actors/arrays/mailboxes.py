"""The mailboxes of a world that has array crowds."""

from collections import deque
from typing import Protocol

from hubbub.actors.arrays.directory import Directory, Extent
from hubbub.actors.arrays.outbox import BATCH, NEWCOMERS
from hubbub.actors.hosting.state import HostState
from hubbub.bus.batches import Batch, decode_batch
from hubbub.bus.mailboxes import Mailboxes
from hubbub.bus.message import TO_ARBITER, TO_TOPIC, Letter
from hubbub.bus.packets import Packet, decode_letters, pack

# A letter with the crowd and index of the row that it is for. A published one has neither.
RowLetter = tuple[Letter, tuple[Extent, int] | None]


class RowReceiver(Protocol):
    def receive(
        self, newcomers: list[object], letters: list[RowLetter], batches: list[Batch]
    ) -> None:
        """Take the part of one delivery that is for rows, or from them as columns."""


class MixedMailboxes(Mailboxes):
    """Ordinary agents' mail stays here, and the rest is passed on to `rows`."""

    def __init__(self, state: HostState, directory: Directory, rows: RowReceiver) -> None:
        super().__init__(state.roster, state.privacy, state.setup.max_mailbox)
        self.directory, self._placement, self._rows = directory, state.placement, rows
        self._at_home: dict[int, deque[bytes]] = {}

    def hold(self, own: list[Packet]) -> None:
        """A host's batches for its own rows stay here, and empty packets keep their places."""
        for at, (first, count, data) in enumerate(own):
            if count == BATCH:
                self._at_home.setdefault(first, deque()).append(data)
                own[at] = first, BATCH, b""

    def sort(
        self, whole: Packet, letters: list[Letter], home: int, into: list[list[Packet]]
    ) -> None:
        buckets: list[list[Letter]] = [[] for _ in into]
        for letter in letters:
            if letter.to == TO_TOPIC:
                for bucket in buckets:
                    bucket.append(letter)
            elif letter.to == TO_ARBITER:
                buckets[-1].append(letter)
            elif (row := self.directory.row_at(letter.to)) is not None:
                buckets[self.directory.host_of(*row)].append(letter)
            else:
                buckets[self._placement.host_of(letter.to)].append(letter)
        for packets, bucket in zip(into, buckets, strict=True):
            if bucket:
                packets.append(whole if len(bucket) == len(letters) else pack(whole[0], bucket))

    def deliver(self, packets: list[Packet]) -> None:
        newcomers: list[object] = []
        for_rows: list[RowLetter] = []
        batches = []
        for first, count, data in packets:
            if count == BATCH:
                batches.append(decode_batch(data or self._take_held(first)))
            elif count == NEWCOMERS:
                newcomers.append(data)
            else:
                ordinary = []
                for letter in decode_letters(data):
                    row = self.directory.row_at(letter.to)
                    if row is None:
                        ordinary.append(letter)
                    if row is not None or letter.to == TO_TOPIC:
                        for_rows.append((letter, row))
                self.file(ordinary)
        if newcomers or for_rows or batches:
            self._rows.receive(newcomers, for_rows, batches)

    def _take_held(self, first: int) -> bytes:
        held = self._at_home[first]
        if len(held) == 1:
            del self._at_home[first]
        return held.popleft()
