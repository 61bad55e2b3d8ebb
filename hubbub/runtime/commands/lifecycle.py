"""How every command that writes to a folder starts and ends, for one world or for many."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from hubbub.errors import BadInput, HubbubError, Pause
from hubbub.journal.writer import Journal
from hubbub.runtime.loop.tasks import together
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import Session, status_of
from hubbub.runtime.settings import Config


@dataclass(frozen=True)
class Ending:
    """How a command's work stands when it ends."""

    status: str
    error: dict[str, str] | None
    replayed: int
    reuse: Figures | None
    pace: Figures


class Work(Protocol):
    def play(self, session: Session) -> Awaitable[HubbubError | None]:
        """Gives the error of a world that failed by itself. Its episode has that on record."""
        ...

    def settle(self, stopped: HubbubError | None, pace: Figures) -> None:
        """Write what is left to say in the folder. `stopped` is what cut the work short."""
        ...


async def conduct(journal: Journal, config: Config, work: Work) -> Ending:
    """A pause or a failure is in the ending. `BadInput` is raised, once the folder is in order."""
    async with Session(journal, config) as session:
        playing, failed = work.play(session), None

        async def play() -> None:
            nonlocal failed
            failed = await playing

        stopped = await session.supervise(play())
        pace = Figures(session.causes.figures())
        with suppress(Pause):  # The disk may be full.
            work.settle(stopped, pace)
            journal.commit()
        error = stopped or failed
        status, said = ("finished", None) if error is None else (status_of(error), error.to_dict())
        session.finish(status, said)
        if isinstance(stopped, BadInput):
            raise stopped
        reuse = Figures(session.driver.reuse) or None
        return Ending(status, said, session.driver.replayed, reuse, pace)


async def start_ray(session: Session) -> None:
    """Start a private Ray or join the user's, and meanwhile load the prices."""
    from hubbub.runtime.ray import cluster

    address = session.settings.address
    session.log(f"Joining the cluster at {address}." if address else "Starting Ray.")
    await together([cluster.connect(address), session.load_prices()])
