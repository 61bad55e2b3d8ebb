"""What a search needs to know of the thing whose text it improves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from hubbub.journal.reader import Episode
from hubbub.runtime.commands.pool import EpisodeRequest


@dataclass(frozen=True)
class Grade:
    """How a text did on one case. A higher `score` is better, and None means that there is none."""

    score: float | None
    feedback: list[str]


class Task(Protocol):
    cases: Sequence[Any]
    text: str
    """The text as it is today."""
    about: str
    """What the text is for, as the model that rewrites it is told."""
    measure: str
    sign: int
    """-1 if a score is the measure negated, since less of that is better."""
    best_score: float | None
    """The score of a case on which nothing is left to gain, if there is one."""

    def request(self, text: str, case: Any) -> EpisodeRequest:
        """Raises `BadInput` for a text that cannot be used."""
        ...

    def judge(self, episode: Episode, case: Any) -> Grade: ...

    def file_for(self, text: str) -> tuple[str, str]:
        """The name and the content of the file that puts a text to use."""
        ...
