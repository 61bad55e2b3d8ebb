"""Holds an episode's record to its own hashes, so that damage is not taken for changed code."""

import json
from hashlib import sha256

import msgspec
import zstandard
from msgspec import msgpack

from hubbub.errors import BadInput
from hubbub.journal.manifest import damaged
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.ticks import Notes, chain, expand, first_digest


def audit(folder: RunFolder, episode: Episode, *, pages: bool = True) -> None:
    """Raises `BadInput` if the episode is not whole. It runs no user's code and changes nothing.

    `pages` also checks the whole journal's, which need be done only once for many episodes.
    """
    if pages:
        folder.check()
    try:
        shared = (episode.plan.parent or {}).get("tick", 0)
        fault = _in_ticks(folder, episode) or _in_calls(folder, episode)
    except BadInput:
        raise
    except (ValueError, TypeError, LookupError, zstandard.ZstdError, msgspec.MsgspecError):
        fault = "a record cannot be read"
    if fault is not None:
        raise damaged(folder.path, fault)
    if episode.ticks < shared:
        raise BadInput(
            f"{folder.path} was cut off before it had its parent's ticks.",
            "Remove it, and fork again.",
            "damaged_run",
        )


def _in_ticks(folder: RunFolder, episode: Episode) -> str | None:
    digest, count = first_digest(folder.cast(episode.number).groups), 0
    decode = msgpack.Decoder(Notes).decode
    # A live run may have gone on since the episode was read.
    for tick, kept, covered, notes in folder.tick_rows.records(episode.number, episode.ticks):
        if tick != count:
            break
        digest, count = chain(digest, covered), count + 1
        decode(notes)
        if digest != kept:
            return f"tick {tick} is not what its digest says"
    if count != episode.ticks:
        return f"tick {count} is missing"
    if episode.status == "finished":
        outcome = json.dumps(episode.outcome, sort_keys=True).encode()
        if chain(digest, outcome).hex() != episode.digest:
            return "the outcome is not what the digest says"
    return None


def _in_calls(folder: RunFolder, episode: Episode) -> str | None:
    for row in folder.call_rows.of(episode.number):
        if sha256(expand(row["request"])).digest() != row["hash"]:
            return f"a request of {row['agent']} at tick {row['tick']} is not what its hash says"
        if row["result"] is not None:
            expand(row["result"])  # Checks the frame's checksum.
    return None
