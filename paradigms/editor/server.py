"""Serve the template editor to a browser on this machine.

Checks of the Host and Origin headers keep out other sites that are open in the browser. A secret,
which only the printed address contains, keeps out other users of the machine.
"""

import json
import secrets
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic import ValidationError

from paradigms.decoding import MOST_BYTES
from paradigms.editor import preview
from paradigms.editor.actions import PAGE, ROUTES, Actions, Request
from paradigms.editor.workspace import ChangedOnDisk, Workspace
from paradigms.errors import OptionError, PairprobeError

_LOOPBACK = "127.0.0.1"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {f"/{file.name}": file for file in PAGE.iterdir() if file.suffix in _MEDIA_TYPES}
_FILES["/"] = PAGE / "index.html"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Unless a port is given, a folder gets the same one of these each time, if it is free. The browser
# keeps drafts by port.
_PORTS = range(20_000, 30_000)


class Editor(ThreadingHTTPServer):
    """The editor's web server. `baseline` measures how well n-grams solve a previewed template."""

    def __init__(self, workspace: Workspace, baseline: preview.Baseline, *, port: int = 0) -> None:
        self.actions = Actions(workspace, baseline)
        self.token = secrets.token_urlsafe(24)
        if not port:
            usual = _PORTS[zlib.crc32(bytes(workspace.folder)) % len(_PORTS)]
            with suppress(OSError):
                super().__init__((_LOOPBACK, usual), _Handler)
                return
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise OptionError(f"Cannot use port {port} ({error.strerror}): try another.") from None

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}/#{self.token}"

    def serve_until_interrupted(self) -> None:
        with suppress(KeyboardInterrupt):
            self.serve_forever()


class _Handler(BaseHTTPRequestHandler):
    server: Editor
    timeout = 30

    def do_GET(self) -> None:
        if not self._is_own():
            self._refuse(HTTPStatus.FORBIDDEN, "The editor answers only its own page.")
        elif self.path not in _FILES:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            file = _FILES[self.path]
            self._send(HTTPStatus.OK, file.read_bytes(), _MEDIA_TYPES[file.suffix])

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        token = self.headers.get("X-Token", "").encode()
        if not self._is_own():
            self._refuse(HTTPStatus.FORBIDDEN, "The editor answers only its own page.")
        elif not secrets.compare_digest(token, self.server.token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that the command printed.")
        elif self.path not in ROUTES:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such action.")
        elif not length.isdecimal() or int(length) > MOST_BYTES:
            self._refuse(HTTPStatus.BAD_REQUEST, f"Send at most {MOST_BYTES:,} bytes.")
        else:
            self._act(self.rfile.read(int(length)))

    def log_message(self, *_: Any) -> None:
        """Log nothing, since a line for each keystroke would push the address off the screen."""

    def _is_own(self) -> bool:
        """Whether the request comes from the editor's own page, by its Host and Origin headers.

        Any port is accepted, since a tunnel from another machine may change it.
        """
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}")
        return host.partition(":")[0] in (_LOOPBACK, "localhost") and origin == f"http://{host}"

    def _act(self, body: bytes) -> None:
        try:
            request = Request.model_validate_json(body)
            answer = self.server.actions.answer(self.path, request)
        except ValidationError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, f"{error.errors()[0]['msg']}.")
        except ChangedOnDisk as error:
            self._refuse(HTTPStatus.CONFLICT, str(error), file=error.name)
        except PairprobeError as error:
            place = self.server.actions.place(str(error), request)
            self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error), **place)
        else:
            self._send(HTTPStatus.OK, json.dumps(answer).encode(), "application/json")

    def _refuse(self, status: HTTPStatus, message: str, **more: object) -> None:
        self._send(status, json.dumps({"error": message} | more).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, media: str) -> None:
        self.send_response(status)
        described = {"Content-Type": f"{media}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | described).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The page was closed.
            self.end_headers()
            self.wfile.write(body)
