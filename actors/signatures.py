"""A typed signature as a pydantic model: a scenario's parameters, or a tool's arguments."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from hubbub.actors.annotations import hints_of, signature_of
from hubbub.errors import BadInput

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants")
# Without an annotation, a parameter has the type of its default if that is one of these.
_GUESSED = (bool, int, float, str, list, tuple, dict)


def model_of(
    function: Callable[..., Any], *, skip: str, hints: dict[str, Any] | None = None
) -> type[BaseModel]:
    """Fields are numbered and aliased, so that a parameter may be called `json` or `schema`."""
    try:
        hints = hints or hints_of(function)
        fields: dict[str, Any] = {}
        for name, parameter in signature_of(function).parameters.items():
            if name == skip or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                continue
            default = ... if parameter.default is parameter.empty else parameter.default
            guess = type(default) if type(default) in _GUESSED else Any
            hint = hints.get(name, guess)
            if isinstance(default, FieldInfo):
                hint, default = Annotated[hint, default], ...
            aliased = Annotated[hint, Field(alias=name)]  # type: ignore[valid-type]
            fields[f"p{len(fields)}"] = aliased if default is ... else (aliased, default)
        model: type[BaseModel] = create_model(function.__name__, __config__=_CONFIG, **fields)
        model.model_rebuild()  # Raises if an annotation names something that is not there.
        return model
    except Exception as error:
        raise BadInput(
            f"The signature of {function.__name__} cannot be read: {str(error).splitlines()[0]}",
            "Annotate its parameters with JSON types, enums, dataclasses or pydantic models "
            "that are defined at the top of the file.",
        ) from None


def values_of(model: BaseModel) -> dict[str, Any]:
    return {str(f.alias): getattr(model, name) for name, f in type(model).model_fields.items()}


def complaints(error: ValidationError) -> str:
    """Short, and free of the library's version, since a model may be sent this text."""
    found = []
    for item in error.errors(include_url=False)[:8]:
        where = ".".join(map(str, item["loc"]))
        found.append(f"{where}: {item['msg']}" if where else item["msg"])
    return "; ".join(found)
