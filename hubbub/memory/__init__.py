"""An agent's long-term memory: a stream of timed items, recalled by what bears on a question."""

from hubbub.memory.stream import Item, Memory, as_lines

__all__ = ["Item", "Memory", "as_lines"]
