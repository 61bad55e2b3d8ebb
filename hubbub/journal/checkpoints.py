"""Checkpoint files: a short cut for resume and fork, and never needed."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct, msgpack

from hubbub.journal.manifest import write_whole
from hubbub.journal.ticks import Notes

_KEPT = 2


class Checkpoint(Struct):
    """The world after `ticks` ticks. The pickles are opaque here.

    `stamp` names the code and the versions that wrote it.
    """

    stamp: str
    ticks: int
    digest: bytes
    failures: int
    validity: dict[str, int]
    spawned: list[str]
    gone: list[int]
    notes: Notes
    arbiter: bytes
    agents: list[tuple[int, int, bytes]]


def save(folder: Path, checkpoint: Checkpoint) -> None:
    place = folder / "checkpoints"
    place.mkdir(exist_ok=True)
    data = zstandard.ZstdCompressor(1, write_checksum=True).compress(msgpack.encode(checkpoint))
    write_whole(place / f"{checkpoint.ticks:012}.checkpoint", data)
    for old in _files(folder)[_KEPT:]:
        old.unlink()


def load(folder: Path, stamp: str) -> Iterator[Checkpoint]:
    """The newest first, passing over those that are torn or stale."""
    for path in _files(folder):
        with suppress(OSError, zstandard.ZstdError, msgspec.DecodeError, MemoryError):
            checkpoint = msgpack.decode(zstandard.decompress(path.read_bytes()), type=Checkpoint)
            if checkpoint.stamp == stamp:
                yield checkpoint


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoints/*.checkpoint"), reverse=True)
