"""The errors that users see. Each has a stable `code`, a message and a fix."""


class HubbubError(Exception):
    """The base of every error that Hubbub raises on purpose."""

    code = "error"

    def __init__(self, message: str, fix: str = "", code: str | None = None) -> None:
        # Errors cross processes, and pickle rebuilds them from these arguments.
        super().__init__(message, fix, code)
        self.message, self.fix = message, fix
        if code is not None:
            self.code = code

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".strip()

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "fix": self.fix}


class BadInput(HubbubError, ValueError):
    """A scenario, parameter, setting, file or folder cannot be used. The CLI exits with 2."""

    code = "bad_input"


class UnknownAgent(HubbubError, LookupError):
    """No agent has ever had this name."""

    code = "unknown_agent"


class Unsendable(HubbubError, TypeError, ValueError):
    """A payload, view, decision or result is not data, or is too large."""

    code = "unsendable"


class PrivateTopic(HubbubError):
    """An agent published on a private topic that does not list it."""

    code = "private_topic"


class ModelError(HubbubError):
    """An ask got no usable answer."""

    code = "model_error"


class InvalidAnswer(ModelError):
    """Every attempt at an answer was invalid, refused or cut off."""

    code = "invalid_answer"


class ModelTimeout(ModelError, TimeoutError):
    """An ask passed its `timeout_s`."""

    code = "model_timeout"


class ToolError(HubbubError):
    """A tool raised, timed out, or was given invalid arguments."""

    code = "tool_error"


class ToolDenied(ToolError):
    """A person, or a dry run, did not let a tool run."""

    code = "tool_denied"


class Pause(HubbubError):
    """The run cannot go on now, and `resume` will take it up. No hook ever sees this."""

    code = "paused"


class Divergence(HubbubError):
    """Running the code again gave something other than the record."""

    code = "divergence"


def needs_extra(what: str, extra: str) -> BadInput:
    """The error for a feature whose packages are not installed."""
    return BadInput(
        f"{what} needs Hubbub's `{extra}` extra, which is not installed.",
        f'In a clone of Hubbub, run: pip install ".[{extra}]"',
        "missing_extra",
    )
