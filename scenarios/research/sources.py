"""The user's list of sources. It is kept in the run folder, so it names secrets and holds none."""

import os
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hubbub import BadInput

SAMPLE = "sample:"
QUERY = "{query}"

Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]

_SQLITE_FILE = re.compile(r"[^:?]+\.(db|sqlite3?)", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(token|secret|password|passwd|signature|credentials?|(api|app|access)key|odbc_connect)$"
    r"|(^|[_.-])(key|pwd|pass|sig|auth|authorization|jwt|appid)$",
    re.IGNORECASE,
)
_WEB = re.compile(r"https?://(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?([/?#]|$)", re.IGNORECASE)
_FROM_ENV = "Leave it out, and name its environment variable in password_env, token_env or url_env."


class Unavailable(Exception):
    """A source cannot be used at all."""


class Refused(Exception):
    """One request was turned down. Another to the same source may do better."""


class Source(BaseModel):
    """One source. A bare string is its `url`, or `env:NAME` for its `url_env`."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    kind: Literal["sql", "rest", "search", "page", "document"]
    # Its format tells `hubbub serve` that callers may not give a source.
    url: str = Field(
        "",
        description="A SQLAlchemy URL, a web address, or a file's path.",
        json_schema_extra={"format": "uri-reference"},
    )
    name: str = Field("", max_length=60, pattern=r"^[\w .:-]*$")
    description: str = Field("", max_length=4000, description="For a REST API, list its paths.")
    url_env: Variable | None = Field(None, description="Holds a database's whole URL.")
    password_env: Variable | None = Field(None, description="Holds a database's password.")
    token_env: Variable | None = Field(None, description="Holds a token for a web source.")
    token_header: str = Field("Authorization", pattern=r"^[\w-]+$")
    token_param: str | None = Field(None, description="Sends the token in the query instead.")
    read_only_account: bool = Field(False, description="Vouches for another kind of database.")

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            text = os.fsdecode(given).strip()
            given = {"url_env": text[4:]} if text.startswith("env:") else {"url": text}
        if not isinstance(given, dict) or not isinstance(url := given.get("url", ""), str):
            return given
        if url.startswith("file:///"):  # as a browser gives it
            url = unquote(url.removeprefix("file://"))
        if given.get("kind") in (None, "sql") and _SQLITE_FILE.fullmatch(url):
            url = f"sqlite:///{url}"
        kind = given.get("kind") or _kind_of(url)
        return given | {"kind": kind, "url": _anchored(url, kind)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("A source needs either a url or a url_env")
        on_web = self.kind in ("rest", "search", "page")
        if (self.url_env or self.password_env) and self.kind != "sql":
            raise ValueError("url_env and password_env are for databases. Use token_env")
        if self.token_env and not on_web:
            raise ValueError("token_env is for sources on the web")
        if "://" in self.url and (_secrets_in(self.url) or (on_web and "@" in _host(self.url))):
            raise ValueError(
                f"A URL with a password or token would be kept in the run. {_FROM_ENV}"
            )
        if on_web and not _WEB.match(self.url):
            raise ValueError(f"A {self.kind} source's url is http:// or https://, and a host")
        if self.kind == "sql" and self.url and not re.match(rf"[\w+]+://|{SAMPLE}", self.url):
            raise ValueError("A database's url is SQLAlchemy's, such as sqlite:///shop.db")
        if self.kind == "search" and QUERY not in urlsplit(self.url).query:
            raise ValueError(f"A search url has {QUERY} in its query, as in /find?q={QUERY}")
        return self

    def path(self) -> Path:
        if self.url.startswith(SAMPLE):
            return Path(__file__).with_name("data") / Path(self.url.removeprefix(SAMPLE)).name
        return Path(self.url)

    def hide(self, text: str, *, shortest: int = 1) -> str:
        """Text without this source's secrets, which a server may echo in any of these spellings."""
        secrets = [os.environ.get(name or "", "") for name in (self.password_env, self.token_env)]
        secrets += _secrets_in(os.environ.get(self.url_env or "", ""))
        for secret in sorted(map(str.strip, secrets), key=len, reverse=True):
            if len(secret) >= shortest:
                encoded = b64encode(os.fsencode(secret)).decode()
                for form in (secret, quote(secret), quote(secret, safe=""), quote_plus(secret)):
                    text = text.replace(form, "[secret]")
                text = text.replace(encoded, "[secret]")
        return text


def variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise Unavailable(f"The environment variable {name} is not set.")
    return value


def named(sources: Sequence[Source]) -> list[Source]:
    """The sources, each with a name of its own."""
    taken = [source.name for source in sources if source.name]
    if twice := [name for name in taken if taken.count(name) > 1]:
        raise BadInput(f"Two sources are named {twice[0]!r}.", "Rename one.")
    listed = []
    for source in sources:
        if not source.name:
            stem = name = re.sub(r"[^\w .:-]", "_", _stem(source))[:56] or source.kind
            for number in range(2, len(sources) + 2):
                name = f"{stem}-{number}" if name in taken else name
            taken.append(name)
            source = source.model_copy(update={"name": name})
        listed.append(source)
    return listed


def _stem(source: Source) -> str:
    if source.kind == "document":
        return source.path().name
    if source.kind == "sql":
        return source.url_env or urlsplit(source.url).path.rpartition("/")[2]
    return urlsplit(source.url).hostname or ""


def _kind_of(url: str) -> str:
    if re.match("https?://", url, re.IGNORECASE):
        return "search" if QUERY in url else "rest" if url.endswith("/*") else "page"
    return "sql" if "://" in url or not url else "document"


def _anchored(url: str, kind: str) -> str:
    """A path is made absolute, because workers and later resumes start in other folders."""
    if kind == "document" and url and "://" not in url and not url.startswith(SAMPLE):
        return os.path.abspath(os.path.expanduser(url))
    if kind == "sql" and (found := re.fullmatch(r"(sqlite[\w+]*:///)(?:file:)?([^?]+).*", url)):
        return found[1] + os.path.abspath(os.path.expanduser(found[2]))
    return url


def _host(url: str) -> str:
    return re.split("[/?#]", url.partition("://")[2])[0]


def _secrets_in(url: str) -> list[str]:
    pairs = parse_qsl(url.partition("?")[2].replace("#", "&"))
    found = [value for name, value in pairs if _SECRET_NAME.search(name) and value != QUERY]
    # A database's password may hold a slash, which in a web address would end the host.
    login = _host(url) if url.lower().startswith("http") else url.partition("://")[2]
    if password := re.match(r"[^:/]*:(.+)@", login):
        found += [password[1], unquote(password[1]), password[1].partition("@")[0]]
    return found
