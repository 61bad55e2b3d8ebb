"""Gives each episode the variables that its own set-up set, and takes them back afterwards.

A process has one copy of a module, so episodes whose set-ups disagree take turns in it.
"""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from threading import RLock
from typing import Any

from hubbub.actors.variables.contents import ATOMS
from hubbub.actors.variables.guard import Guard, Watched
from hubbub.actors.variables.order import settle_order
from hubbub.actors.variables.reach import Reach, global_generators
from hubbub.actors.variables.sending import VariableGroup, fingerprint, groups_for_hosts, receive
from hubbub.actors.variables.variable import (
    UNSET,
    Key,
    Snapshot,
    Snapshots,
    Variable,
    attribute,
    is_internal,
)
from hubbub.actors.world import World, parts_of
from hubbub.errors import BadInput


@dataclass
class _Change:
    before: Snapshot
    after: Snapshot
    episodes: int = 0
    """How many running episodes rely on it."""


_lock = RLock()
_running: dict["Scope", Guard] = {}
_in_force: dict[Key, _Change] = {}
_waiting: list["Future[None]"] = []


class Scope:
    """Builds a world, and leaves the process's variables as they were until it is `entered`.

    Unless it `refuses`, code that cannot give one result is let run.
    """

    def __init__(
        self,
        function: Callable[..., World],
        build: Callable[[], World],
        interventions: list[Any],
        *,
        refuses: bool,
        settles_order: bool,
    ) -> None:
        self._home, self._refuses, self._settles = function.__module__, refuses, settles_order
        self._changes: dict[Key, _Change] = {}
        self._fingerprints: dict[Key, object] = {}
        self._kept: dict[Key, Snapshot] = {}
        self._sees: set[Key] = set()
        self._caches: list[Any] = []
        """The cached functions whose answers depend on what set-up has changed."""
        self.watched = Watched(self._home)
        if self._home.startswith("hubbub.") and not (function.__closure__ or interventions):
            self.world = build()  # None of it is the user's code.
            return
        with _as_imported():
            reach = self._settled(lambda it: [Reach([function], it, into_tools=True)])[0]
            try:
                with self._noting_changes(reach):
                    self.world = build()
                    self._find_watched(interventions)
                self._caches = list(filter(self._reads_changes, dict.fromkeys(reach.caches)))
            finally:
                stuck = [it.before for it in self._changes.values() if not it.before.restore()]
                self._clear_caches()
        if stuck and refuses:
            raise BadInput(
                f"The scenario uses up {stuck[0].variable.label}, so a second run in this process "
                "would start from something else.",
                "Make that value inside the scenario function.",
                "shared_state",
            )

    @asynccontextmanager
    async def entered(self, *, pooled: bool = False) -> AsyncIterator[Guard]:
        """Waits for its turn. A `pooled` episode always counts as sharing its process."""
        while True:
            with _lock:
                if not any(map(self._disagrees_with, _running)):
                    guard = self._enter(pooled)
                    break
                _waiting.append(turn := Future[None]())
            await asyncio.wrap_future(turn)
        try:
            yield guard
        finally:
            with _lock:
                self._leave(guard)

    def for_hosts(self) -> tuple[Watched, list[VariableGroup]]:
        """What another process needs to see the same values. The scope must be entered."""
        changed = [it.after.variable for it in self._changes.values()]
        return groups_for_hosts(self.watched, changed)

    @property
    def stamp(self) -> str:
        """Differs if a checkpoint's references to code and variables would mean something else."""
        names = [it.__qualname__ for it in self.watched.code]
        variables = filter(None, (*self.watched.shared, *self.watched.arbiters))
        held = [(it.name, getattr(self._kept.get(it.key), "value", None)) for it in variables]
        plain = [(name, value if type(value) in ATOMS else None) for name, value in held]
        return sha256(repr((names, plain)).encode()).hexdigest()[:16]

    def _reads_changes(self, cached: Any) -> bool:
        if not self._changes:
            return False
        reach = Reach([cached.__wrapped__], Snapshots(self._home), into_tools=True)
        in_environment = reach.uses_environment and any(it[0] == id(None) for it in self._changes)
        return in_environment or not reach.read.isdisjoint(self._changes)

    def _clear_caches(self) -> None:
        for cached in self._caches:
            cached.cache_clear()

    def _settled(self, find: Callable[[Snapshots], list[Reach]]) -> list[Reach]:
        reaches = find(Snapshots(self._home))
        if self._settles and any([settle_order(reach) for reach in reaches]):
            return find(Snapshots(self._home))
        return reaches

    @contextmanager
    def _noting_changes(self, reach: Reach) -> Iterator[None]:
        classes = {it: set(vars(it)) for it in reach.code.values() if isinstance(it, type)}
        environment = dict(os.environ) if reach.uses_environment else None
        generators = [Snapshot(it, it.get(), self._home) for it in global_generators()]
        modules = len(sys.modules)
        try:
            yield
        finally:
            old = [it for key, it in reach.mentioned.items() if key in reach.read and it.changed()]
            old += [it for it in reach.patched.values() if it.changed()]
            self._sees |= reach.patched.keys()
            for cls, known in classes.items():
                names = sorted(it for it in vars(cls).keys() - known if not is_internal(it))
                old += [Snapshot(attribute(cls, name), UNSET, self._home) for name in names]
            if environment is not None:
                for name in sorted({name for name, _ in environment.items() ^ os.environ.items()}):
                    variable = Variable("environment", None, name, f"the variable {name}")
                    old.append(Snapshot(variable, environment.get(name, UNSET), self._home))
            for it in old:
                now = Snapshot(it.variable, it.variable.get(), self._home)
                self._changes[it.variable.key] = _Change(it, now)
                self._fingerprints[it.variable.key] = fingerprint(now.value) or object()
        for it in generators if self._refuses and not reach.seeds_generators else ():
            # A library may draw a number as it is imported.
            if it.changed() and (
                it.variable.key in reach.generators or len(sys.modules) == modules
            ):
                raise BadInput(
                    f"The scenario draws from {it.variable.label}, so its world could never be "
                    "built again.",
                    "Declare `rng` in the scenario and draw from that, or pass a library a seed "
                    "such as rng.getrandbits(32).",
                    "shared_state",
                )

    def _find_watched(self, interventions: list[Any]) -> None:
        def find(snapshots: Snapshots) -> list[Reach]:
            arbiter = Reach([self.world.arbiter, *interventions], snapshots, into_agents=False)
            agents = Reach(parts_of(self.world), snapshots, classes_of_objects=arbiter.agents)
            tools = Reach([*arbiter.tools, *agents.tools], snapshots, into_tools=True)
            return [arbiter, agents, tools]

        arbiter, agents, tools = self._settled(find)
        if self._refuses and (held := arbiter.held_generator or agents.held_generator):
            raise BadInput(
                f"An agent or the arbiter holds a method of {held.label}, so the run could never "
                "be repeated.",
                "Draw from turn.rng or tick.rng, or declare `rng` in the scenario and pass that.",
                "shared_state",
            )
        self._kept = arbiter.mentioned | agents.mentioned  # So that entering can use them again.
        self._sees |= arbiter.read | agents.read | tools.read
        code = list((arbiter.code | agents.code).values())
        self.watched = watched = Watched(self._home, code=code, refuses=self._refuses)
        for key, snapshot in self._kept.items():
            variable = snapshot.variable
            by_others = key in agents.mentioned or key in tools.mentioned
            if isinstance(variable.holder, type):  # Reaching a class reaches all its attributes.
                who = [it.mentions_attribute(variable.name) for it in (arbiter, agents, tools)]
                by_others &= who != [True, False, False]
                if who == [False, False, True]:
                    continue
            by_others |= snapshot.contents.has_iterator
            if key in arbiter.read or key in agents.read:
                (watched.shared if by_others else watched.arbiters).append(variable)
        drawn = arbiter.generators | agents.generators
        watched.shared += [it.variable for it in drawn.values()]
        explained = drawn.keys() | tools.generators.keys() | tools.suspected.keys()
        suspected = arbiter.suspected | agents.suspected
        watched.shared += [it for key, it in suspected.items() if key not in explained]

    def _disagrees_with(self, other: "Scope") -> bool:
        for key in self._changes.keys() | other._changes.keys():
            is_seen = key in self._sees or key in other._sees or key[0] == id(None)
            if is_seen and self._fingerprints.get(key) != other._fingerprints.get(key):
                return True
        return False

    def _enter(self, pooled: bool) -> Guard:
        if not _in_force.keys() >= self._changes.keys():
            self._clear_caches()
        for key, change in self._changes.items():
            if key not in _in_force:
                change.after.restore()
            _in_force.setdefault(key, change).episodes += 1
        # A neighbour's snapshots are from before anything that it may have changed.
        snapshots = Snapshots(self._home)
        neighbours = [
            it for scope, it in _running.items() if not scope._sees.isdisjoint(self._sees)
        ]
        for other in neighbours[:1]:
            snapshots.update((it.variable.key, it) for it in other.snapshots if it)
        guard = Guard(self.watched, snapshots)
        for it in [guard, *neighbours] if pooled or neighbours else ():
            it.share_process()
        _running[self] = guard
        return guard

    def _leave(self, guard: Guard) -> None:
        del _running[self]
        for variable in guard.undo():
            for scope, other in _running.items():
                if variable.key in scope._sees:
                    other.spoiled = variable
        for key in self._changes:
            change = _in_force[key]
            change.episodes -= 1
            if not change.episodes:
                del _in_force[key]
                if not change.after.changed():  # What a tool has done since is left to its owner.
                    change.before.restore()
        if not _in_force.keys() >= self._changes.keys():
            self._clear_caches()
        while _waiting:
            if (turn := _waiting.pop(0)).set_running_or_notify_cancel():
                turn.set_result(None)


def baseline_for_workers(function: Callable[..., World]) -> list[VariableGroup]:
    """The values that a scenario's variables have here, for a process that is to build worlds."""
    with _as_imported():
        reach = Reach([function], Snapshots(function.__module__))
        read = [it.variable for key, it in reach.mentioned.items() if key in reach.read]
        watched = Watched(function.__module__, [*read], code=list(reach.code.values()))
        return groups_for_hosts(watched, [])[1]


def receive_baseline(groups: list[VariableGroup]) -> None:
    with _as_imported():
        receive(groups)


@contextmanager
def _as_imported() -> Iterator[None]:
    """Lift the changes of the running episodes, for work that lets no other task run."""
    with _lock:
        lifted = [it.before for it in _in_force.values()]
        now = [Snapshot(it.variable, it.variable.get(), it.home) for it in lifted]
        _restore(lifted)
        try:
            yield
        finally:
            _restore(now)


def _restore(snapshots: list[Snapshot]) -> None:
    for snapshot in snapshots:
        snapshot.restore()
    for scope in _running:
        scope._clear_caches()
