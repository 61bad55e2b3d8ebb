"""Serves the page and the API on loopback, to whoever has the token in its URL."""

import re
import secrets
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import PathLike
from socketserver import TCPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from hubbub.errors import BadInput, HubbubError
from hubbub.viewer.api import Api, to_json
from hubbub.viewer.page import SERVED_POLICY, assets

# Any port, so that a forwarded one works. A page that rebinds its own name to us sends that name.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": SERVED_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Allow": "GET",
}


class Viewer:
    """A server on a thread of its own. `url` is the page; `close`, or leaving `with`, stops it."""

    def __init__(self, api: Api, port: int, episode: str | None) -> None:
        try:
            self._server = _Server(api, port)
        except OSError as error:
            raise BadInput(
                f"Port {port} cannot be used: {error.strerror}.",
                "Choose another --port, or leave it out to get a free one.",
                "port_unavailable",
            ) from None
        self.port: int = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}{self._server.prefix}"
        self.url += f"#episode={episode}" if episode else ""
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._server.api.close()


def view(folder: str | PathLike[str], *, port: int = 0, episode: str | None = None) -> Viewer:
    """Serve a run, a sweep or a document batch on loopback, and return at once.

    Port 0 is any free one. With `episode`, an id or the start of one, `url` leads to that episode.
    """
    if not isinstance(port, int) or not 0 <= port <= 65535:
        raise BadInput(f"{port!r} is not a port.", "Give 1 to 65535, or 0 for any free one.")
    api = Api(folder)
    try:
        return Viewer(api, port, None if episode is None else api.folder.episode(episode).id)
    except BaseException:
        api.close()
        raise


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    allow_reuse_port = False

    def __init__(self, api: Api, port: int) -> None:
        self.api = api
        # Every account on the machine can reach a loopback port.
        self.prefix = f"/{secrets.token_hex(16)}/"
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would look up the machine's name.

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A tab was closed.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        hosts = self.headers.get_all("Host", [])
        if len(hosts) != 1 or not _HOST.fullmatch(hosts[0]):
            why = "The viewer answers only as 127.0.0.1 or localhost."
            self._refuse(403, BadInput(why, "Open the address that it printed.", "wrong_host"))
        elif not self._has_token():
            why = "This address lacks the viewer's token, which is new at every start."
            self._refuse(403, BadInput(why, "Open the address that it printed.", "wrong_token"))
        elif self.command != "GET":
            self._refuse(405, BadInput("The viewer is read-only.", "Use GET.", "read_only"))
        else:
            return True
        return False

    def _has_token(self) -> bool:
        prefix = self.server.prefix
        return secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode())

    def do_GET(self) -> None:
        path, _, query = f"/{self.path.removeprefix(self.server.prefix)}".partition("?")
        if asset := assets().get(path[1:] or "index.html"):
            return self._send(200, *asset)
        try:
            answer = to_json(self.server.api.get(path, dict(parse_qsl(query))))
        except HubbubError as error:
            missing = error.code.startswith("unknown_")
            self._refuse(404 if missing else 500 if error.code == "damaged_run" else 400, error)
        except Exception as error:
            why = f"The folder could not be read: {type(error).__name__}: {error}."
            self._refuse(500, HubbubError(why, "Check it with `hubbub replay`.", "damaged_run"))
        else:
            self._send(200, "application/json", answer)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _refuse(self, status: int, error: HubbubError) -> None:
        self._send(status, "application/json", to_json({"error": error.to_dict()}))

    def _send(self, status: int, media: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        sized = {"Content-Type": f"{media}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (HEADERS | sized).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
