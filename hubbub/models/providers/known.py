"""The providers that a spec may name, and where each one's key and address are found.

pydantic-ai knows how to speak to them. This table exists so that a spec can be checked, and a key
kept to its own address, without importing it.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Provider(NamedTuple):
    vendor: str
    """Providers of one vendor share a key, an address and a price list."""
    keys: tuple[str, ...]
    """The variables that may hold its key. The first that is set counts."""
    address: str
    """The variable that may hold its address."""
    url: str | None = None
    """Its usual address, if Hubbub has to know it."""
    needs_key: bool = True
    is_local: bool = False
    is_plain_chat: bool = False
    """Whether it is spoken to as an OpenAI-compatible server, since its SDK has its own client."""
    extra: str | None = None
    arguments: tuple[str, str] = ("api_key", "base_url")
    """What pydantic-ai's provider calls the key and the address."""
    settings: Mapping[str, str] = {}
    """More variables, by the argument of pydantic-ai's provider that each one fills."""


def _usual(vendor: str) -> Provider:
    return Provider(vendor, (f"{vendor.upper()}_API_KEY",), f"{vendor.upper()}_BASE_URL")


_GOOGLE = _usual("google")._replace(keys=("GOOGLE_API_KEY", "GEMINI_API_KEY"), extra="google")
_OPENAI = _usual("openai")._replace(url="https://api.openai.com")
_AZURE = Provider(
    "azure",
    ("AZURE_OPENAI_API_KEY",),
    "AZURE_OPENAI_ENDPOINT",
    arguments=("api_key", "azure_endpoint"),
    settings={"api_version": "OPENAI_API_VERSION"},
)
_PLAIN = (
    "alibaba cerebras crusoe deepseek fireworks meta moonshotai nebius openrouter otari ovhcloud "
    "sambanova stav together zai"
)

PROVIDERS: dict[str, Provider] = {name: _usual(name) for name in _PLAIN.split()} | {
    "anthropic": _usual("anthropic")._replace(
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        url="https://api.anthropic.com",
        settings={"workspace_id": "ANTHROPIC_WORKSPACE_ID"},
    ),
    "azure": _AZURE,
    "azure-responses": _AZURE,
    "bedrock": Provider(
        "aws",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        needs_key=False,
        extra="bedrock",
        settings={
            "aws_access_key_id": "AWS_ACCESS_KEY_ID",
            "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
            "aws_session_token": "AWS_SESSION_TOKEN",
            "profile_name": "AWS_PROFILE",
            "region_name": "AWS_REGION",
        },
    ),
    "cloudflare": _usual("cloudflare")._replace(
        keys=("CLOUDFLARE_API_TOKEN",), settings={"account_id": "CLOUDFLARE_ACCOUNT_ID"}
    ),
    "cohere": _usual("cohere")._replace(
        keys=("CO_API_KEY",), url="https://api.cohere.ai/compatibility/v1", is_plain_chat=True
    ),
    "google": _GOOGLE,
    "groq": _usual("groq")._replace(url="https://api.groq.com/openai/v1", is_plain_chat=True),
    "heroku": Provider("heroku", ("HEROKU_INFERENCE_KEY",), "HEROKU_INFERENCE_URL"),
    "huggingface": _usual("huggingface")._replace(
        keys=("HF_TOKEN",), url="https://router.huggingface.co/v1", is_plain_chat=True
    ),
    "litellm": _usual("litellm")._replace(
        url="http://localhost:4000", needs_key=False, arguments=("api_key", "api_base")
    ),
    "mistral": _usual("mistral")._replace(extra="mistral"),
    "ollama": _usual("ollama")._replace(
        url="http://localhost:11434", needs_key=False, is_local=True
    ),
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "snowflake": _usual("snowflake")._replace(
        keys=("SNOWFLAKE_TOKEN",),
        arguments=("token", "base_url"),
        settings={"account": "SNOWFLAKE_ACCOUNT"},
    ),
    "vercel": _usual("vercel")._replace(keys=("VERCEL_AI_GATEWAY_API_KEY",)),
    "vertex": _GOOGLE._replace(
        address="GOOGLE_VERTEX_BASE_URL",
        needs_key=False,
        settings={"project": "GOOGLE_CLOUD_PROJECT", "location": "GOOGLE_CLOUD_LOCATION"},
    ),
    "vllm": _usual("vllm")._replace(url="http://localhost:8000", needs_key=False, is_local=True),
    "xai": _usual("xai")._replace(url="https://api.x.ai", is_plain_chat=True),
}
# pydantic-ai's own name for it.
PROVIDERS["google-cloud"] = PROVIDERS["vertex"]
