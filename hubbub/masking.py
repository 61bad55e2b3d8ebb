"""The secrets that this process knows of, and masking them in whatever is written.

A mask is as long as its secret, so masked JSON and MessagePack still decode.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK)S?(_|\d|$)"
    r"|(^|_)(AUTH|AUTHORIZATION|BEARER|PASS|PAT|DSN)(_|$)|._PWD$",
    re.IGNORECASE,
)
_NO_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|TYPE|METHOD|ENV|USER)$"
    r"|(SORT|PARTITION|PRIMARY|FOREIGN|CACHE|PUBLIC)_KEY$",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^HUBBUB_|MODEL|_(ID|HASH|SHA|COMMIT|VERSION)$", re.IGNORECASE)
_PASSWORD_WITHIN = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|\b(?:password|pwd|token|key|secret)=([^\s&;,]+)|Bearer[ ]([^\s,]+)",
    re.IGNORECASE,
)
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20,}")

_names: dict[str, str] = {}
"""Each secret, and the variable that holds it."""
_forms: list[bytes] = []
_variables_seen = -1


def learn(variables: Mapping[str, str], *, from_file: bool = False) -> None:
    """Mask the secrets among these from now on.

    In a `.env` file, a value that looks like a token is a secret whatever its name is.
    """
    for name, value in variables.items():
        add(_secrets_in(name, value.strip(), from_file), name)


def add(secrets: Iterable[str], name: str = "a key") -> None:
    global _forms
    for secret in secrets:
        if secret not in _names and _is_distinct(secret):
            _names[secret] = name
            spellings = {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(secret, "")}
            spellings |= {json.dumps(secret, ensure_ascii=False)[1:-1], unquote(secret)}
            encoded = {it.encode(errors="replace") for it in spellings if _is_distinct(it)}
            _forms = sorted({*_forms, *encoded}, key=lambda form: (-len(form), form))


def known() -> list[str]:
    """The secrets, for another process of the same run to `add`."""
    _catch_up()
    return list(_names)


def mask(data: bytes) -> bytes:
    _catch_up()
    for form in _forms:
        if form in data:
            data = data.replace(form, b"[key]".ljust(len(form), b"*"))
    return data


def mask_text(text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return text if (masked := mask(data)) is data else masked.decode(errors="surrogatepass")


def masked_data(data: Any) -> Any:
    """JSON data as it reads back from a masked record."""
    return json.loads(mask(json.dumps(data).encode()))


def holds_secret(data: bytes) -> bool:
    return mask(data) is not data


def holder_of(text: str) -> str | None:
    """The variable whose secret is in a text."""
    _catch_up()
    found = (it for it in _names if it in text or json.dumps(it)[1:-1] in text)
    return next(map(_names.get, found), None)


def _catch_up() -> None:
    """A scenario may set variables itself, as `load_dotenv` does."""
    global _variables_seen
    if len(os.environ) != _variables_seen:
        _variables_seen = len(os.environ)
        learn(dict(os.environ))


def _secrets_in(name: str, value: str, from_file: bool) -> list[str]:
    found = [part for match in _PASSWORD_WITHIN.findall(value) for part in match if part]
    if _NO_SECRET.search(name) or (value.startswith("/") and os.path.lexists(value)):
        return found
    if _SECRET_NAME.search(name):
        return [value, *found]
    is_token = from_file and any(map(_is_mixed, _RANDOM_RUN.findall(value)))
    return [value, *found] if is_token and not _LABEL.search(name) else found


def _is_distinct(value: str) -> bool:
    """Local servers take stand-ins such as "ollama", which are words, and no secret."""
    return len(value) >= 12 or (len(value) >= 8 and _is_mixed(value))


def _is_mixed(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))
