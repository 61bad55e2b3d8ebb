"""Gives another process the values that a world's variables have here.

That process has imported the user's modules itself. It keeps its own values where they are the
same, since other things there may refer to them.
"""

from dataclasses import dataclass, replace
from hashlib import sha256
from types import FunctionType
from typing import Any

from hubbub.actors.hosting.pickling import pickle_for_host
from hubbub.actors.variables.caches import FilledGetter, is_filled, is_getter
from hubbub.actors.variables.guard import Watched
from hubbub.actors.variables.variable import UNSET, Snapshot, Snapshots, Variable
from hubbub.errors import BadInput


@dataclass
class VariableGroup:
    """Variables whose values share objects, and so are replaced together or not at all."""

    variables: list[Variable]
    values: list[Any]
    fingerprints: list[bytes | None] | None
    """None if they are to be replaced in any case."""


def fingerprint(value: object) -> bytes | None:
    """None for a value that cannot be pickled."""
    try:
        return sha256(pickle_for_host(value)).digest()
    except Exception:
        return None


def groups_for_hosts(
    watched: Watched, changed: list[Variable]
) -> tuple[Watched, list[VariableGroup]]:
    """`changed` are those that set-up has set. If one of them cannot be sent, this raises."""
    can_send = {id(it): fingerprint(it) is not None for it in watched.code}

    def sendable(variables: list[Variable | None]) -> list[Variable | None]:
        return [it if it and can_send.get(id(it.holder), True) else None for it in variables]

    watched = replace(
        watched,
        shared=sendable(watched.shared),
        arbiters=sendable(watched.arbiters),
        code=[it if can_send[id(it)] else None for it in watched.code],
    )
    taken, needed = Snapshots(watched.home), {it.key for it in changed}
    for variable in filter(None, [*changed, *watched.shared, *watched.arbiters]):
        if not variable.is_generator:
            taken.of(variable)
    groups, constants = [], set(map(id, watched.constants().values()))
    for snapshots in _sharing_objects(list(taken.values())):
        is_needed = any(it.variable.key in needed for it in snapshots)
        values = [_sent_value(it) for it in snapshots]
        is_forced = is_needed or any(map(_holds_closure, snapshots))
        is_forced |= any(type(it) is FilledGetter or id(it) in constants for it in values)
        if not (is_forced or all(map(_is_data, snapshots))):
            continue
        prints = list(map(fingerprint, values))
        if None not in prints:
            variables = [it.variable for it in snapshots]
            groups.append(VariableGroup(variables, values, None if is_forced else prints))
        elif is_needed:
            raise BadInput(
                f"The scenario sets {snapshots[prints.index(None)].variable.label} to something "
                "that cannot be pickled, so the hosts on Ray would not see it.",
                "Open connections and files in a tool or in the first step, or use the inline "
                "engine.",
                "shared_state",
            )
    return watched, groups


def receive(groups: list[VariableGroup]) -> None:
    for group in groups:
        if group.fingerprints is None or group.fingerprints != [
            fingerprint(variable.get()) for variable in group.variables
        ]:
            for variable, value in zip(group.variables, group.values, strict=True):
                variable.set(value)


def _sent_value(snapshot: Snapshot) -> object:
    """Set-up may have changed what a cached getter made, so the other process must not make it."""
    value: Any = snapshot.value
    is_kept = is_getter(value) and is_filled(value) and _is_data(snapshot)
    return FilledGetter(value()) if is_kept else value


def _is_data(snapshot: Snapshot) -> bool:
    contents = snapshot.contents
    is_code = contents.code and not contents.objects
    return not (is_code or contents.has_foreign or snapshot.value is UNSET)


def _holds_closure(snapshot: Snapshot) -> bool:
    """The other process is to watch the copy of such a function, so it must also use the copy."""
    return snapshot.variable.kind == "global" and any(
        type(it) is FunctionType and it.__closure__ and "<locals>" in it.__qualname__
        for it in snapshot.contents.code
    )


def _sharing_objects(snapshots: list[Snapshot]) -> list[list[Snapshot]]:
    groups: list[tuple[set[int], list[Snapshot]]] = []
    for snapshot in snapshots:
        objects, members = set(map(id, snapshot.contents.objects)), [snapshot]
        apart = []
        for others, theirs in groups:
            if objects.isdisjoint(others):
                apart.append((others, theirs))
            else:
                objects, members = objects | others, [*theirs, *members]
        groups = [*apart, (objects, members)]
    return [members for _, members in groups]
