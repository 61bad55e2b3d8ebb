"""What a tick and its array crowds share."""

from collections.abc import Iterable
from typing import Protocol

from hubbub.actors.agent import Agent
from hubbub.actors.protocol import ArbiterResult
from hubbub.actors.turn_base import TurnBase
from hubbub.errors import BadInput


class TickHost(Protocol):
    """What a tick needs of the arbiter's host."""

    done: ArbiterResult
    """What the running hook has done so far."""

    def names(self) -> list[str]: ...

    def spawn(self, name: str, agent: Agent) -> None: ...


class TickBase(TurnBase, eq=False):
    _arbiter_host: TickHost = None  # type: ignore[assignment]
    _resolving: bool = False

    @property
    def number(self) -> int:
        return self._tick

    def wake(self, names: str | Iterable[str]) -> None:
        raise NotImplementedError

    def reject(self, name: str, reason: str) -> None:
        raise NotImplementedError

    def _only_in_open(self, what: str) -> None:
        self._open()
        if self._resolving:
            raise BadInput(
                f"tick.{what} was called in resolve, when the agents have already acted.",
                "Call it in open.",
            )
