"""Where a backend sends its requests, and with which key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from hubbub.models.protocol import BackendError, Tokens

ACCESS_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL")

_SHORTEST_SECRET = 12
_PLACEHOLDER = "hubbub-no-key"
_OFFICIAL = {"ANTHROPIC": "https://api.anthropic.com", "OPENAI": "https://api.openai.com"}


@dataclass(frozen=True)
class Access:
    """The driver's `--base-url` and `ACCESS_VARIABLES`. Backends look nowhere else for a key."""

    base_url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def redact(self, data: bytes) -> bytes:
        """Mask the keys in what is to be recorded. It keeps its length, and so its encoding."""
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
            # Local servers take stand-ins such as "ollama", which are no secret and are words.
            if len(key := self.env.get(name, "").encode(errors="replace")) >= _SHORTEST_SECRET:
                data = data.replace(key, b"[key]".ljust(len(key), b"*"))
        return data


class Endpoint:
    """One vendor's side of an `Access`."""

    def __init__(self, access: Access, vendor: Literal["ANTHROPIC", "OPENAI"]) -> None:
        official = _OFFICIAL[vendor]
        url = (access.base_url or access.env.get(f"{vendor}_BASE_URL") or official).strip()
        url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.is_official = url.removesuffix("/v1") == official
        if vendor == "ANTHROPIC":
            url = url.removesuffix("/v1")
        elif url.count("/") == 2:
            url += "/v1"
        self._variable = f"{vendor}_API_KEY"
        self.key = access.env.get(self._variable, "").strip() or _PLACEHOLDER
        self._problem = self._find_problem(url)
        # A client is built on this before the first request, so it must be readable.
        self.url = official if self._problem else url
        self.host = urlsplit(self.url).netloc.rpartition("@")[2]

    def _find_problem(self, url: str) -> tuple[Literal["auth", "unsupported"], str] | None:
        try:
            parts = urlsplit(url)
            readable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            readable = False
        if not readable:
            return "unsupported", "The base URL is not an address such as http://127.0.0.1:8080."
        if self.key == _PLACEHOLDER and self.is_official:
            return "auth", f"{self._variable} is not set. Put it in the environment or in .env."
        if not (self.key.isascii() and self.key.isprintable()):
            return "auth", f"{self._variable} holds a character that no key has. Copy it again."
        return None

    def check(self) -> None:
        """Raise if a request could only fail."""
        if self._problem:
            raise BackendError(*self._problem, tokens=Tokens())

    def redact(self, text: str) -> str:
        """Remove the key, which some servers quote back in their errors."""
        # Local servers take stand-ins such as "x", which are no secret and occur in any text.
        return text.replace(self.key, "[key]") if len(self.key) >= 6 else text
