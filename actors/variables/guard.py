"""Stops a run whose steps change a variable that more than the arbiter can see."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hubbub.actors.variables.contents import ATOMS, Contents
from hubbub.actors.variables.uses import compares_identity
from hubbub.actors.variables.variable import (
    UNSET,
    Snapshot,
    Snapshots,
    Variable,
    attribute,
    is_internal,
)
from hubbub.errors import HubbubError

# Variables up to this size are compared after each part of a tick. Larger ones take at most one
# part in `_SHARE` of the time, and are always compared before a checkpoint and at the end.
_SMALL = 500
_SHARE = 50


@dataclass
class Watched:
    """What a world's steps can reach. It is in the same order in every process."""

    home: str = ""
    shared: list[Variable | None] = field(default_factory=list)
    """No hook may change these. None stands for one that could not be sent to this process."""
    arbiters: list[Variable | None] = field(default_factory=list)
    """Only the arbiter's code mentions these, and so they are part of its state."""
    code: list[Any] = field(default_factory=list)
    refuses: bool = False
    """Otherwise a change only rules out checkpoints."""

    def any_code(self, test: Callable[[CodeType], bool]) -> bool:
        return any(test(it.__code__) for it in self.code if type(it) is FunctionType)

    def constants(self) -> dict[int, object]:
        """By their places, the strings and tuples that the code may tell from copies by `is`."""
        if not self.any_code(compares_identity):
            return {}
        values = enumerate(it and it.get() for it in (*self.shared, *self.arbiters))
        return {place: it for place, it in values if _is_constant(it)}


class Guard:
    def __init__(self, watched: Watched, snapshots: Snapshots | None = None) -> None:
        taken = Snapshots(watched.home) if snapshots is None else snapshots
        self.watched = watched
        variables = *watched.shared, *watched.arbiters
        self.snapshots = [None if it is None else taken.of(it) for it in variables]
        self.spoiled: Variable | None = None
        """One that another episode has changed while this one could see it."""
        self._classes = {it: set(vars(it)) for it in watched.code if isinstance(it, type)}
        self._spaces = list(map(vars, self._classes))
        self._attributes = sum(map(len, self._spaces))
        self._due = 0.0
        self._watch(self.snapshots[: len(watched.shared)])

    def share_process(self) -> None:
        """Another episode runs beside this one, and would see what the arbiter changes."""
        if len(self._small) + len(self._rest) < len(self.snapshots):
            self._watch(self.snapshots)

    def check(self, *, thoroughly: bool = False) -> None:
        if self.watched.refuses and (variable := self.changed(thoroughly=thoroughly)):
            raise _refusal(variable, by_arbiter=variable in self.watched.arbiters)

    def changed(self, *, thoroughly: bool) -> Variable | None:
        """The first variable that has changed, of those that may not."""
        if self._awaited:
            self._see_results()
        found = self.spoiled or _first_changed(self._small)
        if found is None and self._attributes != (attributes := sum(map(len, self._spaces))):
            found = next(iter(self._new_attributes()), None)
            self._attributes = self._attributes if found else attributes
        if found is None and (thoroughly or (self._rest and perf_counter() > self._due)):
            began = perf_counter()
            found = _first_changed(self._rest)
            self._due = began + (perf_counter() - began) * _SHARE
        return found

    def undo(self) -> list[Variable]:
        """Take back what the steps have changed, so that the next run starts as this one did."""
        changed = [it for it in self.snapshots if it and _has_changed(it)]
        for snapshot in changed:
            if not snapshot.variable.is_generator:
                snapshot.restore()
        for variable in (added := self._new_attributes()):
            variable.set(UNSET)
        return [*(it.variable for it in changed), *added]

    def _watch(self, snapshots: list[Snapshot | None]) -> None:
        self._watching = snapshots
        self._small: list[Snapshot] = []
        self._rest: list[Snapshot] = []
        for it in filter(None, snapshots):
            is_code = it.contents.code and not it.contents.objects
            is_slow = it.contents.size > _SMALL or it.variable.is_unlikely
            (self._rest if is_code or is_slow else self._small).append(it)
        self._awaited = [it for it in snapshots if it and it.contents.empty_getters]

    def _see_results(self) -> None:
        """What a cached getter has just made is watched from now on."""
        for it in self._awaited:
            if it.contents.is_outdated and not it.changed():
                it.contents = Contents(it.value, it.home)
        if not all(it.contents.empty_getters for it in self._awaited):
            self._watch(self._watching)

    def _new_attributes(self) -> list[Variable]:
        return [
            attribute(cls, name)
            for cls, known in self._classes.items()
            for name in sorted(vars(cls).keys() - known)
            if not is_internal(name)
        ]


def _is_constant(value: object) -> bool:
    return type(value) is str or (type(value) is tuple and ATOMS.issuperset(map(type, value)))


def _first_changed(snapshots: list[Snapshot]) -> Variable | None:
    for snapshot in snapshots:
        if _has_changed(snapshot):
            return snapshot.variable
    return None


def _has_changed(snapshot: Snapshot) -> bool:
    """Importing a module late is no change."""
    return snapshot.changed() and not isinstance(snapshot.variable.get(), ModuleType)


def _refusal(variable: Variable, *, by_arbiter: bool) -> HubbubError:
    name = variable.label[0].upper() + variable.label[1:]
    if variable.is_generator:
        return HubbubError(
            f"{name} was drawn from during the run, so the run could never be repeated.",
            "Draw from turn.rng or tick.rng. A crowd's factory can declare `rng`.",
            "shared_state",
        )
    sharers = "Episodes" if by_arbiter else "Agents"
    fix = (
        "Keep it in an attribute of the agent or the arbiter, and share it by message. For a "
        "cache, use functools.cache."
    )
    if isinstance(variable.get(), defaultdict):
        fix += " Reading a missing key adds it to a defaultdict, so read with .get(key, default)."
    return HubbubError(
        f"{name} was changed during the run. {sharers} in the same process would see the change, "
        "and others would not.",
        fix,
        "shared_state",
    )
