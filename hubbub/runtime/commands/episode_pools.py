"""Where a batch's episodes are played: inline, on Ray, or inline until Ray is up."""

import asyncio
from typing import Protocol

from hubbub.runtime.commands.lifecycle import start_ray
from hubbub.runtime.loop.episode import play_episode
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.session.session import Session


class EpisodePool(Protocol):
    async def play(self, spec: EpisodeSpec) -> None:
        """Returns when the episode has ended and is recorded."""
        ...

    async def close(self, *, calmly: bool) -> None: ...


async def open_pool(session: Session, episodes: int, *, head_start: bool) -> EpisodePool:
    """There is no head start if the user has said where episodes are to run."""
    settings = session.settings
    if settings.engine == "inline":
        return _InlineEpisodePool(session)
    if head_start and settings.address is None and settings.hosts is None:
        return _HeadStart(session, episodes)
    return await _on_ray(session, episodes)


async def _on_ray(session: Session, episodes: int) -> EpisodePool:
    await start_ray(session)

    from hubbub.runtime.ray.episode_pool import RayEpisodePool

    pool = RayEpisodePool(session)
    try:
        await pool.open(episodes)
    except BaseException:
        await pool.close(calmly=False)
        raise
    return pool


class _InlineEpisodePool:
    def __init__(self, session: Session) -> None:
        self._session = session
        session.backends.warm(session.remote_models)

    async def play(self, spec: EpisodeSpec) -> None:
        session = self._session
        await play_episode(spec, session.driver, session.backends, session.watchdog)

    async def close(self, *, calmly: bool) -> None:
        pass


class _HeadStart:
    """Ray takes seconds to start, in which this process can already keep the models busy."""

    def __init__(self, session: Session, episodes: int) -> None:
        self._inline = _InlineEpisodePool(session)
        self._ray = asyncio.ensure_future(_on_ray(session, episodes))

    async def play(self, spec: EpisodeSpec) -> None:
        await (self._ray.result() if self._ray.done() else self._inline).play(spec)

    async def close(self, *, calmly: bool) -> None:
        if not calmly:
            self._ray.cancel()
        # If Ray failed and no episode needed it, nothing is lost.
        [pool] = await asyncio.gather(self._ray, return_exceptions=True)
        if not isinstance(pool, BaseException):
            await pool.close(calmly=calmly)
