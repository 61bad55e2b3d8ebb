"""Says when a scenario's sets may be in another order than in its record."""

from types import FunctionType

from hubbub.actors.hosting.sets import holds_text
from hubbub.actors.variables.reach import Reach
from hubbub.actors.variables.variable import Snapshots
from hubbub.hash_seed import pinning
from hubbub.hash_seed.bytecode import makes_set
from hubbub.runtime.loading.code import Function


def doubt_about_sets(function: Function, engine: str, recorded_seed: int | None) -> str | None:
    """None if the code runs under the recorded hash seed, or has no sets."""
    seed = pinning.of_hooks(engine)
    if seed is not None and seed == recorded_seed:
        # On Ray, set-up still runs in this process.
        if pinning.current() == seed or not _is_maker_of_sets(function):
            return None
    elif not uses_sets(function):
        return None
    if recorded_seed is None and seed is not None:
        return (
            "This code uses sets, and the folder does not say which hash seed ordered them. If you "
            "had set PYTHONHASHSEED for the run, set it again."
        )
    return (
        "This code uses sets, and a set of strings has another order under each hash seed. Sort a "
        f"set before you go through it, or start Python with PYTHONHASHSEED={recorded_seed or 0}."
    )


def uses_sets(function: Function) -> bool:
    """Whether the user's code that a scenario leads to makes a set, or reads one that has text."""
    reach = Reach([function], Snapshots(function.__module__))
    held = (it for snapshot in reach.mentioned.values() for it in snapshot.contents.objects)
    return any(map(_is_maker_of_sets, reach.code.values())) or any(
        isinstance(it, set | frozenset) and holds_text(it) for it in held
    )


def _is_maker_of_sets(code: object) -> bool:
    is_ours = str(getattr(code, "__module__", "")).startswith("hubbub.")
    return isinstance(code, FunctionType) and not is_ours and makes_set(code.__code__)
