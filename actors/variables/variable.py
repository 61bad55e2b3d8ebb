"""One place outside the agents where a value is kept, and a snapshot of it."""

import os
from dataclasses import dataclass
from itertools import count
from types import ModuleType
from typing import Any, Final, Literal
from weakref import WeakValueDictionary

from hubbub.actors.hosting.pickling import count_like
from hubbub.actors.variables.contents import Contents, same

UNSET: Final = NotImplemented
GENERATOR = "the global generator of"
Key = tuple[int, str]

# The episodes of a sweep can share the snapshots of large tables.
_taken: "WeakValueDictionary[Key, Snapshot]" = WeakValueDictionary()


class _Count(str):
    """Where an `itertools.count` stands. One cannot be wound back, so it is replaced."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A global's `holder` is its module or, if that has no name, a function of it."""

    kind: Literal["global", "attribute", "closure", "environment", "factory"]
    holder: Any
    name: str
    label: str
    """How an error names it."""
    is_unlikely: bool = False
    """If it is unlikely to change, it is not worth comparing in every tick."""

    @property
    def key(self) -> Key:
        if self.kind == "closure":
            return id(self._cell), ""
        return id(self._globals if self.kind == "global" else self.holder), self.name

    @property
    def is_generator(self) -> bool:
        """Whether it is a library's global random generator."""
        return self.label.startswith(GENERATOR)

    def get(self) -> Any:
        if self.kind == "global":
            value = self._globals.get(self.name, UNSET)
        elif self.kind == "attribute" and self.name.endswith("defaults__"):
            value = getattr(self.holder, self.name)
        elif self.kind == "attribute":
            value = vars(self.holder).get(self.name, UNSET)
        elif self.kind == "factory":
            value = factories_of(self.holder)[self.name]
        elif self.kind == "environment":
            value = os.environ.get(self.name, UNSET)
        else:
            try:
                value = self._cell.cell_contents
            except ValueError:
                value = UNSET
        return _Count(repr(value)) if type(value) is count else value

    def holds(self, value: object) -> bool:
        now = self.get()
        return same(now, value) or (type(now) is type(value) is _Count and now == value)

    def set(self, value: Any) -> None:
        if self.holds(value) and (type(value) is not str or self.get() is value):
            return
        if type(value) is _Count:
            value = count_like(value)
        if self.kind in ("attribute", "closure"):
            is_cell = self.kind == "closure"
            owner, name = (self._cell, "cell_contents") if is_cell else (self.holder, self.name)
            if value is UNSET:
                delattr(owner, name)
            else:
                setattr(owner, name, value)
            return
        space: Any = os.environ if self.kind == "environment" else self._globals
        if value is UNSET:
            del space[self.name]
        else:
            space[self.name] = value

    @property
    def _globals(self) -> dict[str, Any]:
        holder = self.holder
        return vars(holder) if isinstance(holder, ModuleType) else holder.__globals__

    @property
    def _cell(self) -> Any:
        return self.holder.__closure__[self.holder.__code__.co_freevars.index(self.name)]


def factories_of(cls: type) -> dict[str, Any]:
    """Each `default_factory` of a dataclass or a pydantic model, by the name of its field."""
    fields = vars(cls).get("__dataclass_fields__") or vars(cls).get("__pydantic_fields__") or {}
    return {name: it.default_factory for name, it in fields.items() if callable(it.default_factory)}


def attribute(holder: Any, name: str) -> Variable:
    return Variable("attribute", holder, name, f"`{holder.__name__}.{name}`")


class Snapshot:
    """A variable's value, and all that the value holds."""

    def __init__(self, variable: Variable, value: object, home: str) -> None:
        self.variable, self.value, self.home = variable, value, home
        self.contents = Contents(None if value is UNSET or type(value) is _Count else value, home)

    def changed(self) -> bool:
        return not self.variable.holds(self.value) or self.contents.changed()

    def restore(self) -> bool:
        """False if the value has changed in a way that cannot be taken back."""
        self.variable.set(self.value)
        return not self.contents.changed() or self.contents.restore()


class Snapshots(dict[Key, Snapshot]):
    """Those of one moment, each taken when it is first asked for."""

    def __init__(self, home: str) -> None:
        self.home = home

    def of(self, variable: Variable) -> Snapshot:
        if (key := variable.key) not in self:
            known = _taken.get(key)
            if known is None or known.changed() or known.contents.is_outdated:
                known = _taken[key] = Snapshot(variable, variable.get(), self.home)
            self[key] = known
        return self[key]


def is_internal(name: str) -> bool:
    """Python, pydantic and Hubbub keep their own things under such names."""
    is_special = len(name) > 2 and name[0] == name[-1] == "_"
    return is_special or name.startswith(("_abc_", "_hubbub")) or name == "model_config"
