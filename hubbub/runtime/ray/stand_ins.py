"""A typed stand-in for an object in another process."""

from collections.abc import Awaitable, Callable
from inspect import getmembers, iscoroutinefunction, isfunction
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")


class Invocation(NamedTuple):
    """One call of a method, as it travels."""

    method: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def on(self, target: object) -> Any:
        return getattr(target, self.method)(*self.arguments, **self.keywords)


def stand_in(
    interface: Callable[..., T],
    call: Callable[[Invocation], Awaitable[Any]],
    tell: Callable[[Invocation], None] | None = None,
) -> T:
    """Has the interface's methods. The async ones go to `call`, and the others to `tell`."""

    def forward(method: str, send: Callable[[Invocation], Any]) -> Callable[..., Any]:
        return lambda *arguments, **keywords: send(Invocation(method, arguments, keywords))

    methods = {
        name: forward(name, send)
        for name, function in getmembers(interface, isfunction)
        if not name.startswith("_") and (send := call if iscoroutinefunction(function) else tell)
    }
    return cast(T, SimpleNamespace(**methods))
