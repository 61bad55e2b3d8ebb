"""The class that users subclass for the arbiter."""

from typing import Any

from hubbub.actors.agent import Speaker
from hubbub.actors.tick import Tick


class Arbiter(Speaker):
    """Holds the world. If one of its hooks raises, the run fails."""

    accepts: Any = None
    """The type of a decision. A decision of any other is that agent's failure."""

    def open(self, tick: Tick[Any, Any]) -> Any:
        """Runs before the agents: show them the world, and wake some."""

    def resolve(self, tick: Tick[Any, Any]) -> Any:
        """Runs after the agents: apply their decisions."""

    def outcome(self, agents: dict[str, Any]) -> Any:
        """The run's outcome as JSON data. By default, the agents' outcomes that are not None."""
        return {name: outcome for name, outcome in agents.items() if outcome is not None}

    def tasks_unanswered(self) -> int:
        """How many answers it still waits for. Each is a failure if the tick limit comes first."""
        return 0
