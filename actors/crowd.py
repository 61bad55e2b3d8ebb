"""Many agents that are built by one factory."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

from hubbub.actors.agent import Agent
from hubbub.actors.arrays.population import Population
from hubbub.bus.roster import check_name
from hubbub.errors import BadInput

MAX_AGENTS = 100_000_000
MAX_BLOCK_ROWS = 1_048_576

T = TypeVar("T")


def plain_int(value: T) -> T:
    """NumPy's whole numbers as Python's. Anything else is left for the caller to judge."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, int) else value  # type: ignore[return-value]


@dataclass(frozen=True)
class Crowd:
    """Agents `prefix-0` and on, each built by `factory(index)` on its own host.

    A factory that declares `rng` gets a generator that depends on the seed and the agent's name.
    """

    prefix: str
    count: int
    factory: Callable[..., Agent]

    def __post_init__(self) -> None:
        check_name(f"{self.prefix}-0" if isinstance(self.prefix, str) else self.prefix)
        object.__setattr__(self, "count", plain_int(self.count))
        if not isinstance(self.count, int) or not 0 <= self.count <= MAX_AGENTS:
            raise BadInput(
                f"The crowd {self.prefix!r} cannot have {self.count!r} agents.",
                f"Give a whole number from 0 to {MAX_AGENTS:,}.",
            )
        if not callable(self.factory):
            raise BadInput(
                f"The factory of the crowd {self.prefix!r} cannot be called.",
                "Pass a class or a function that takes an index, not an agent.",
            )
        if inspect.iscoroutinefunction(self.factory):
            raise BadInput(
                f"The factory of the crowd {self.prefix!r} is async, and set-up cannot wait.",
                "Write it with plain def. Ask models and call tools in the agent's first step.",
            )


@dataclass(frozen=True)
class ArrayCrowd(Crowd):
    """Agents `prefix-0` and on that are rows of NumPy columns, stepped a block at a time.

    `factory(index)` builds the `Population` of a block, given its rows' indices as an array. If it
    declares `rng`, it gets a generator that depends on the seed and the row. `block_rows` is part
    of the scenario, like its code: changing it changes the digest.
    """

    factory: Callable[..., Population]  # type: ignore[assignment]
    block_rows: int = 16_384

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "block_rows", plain_int(self.block_rows))
        if type(self.block_rows) is not int or not 0 < self.block_rows <= MAX_BLOCK_ROWS:
            raise BadInput(
                f"A block of the crowd {self.prefix!r} cannot have {self.block_rows!r} rows.",
                f"Give a whole number from 1 to {MAX_BLOCK_ROWS:,}.",
            )


def check_instance(value: object, cls: type, what: str) -> None:
    if isinstance(value, cls):
        return
    if isinstance(value, Population):
        fix = "Add rows with hubbub.ArrayCrowd, or with tick.crowd(...).spawn."
        raise BadInput(f"{what} is a Population.", fix)
    if isinstance(value, type) and issubclass(value, cls):
        raise BadInput(f"{what} is a class.", f"Pass an instance: {value.__name__}().")
    raise BadInput(
        f"{what} is of type {type(value).__name__}.", f"Subclass hubbub.{cls.__name__} for it."
    )
