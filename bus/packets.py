"""Runs of encoded items that can be put in roster order and joined without decoding them."""

from itertools import chain
from operator import itemgetter
from typing import Any

from msgspec import msgpack

from hubbub.bus.message import Letter

# The place of the first sender in the roster, how many items, and a MessagePack array or map.
Packet = tuple[int, int, bytes]

_first, _items = itemgetter(0), itemgetter(1)

encode = msgpack.Encoder().encode
decode_letters = msgpack.Decoder(list[Letter]).decode


def pack(first: int, items: list[Any] | dict[str, Any]) -> Packet:
    return first, len(items), encode(items)


def in_order(parts: list[list[Packet]]) -> list[Packet]:
    if len(parts) == 1 and len(parts[0]) < 2:
        return parts[0]
    return sorted(chain.from_iterable(parts), key=_first)


def count(packets: list[Packet]) -> int:
    return sum(map(_items, packets))


def join(packets: list[Packet], *, as_map: bool = False) -> bytes:
    """One array or map of all the items. Its bytes do not depend on how they were split."""
    pieces, total = [b""], 0
    for _, items, data in packets:
        header = 1 if items < 16 else 3 if items < 65536 else 5
        pieces.append(data[header:])
        total += items
    pieces[0] = (b"\xdf" if as_map else b"\xdd") + total.to_bytes(4)
    return b"".join(pieces)
