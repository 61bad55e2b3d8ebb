"""What a caller may ask for. A key that is not here is refused."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import from_json

from hubbub.errors import BadInput

MAX_DEPTH = 64
SETUP_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

Count = Annotated[int, Field(ge=1)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class JobSettings(Body):
    """Those of a run's settings that a caller may choose. The others are the server's."""

    model: str | None = Field(None, description="One of the server's models, by its name or tier.")
    budget_usd: float | None = Field(None, ge=0, description="At most the server's --budget-usd.")
    max_tokens: Count | None = None
    context_tokens: Count | None = None
    max_repairs: int | None = Field(None, ge=0)
    max_tool_rounds: Count | None = None
    temperature: float | None = None
    effort: str | None = Field(None, pattern=r"^[a-z]{1,20}$")

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(include=set(JobSettings.model_fields), exclude_none=True)


class _ScenarioJob(JobSettings):
    scenario: str = Field(
        max_length=300, description="A bundled name, or file.py[:function] under --scenarios."
    )
    params: dict[str, Any] = {}
    ticks: int | None = Field(None, ge=0)


class RunJob(_ScenarioJob):
    kind: Literal["run"]
    seed: int = 0


class SweepJob(_ScenarioJob):
    kind: Literal["sweep"]
    vary: dict[str, list[Any]] = {}
    seeds: Count | list[int] = 1


class DocsJob(JobSettings):
    kind: Literal["docs"]
    schema_: dict[str, Any] | None = Field(
        None, alias="schema", description="A JSON Schema, or fields with their descriptions."
    )
    instructions: str | None = None
    classes: dict[str, dict[str, Any] | None] | None = Field(
        None, description="A schema for each class of document."
    )
    ladder: list[str] | None = Field(None, description="The server's models, the cheapest first.")
    rows: str | list[str] | None = Field(None, description="The columns with each row's text.")
    extract_only: bool = False
    summary: bool | None = None
    ocr: bool = False
    vision: bool = False
    encoding: str | None = Field(None, pattern=r"^[\w-]{1,40}$")
    sample: Count | None = None
    chunk_characters: Count | None = None


class SetupJob(Body):
    """A job of a named set-up. Any other key of a job goes before the version's own."""

    model_config = ConfigDict(extra="allow")

    setup: str = Field(pattern=SETUP_NAME)
    version: int | None = Field(None, description="By default the live or the trial version.")


class Faults(Protocol):
    def errors(self) -> Sequence[Any]: ...


JobRequest = RunJob | SweepJob | DocsJob

_JOB: TypeAdapter[JobRequest] = TypeAdapter(Annotated[JobRequest, Field(discriminator="kind")])


def read_object(text: str | bytes) -> dict[str, Any]:
    """A request's JSON, which must be an object."""
    try:
        data = from_json(text, allow_inf_nan=False)
    except (ValueError, TypeError) as error:
        raise BadInput(f"The body is not JSON: {error}.", "Send JSON.", "bad_request") from None
    if not isinstance(data, dict):
        raise BadInput("The body is not a JSON object.", "See /openapi.json.", "bad_request")
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        nested = (it for it in level if isinstance(it, dict | list))
        level = [item for it in nested for item in (it.values() if isinstance(it, dict) else it)]
    if level:
        message = f"The body is nested more than {MAX_DEPTH} levels deep."
        raise BadInput(message, "Flatten it.", "bad_request")
    return data


def read_job(data: dict[str, Any]) -> JobRequest:
    try:
        return _JOB.validate_python(data)
    except ValidationError as error:
        raise invalid(error, skip=1) from None


def invalid(error: Faults, skip: int = 0) -> BadInput:
    """Pydantic's first complaint about a request, without the first `skip` steps of its place."""
    fault = error.errors()[0]
    where = ".".join(map(str, fault["loc"][skip:])) or "The request"
    if fault["type"].startswith("union_tag"):
        fix = "Give run, sweep or docs."
        return BadInput("The job has no known `kind`.", fix, "bad_request")
    if fault["type"] == "extra_forbidden":
        fix = "/openapi.json lists the keys. All other settings are the server's."
        return BadInput(f"A caller cannot give {where!r:.80}.", fix, "bad_request")
    said = fault["msg"].removeprefix("Value error, ")
    return BadInput(f"{where:.80} is not valid.", f"{said}.", "bad_request")
