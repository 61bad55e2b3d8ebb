"""A world, and the function that builds one."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

from hubbub.actors.agent import Agent, Arbiter
from hubbub.actors.arrays.population import Population
from hubbub.bus.roster import Group, check_name
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput

MAX_AGENTS = 100_000_000
MAX_BLOCK_ROWS = 1_048_576

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., "World"])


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


Part = Mapping[str, Agent] | Crowd


class World:
    """An arbiter and its agents, whose order is the roster.

    `ticks` limits the run. `private` maps a topic to the only names that may hear or use it.
    """

    def __init__(
        self,
        arbiter: Arbiter,
        agents: Part | Sequence[Part],
        ticks: int | None = None,
        private: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        check_instance(arbiter, Arbiter, "A world's arbiter")
        if (ticks := plain_int(ticks)) is not None and (not isinstance(ticks, int) or ticks < 0):
            raise BadInput(f"A world cannot last {ticks!r} ticks.", "Give 0 or more, or None.")
        self.arbiter, self.agents, self.ticks = arbiter, agents, ticks
        self.private = {
            check_topic(topic, pattern=True): sorted(
                map(_plain, [names] if isinstance(names, str) else names)
            )
            for topic, names in (private or {}).items()
        }
        for part in parts_of(self):
            if isinstance(part, Mapping):
                for name, agent in part.items():
                    check_instance(agent, Agent, f"The agent {name!r}")
            elif not isinstance(part, Crowd):
                raise BadInput(
                    f"A world's agents cannot be given as {type(part).__name__} values.",
                    "Pass a mapping of names to agents, a Crowd, or a list of those.",
                )
        for prefix in arrays_of(self):
            if any(isinstance(part, Mapping) and prefix in part for part in parts_of(self)):
                raise BadInput(f"An agent and an array crowd are named {prefix!r}.", "Rename one.")


def scenario(function: F) -> F:
    """Mark a function that returns a `World`. Its typed signature is its parameter schema.

    If it declares `rng`, it gets a generator that depends on the seed alone.
    """
    function.__dict__["_hubbub_scenario"] = True
    return function


def is_scenario(value: object) -> bool:
    return callable(value) and "_hubbub_scenario" in getattr(value, "__dict__", ())


def parts_of(world: World) -> list[Part]:
    agents = world.agents
    return list(agents) if isinstance(agents, list | tuple) else [agents]  # type: ignore[list-item]


def groups_of(world: World) -> list[Group]:
    return [
        (part.prefix, part.count) if isinstance(part, Crowd) else list(map(_plain, part))
        for part in parts_of(world)
    ]


def arrays_of(world: World) -> dict[str, int]:
    return {it.prefix: it.block_rows for it in parts_of(world) if isinstance(it, ArrayCrowd)}


def _plain(name: str) -> str:
    """A name may be a string enum's member, or NumPy's string."""
    return str.__str__(name) if isinstance(name, str) else name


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
