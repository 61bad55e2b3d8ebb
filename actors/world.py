"""A world, and the function that builds one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from hubbub.actors.agent import Agent
from hubbub.actors.arbiter import Arbiter
from hubbub.actors.crowd import ArrayCrowd, Crowd, check_instance, plain_int
from hubbub.bus.roster import Group
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput

F = TypeVar("F", bound=Callable[..., "World"])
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
