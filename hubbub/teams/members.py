"""A member of a team, and the terms on which it is given work."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, TypeAlias

from hubbub import Agent, BadInput
from hubbub.teams.checks import adapter_of, count
from hubbub.teams.workers import Answerer, Function, Worker, name_of

TIMEOUT_TICKS = 50

MemberLike: TypeAlias = "Agent | Callable[..., Any] | Member"
Members: TypeAlias = "Mapping[str, MemberLike] | Sequence[MemberLike]"


@dataclass(frozen=True)
class Post:
    """What a team keeps of a member once both are in a world."""

    address: str
    description: str
    accepts: Any
    returns: Any
    timeout_ticks: int | None
    retries: int
    revises: bool
    sees_original: bool
    converts: bool
    """Whether the member turns a task into `accepts` itself, and so is sent it as it came."""


class Member:
    """An agent, function or team, with the terms of its work. Any pattern takes one.

    A task that does not fit `accepts` is not sent. An error, a result that does not fit `returns`,
    or no reply within `timeout_ticks` is tried again `retries` times, and then goes to `fallback`.
    So does all the work of a member that is not `enabled`. Agents of your own classes have 50
    ticks by default; workers, functions and teams always answer, and have no limit. With
    `original`, the metadata of its tasks has the task that the whole team was given.
    """

    def __init__(
        self,
        agent: Agent | Callable[..., Any],
        *,
        description: str | None = None,
        accepts: Any = None,
        returns: Any = None,
        timeout_ticks: int | None = None,
        retries: int = 0,
        fallback: "MemberLike | None" = None,
        enabled: bool = True,
        original: bool = False,
    ) -> None:
        if isinstance(agent, type) and issubclass(agent, Agent):
            raise BadInput("A member is a class.", f"Pass an instance: {agent.__name__}().")
        if not isinstance(agent, Agent) and not callable(agent):
            raise BadInput(
                f"{agent!r:.60} cannot be a member of a team.",
                "Pass an agent, a function, a team, or Worker(prompt).",
            )
        self._name = name_of(agent)
        if original and isinstance(agent, Worker):
            agent = copy(agent)
            agent._sees_original = True
        if not isinstance(agent, Agent):
            delegation = getattr(agent, "delegation", None)
            agent = Function(agent) if delegation is None else delegation.agent
        assert isinstance(agent, Agent)
        if timeout_ticks is not None:
            count(timeout_ticks, "timeout_ticks", 1)
        if isinstance(agent, Answerer):
            accepts = agent.accepts if accepts is None else accepts
            returns = agent._returns if returns is None else returns
            revises, original = agent._revises, original or agent._sees_original
        else:
            timeout_ticks = timeout_ticks or TIMEOUT_TICKS
            revises = type(agent).on_revise is not Agent.on_revise
            revises |= type(agent).step is not Agent.step
        for schema in (accepts, returns):
            adapter_of(schema)
        description = agent.description if description is None else description
        self._agent = agent
        self._post = Post(
            address="",
            description=description,
            accepts=accepts,
            returns=returns,
            timeout_ticks=timeout_ticks,
            retries=count(retries, "retries", 0),
            revises=revises,
            sees_original=original,
            converts=isinstance(agent, Answerer) and accepts is agent.accepts,
        )
        self._chain: list[Member] = [self] if enabled else []
        """Those who may get its work, in order. It is empty if all are switched off."""
        if fallback is not None:
            self._chain += member_of(fallback)._chain


def member_of(thing: MemberLike) -> Member:
    return thing if isinstance(thing, Member) else Member(thing)


def members_of(members: Members) -> dict[str, Member]:
    """By name. Those in a list are named after their functions and classes."""
    if isinstance(members, str) or not isinstance(members, Mapping | Sequence) or not members:
        raise BadInput(
            f"A team's members cannot be {members!r:.60}.",
            "Pass a mapping of names to members, or a list of members, with at least one.",
        )
    if isinstance(members, Mapping):
        for name in members:
            if not isinstance(name, str) or not name or "/" in name or not name.isprintable():
                raise BadInput(f"A member cannot be named {name!r}.", "Use text without a slash.")
        return {name: member_of(member) for name, member in members.items()}
    named: dict[str, Member] = {}
    for member in map(member_of, members):
        name, number = member._name, 1
        while name in named:
            number += 1
            name = f"{member._name}-{number}"
        named[name] = member
    return named
