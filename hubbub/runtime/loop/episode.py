"""One of many small worlds, run inline wherever the pool has put it."""

from time import monotonic

from hubbub.actors.hosting.backends import Backends
from hubbub.actors.protocol import Desk
from hubbub.errors import HubbubError
from hubbub.runtime.driver.recorder import Tally
from hubbub.runtime.loading.data_files import watching
from hubbub.runtime.loop.episode_spec import Production
from hubbub.runtime.loop.inline import InlineStage
from hubbub.runtime.loop.tick_loop import Conductor
from hubbub.runtime.loop.watchdog import Watch


async def play_episode(
    production: Production, desk: Desk, backends: Backends, watch: Watch
) -> Tally:
    if (named := production.plan.data_files) is None:
        tally = await _play(production, desk, backends, watch)
    else:
        with watching(named) as files:
            tally = await _play(production, desk, backends, watch)
        if files or named:
            desk.tell("data_files", (production.episode, files))
    await desk.call("end", tally)
    return tally


async def _play(production: Production, desk: Desk, backends: Backends, watch: Watch) -> Tally:
    """A world that cannot be built, or that fails, is a failed episode and stops no other."""
    began, conductor = monotonic(), None
    try:
        async with InlineStage(production, 1, desk, backends, watch) as stage:
            conductor = Conductor(stage, desk, stage.setup, production.limit, pooled=True)
            await conductor.start()
            setup_s = monotonic() - began
            tally = await conductor.run()
            tally.setup_s = setup_s
    except HubbubError as error:
        unbuilt = Tally(production.episode, status="failed", error=error.to_dict())
        tally = unbuilt if conductor is None else conductor.failed(error)
    return tally
