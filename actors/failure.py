"""What is left of an exception in a user's hook."""

import asyncio
import os
import re
import traceback
from dataclasses import dataclass
from pathlib import Path

from hubbub.errors import HubbubError
from hubbub.masking import mask_text

# In a checkout these folders have two paths each: their own, and a link's inside the package.
_OURS = tuple(
    f"{root / folder}{os.sep}"
    for root in (Path(__file__).parents[1], Path(__file__).resolve().parents[1])
    for folder in ("actors", "bus", "runtime", "hubbub/actors", "hubbub/bus", "hubbub/runtime")
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
MAX_MESSAGE = 2000


class Abort(BaseException):
    """Breaks out of a hook that blocks, when the run is being paused."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an agent's step failed. Only `type` enters the digest."""

    type: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def is_failure(error: BaseException) -> bool:
    """True unless the error is the run itself being stopped."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    if isinstance(error, KeyboardInterrupt):  # It would take the event loop down with it.
        raise Abort from None
    return not isinstance(error, Abort | GeneratorExit)


def describe(error: BaseException, *, trace: bool = True) -> Failure:
    try:
        message = str(error)
    except Exception:
        message = ""
    # Other agents may read the message, so it must be the same in every process.
    message = clean(_ADDRESS.sub("", mask_text(message)[:MAX_MESSAGE]))
    lines = ""
    if trace:
        frames = traceback.extract_tb(error.__traceback__, limit=-30)
        theirs = [frame for frame in frames if not frame.filename.startswith(_OURS)]
        lines = clean(mask_text("".join(traceback.format_list(theirs))))
    return Failure(type(error).__name__, message, lines)


def clean(text: str) -> str:
    """Text without lone surrogates, which no encoder takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def hook_failed(who: str, error: BaseException, code: str) -> HubbubError:
    """The error that ends a run when `who` raised."""
    failure = describe(error)
    return HubbubError(
        f"{who} raised {failure}\n{failure.traceback}".rstrip(),
        "Mend the code, then `hubbub resume` goes on from the record.",
        code,
    )
