"""The model backends of one process."""

from contextlib import suppress

import anyio

from hubbub.errors import HubbubError
from hubbub.models.protocol import Backend, BackendError, Reply, Request
from hubbub.models.registry import Access, open_backend


class Backends:
    def __init__(self, access: Access) -> None:
        self.access = access
        self._open: dict[str, Backend] = {}

    def get(self, spec: str) -> Backend:
        if spec not in self._open:
            self._open[spec] = open_backend(spec, self.access)
        return self._open[spec]

    def warm(self, specs: list[str]) -> None:
        """Import the SDKs now, so that the first tick does not wait for them."""
        for spec in specs:
            with suppress(BackendError, HubbubError):  # The first ask will report it.
                self.get(spec)

    async def attempt(
        self, spec: str, request: Request, timeout_s: float | None, backend: Backend | None = None
    ) -> Reply | BackendError:
        """One exchange. A failure is returned, since it has to cross to the driver."""
        try:
            with anyio.move_on_after(timeout_s):
                reply = await (backend or self.get(spec)).complete(request)
                if not isinstance(reply, Reply):
                    raise TypeError(f"complete() gave {type(reply).__name__}, not a Reply")
                return reply
            return BackendError("timeout", f"{spec} gave no reply in {timeout_s:.3g} s.")
        except BackendError as error:
            return BackendError(error.fault, error.message, error.retry_after_s, error.tokens)
        except Exception as error:
            return BackendError("unsupported", f"{spec} raised {type(error).__name__}: {error}")

    async def close(self) -> None:
        backends, self._open = self._open, {}
        for backend in backends.values():
            if close := getattr(backend, "aclose", None):
                await close()
