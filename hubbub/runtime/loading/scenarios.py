"""Scenarios by name, and building their worlds."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cached_property
from os import PathLike, fspath
from os.path import isfile
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from hubbub.actors.annotations import signature_of
from hubbub.actors.hosting.state import generator
from hubbub.actors.world import World, groups_of, is_scenario
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput
from hubbub.journal.manifest import Code
from hubbub.runtime.loading.code import (
    Function,
    attribute,
    import_module,
    load_file,
    locate,
    user_error,
)
from hubbub.runtime.loading.parameters import parameters_of

BUNDLED = (
    "town",
    "gossip",
    "commons",
    "dilemma",
    "werewolf",
    "opinions",
    "schelling",
    "feed",
    "village",
    "research",
)

ScenarioLike = Callable[..., World] | str | PathLike[str]


class Scenario:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.name: str = function.__name__
        self._parameters = parameters_of(function)
        self.parameters: type[BaseModel] = self._parameters.model

    @cached_property
    def code(self) -> Code:
        return locate(self.function)

    def describe(self) -> dict[str, Any]:
        about = {"name": self.name, "description": inspect.getdoc(self.function) or ""}
        return about | {"parameters": self._parameters.describe()}

    def check(self, params: Mapping[str, Any] | None) -> dict[str, Any]:
        """Every parameter, defaults too, as JSON data. Text is read by the parameter's type."""
        return self._parameters.check(params)

    def build(self, params: dict[str, Any], seed: int) -> World:
        """From the parameters as JSON, so that a first run and a resume get the same values."""
        arguments = self._parameters.arguments(params)
        if inspect.iscoroutinefunction(self.function):
            message = f"The scenario {self.name} is async, and set-up cannot wait for anything."
            fix = "Write it with plain def. Ask models and call tools in the arbiter's open."
            raise BadInput(message, fix, "scenario_error")
        if "rng" in signature_of(self.function).parameters:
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


def find_scenarios(which: str | None) -> list[Scenario]:
    """The bundled ones; or all of a file's; or the one that is named."""
    if which is None or which in BUNDLED:
        return [find_scenario(name) for name in ([which] if which else BUNDLED)]
    module, name = _module_of(which)
    several = [] if name else _scenarios_in(module)
    return list(map(Scenario, several)) or [find_scenario(which)]


def find_function(which: Function | str) -> Function:
    """A function, `file.py:function` or `module:function`."""
    if callable(which):
        return which
    if not isinstance(which, str) or ":" not in which.rstrip(":"):
        raise BadInput(f"{which!r:.80} names no function.", "Write file.py:function.")
    module, name = _module_of(which)
    return attribute(module, name)


def _module_of(text: str) -> tuple[ModuleType, str]:
    place, colon, name = text.rpartition(":")
    if not colon or text.endswith(".py"):
        place, name = text, ""
    if place.lower().endswith((".toml", ".yaml", ".yml", ".json")):
        fix = f"For an experiment: hubbub sweep {place}. For parameters: --params {place}"
        raise BadInput(f"{place} is not Python.", fix, "unknown_scenario")
    if place.endswith(".py") or isfile(place):
        return load_file(Path(place).expanduser(), target=name), name
    if colon and all(part.isidentifier() for part in place.split(".")):
        return import_module(place), name
    near = get_close_matches(text.lower(), [*BUNDLED, *map(str, Path().glob("*.py"))], n=1)
    raise BadInput(
        f"There is no scenario {text!r:.80}.",
        f"Did you mean {near[0]!r}?"
        if near
        else f"Give file.py[:function], module:function, or one of: {', '.join(BUNDLED)}.",
        "unknown_scenario",
    )


def _scenarios_in(module: ModuleType) -> list[Function]:
    marked: list[Function] = list(dict.fromkeys(filter(is_scenario, vars(module).values())))
    return [function for function in marked if function.__module__ == module.__name__] or marked


def _only_scenario(module: ModuleType) -> Function:
    found = _scenarios_in(module)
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
