"""Reads a request's body: JSON, or a form with the JSON and files."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, BinaryIO, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile

from hubbub.errors import BadInput
from hubbub.files import decoded
from hubbub.service.config import MAX_BODY_BYTES, MAX_FILES
from hubbub.service.guards import check_upload_name
from hubbub.service.http.admission import is_form
from hubbub.service.requests import invalid, read_object

M = TypeVar("M", bound=BaseModel)

# The keys of a job that may come as parts of their own, so that a file can be sent as it is.
_PARTS = ("params", "schema", "instructions")


async def read_body(request: Request, model: type[M]) -> M:
    """No body at all is an empty object."""
    try:
        return model.model_validate(read_object(await request.body() or b"{}"))
    except ValidationError as error:
        raise invalid(error) from None


@asynccontextmanager
async def job_sent(request: Request) -> AsyncIterator[tuple[dict[str, Any], dict[str, BinaryIO]]]:
    """A job's JSON, and its uploads by name."""
    if not is_form(request.headers):
        yield read_object(await request.body()), {}
        return
    limits = {"max_files": MAX_FILES, "max_fields": 16, "max_part_size": MAX_BODY_BYTES}
    async with request.form(**limits) as form:
        texts: dict[str, str] = {}
        uploads: dict[str, BinaryIO] = {}
        for key, part in form.multi_items():
            if key in ("job", *_PARTS) and key not in texts:
                texts[key] = await _text_of(key, part)
            elif key == "files" and isinstance(part, UploadFile):
                check_upload_name(name := part.filename or "")
                if uploads.setdefault(name, part.file) is not part.file:
                    raise BadInput(f"Two files are named {name!r}.", "Rename one.", "bad_upload")
            else:
                fix = f"Send each file as `files`, and at most one of job, {', '.join(_PARTS)}."
                raise BadInput(f"The form cannot have the part {key!r:.80}.", fix, "bad_request")
        sent = read_object(texts.pop("job", "{}"))
        for key, text in texts.items():
            sent[key] = text.strip() if key == "instructions" else read_object(text)
        yield sent, uploads


def described(*models: type[BaseModel], form: bool = False) -> dict[str, Any]:
    """What OpenAPI is to say of a body that a route reads for itself."""
    schemas = [model.model_json_schema() for model in models]
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    content = {"application/json": {"schema": schema}}
    if form:
        parts = {name: {"type": "string"} for name in _PARTS} | {"job": schema}
        parts["files"] = {"type": "array", "items": {"type": "string", "format": "binary"}}
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": parts}}
    return {"requestBody": {"content": content}}


async def _text_of(key: str, part: str | UploadFile) -> str:
    if isinstance(part, str):
        return part
    if len(data := await part.read(MAX_BODY_BYTES + 1)) > MAX_BODY_BYTES:
        message = f"The part `{key}` is larger than the limit of {MAX_BODY_BYTES:,} bytes."
        raise BadInput(message, "Shorten it.", "too_large")
    return decoded(data).text
