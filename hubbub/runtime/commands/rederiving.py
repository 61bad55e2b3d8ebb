"""Plays an episode again from its recorded calls, with code that may measure other things."""

from dataclasses import replace
from enum import Enum

from msgspec import msgpack, structs

from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.ticks import Covered, TickRow
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.session.session import Session
from hubbub.runtime.settings import Config

_ALONE = {"engine": "inline", "alerts": {}} | dict.fromkeys(
    ("hosts", "address", "reuse", "deadline_s", "metrics_port", "otlp_endpoint")
)


class Likeness(Enum):
    """How today's code plays a kept episode."""

    SAME = "It comes out the same."
    SAME_COURSE = "Only its outcome, its metrics or its agents' rows differ."
    SAME_CALLS = "It makes the same calls, and something else happens."


def alone(config: Config) -> Config:
    """For playing from the record, in this process and with nobody listening."""
    settings = config.settings.model_copy(update=_ALONE)
    return replace(config, settings=settings, listeners=[lambda event: None])


def is_same_course(folder: RunFolder, episode: int, row: TickRow) -> bool:
    """Whether a tick is as it was kept, apart from what was measured in it."""
    kept = folder.covered(episode, row.tick)
    return kept == row.covered or _course(kept) == _course(row.covered)


async def likeness(
    folder: RunFolder, episode: Episode, spec: EpisodeSpec, config: Config
) -> Likeness | HubbubError:
    """Costs nothing and changes nothing. The error says why the record cannot answer the code."""
    same_course = same_ticks = True

    def compare(number: int, row: TickRow) -> None:
        nonlocal same_course, same_ticks
        same_ticks = same_ticks and folder.tick_rows.digest(number, row.tick) == row.digest
        same_course = same_course and is_same_course(folder, number, row)

    async with Session(folder, config) as session:
        session.driver.recorder.compare = compare
        status = await session.supervise(WorldRunner(session, spec, episode.ticks).play())
    if isinstance(status, Pause | BadInput):
        raise status
    if isinstance(status, HubbubError):
        return status
    if status.error is not None and (status.ticks < episode.ticks or episode.status == "finished"):
        return HubbubError(status.error["message"], status.error["fix"], status.error["code"])
    if status.ticks < episode.ticks or (episode.status == "finished" != status.status):
        return HubbubError(f"The world no longer ends after {episode.ticks:,} ticks.")
    if not same_course:
        return Likeness.SAME_CALLS
    is_same = same_ticks and (episode.status != "finished" or status.digest == episode.digest)
    return Likeness.SAME if is_same else Likeness.SAME_COURSE


def _course(covered: bytes) -> bytes:
    tick = msgpack.decode(covered, type=Covered)
    return structs.replace(tick, metrics={}, more=structs.replace(tick.more, records=b"")).encoded()
