"""The class that users subclass for an array crowd."""

from typing import TYPE_CHECKING, Any

from hubbub.actors.agent import Speaker

if TYPE_CHECKING:
    from hubbub.actors.arrays.turn import ArrayTurn


class Population(Speaker):
    """A block of agents whose state is NumPy columns. Each row is one agent.

    Every attribute that is an array is a column, with one entry for each row. Hubbub takes rows out
    of the columns and adds others as agents sleep, leave and join. Keep any other array in a class
    attribute, a tuple or a dict. Both hooks may be `def` or `async def`.

    Every row hears `topics` from the start. `system` and `model` are for `turn.ask_groups`.
    """

    def step(self, turn: "ArrayTurn") -> Any:
        """Act for every awake row, and return their decisions as columns, or None.

        If it raises, the run fails: no single row is to blame, and the columns are half changed.
        """

    def outcome(self) -> Any:
        """The rows' final state as columns, for the arbiter's `outcome`."""
