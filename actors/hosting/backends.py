"""The model backends of one process, and its connections to MCP servers."""

import asyncio
import resource
from contextlib import suppress
from dataclasses import astuple, replace
from typing import get_args

import msgspec

from hubbub.actors.failure import describe, is_failure
from hubbub.actors.mcp.connections import Connections, ReadVariables
from hubbub.clock import move_on_after
from hubbub.errors import HubbubError
from hubbub.models.protocol import Backend, BackendError, Fault, Reply, Request, Tokens
from hubbub.models.registry import Access, open_backend, open_embedder
from hubbub.models.spec import model_of

_FAULTS = get_args(Fault)
# Each call in flight holds a socket, and macOS allows a process 256 files unless it asks for more.
_OPEN_FILES = 10_000


class Backends:
    def __init__(self, access: Access) -> None:
        self.access = access
        self._open: dict[str, Backend] = {}
        self._opening = asyncio.Lock()
        self.mcp = Connections()
        _allow_open_files()

    def warm(self, specs: list[str]) -> None:
        """Import the SDKs now, so that the first tick does not wait for them."""
        for spec in specs:
            if spec not in self._open:
                with suppress(BackendError, HubbubError):  # The first ask will report it.
                    self._open[spec] = open_backend(spec, self.access)

    async def attempt(
        self,
        line: str,
        request: Request,
        timeout_s: float | None,
        backend: Backend | None = None,
        *,
        read_variables: ReadVariables | None = None,
    ) -> Reply | BackendError:
        """One exchange. A failure is returned, since it has to cross to the driver."""
        spec = model_of(line).label
        try:
            ready = await self._get(line, request, read_variables) if backend is None else backend
            with move_on_after(timeout_s):
                reply = await ready.complete(request)
                return reply if backend is None else _checked(reply)
            return BackendError("timeout", f"{spec} gave no reply in {timeout_s:.3g} s.")
        except BackendError as error:
            if error.fault not in _FAULTS:
                known = ", ".join(_FAULTS)
                return _broken(
                    spec, f"gave the fault {error.fault!r}, which is not one of {known}."
                )
            plain = BackendError(error.fault, str(error.message), error.retry_after_s, error.tokens)
            plain.limits = error.limits
            return plain
        except BaseException as error:
            if not is_failure(error):
                raise
            failure = describe(error)
            return _broken(spec, f"raised {failure}\n{failure.traceback}".rstrip())

    async def close(self) -> None:
        await self.mcp.aclose()
        backends, self._open = self._open, {}
        for backend in backends.values():
            if close := getattr(backend, "aclose", None):
                await close()

    async def _get(
        self, line: str, request: Request, read_variables: ReadVariables | None
    ) -> Backend:
        spec, opener = (f"embed {line}", open_embedder) if request.embeds else (line, open_backend)
        if spec not in self._open:
            async with self._opening:
                if spec not in self._open:
                    model, access = model_of(line), self.access
                    if read_variables and (names := model.variables):
                        access = replace(access, env={**access.env, **await read_variables(names)})
                    try:  # An SDK takes seconds to import.
                        self._open[spec] = await asyncio.to_thread(opener, model, access)
                    except HubbubError as error:
                        raise BackendError("unsupported", str(error), tokens=Tokens()) from None
        return self._open[spec]


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _broken(spec: str, how: str) -> BackendError:
    return BackendError("unsupported", f"The backend {spec} {how}")


def _checked(reply: object) -> Reply:
    """What a user's backend gives must be fit for the record, which cannot be mended later."""
    if not isinstance(reply, Reply):
        raise TypeError(f"complete() gave {type(reply).__name__}, not a Reply")
    checked = msgspec.convert(msgspec.to_builtins(reply), Reply)
    if min(astuple(checked.tokens)) < 0:
        raise ValueError(f"complete() counted {checked.tokens}")
    return checked
