"""Checkpoint files: a short cut for resume and fork, and never needed."""

from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct, msgpack

from hubbub.journal.manifest import write_whole
from hubbub.journal.ticks import Notes
from hubbub.masking import holds_secret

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
    """State that holds a secret is not saved. Masked, it would not come back the same."""
    if holds_secret(plain := msgpack.encode(checkpoint)):
        return
    place = folder / "checkpoints"
    place.mkdir(exist_ok=True)
    data = zstandard.ZstdCompressor(1, write_checksum=True).compress(plain)
    newest = place / f"{checkpoint.ticks:012}.checkpoint"
    write_whole(newest, data)
    # One that is further on was passed over, or the run would have gone on from it.
    kept = [path for path in _files(folder) if path <= newest][:_KEPT]
    for path in {*_files(folder), *place.glob(".*.part")}.difference(kept):
        path.unlink()


def copy(source: Path, folder: Path, ticks: int) -> None:
    """Give a fork the newest of its parent's checkpoints that lies within the shared ticks."""
    within = [path for path in _files(source) if path.stem <= f"{ticks:012}"]
    with suppress(OSError):
        for path in within[:1]:
            (folder / "checkpoints").mkdir(exist_ok=True)
            write_whole(folder / "checkpoints" / path.name, path.read_bytes())


def load(folder: Path, stamps: Container[str]) -> Iterator[Checkpoint]:
    """The newest first, passing over those that are torn or stale."""
    for path in _files(folder):
        with suppress(OSError, zstandard.ZstdError, msgspec.DecodeError, MemoryError):
            checkpoint = msgpack.decode(zstandard.decompress(path.read_bytes()), type=Checkpoint)
            if checkpoint.stamp in stamps:
                yield checkpoint


def exist(folder: Path) -> bool:
    return bool(_files(folder))


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoints/*.checkpoint"), reverse=True)
