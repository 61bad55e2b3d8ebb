"""Scenarios by name, their parameters, and building their worlds."""

import copy
import inspect
import json
from collections.abc import Callable, Mapping, Sequence, Set
from difflib import get_close_matches
from functools import cached_property, lru_cache
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from hubbub.actors.scene import generator
from hubbub.actors.signatures import model_of, values_of
from hubbub.actors.world import World, groups_of, is_scenario
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code
from hubbub.runtime.code import Function, attribute, import_module, load_file, locate, user_error

BUNDLED = ("town", "gossip", "commons", "dilemma", "werewolf", "opinions", "research")

ScenarioLike = Callable[..., World] | str | PathLike[str]


class Scenario:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.name: str = function.__name__
        self.parameters: type[BaseModel] = _parameters(function)

    @cached_property
    def code(self) -> Code:
        return locate(self.function)

    def check(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """Every parameter, defaults too, as JSON data. Text is read by the parameter's type."""
        if params is not None and not isinstance(params, Mapping):
            raise BadInput("The parameters are not a mapping.", "Give names with their values.")
        fields = {str(field.alias): field for field in self.parameters.model_fields.values()}
        values = {}
        for name, value in (params or {}).items():
            if name not in fields:
                near = get_close_matches(str(name), fields, n=1)
                fix = f"It has: {', '.join(fields)}." if fields else "It has none."
                raise BadInput(
                    f"{self.name} has no parameter {name!r}.",
                    f"Did you mean {near[0]!r}?" if near else fix,
                    "unknown_parameter",
                )
            hint = fields[name].annotation
            values[name] = _from_text(value, hint) if isinstance(value, str) else value
            if (
                isinstance(value, bool)
                and _options(hint) & {int, float}
                and bool not in _options(hint)
            ):
                raise self._wrong(name, value, "Give a number.")
        try:
            valid = self.parameters.model_validate(values)
            data = valid.model_dump(mode="json", by_alias=True, warnings=False)
        except ValidationError as error:
            item = error.errors()[0]
            name = str(item["loc"][0])
            if item["type"] == "missing" and len(item["loc"]) == 1:
                message = f"{self.name} needs the parameter {name!r}."
                raise BadInput(message, f"Pass -p {name}=VALUE.", "missing_parameter") from None
            raise self._wrong(name, (params or {}).get(name), f"{item['msg']}.") from None
        except PydanticSerializationError as error:
            raise BadInput(
                f"A parameter of {self.name} is not data: {error}.",
                "Pass a name or a number, and build the object in the scenario.",
                "bad_parameter",
            ) from None
        sets = {name for name, value in values_of(valid).items() if isinstance(value, Set)}
        return {name: sorted(v, key=repr) if name in sets else v for name, v in data.items()}

    def build(self, params: dict[str, Any], seed: int) -> World:
        """From the parameters as JSON, so that a first run and a resume get the same values."""
        fields = self.parameters.model_fields.values()
        # A default of None need not be of the parameter's type.
        unset = {field.alias for field in fields if field.default is None}
        try:
            given = {k: v for k, v in params.items() if v is not None or k not in unset}
            valid = self.parameters.model_validate(copy.deepcopy(given))
        except ValidationError:
            self.check(params)
            raise
        arguments = values_of(valid)
        if "rng" in inspect.signature(self.function).parameters:
            arguments["rng"] = generator(seed, "", -1)
        try:
            world = self.function(**arguments)
        except (Exception, SystemExit) as error:
            raise user_error(f"The scenario {self.name}", error) from None
        if not isinstance(world, World):
            message = f"The scenario {self.name} returned {type(world).__name__}."
            raise BadInput(message, "Return a hubbub.World.", "scenario_error")
        Roster(groups_of(world))
        return world

    def _wrong(self, name: str, value: object, fix: str) -> BadInput:
        message = f"The parameter {name!r} of {self.name} cannot be {value!r:.80}."
        return BadInput(message, fix, "bad_parameter")


@lru_cache(maxsize=256)
def _parameters(function: Function) -> type[BaseModel]:
    return model_of(function, skip="rng")


def find_scenario(which: ScenarioLike) -> Scenario:
    """A marked function, a bundled name, `file.py[:function]` or `module:function`."""
    if callable(which):
        function: Function = which
    elif not isinstance(which, str | PathLike):
        message = f"A {type(which).__name__} is not a scenario."
        raise BadInput(message, "Pass the @scenario function itself, without calling it.")
    elif (text := fspath(which)) in BUNDLED:
        function = attribute(import_module(f"hubbub.scenarios.{text}"), text)
    else:
        module, name = _module_of(text)
        function = attribute(module, name) if name else _only_scenario(module)
    if not is_scenario(function):
        name = getattr(function, "__name__", repr(function))
        raise BadInput(f"{name} is not a scenario.", "Mark it with @scenario.", "unknown_scenario")
    return Scenario(function)


def find_function(which: Function | str) -> Function:
    """A function, `file.py:function` or `module:function`."""
    if callable(which):
        return which
    module, name = _module_of(which)
    if not name:
        raise BadInput(f"{which!r} names no function.", f"Write {which}:NAME.")
    return attribute(module, name)


def _module_of(text: str) -> tuple[ModuleType, str]:
    place, colon, name = text.rpartition(":")
    if not colon or text.endswith(".py"):
        place, name = text, ""
    if place.endswith(".py") or Path(place).is_file():
        return load_file(Path(place).expanduser()), name
    if colon and all(part.isidentifier() for part in place.split(".")):
        return import_module(place), name
    near = get_close_matches(text, [*BUNDLED, *map(str, Path().glob("*.py"))], n=1)
    raise BadInput(
        f"There is no scenario {text!r}.",
        f"Did you mean {near[0]!r}?"
        if near
        else f"Give file.py[:function], module:function, or one of: {', '.join(BUNDLED)}.",
        "unknown_scenario",
    )


def _only_scenario(module: ModuleType) -> Function:
    marked: list[Function] = list(dict.fromkeys(filter(is_scenario, vars(module).values())))
    found = [function for function in marked if function.__module__ == module.__name__] or marked
    if len(found) == 1:
        return found[0]
    names = ", ".join(function.__name__ for function in found)
    raise BadInput(
        f"{module.__file__} has {f'several scenarios: {names}' if found else 'no scenario'}.",
        f"Name one, as in {module.__file__}:{found[0].__name__}."
        if found
        else "Mark a function that returns a World with @scenario.",
        "unknown_scenario",
    )


def _options(hint: Any) -> set[Any]:
    """The outermost types that a hint allows."""
    origin = get_origin(hint)
    if origin is Annotated:
        return _options(get_args(hint)[0])
    if origin in (Union, UnionType):
        return {option for member in get_args(hint) for option in _options(member)}
    return {origin or hint}


def takes_list(hint: Any) -> bool:
    return bool(_options(hint) & {list, tuple, set, frozenset, Sequence})


def _from_text(text: str, hint: Any) -> Any:
    options = _options(hint)
    if str in options:
        return text
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = text
    if takes_list(hint) and not isinstance(data, list) and data is not None:
        items = [item.strip() for item in text.split(",")] if text.strip() else []
        readings = [items, [_from_text(item, Any) for item in items], data]
    elif Any in options:
        return data
    else:
        readings = [text, data]
    if type(None) in options and text.lower() in ("none", "null", ""):
        readings.append(None)
    adapter: TypeAdapter[Any] = TypeAdapter(hint)
    for reading in readings:
        try:
            if not isinstance(reading, bool) or bool in options:
                adapter.validate_python(reading)
                return reading
        except ValidationError:
            continue
    return readings[0]
