"""Mends how cloudpickle copies a class of data that another process cannot import."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel
from pydantic_core import SchemaSerializer, SchemaValidator

from hubbub.actors.annotations import written_annotations


def prepare(cls: type) -> None:
    """Finish a model that names a later class, while its module is there to look in."""
    if issubclass(cls, BaseModel) and cls is not BaseModel and not cls.__pydantic_complete__:
        cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)


def mend(cls: type, by_value: tuple[Any, ...]) -> tuple[Any, ...]:
    """Take and give cloudpickle's reduction of a class, which need not be pydantic's."""
    make, parts, state, _, _, set_state = by_value
    if "__annotations__" not in state[0] and (written := written_annotations(cls)):
        # From Python 3.14 they are made by a function, which cloudpickle leaves behind.
        state[0].pop("__annotations_cache__", None)
        state[0]["__annotations__"] = written
    if is_dataclass(cls) or issubclass(cls, dict | tuple):  # TypedDict and NamedTuple
        _resolve_annotations(cls, state[0])
    for name in ("__pydantic_validator__", "__pydantic_serializer__"):
        if isinstance(built := state[0].get(name), SchemaValidator | SchemaSerializer):
            state[0][name] = _Unbuilt(name, built.__reduce__())
    if not (issubclass(cls, BaseModel) and _is_filled_in(cls)):
        return by_value
    metadata = cls.__pydantic_generic_metadata__
    identity = metadata["origin"], metadata["args"], cls.__module__
    return _find_or_make, (*identity, make, parts), (set_state, state), None, None, _fill


def _resolve_annotations(cls: type, attributes: dict[str, Any]) -> None:
    """Annotations that are text name things in a module which stays behind."""
    try:
        hints = get_type_hints(cls, include_extras=True)
    except Exception:  # They are users' expressions, and may never be needed
        return
    if written := attributes.get("__annotations__"):
        attributes["__annotations__"] = {n: hints.get(n, text) for n, text in written.items()}
    if fields := attributes.get("__dataclass_fields__"):
        fields = attributes["__dataclass_fields__"] = {n: copy.copy(f) for n, f in fields.items()}
        for name, field in fields.items():
            field.type = hints.get(name, field.type)


@dataclass
class _Unbuilt:
    """Built on first use. While models that name each other load, their schemas are half there."""

    name: str
    recipe: Any

    @cached_property
    def _built(self) -> Any:
        build, arguments = self.recipe
        return build(*arguments)

    def __get__(self, instance: object, owner: type) -> Any:
        if vars(owner).get(self.name) is self:
            setattr(owner, self.name, self._built)
        return self._built

    def __getattr__(self, name: str) -> Any:
        """A `TypeAdapter` reads the class's `__dict__`, and so holds this stand-in."""
        if not (hasattr(SchemaValidator, name) or hasattr(SchemaSerializer, name)):
            raise AttributeError(name)
        return getattr(self._built, name)

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "recipe": self.recipe}


def _is_filled_in(cls: type) -> bool:
    metadata = vars(cls).get("__pydantic_generic_metadata__")
    return bool(metadata and metadata["origin"])


def _find_or_make(
    origin: type[BaseModel],
    args: tuple[Any, ...],
    module: str,
    make: Callable[..., type[BaseModel]],
    parts: tuple[Any, ...],
) -> type[BaseModel]:
    """A copy of `Box[Item]` must be the class that `Box[Item]` gives here, for `isinstance`."""
    # Subscripting cannot stand in for pydantic's cache: the origin may be only half loaded.
    from pydantic._internal._generics import get_cached_generic_type_late, set_cached_generic_type

    known = get_cached_generic_type_late(origin, args, origin, args)
    if known is not None and known.__module__ == module:  # The module is part of its tag.
        return known
    made = make(*parts)
    if known is None:
        set_cached_generic_type(origin, args, made, origin, args)
    return made


def _fill(cls: type, filling: tuple[Callable[[type, Any], object], Any]) -> None:
    set_state, state = filling
    if not _is_filled_in(cls):
        set_state(cls, state)
