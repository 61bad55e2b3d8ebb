"""One private Ray for all jobs: the server starts it, and each job's process joins it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import psutil

from hubbub.runtime.ray.private import PrivateRay


class SharedRay:
    def __init__(self) -> None:
        self._ray: PrivateRay | None = None
        self._starting: asyncio.Future[None] | None = None

    async def lend(self) -> tuple[str, dict[str, str], int] | str:
        """What a `LentRay` is made of, or why Ray did not start. One that has died is replaced."""
        if self._ray is None or self._starting is None or self._ray.is_gone:
            dead, self._ray = self._ray, PrivateRay()
            self._starting = asyncio.ensure_future(asyncio.to_thread(_replace, dead, self._ray))
        ray = self._ray
        try:
            await asyncio.shield(self._starting)
        except RuntimeError as error:
            return str(error)
        return ray.address, ray.switches, ray.pid

    async def aclose(self) -> None:
        if self._ray is not None:
            await asyncio.to_thread(self._ray.stop)


@dataclass
class LentRay:
    """The server's Ray, as a job's process sees it. It lasts as long as the process `pid` does."""

    address: str
    switches: dict[str, str]
    pid: int

    @property
    def is_gone(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        return True

    def wait_until_up(self) -> None:
        """It was up when it was lent."""

    def stop(self) -> None:
        """Other jobs are using it."""


def _replace(dead: PrivateRay | None, new: PrivateRay) -> None:
    if dead is not None:
        dead.stop()
    new.wait_until_up()
