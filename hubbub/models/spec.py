"""A model: who serves it, where, with which key and at what price.

Settings, plans and messages carry a model as one line of text, which is `str(model)`. This is the
only module that reads that line.
"""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from hubbub.errors import BadInput
from hubbub.models.providers.known import PROVIDERS, Provider

FREE_SPECS = ("human", "offline", "random")
CUSTOM = "custom:"
# The ONNX build of sentence-transformers/all-MiniLM-L6-v2.
LOCAL_EMBEDDINGS = "onnx:Xenova/all-MiniLM-L6-v2"

_AGENT_SDK = re.compile(r"claude-[\w.@:\[\]-]+")
_ADDRESS = re.compile(r"@(\w+://.*|[\w.-]+:\d+(/.*)?)$")
_OPTION = re.compile(r";\s*([\w.-]+)=")
_HEADER = "header."
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_CREDENTIAL = re.compile(r"auth|key|token|secret|cookie|passw|credential|sign", re.IGNORECASE)
_FORMS = (
    "claude-... (the Claude Agent SDK), anthropic:NAME, openai:NAME, another PROVIDER:NAME such "
    "as google:NAME or ollama:NAME, human, offline or random"
)


@dataclass(frozen=True, repr=False)
class Model:
    """A model with settings of its own. It goes wherever a spec such as "openai:gpt-5" does.

    A model with a `base_url` is sent only the key in the variable that `api_key_env` names.
    `${NAME}` in a header's value stands for that variable. `price` is USD per million tokens:
    input, output and, optionally, cache read and cache write. Its requests are kept within
    `context_window` tokens. `name` is what reports and conditions call it.
    """

    spec: str
    _: KW_ONLY
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, hash=False)
    price: Sequence[float] | None = None
    context_window: int | None = None
    workspace_id: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        _check_spec(self.spec)
        if self.base_url is not None:
            object.__setattr__(self, "base_url", checked_url(self.base_url))
        if self.price is not None:
            object.__setattr__(self, "price", checked_price(self.spec, self.price))
        object.__setattr__(self, "headers", _checked_headers(self.headers))
        variable, window = self.api_key_env, self.context_window
        if variable is not None and not _is_variable(variable):
            raise BadInput(  # Without the value, which may be the key itself.
                f"The api_key_env of {self.spec} is not the name of a variable.",
                "Put the key in the environment or in .env, and give its name, such as MY_KEY.",
            )
        if window is not None and (type(window) is not int or window < 256):
            raise self._refused("context_window", "a whole number of tokens, at least 256")
        for option in ("name", "workspace_id"):
            text = getattr(self, option)
            if text is not None and not (isinstance(text, str) and text and text.isprintable()):
                raise self._refused(option, "one line of text")
        if self.workspace_id and not self.is_claude:
            raise self._refused("workspace_id", "it only to a claude-... or anthropic: model")
        if self.provider is None and str(self) != self.spec:
            raise BadInput(f"The model {self.spec} takes no settings.", "Give its name alone.")

    def _refused(self, option: str, wanted: str) -> BadInput:
        value = getattr(self, option)
        return BadInput(f"The {option} of {self.spec} cannot be {value!r:.80}.", f"Give {wanted}.")

    @property
    def family(self) -> str:
        """The provider's name, or one of claude, custom, human, offline, onnx and random."""
        return "claude" if self.spec.startswith("claude-") else self.spec.partition(":")[0]

    @property
    def provider(self) -> Provider | None:
        """None for a model that no server answers for."""
        return PROVIDERS.get("anthropic" if self.family == "claude" else self.family)

    @property
    def is_claude(self) -> bool:
        """Whether it is spoken to through the Messages API."""
        return self.family in ("claude", "anthropic")

    @property
    def takes_batches(self) -> bool:
        """A run's message batches all go to one address, under one key."""
        is_apart = self.base_url or self.api_key_env or self.headers or self.workspace_id
        return self.is_claude and not is_apart

    @property
    def served_as(self) -> str:
        """The name that its server knows it by."""
        if self.family == "claude":
            return self.spec.removesuffix("[1m]")
        return self.spec.partition(":")[2] or self.spec

    @property
    def identity(self) -> str:
        """What decides who answers. A key, a price and a name do not."""
        return f"{self.spec}@{_quoted(self.base_url)}" if self.base_url else self.spec

    @property
    def label(self) -> str:
        return self.name or self.identity

    @property
    def variables(self) -> list[str]:
        """Every variable that it may read."""
        if (provider := self.provider) is None:
            return []
        own = [name for text in self.headers.values() for name in variables_in(text)]
        keys = [self.api_key_env] if self.api_key_env else provider.keys
        return [*keys, provider.address, *provider.settings.values(), *own]

    def without_secrets(self) -> tuple["Model", dict[str, str]]:
        """A copy that may be written down, and the variables that stand for its secret headers."""
        headers, variables = dict(self.headers), {}
        for header, value in self.headers.items():
            if _CREDENTIAL.search(header) and not variables_in(value):
                owner = hashlib.sha256(self.label.encode()).hexdigest()[:6]
                variable = re.sub(r"\W", "_", f"HUBBUB_{header}_{owner}_SECRET").upper()
                headers[header], variables[variable] = f"${{{variable}}}", value
        return replace(self, headers=headers), variables

    def __str__(self) -> str:
        options = {
            "api_key_env": self.api_key_env,
            "price": self.price and "/".join(map(repr, self.price)),
            "context_window": self.context_window,
            "workspace_id": self.workspace_id,
            "name": self.name,
        } | {_HEADER + header: value for header, value in self.headers.items()}
        given = (f";{name}={_quoted(str(it))}" for name, it in options.items() if it is not None)
        return self.identity + "".join(given)

    def __repr__(self) -> str:
        return f"<Model {self.label}>"


def model_of(given: object) -> Model:
    """From a `Model`, its line of text, or its arguments as a mapping or as JSON."""
    if isinstance(given, Model):
        return given
    if isinstance(given, str):
        return _parse(given)
    if not isinstance(given, Mapping):
        raise BadInput(f"{given!r:.80} is not a model.", f"Use {_FORMS}.")
    arguments = {str(name).replace("-", "_"): value for name, value in given.items()}
    known = [it.name for it in fields(Model)]
    for name in arguments.keys() - known:
        near = get_close_matches(name, known, n=1)
        fix = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(known)}."
        raise BadInput(f"A model has no setting {name!r:.80}.", fix)
    if "spec" not in arguments:
        raise BadInput("A model's settings lack `spec`.", 'Add one, as in spec = "openai:qwen3".')
    return Model(**arguments)


def essence_of(line: str) -> str:
    """The line without what changes no answer, so that a new key or price buys nothing again."""
    if ";" not in line:
        return line
    model = _parse(line)
    return str(Model(model.spec, base_url=model.base_url, context_window=model.context_window))


def label_of(line: str) -> str:
    return _parse(line).label if ";" in line else line


def window_of(line: str) -> int | None:
    """A model's `context_window`. What is no model has none, and is refused when it is called."""
    try:
        return _parse(line).context_window
    except BadInput:
        return None


@lru_cache(maxsize=1024)
def _parse(text: str) -> Model:
    if text.lstrip().startswith("{"):
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            raise BadInput("A model that begins with { is not JSON.", "Mend it.") from None
        return model_of(data)
    head, *options = _OPTION.split(text)
    arguments: dict[str, Any] = {"spec": head, "headers": {}}
    if address := _ADDRESS.search(head):
        arguments |= {"spec": head[: address.start()], "base_url": unquote(address[1])}
    for name, value in zip(options[::2], map(unquote, options[1::2]), strict=True):
        if name.startswith(_HEADER):
            arguments["headers"][name.removeprefix(_HEADER)] = value
        elif name == "price":
            arguments[name] = [_number(part, float) for part in re.split("[/,]", value)]
        else:
            arguments[name] = _number(value, int) if name.endswith("window") else value
    return model_of(arguments)


def variables_in(text: str) -> list[str]:
    """The names that it holds as `${NAME}`."""
    return _VARIABLE.findall(text)


def with_variables(text: str, env: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: env.get(found[1], ""), text)


def _number(text: str, kind: type) -> object:
    """What is no number is left for `Model` to refuse."""
    try:
        return kind(text)
    except ValueError:
        return text


def _quoted(text: str) -> str:
    """A semicolon ends an option, and a comma one of the values of `--vary`."""
    return text.replace("%", "%25").replace(";", "%3B").replace(",", "%2C")


def _is_variable(name: object) -> bool:
    """Some keys are spelled like variables, but they are long and mix the cases."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        return False
    return len(name) < 30 or name.isupper()


def _check_spec(spec: object) -> None:
    if isinstance(spec, str):
        family, _, name = spec.partition(":")
        if _ADDRESS.search(spec) or _OPTION.search(spec):
            raise BadInput(
                "A Model's spec holds an address or an option.",
                'Give those as keywords, as in Model("openai:qwen3", base_url=...).',
            )
        if spec in FREE_SPECS or spec.startswith(CUSTOM) or _AGENT_SDK.fullmatch(spec):
            return
        if (family in PROVIDERS or family == "onnx") and name and name == name.strip():
            return
    guess = _guess(str(spec).strip())
    fix = f"Did you mean {guess!r}? A model is {_FORMS}." if guess else f"Use {_FORMS}."
    raise BadInput(f"{spec!r:.200} is not a model.", fix)


def _guess(spec: str) -> str | None:
    lower = spec.lower()
    if close := get_close_matches(lower, FREE_SPECS, n=1, cutoff=0.75):
        return close[0]
    if lower in ("haiku", "sonnet", "opus"):
        return f"claude-{lower}-5-5"
    if _AGENT_SDK.fullmatch(lower):
        return lower
    family, _, name = spec.replace("/", ":", 1 if ":" not in spec else 0).partition(":")
    family = {"gemini": "google", "aws": "bedrock"}.get(family.lower(), family.lower())
    if name.strip() and (close := get_close_matches(family, PROVIDERS, n=1, cutoff=0.7)):
        return f"{close[0]}:{name.strip()}"
    if lower.startswith("gemini"):
        return f"google:{spec}"
    return f"openai:{spec}" if re.match(r"gpt-|o\d|llama|qwen|mistral|gemma", lower) else None


def checked_url(url: object) -> str:
    """An address that may be written to a run's folder, so one with no password or query."""
    text = url.strip().rstrip("/") if isinstance(url, str) else ""
    text = text if "://" in text else f"http://{text}"
    try:
        parts = urlsplit(text)
        plain = parts.hostname and parts.port != 0 and not (parts.username or parts.query)
        if plain and parts.scheme in ("http", "https"):
            return text
    except ValueError:
        pass
    raise BadInput(
        "The base URL is not a plain http or https address.",
        "Give one like http://localhost:8080, and put any key in the environment. "
        "For several servers, give each model its own: Model(SPEC, base_url=URL) or SPEC@URL.",
        "bad_setting",
    )


def checked_price(name: str, prices: object) -> tuple[float, ...]:
    if not (
        isinstance(prices, list | tuple)
        and 2 <= len(prices) <= 4
        and all(isinstance(p, int | float) and math.isfinite(p) and p >= 0 for p in prices)
    ):
        raise BadInput(
            f"The price of {name!r} is {prices!r}.",
            "Give two to four numbers, in USD per million tokens and none below zero: "
            "input, output, cache read, cache write.",
        )
    return tuple(map(float, prices))


def _checked_headers(headers: object) -> dict[str, str]:
    if headers is None:
        return {}
    if not isinstance(headers, Mapping):
        raise BadInput("A model's headers are not a mapping.", 'Give {"X-Title": "My study"}.')
    for name, value in headers.items():
        sendable = isinstance(value, str) and value.isascii() and value.isprintable()
        if not (sendable and isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)):
            raise BadInput(
                f"The header {name!r:.80} cannot be sent.",
                "Give its name and its value as one line of ASCII text each.",
            )
    return dict(sorted(headers.items()))
