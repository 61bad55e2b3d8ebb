"""Makes pydantic-ai's providers: with the key and address that Hubbub chose, and on its client."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import httpx2
from pydantic_ai.providers import Provider, infer_provider_class

from hubbub.errors import BadInput, needs_extra
from hubbub.models import wire
from hubbub.models.access import NO_KEY, Endpoint
from hubbub.models.protocol import BackendError
from hubbub.models.providers.chat_format import check_whole
from hubbub.models.servers.http import CONNECT_TIMEOUT_S, Http
from hubbub.models.spec import Model

# aiohttp frames the request and unpacks the response itself.
_NOT_PASSED = ("host", "content-length", "content-encoding", "transfer-encoding", "accept-encoding")
_TEMPERATURE = re.compile(rb'"temperature": ?\d')


@dataclass
class Heard:
    """What came of one request, before the provider's SDK has made its own sense of it."""

    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    error: BackendError | None = None
    was_sent: bool = False
    without_temperature: BackendError | None = None
    """Raised in place of sending a request from which the library has dropped the temperature."""


heard: ContextVar[Heard] = ContextVar("heard")


class Transport(httpx2.AsyncBaseTransport):
    """Gives a vendor's SDK the proxies, time-outs and sorting of failures of the other backends."""

    http: Http
    is_borrowed_sdk = False
    """Whether OpenAI's SDK is speaking to an address that is not OpenAI's."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        notes, content = heard.get(Heard()), await request.aread()
        try:
            if notes.without_temperature and not _TEMPERATURE.search(content):
                raise notes.without_temperature
            headers, notes.was_sent = self._headers(request), True
            async with self.http.open(str(request.url), headers, content, checked=False) as answer:
                data = await answer.read()
            notes.headers, endpoint = answer.headers, self.http.endpoint
            if answer.status >= 300:
                notes.error = wire.status_error(endpoint, answer.status, answer.headers, data)
            else:
                notes.body = wire.decode(data)
                check_whole(endpoint, answer.headers, notes.body)
        except BackendError as error:
            notes.error = error
            raise
        return httpx2.Response(answer.status, headers=_passed(answer.headers), content=data)

    async def aclose(self) -> None:
        await self.http.aclose()

    def _headers(self, request: httpx2.Request) -> dict[str, str]:
        """OpenAI's SDK adds an account and more headers from the environment, for any address."""
        if not self.is_borrowed_sdk:
            return _passed(request.headers)
        key = self.http.endpoint.key
        is_azure = "api-key" in request.headers
        return wire.HEADERS | ({"api-key": key} if is_azure else {"authorization": f"Bearer {key}"})


def _passed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): it for name, it in headers.items() if name.lower() not in _NOT_PASSED}


def library_name(model: Model) -> str:
    return "google-cloud" if model.family == "vertex" else model.family


def connect(model: Model, endpoint: Endpoint, timeout_s: float) -> tuple[Provider[Any], Http]:
    """The provider, and the connections to close afterwards. Raises `BadInput`."""
    assert model.provider is not None
    transport = Transport()
    try:
        kind: Any = infer_provider_class(library_name(model))
        if model.family == "bedrock":
            provider = kind(bedrock_client=_bedrock(endpoint, timeout_s))
        else:
            timeout = httpx2.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S)
            client = httpx2.AsyncClient(transport=transport, timeout=timeout, trust_env=False)
            provider = kind(http_client=client, **_arguments(model, endpoint))
    except ImportError:
        raise needs_extra(model.spec, model.provider.extra or "all") from None
    except Exception as error:  # Each SDK has its own errors for missing credentials.
        raise BadInput(f"{model.spec} cannot be set up.", endpoint.redact(str(error))) from None
    transport.http = Http(replace(endpoint, url=provider.base_url), timeout_s)
    is_openai = model.provider.vendor == "openai" and endpoint.is_trusted
    has_openai_sdk = type(provider.client).__module__.partition(".")[0] == "openai"
    transport.is_borrowed_sdk = has_openai_sdk and not is_openai
    return provider, transport.http


def _arguments(model: Model, endpoint: Endpoint) -> dict[str, Any]:
    """Without a key, a provider would look in this process's environment for one."""
    assert model.provider is not None
    key, address = model.provider.arguments
    arguments = {key: endpoint.key, address: endpoint.url or None, **endpoint.settings}
    if library_name(model) == "google-cloud" and endpoint.key == NO_KEY and endpoint.is_trusted:
        del arguments["api_key"]  # Google's own default credentials.
    return arguments


def _bedrock(endpoint: Endpoint, timeout_s: float) -> Any:
    """boto3 takes no HTTP client, and pydantic-ai would leave its retries on."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError

    is_signed = endpoint.key == NO_KEY and endpoint.is_trusted
    config = Config(
        retries={"total_max_attempts": 1},
        connect_timeout=CONNECT_TIMEOUT_S,
        read_timeout=timeout_s,
        max_pool_connections=64,
        signature_version=None if is_signed else UNSIGNED,
        proxies={} if endpoint.url and not endpoint.proxy else None,
    )
    try:
        session = boto3.Session(**endpoint.settings)
        client = session.client("bedrock-runtime", endpoint_url=endpoint.url or None, config=config)
    except BotoCoreError as error:
        raise ValueError(f"{error} Check AWS_REGION and your AWS credentials.") from None

    def send_key(request: Any, **_: Any) -> None:
        request.headers.update({} if is_signed else {"Authorization": f"Bearer {endpoint.key}"})
        request.headers.update(endpoint.headers)

    client.meta.events.register("before-send", send_key)
    return client
