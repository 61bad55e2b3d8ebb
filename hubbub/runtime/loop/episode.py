"""One of many small worlds, run inline wherever the pool has put it."""

import gc
from functools import partial
from itertools import count
from time import monotonic

from hubbub.actors.hosting.backends import Backends
from hubbub.actors.protocol import Driver, EpisodeStatus
from hubbub.errors import HubbubError
from hubbub.runtime.loading.set_up_files import SetUpFiles
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.loop.inline import InlineHostGroup
from hubbub.runtime.loop.tick_loop import TickLoop
from hubbub.runtime.loop.watchdog import Watchdog

# Ended worlds are full of cycles, and the lazy collector would let the older ones pile up.
_EPISODES_PER_COLLECTION = 1000
_ended = count(1)


async def play_episode(
    spec: EpisodeSpec, driver: Driver, backends: Backends, watchdog: Watchdog
) -> EpisodeStatus:
    files = SetUpFiles(partial(driver.note_overwritten, spec.episode))
    with spec.reads.watching(driver), files.watching():
        status = await _play(spec, files, driver, backends, watchdog)
    if (named := spec.plan.data_files) is not None and (named or spec.reads.files):
        driver.note_data_files(spec.episode, spec.reads.with_named(named))
    await driver.end(status)
    if next(_ended) % _EPISODES_PER_COLLECTION == 0:
        gc.collect()
    return status


async def _play(
    spec: EpisodeSpec, files: SetUpFiles, driver: Driver, backends: Backends, watchdog: Watchdog
) -> EpisodeStatus:
    """A world that cannot be built, or that fails, is a failed episode and stops no other."""
    began, tick_loop = monotonic(), None
    try:
        with files.setting_up():
            group = InlineHostGroup(spec, 1, driver, backends, watchdog, pooled=True)
        async with group:
            tick_loop = TickLoop(group, driver, group.setup, spec.limit, pooled=True)
            await tick_loop.start()
            setup_s = monotonic() - began
            status = await tick_loop.run()
            status.setup_s = setup_s
    except HubbubError as error:
        unbuilt = EpisodeStatus(spec.episode, status="failed", error=error.to_dict())
        status = unbuilt if tick_loop is None else tick_loop.failed(error)
    return status
