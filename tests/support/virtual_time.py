"""An event loop whose clock jumps to the next timer, so that simulated minutes take no time."""

import asyncio
import selectors


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def simulate(work):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(work)
