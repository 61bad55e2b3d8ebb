"""A meeting, as its members and the arbiter read it."""

from collections.abc import Iterable
from typing import Any

from hubbub.bus.message import Message

MAX_TURNS = 10_000


class Meeting(list[Message]):
    """The lines of one meeting, in the order in which they were spoken.

    `ended` is `turns` if all its turns were used, `silence` if a speaker returned None, `failure`
    if one failed, and None while it goes on.
    """

    def __init__(
        self, lines: Iterable[Message] = (), members: Iterable[str] = (), ended: str | None = None
    ) -> None:
        super().__init__(lines)
        self.members, self.ended = list(members), ended

    def __reduce__(self) -> Any:
        return Meeting, (self[:], self.members, self.ended)
