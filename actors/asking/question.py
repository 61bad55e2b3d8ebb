"""What an ask asks for, with the run's and the agent's defaults filled in."""

from collections.abc import Callable
from inspect import isawaitable
from typing import Any

from msgspec import Struct
from pydantic import ValidationError

from hubbub.actors.asking.context import tokens_in
from hubbub.actors.asking.schemas import AnswerSchema, Complaint
from hubbub.actors.failure import describe
from hubbub.actors.tool import Tool
from hubbub.errors import BadInput
from hubbub.models.images import Image

MOST_TOKENS = 32_000


class Question(Struct):
    prompt: str
    form: AnswerSchema
    check: Callable[[Any], Any] | None
    context: str | None
    context_tokens: int
    max_tokens: int
    timeout_s: float | None
    temperature: float | None
    effort: str | None
    images: tuple[Image, ...] = ()
    limits_length: bool = False
    """Whether `max_tokens` is the ask's own, and so may be meant to keep a speech short."""
    most_tokens: int = MOST_TOKENS
    """The most room that a reply is given after it was cut off."""
    good_enough: Callable[[Any], Any] | None = None
    """A further check, for every model of a ladder but the last."""
    window: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.max_tokens, int) or self.max_tokens < 1:
            raise _refused("max_tokens", self.max_tokens, "a whole number above 0")
        if not isinstance(self.context_tokens, int) or self.context_tokens < 1:
            raise _refused("context_tokens", self.context_tokens, "a whole number above 0")
        if self.timeout_s is not None and not (_is_number(self.timeout_s) and self.timeout_s > 0):
            raise _refused("timeout_s", self.timeout_s, "a number of seconds above 0")
        if self.temperature is not None and not (
            _is_number(self.temperature) and 0 <= self.temperature <= 2
        ):
            raise _refused("temperature", self.temperature, "a number from 0 to 2")

    def fit(self, window: int) -> None:
        """Keep the request and its reply within a model's context window."""
        self.most_tokens = min(self.most_tokens, window // 2)
        self.max_tokens = min(self.max_tokens, window // 2)
        self.window = min(self.window or window, window)
        self.leave_room(self.max_tokens)

    def leave_room(self, reply_tokens: int) -> None:
        if self.window is not None:
            self.context_tokens = min(self.context_tokens, self.window - reply_tokens)

    def fixed_tokens(self, system: str, tools: dict[str, Tool]) -> int:
        """The part of every request that is never trimmed.

        Schemas are left out: their size is pydantic's choice, and must not move a trim.
        """
        described = sum(tokens_in(tool.spec.description) for tool in tools.values())
        shown = sum(image.tokens for image in self.images)
        return tokens_in(system) + described + tokens_in(self.prompt) + shown

    async def apply_check(self, value: object, *, can_go_up: bool = False) -> None:
        """Raise the check's complaint, if it has one."""
        if self.check is not None:
            await self._apply(self.check, value)
        if can_go_up and self.good_enough is not None:
            await self._apply(self.good_enough, value)

    @staticmethod
    async def _apply(check: Callable[[Any], Any], value: object) -> None:
        try:
            verdict = check(value)
            verdict = await verdict if isawaitable(verdict) else verdict
        except BadInput:
            raise
        except ValidationError as error:
            raise Complaint.of(error) from None
        except (ValueError, AssertionError) as error:
            verdict = describe(error, trace=False).message or False
        if isinstance(verdict, str):
            if verdict:
                raise Complaint(verdict, verdict)
        elif verdict is not None and not verdict:
            raise Complaint("It did not pass the check.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _refused(name: str, value: object, wanted: str) -> BadInput:
    return BadInput(f"An ask's {name} cannot be {value!r}.", f"Give {wanted}.")
