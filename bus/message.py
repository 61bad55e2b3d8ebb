"""A message as an agent reads it, and as it travels."""

from enum import StrEnum
from typing import Any, Final

from msgspec import Struct

ARBITER: Final = "arbiter"

# A letter's `to` is a place in the roster, or one of these.
TO_ARBITER: Final = -1
TO_TOPIC: Final = -2


class Kind(StrEnum):
    TASK = "task"
    RESULT = "result"
    ERROR = "error"
    REVISE = "revise"


KINDS: Final = tuple(Kind)
KIND_CODES: Final[dict[str, int]] = {kind.value: code for code, kind in enumerate(KINDS)}


class Message(Struct, frozen=True, gc=False):
    """One message. Its payload and metadata are the reader's own copies.

    A published message has a `topic` and no `receiver`.
    """

    kind: Kind
    sender: str
    receiver: str | None
    topic: str | None
    payload: Any
    task_id: str | int | None
    reply_to: str | None
    tick: int
    metadata: dict[str, Any]
    _number: int  # How many the sender had sent before it in that tick.

    @property
    def id(self) -> str:
        """Unique in its run, and the same in every replay."""
        return f"{self.tick}:{self.sender}:{self._number}"


class Letter(Struct, array_like=True, omit_defaults=True, gc=False):
    """A message in transit, in a mailbox or in the journal. The order of fields is the format."""

    to: int
    sender: str
    tick: int
    number: int
    body: bytes
    kind: int = 0
    task_id: str | int | None = None
    topic: str | None = None
    reply_to: str | None = None
    metadata: bytes | None = None
