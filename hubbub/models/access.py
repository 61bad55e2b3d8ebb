"""Where a model's requests go, and with which key."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

import hubbub.masking as masking
from hubbub.models.protocol import BackendError, Tokens
from hubbub.models.spec import Model, variables_in, with_variables

ACCESS_VARIABLES = (*Model("anthropic:any").variables, *Model("openai:any").variables)
"""The variables that are read even if no setting names such a model."""
NO_KEY = "hubbub-no-key"

_PROXY_SCHEMES = {"socks": "socks5", "socks5h": "socks5", "socks4a": "socks4"}

Problem = tuple[Literal["auth", "unsupported"], str]


@dataclass(frozen=True)
class Access:
    """The run's `--base-url`, and the variables that its models read. Backends look nowhere else.

    `base_url` is the address of the vendor `owner` alone. With no owner it is every model's
    address, and is sent no key, since nobody has said whose server it is.
    """

    base_url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    owner: str | None = None

    def endpoint(self, model: Model) -> "Endpoint":
        """The model's own address goes before the run's, and that before the environment's."""
        provider, env = model.provider, self.env
        assert provider is not None
        shared = self.base_url if self.owner in (None, provider.vendor) else None
        url = (model.base_url or shared or env.get(provider.address) or provider.url or "").strip()
        url = (url if "://" in url or not url else f"http://{url}").rstrip("/")
        is_official = url.removesuffix("/v1") == (provider.url or "").removesuffix("/v1")
        is_trusted = is_official or not (model.base_url or (shared and self.owner is None))
        names = [model.api_key_env] if model.api_key_env else provider.keys if is_trusted else ()
        variable = next((name for name in names if env.get(name, "").strip()), None)
        settings = {it: env[name] for it, name in provider.settings.items() if env.get(name)}
        if not is_trusted:
            settings = {it: settings[it] for it in settings.keys() & {"api_version", "region_name"}}
        headers = {name.lower(): with_variables(text, env) for name, text in model.headers.items()}
        if workspace := model.workspace_id or settings.get("workspace_id"):
            headers["anthropic-workspace-id"] = workspace
        unset = [it for it in variables_in(" ".join(model.headers.values())) if not env.get(it)]
        if variable is None and (model.api_key_env or (is_official and provider.needs_key)):
            unset.append(names[0])
        masking.add([env[variable].strip()] if variable else [])
        return Endpoint(
            _with_version(model, url),
            env[variable].strip() if variable else NO_KEY,
            variable,
            headers,
            settings,
            is_official=is_official,
            is_trusted=is_trusted,
            unset=unset,
        )


@dataclass(frozen=True)
class Endpoint:
    """One model's side of an `Access`. An empty `url` is left to the provider's SDK."""

    url: str
    key: str = field(default=NO_KEY, repr=False)
    variable: str | None = None
    """Where the key came from."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    is_official: bool = False
    is_trusted: bool = False
    """Whether the provider's usual credentials may go to this address."""
    unset: list[str] = field(default_factory=list)

    @cached_property
    def host(self) -> str:
        """For messages, which also name the proxy, since it may be what failed."""
        host = _netloc(self.url)
        return f"{host} (through the proxy {_netloc(self.proxy)})" if self.proxy else host

    @cached_property
    def proxy(self) -> str | None:
        """From the usual variables. Loopback is never proxied."""
        from urllib.request import getproxies, proxy_bypass

        proxies = getproxies()
        proxy = proxies.get(self.url.partition(":")[0]) or proxies.get("all")
        if not (proxy and _is_readable(self.url)) or _is_loopback(urlsplit(self.url).hostname):
            return None
        if proxy_bypass(_netloc(self.url)):
            return None
        scheme, _, rest = (proxy if "://" in proxy else f"http://{proxy}").partition("://")
        return f"{_PROXY_SCHEMES.get(scheme.lower(), scheme.lower())}://{rest}"

    @cached_property
    def _problem(self) -> Problem | None:
        if self.url and not _is_readable(self.url):
            return "unsupported", "The base URL is not an address such as http://127.0.0.1:8080."
        if self.proxy and not _is_readable(self.proxy, ("http", "https", "socks4", "socks5")):
            return "unsupported", (
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an address such as "
                "http://proxy:3128 or socks5://proxy:1080."
            )
        if self.unset:
            return "auth", f"{self.unset[0]} is not set. Put it in the environment or in .env."
        for name, text in [(self.variable, self.key), *self.headers.items()]:
            if not (text.isascii() and text.isprintable()):
                return "auth", f"{name} holds a character that no key has. Copy it again."
        return None

    def check(self) -> None:
        """Raise if a request could only fail."""
        if self._problem:
            raise BackendError(*self._problem, tokens=Tokens())

    def redact(self, text: str) -> str:
        """Remove the key, which some servers quote back in their errors."""
        # Local servers take stand-ins such as "x", which are no secret and occur in any text.
        return text.replace(self.key, "[key]") if len(self.key) >= 6 else text


def _with_version(model: Model, url: str) -> str:
    """An address may be written with or without /v1."""
    if model.is_claude or model.family == "mistral":
        return url.removesuffix("/v1")
    assert model.provider is not None
    has_own_paths = model.provider.vendor in ("aws", "azure", "google")
    return f"{url}/v1" if url.count("/") == 2 and not has_own_paths else url


def _netloc(url: str) -> str:
    return url.partition("://")[2].rpartition("@")[2].partition("/")[0]


def _is_readable(url: str, schemes: tuple[str, ...] = ("http", "https")) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _is_loopback(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified
