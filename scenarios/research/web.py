"""GET requests that stay within a listed source, whatever a model or a redirect says."""

from dataclasses import dataclass
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from hubbub.scenarios.research.sources import QUERY, Refused, Source, Unavailable, variable

MAX_BYTES = 10_000_000
MAX_REDIRECTS = 5


@dataclass
class Response:
    name: str
    content_type: str
    charset: str | None
    body: bytes


async def get(source: Source, request: str, timeout_s: float) -> Response:
    """`request` is a path for a REST source, words for a search, and empty for a page."""
    try:
        timeout = aiohttp.ClientTimeout(total=timeout_s)
        async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
            return await _follow(session, source, _address(source, request))
    except TimeoutError:
        raise Unavailable(f"It gave no answer in {timeout_s:g} s.") from None
    except aiohttp.ClientError as error:
        # The library's own message may spell out the URL, and so a token.
        raise Unavailable(f"It cannot be reached ({type(error).__name__}).") from None


async def _follow(session: aiohttp.ClientSession, source: Source, url: URL) -> Response:
    headers, params = {}, {}
    if source.token_env and source.token_param:
        params[source.token_param] = variable(source.token_env)
    elif source.token_env:
        scheme = "Bearer " if source.token_header.lower() == "authorization" else ""
        headers[source.token_header] = scheme + variable(source.token_env)
    for _ in range(MAX_REDIRECTS + 1):
        sent = url.update_query(params) if params else url
        async with session.get(sent, headers=headers, allow_redirects=False) as response:
            status, location = response.status, response.headers.get("Location")
            if status in (301, 302, 303, 307, 308) and location:
                url = _joined(url, location)
                if not _is_within(source, url):
                    where = f"{url.host}{url.path}"[:200]
                    raise Refused(f"It redirects to {where}, which is outside the listed source.")
                continue
            if status >= 300:
                is_down = status in (401, 429) or status >= 500
                raise (Unavailable if is_down else Refused)(f"It answered with status {status}.")
            body = bytearray()
            async for chunk in response.content.iter_chunked(1 << 16):
                body += chunk
                if len(body) > MAX_BYTES:
                    raise Refused(f"The response is past the limit of {MAX_BYTES:,} bytes.")
            return Response(url.name, response.content_type, response.charset, bytes(body))
    raise Refused(f"It redirects more than {MAX_REDIRECTS} times.")


def _base(source: Source) -> URL:
    base = URL(source.url)
    path = base.raw_path.removesuffix("*").removesuffix("%2A").rstrip("/")
    return base.with_path(f"{path}/", encoded=True).with_query(base.query)


def _address(source: Source, request: str) -> URL:
    if source.kind != "rest":
        return URL(source.url.replace(QUERY, quote(request, safe="")))
    base, request = _base(source), request.strip()
    if not request.startswith(("//", base.raw_path)):
        request = request.lstrip("/")  # A model may take the listed address for the root.
    url = _joined(base.with_query(None), request)
    if not _is_within(source, url):
        raise Refused("That address is outside the listed source.")
    return url.update_query(base.query) if base.query else url


def _joined(base: URL, reference: str) -> URL:
    try:
        return base.join(URL(reference))
    except ValueError:
        raise Refused("That is not an address.") from None


def _is_within(source: Source, url: URL) -> bool:
    """On the listed site, and for a REST source under its path."""
    base = _base(source)
    listed, found = (base.scheme, base.port), (url.scheme, url.port)
    secured = (listed, found) == (("http", 80), ("https", 443))
    if url.host != base.host or url.user or url.password or not (found == listed or secured):
        return False
    if source.kind != "rest":
        return True
    # Servers differ in how often they decode a path, and in what they take for a separator.
    path = url.raw_path
    while path != (decoded := unquote(path)):
        path = decoded
    parts = path.replace("\\", "/").replace(";", "/").split("/")
    return ".." not in map(str.strip, parts) and f"{url.raw_path}/".startswith(base.raw_path)
