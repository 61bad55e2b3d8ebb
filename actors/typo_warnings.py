"""Finds what a user meant to be a hook or a setting, but which nothing will ever use.

No one but an agent can reach its attributes. So one that its own code never mentions, and that is
named like a hook or setting which it lacks, is almost surely a slip.
"""

import dis
import inspect
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from types import CodeType
from typing import Any

from hubbub.actors.annotations import signature_of

_OURS = ("hubbub.actors.agent", "hubbub.actors.arbiter", "hubbub.actors.arrays.population")
_HANDLERS = ("on_task", "on_result", "on_error", "on_revise")
_HOOKS = ("step", "open", "resolve", "outcome", "on_meeting", "after_meeting", *_HANDLERS)
_SETTINGS = ("system", "topics", "tools", "accepts", "keep_last")
_SYNONYMS = {
    "step": ("act", "decide", "run", "on_step", "on_turn", "on_tick"),
    "on_task": ("on_message", "handle", "handle_task", "receive"),
    "open": ("on_open", "before", "begin", "start"),
    "resolve": ("step", "close", "update", "after", "on_tick"),
    "system": ("system_prompt", "system_message", "instructions"),
    "topics": ("subscriptions",),
}


def slips(speaker: object) -> tuple[str, ...]:
    """Warnings about an agent or an arbiter."""
    cls: type = type(speaker)
    return _slips(cls, tuple(vars(speaker)))


@lru_cache(maxsize=1024)
def _slips(cls: type, attributes: tuple[str, ...]) -> tuple[str, ...]:
    ours = [base for base in cls.__mro__ if base.__module__ in _OURS]
    theirs = [base for base in reversed(cls.__mro__) if base not in ours]
    own = {name: value for base in theirs for name, value in vars(base).items()}
    own |= dict.fromkeys(attributes)
    known = [name for name in (*_HOOKS, *_SETTINGS) if hasattr(ours[0], name)]
    doubts = {}
    for name in (name for name in own if name not in known and not name.startswith("_")):
        alike = _HOOKS if inspect.isfunction(own[name]) else _SETTINGS
        meant = _meant(name, [it for it in known if it in alike])
        if meant is not None and meant not in own and _fits(own[name], getattr(ours[0], meant)):
            doubts[name] = f"`{name}`, which nothing uses. Did you mean `{meant}`?"
    for name in _HANDLERS:
        if name in known and name in own and "step" in own:
            doubts[name] = (
                f"its own `step`, so `{name}` is never called. "
                "Call `super().step(turn)` there, or read `turn.inbox`."
            )
    if not doubts:  # Reading the code takes milliseconds.
        return ()
    used = set(_mentions(value for base in theirs for value in vars(base).values()))
    if used & {"step", "getattr"}:
        used.update(_HANDLERS)
    return tuple(f"{cls.__name__} has {said}" for name, said in doubts.items() if name not in used)


def _meant(name: str, known: list[str]) -> str | None:
    """The one that `name` misspells, or is another word for."""
    words = {word: it for it in known for word in (it, *_SYNONYMS.get(it, ()))}
    near = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    return words.get(name.lower()) or next(iter(near), None)


def _fits(value: Any, default: Any) -> bool:
    """A method with other arguments than the hook's is a helper."""
    if not inspect.isfunction(default):
        return True
    return len(signature_of(value).parameters) == len(signature_of(default).parameters)


def _mentions(members: Iterable[Any]) -> Iterator[str]:
    """The names that some methods read or quote, and the functions that they call."""
    waiting, seen = [(member, dict[str, Any]()) for member in members], set()
    while waiting:
        it, scope = waiting.pop()
        if inspect.isfunction(it) and it not in seen:
            seen.add(it)
            waiting += [(it.__code__, it.__globals__), (getattr(it, "__wrapped__", None), scope)]
        elif isinstance(it, property | staticmethod | classmethod):
            waiting.append((it.fget if isinstance(it, property) else it.__func__, scope))
        elif isinstance(it, CodeType):
            waiting += [(constant, scope) for constant in it.co_consts]
            for step in dis.get_instructions(it):
                if step.opname.startswith("LOAD_") and isinstance(step.argval, str):
                    if step.opcode not in dis.haslocal:
                        yield step.argval
                    if step.opname == "LOAD_GLOBAL":
                        waiting.append((scope.get(step.argval), scope))
