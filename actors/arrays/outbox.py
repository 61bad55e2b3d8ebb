"""What rows, or the arbiter, send in one part of a tick: encoded, and sorted by host."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from hubbub.actors.arrays.columns import Array, numbers_in, packed_whole, subset, take
from hubbub.actors.arrays.directory import Directory, Extent, grouped
from hubbub.actors.arrays.values import Values
from hubbub.actors.hosting.state import HostState
from hubbub.actors.protocol import Batched
from hubbub.bus.batches import Address, Batch, Column, Use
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
        return self._keep(order, values.batch(use, extent.prefix, index, self.state.codec))

    def decide(self, order: int, extent: Extent, index: Array, values: Values) -> None:
        data = self.keep(Use.DECISION, order, extent, index, values)
        self.buckets[-1].append((order, BATCH, data))

    def tell(self, use: Use, extent: Extent, index: Array, values: Values) -> None:
        """Views and wakes go to the rows that they are about."""
        batch = values.batch(use, extent.prefix, index, self.state.codec)
        self._deal(extent.order(0), batch, extent, batch.index)

    def post(self, use: Use, order: int, crowd: str, to: Extent, mail: Mail, kind: int) -> None:
        receivers, numbers, *replies = map(packed_whole, (mail.to, mail.numbers, *mail.replies))
        address = Address(to.prefix, receivers, self.tick, numbers, kind, replies)
        batch = mail.values.batch(use, crowd, mail.senders, self.state.codec, address)
        self._deal(order, batch, to, receivers)

    def _keep(self, order: int, batch: Batch) -> bytes:
        self.kept.append(Batched(batch.use, order, batch.index.count, encode(batch)))
        return self.kept[-1].data

    def _deal(self, order: int, batch: Batch, extent: Extent, owners: Column) -> None:
        """Keep a batch, and give each host the entries that belong to its rows."""
        whole = self._keep(order, batch)
        if self.directory.hosts == 1:
            return self.buckets[0].append((order, BATCH, whole))
        hosts = self.directory.host_of(extent, np.arange(0, extent.size, extent.block_rows))
        stretches = extent.stretches(numbers_in(owners))
        for host, chosen in grouped(hosts.astype(np.min_scalar_type(hosts.max())).take(stretches)):
            data = whole if len(chosen) == owners.count else encode(_share(batch, chosen))
            self.buckets[host].append((order, BATCH, data))


def _share(batch: Batch, chosen: Array) -> Batch:
    def own(column: Column) -> Column:
        return subset(column, chosen)

    if (address := batch.address) is not None:
        replies = list(map(own, address.replies))
        address = replace(
            address, to=own(address.to), numbers=own(address.numbers), replies=replies
        )
    columns = list(map(own, batch.columns))
    return replace(batch, index=own(batch.index), columns=columns, address=address)


def kind_code(kind: str) -> int:
    if kind not in KIND_CODES:
        raise BadInput(f"A message's kind cannot be {kind!r}.", f"Use {', '.join(Kind)}.")
    return KIND_CODES[kind]
