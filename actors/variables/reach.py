"""Finds the variables that some code can reach, by following the names that it mentions."""

import builtins
import os
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.util import resolve_name
from types import FunctionType, ModuleType
from typing import Any, get_args

from hubbub.actors.agent import Agent, Speaker
from hubbub.actors.arrays.population import Population
from hubbub.actors.variables.contents import COLLECTIONS, Contents, is_users
from hubbub.actors.variables.uses import VariableUse, uses_in
from hubbub.actors.variables.variable import (
    GENERATOR,
    Key,
    Snapshot,
    Snapshots,
    Variable,
    attribute,
    factories_of,
    is_internal,
)

# What these settings of an agent name is run as a recorded call, and not as part of a step.
_CALLED = ("tools", "sdk_options")
_GENERATORS = (("random", "_inst", "random"), ("numpy.random.mtrand", "_rand", "numpy.random"))
_HINTS = {"random": {"import random"}, "numpy.random.mtrand": {"import numpy", "sample", "rvs"}}

# From 3.14, a class's lazy annotations close over its whole namespace.
_PYTHONS_CELLS = ("__class__", "__classdict__")


class Reach:
    """The user's code that the roots lead to, and the variables that it mentions.

    Tools are followed only with `into_tools`, and are otherwise listed in `tools`. Without
    `into_agents`, an agent's class is listed in `agents`, and only its `__init__` is followed.
    """

    def __init__(
        self,
        roots: Iterable[Any],
        snapshots: Snapshots,
        *,
        into_tools: bool = False,
        into_agents: bool = True,
        classes_of_objects: Iterable[type] = (),
    ) -> None:
        self.mentioned: dict[Key, Snapshot] = {}
        self.read: set[Key] = set()
        self.code: dict[int, Any] = {}
        self.generators: dict[Key, Snapshot] = {}
        """The libraries' global random generators that it draws from."""
        self.suspected: dict[Key, Variable] = {}
        """Those that it may draw from without naming them."""
        self.seeds_generators = self.uses_environment = False
        self.patched: dict[Key, Snapshot] = {}
        """The attributes that it sets on a library's modules and classes."""
        self.caches: list[Any] = []
        self.tools: list[Any] = []
        self.agents: list[type] = []
        self._snapshots, self._home = snapshots, snapshots.home
        self._into_tools, self._into_agents = into_tools, into_agents
        self._attributes: dict[str, set[str]] = {}
        self._modules: dict[str, ModuleType] = {}
        self._classes: list[type] = []
        self._imports: set[str] = set()
        self._seen: set[tuple[int, bool]] = set()
        self._waiting: deque[tuple[Any, bool]] = deque((cls, False) for cls in classes_of_objects)
        self._follow(held := Contents(list(roots), self._home, only_code=True))
        for it in held.code:
            self._note_passed_module(it)
        self.held_generator = next(
            (it for it in global_generators() if id(it.get()) in map(id, held.objects)), None
        )
        """One whose method the roots hold, as in `Agent(pick=random.choice)`."""
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.popleft())
            self._take_module_attributes()
        self._judge_class_attributes()
        self._note_hidden_draws()

    def mentions_attribute(self, name: str) -> bool:
        return name in self._attributes

    def _follow(self, contents: Contents) -> None:
        self.caches += contents.caches
        self._waiting += [(it, True) for it in contents.code]
        self._waiting += [(cls, False) for cls in contents.classes_of_objects]

    def _visit(self, code: Any, named: bool) -> None:
        """A class is `named` if the code could make new objects of it."""
        if (id(code), named) in self._seen:
            return
        self._seen.add((id(code), named))
        if isinstance(code, ModuleType):
            if is_users(code.__name__, self._home):
                self._modules[code.__name__] = code
        elif isinstance(code, type):
            self._visit_class(code, named)
        elif "_hubbub_tool" in vars(code) and not self._into_tools:
            self.tools.append(code)
        elif is_users(code.__globals__.get("__name__"), self._home) and not _is_generated(code):
            self._visit_function(code)
        else:  # A library's decorator, or one of Hubbub's factories, may hold the user's code.
            cells = [Variable("closure", code, it, "").get() for it in code.__code__.co_freevars]
            held = [it for it in cells if callable(it)]
            self._follow(Contents([*held, vars(code).get("__wrapped__")], self._home))

    def _visit_class(self, cls: type, named: bool) -> None:
        is_elsewhere = issubclass(cls, Agent | Population) and not self._into_agents
        if is_elsewhere:
            self.agents.append(cls)
        for base in cls.__mro__:
            if not is_users(base.__module__, self._home):
                continue
            self.code[id(base)] = base
            self._classes.append(base)
            for name, value in list(vars(base).items()):
                is_code = isinstance(value, FunctionType | classmethod | staticmethod | property)
                if name == "__init__" and not named and issubclass(cls, Speaker):
                    continue
                if is_elsewhere and isinstance(value, FunctionType) and name != "__init__":
                    continue
                if name in _CALLED and issubclass(cls, Speaker) and not self._into_tools:
                    self.tools.append(value)
                elif is_code or not is_internal(name):
                    self._take(attribute(base, name))
            for name, factory in factories_of(base).items():
                if isinstance(factory, type | FunctionType):
                    self._waiting.append((factory, True))
                else:  # Such as `count().__next__`.
                    label = f"the default of `{base.__name__}.{name}`"
                    self._take(Variable("factory", base, name, label))
            fields = vars(base).get("__pydantic_fields__") or {}
            hints = [field.annotation for field in fields.values()]
            while hints:
                hints += get_args(hint := hints.pop())
                self._waiting += [(hint, True)] if isinstance(hint, type) else []

    def _visit_function(self, function: FunctionType) -> None:
        self.code[id(function)] = function
        space, title = function.__globals__, function.__name__
        module = sys.modules.get(str(space.get("__name__")))
        holder = module if getattr(module, "__dict__", None) is space else function
        for use in uses_in(function.__code__):
            if use.where == "attribute":
                self._attributes.setdefault(use.name, set()).add(use.how)
            elif use.where == "import":
                self._imports.add(f"import {use.name.partition('.')[0]}")
                self._take_import(use.name, space.get("__package__"))
            elif use.where == "closure":
                if use.name in function.__code__.co_freevars and use.name not in _PYTHONS_CELLS:
                    label = f"the variable `{use.name}` that {title} closes over"
                    self._use(Variable("closure", function, use.name, label), use)
            elif not is_internal(use.name) and (
                use.name in space or use.name not in vars(builtins)
            ):
                self._use(Variable("global", holder, use.name, f"the global `{use.name}`"), use)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                label = f"a default argument of {title}"
                self.read.add(self._take(Variable("attribute", function, name, label)).variable.key)
        for name in [name for name in vars(function) if not is_internal(name)]:
            self.read.add(self._take(attribute(function, name)).variable.key)
        if (wrapped := vars(function).get("__wrapped__")) is not None:
            self._follow(Contents(wrapped, self._home))

    def _use(self, variable: Variable, use: VariableUse) -> None:
        value: Any = variable.get()
        for name in use.attributes:
            if isinstance(value, ModuleType):  # NumPy imports its `random` at the first use.
                value = getattr(value, name, None) if name == "random" else vars(value).get(name)
        self._note_passed_module(value)
        if use.sets is not None and not is_internal(use.sets):
            self._note_patch(value, use.sets)
        self.uses_environment |= value is os.environ or value is os.putenv
        if (generator := _global_generator(value)) is not None:
            self.seeds_generators |= value.__name__ in ("seed", "setstate", "set_state")
            if not use.in_sleep:
                self.generators[generator.key] = self._snapshots.of(generator)
        elif variable.get() is not os.environ and _is_read({use.how}, self._take(variable)):
            self.read.add(variable.key)

    def _note_patch(self, holder: object, name: str) -> None:
        if isinstance(holder, ModuleType) and not is_users(holder.__name__, self._home):
            variable = Variable("global", holder, name, f"`{holder.__name__}.{name}`")
        elif isinstance(holder, type) and not is_users(holder.__module__, self._home):
            variable = attribute(holder, name)
        else:
            return
        self.patched[variable.key] = self._snapshots.of(variable)

    def _note_passed_module(self, value: object) -> None:
        """As in `self.rng = random`."""
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__.partition('.')[0]}")

    def _note_hidden_draws(self) -> None:
        """A function may import `random` itself, and pandas and SciPy draw from NumPy's."""
        names = self._imports | self._attributes.keys()
        for it in global_generators():
            if not names.isdisjoint(_HINTS[it.holder.__name__]):
                self.suspected[it.key] = replace(it, is_unlikely=True)

    def _take(self, variable: Variable) -> Snapshot:
        if (key := variable.key) not in self.mentioned:
            self.mentioned[key] = self._snapshots.of(variable)
            self._follow(self.mentioned[key].contents)
        return self.mentioned[key]

    def _take_import(self, name: str, package: str | None) -> None:
        with suppress(ImportError):
            parts = resolve_name(name, package).split(".")
            names = [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
            self._waiting += [(sys.modules[it], True) for it in names if sys.modules.get(it)]

    def _take_module_attributes(self) -> None:
        for title, module in list(self._modules.items()):
            for name, hows in self._attributes.items():
                if not is_internal(name) and (name in vars(module) or "assign" in hows):
                    variable = Variable("global", module, name, f"the global `{title}.{name}`")
                    if _is_read(hows, self._take(variable)):
                        self.read.add(variable.key)

    def _judge_class_attributes(self) -> None:
        """The runtime and `getattr` read attributes that no code names, so most count as read."""
        classes = set(map(id, self._classes))
        for key, snapshot in self.mentioned.items():
            only_added_to = self._attributes.get(key[1]) == {"add"}
            if key[0] in classes and not (only_added_to and type(snapshot.value) in COLLECTIONS):
                self.read.add(key)


def _is_generated(function: FunctionType) -> bool:
    """As the methods of a dataclass are."""
    return "__create_fn__" in function.__code__.co_qualname


def _is_read(hows: set[str], snapshot: Snapshot) -> bool:
    """Only built-in collections are known to tell nothing when they are added to."""
    if "add within" in hows:
        is_plain = all(issubclass(it, COLLECTIONS) for it in snapshot.contents.classes_of_objects)
        hows = hows | {"add" if is_plain else "read"}
    return "read" in hows or ("add" in hows and not isinstance(snapshot.value, COLLECTIONS))


def _global_generator(value: object) -> Variable | None:
    """The generator behind a function such as `random.choice`."""
    if not callable(value) or isinstance(value, type):
        return None
    owner = getattr(value, "__self__", None)
    for it in global_generators():
        if owner is it.get() or value is vars(it.holder).get("seed"):
            return it
    return None


def global_generators() -> list[Variable]:
    return [
        Variable("global", sys.modules[module], name, f"{GENERATOR} `{title}`")
        for module, name, title in _GENERATORS
        if module in sys.modules
    ]
