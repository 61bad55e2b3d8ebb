"""What the patterns send to their members, and give back."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field


@dataclass(frozen=True)
class Draft:
    """Work on a task, with the critic's latest feedback, if there has been any.

    A critic gets it as a `task`, and the author gets it back as a `revise`.
    """

    task: Any
    work: Any
    feedback: str | None = None


class Verdict(BaseModel):
    """A critic's judgement of a draft."""

    approved: bool = Field(description="True if the work needs no further change.")
    feedback: str = Field(default="", description="What must change, if it is not approved.")


@dataclass(frozen=True)
class Reviewed:
    """The last draft of a review. If it is not `approved`, the limit of rounds was reached."""

    work: Any
    approved: bool
    rounds: int
    feedback: str


@dataclass(frozen=True)
class Gathered:
    """A fan-out's answers and failures, by member and in the members' order."""

    results: dict[str, Any]
    errors: dict[str, str]


@dataclass(frozen=True)
class Supervised:
    """A supervisor's answer. If it is not `finished`, the limit of iterations forced it.

    Each observation has `iteration`, `worker`, `task`, and either `result` or `error`.
    """

    answer: Any
    finished: bool
    iterations: int
    observations: list[dict[str, Any]]
