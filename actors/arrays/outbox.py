"""What rows, or the arbiter, send in one part of a tick: encoded, and sorted by host."""

from dataclasses import dataclass

import numpy as np

from hubbub.actors.arrays.columns import Array, packed_whole, take
from hubbub.actors.arrays.directory import Directory, Extent, grouped
from hubbub.actors.arrays.values import Values
from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Batched
from hubbub.bus.batches import Address, Use
from hubbub.bus.message import KIND_CODES, Kind
from hubbub.bus.packets import Packet, encode
from hubbub.errors import BadInput

# In the place of its count of letters, a packet that holds none has one of these.
BATCH, NEWCOMERS = 0, -1


@dataclass
class Mail:
    """Messages to rows of one crowd. `senders` ascend."""

    senders: Array
    to: Array
    numbers: Array
    values: Values
    replies: list[Array]

    def take(self, chosen: Array) -> "Mail":
        return Mail(
            take(self.senders, chosen),
            take(self.to, chosen),
            take(self.numbers, chosen),
            self.values.take(chosen),
            [take(column, chosen) for column in self.replies],
        )


class Outbox:
    """`order` is always the place of a packet among the tick's."""

    def __init__(self, state: HostState, directory: Directory, tick: int) -> None:
        self.state, self.directory, self.tick = state, directory, tick
        self.buckets: list[list[Packet]] = [[] for _ in range(directory.hosts + 1)]
        """For each host, and last for the arbiter."""
        self.kept: list[Batched] = []

    def keep(self, use: Use, order: int, extent: Extent, index: Array, values: Values) -> bytes:
        data = encode(values.batch(use, extent.prefix, index, self.state.codec))
        self.kept.append(Batched(use, order, len(index), data))
        return data

    def decide(self, order: int, extent: Extent, index: Array, values: Values) -> None:
        self.buckets[-1].append(
            (order, BATCH, self.keep(Use.DECISION, order, extent, index, values))
        )

    def tell(self, use: Use, extent: Extent, index: Array, values: Values) -> None:
        """Views and wakes go to the rows that they are about."""
        order, codec = extent.order(0), self.state.codec
        whole = self.keep(use, order, extent, index, values)
        for host, chosen in self._by_host(extent, index):
            data = whole
            if chosen is not None:
                data = encode(values.take(chosen).batch(use, extent.prefix, index[chosen], codec))
            self.buckets[host].append((order, BATCH, data))

    def post(self, use: Use, order: int, crowd: str, to: Extent, mail: Mail, kind: int) -> None:
        def encoded(it: Mail) -> bytes:
            receivers, numbers, *replies = map(packed_whole, (it.to, it.numbers, *it.replies))
            address = Address(to.prefix, receivers, self.tick, numbers, kind, replies)
            return encode(it.values.batch(use, crowd, it.senders, self.state.codec, address))

        whole = encoded(mail)
        self.kept.append(Batched(use, order, len(mail.to), whole))
        for host, chosen in self._by_host(to, mail.to):
            data = whole if chosen is None else encoded(mail.take(chosen))
            self.buckets[host].append((order, BATCH, data))

    def _by_host(self, extent: Extent, index: Array) -> list[tuple[int, Array | None]]:
        """None stands for all of them."""
        if self.directory.hosts == 1:
            return [(0, None)]
        blocks = np.arange(0, extent.size, extent.block_rows)
        hosts = self.directory.host_of(extent, blocks).astype(np.uint16)
        shares = list(grouped(hosts.take(index // extent.block_rows)))
        return [(shares[0][0], None)] if len(shares) == 1 else [*shares]


def kind_code(kind: str) -> int:
    if kind not in KIND_CODES:
        raise BadInput(f"A message's kind cannot be {kind!r}.", f"Use {', '.join(Kind)}.")
    return KIND_CODES[kind]
