"""Makes `asyncio.as_completed` and `asyncio.wait` go through their tasks in a fixed order.

Both put what they are given in a set, whose order follows addresses in memory. So `as_completed`
would start a step's coroutines in another order each time, and so would a loop over `done` run.
Python promises no order there, and any program is as right with this one.
"""

import asyncio.tasks
from collections.abc import Iterable, Iterator
from typing import Any


class _InOrder(set[Any]):
    """Tasks in the order of their making, after anything else in the order given."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._given = {item: place for place, item in enumerate(items)}
        super().__init__(self._given)

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=self._rank))

    def add(self, item: Any) -> None:
        self._given.setdefault(item, len(self._given))
        super().add(item)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        self.remove(first := min(super().__iter__(), key=self._rank))
        return first

    def _rank(self, item: Any) -> tuple[int, str, int]:
        name = item.get_name() if isinstance(item, asyncio.Task) else ""  # Task-9, Task-10
        return len(name), name, self._given.get(item, 0)


def install() -> None:
    """There is no setting for it, so this gives that one module its own meaning of `set`."""
    vars(asyncio.tasks)["set"] = _InOrder
