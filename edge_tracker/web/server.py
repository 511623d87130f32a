"""The HTTP servers of the pages: one without a login, and one for a single browser on the loopback interface."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import bottle

from edge_tracker.errors import UserError
from edge_tracker.web.session import COOKIE_NAME, BrowserSession, is_loopback_origin

LOOPBACK_ADDRESS = "127.0.0.1"
SHARED_STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_BODY_BYTES = 256 * 1024
CONTENT_LENGTH_PATTERN = re.compile(r"[0-9]{1,9}")
SOCKET_TIMEOUT_SECONDS = 10
IDLE_CHECK_INTERVAL_SECONDS = 0.2
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

JsonObject = dict[str, Any]
JsonHandler = Callable[[JsonObject], object]


class HttpServer:
    """Listens on `address` from construction until `close`, without a login. A `port` of 0 selects a free one.

    On a loopback address it refuses a foreign host name, so that a web site cannot reach it by DNS rebinding.
    `port_option` names the command-line option that an error message refers to.
    """

    def __init__(self, address: str, port: int, port_option: str = "--port") -> None:
        server_class = _ThreadingIpv6WsgiServer if ":" in address else _ThreadingWsgiServer
        try:
            self._http_server = server_class((address, port), _SilentRequestHandler)
        except OSError as error:
            raise UserError(
                f"cannot listen on {address} port {port}: {error.strerror}; choose another with {port_option}"
            ) from None
        self._is_loopback = ipaddress.ip_address(self._http_server.socket.getsockname()[0]).is_loopback
        self._path_prefix = "/"
        self._is_closed = False
        self._application = _PlainTextErrorApplication()
        self._application.add_hook("before_request", self._authorize_request)
        self._http_server.set_app(self._handle_request)

    @property
    def port(self) -> int:
        return self._http_server.server_port

    def add_route(self, method: str, path: str, callback: Callable[..., object]) -> None:
        """Add a Bottle route at the relative `path`. `callback` runs on the thread of an authorized request."""
        self._application.route(self._path_prefix + path, method, callback)

    def add_static_directory(self, directory: Path) -> None:
        """Serve the files directly in `directory` or in SHARED_STATIC_DIRECTORY, with index.html as the start page."""

        def get_static_file(file_name: str = "index.html") -> bottle.HTTPResponse:
            response = bottle.static_file(file_name, root=directory)
            if response.status_code == HTTPStatus.NOT_FOUND:
                return bottle.static_file(file_name, root=SHARED_STATIC_DIRECTORY)
            return response

        self.add_route("GET", "", get_static_file)
        self.add_route("GET", "<file_name>", get_static_file)

    def serve_forever(self) -> None:
        """Handle requests until another thread calls `close`."""
        try:
            while not self._is_closed:
                self._http_server.handle_request()
        except (OSError, ValueError):
            if not self._is_closed:
                raise

    def close(self) -> None:
        self._is_closed = True
        self._http_server.server_close()

    def _handle_request(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        """Add those SECURITY_HEADERS that the response does not set.

        This is done at the WSGI level, because Bottle drops a hook's headers from raised responses.
        """

        def start_response_with_headers(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
            header_names = {name.lower() for name, _ in headers}
            defaults = [(name, value) for name, value in SECURITY_HEADERS.items() if name.lower() not in header_names]
            return start_response(status, [*headers, *defaults], exc_info)

        return self._application(environ, start_response_with_headers)

    def _authorize_request(self) -> None:
        """Return if the request may be routed. Otherwise raise an HTTP response."""
        if self._is_loopback and not _has_loopback_origin():
            raise bottle.HTTPError(HTTPStatus.FORBIDDEN, f"Access denied. Use localhost or {LOOPBACK_ADDRESS} as host.")


class LoopbackServer(HttpServer):
    """Serves one browser on the loopback interface. See `session` for the access control.

    Route paths are relative to the session's secret prefix, so a page must use relative URLs.
    """

    def __init__(self, port: int) -> None:
        super().__init__(LOOPBACK_ADDRESS, port)
        self._session = BrowserSession()
        self._path_prefix = self._session.path_prefix
        self._handler_lock = threading.Lock()
        self._last_activity_time = time.monotonic()

    @property
    def login_url(self) -> str:
        return f"http://{LOOPBACK_ADDRESS}:{self.port}/?token={self._session.login_token}"

    def add_json_route(self, path: str, handler: JsonHandler, *, max_body_bytes: int = MAX_BODY_BYTES) -> None:
        """Add a POST route whose `handler` maps a JSON object to a JSON value. Only one handler runs at a time.

        A UserError becomes a 422 response with the error's text. A successful request resets the idle timeout, unless
        it has `"is_user_active": false`, as the background polling of an unattended page must.
        """

        def handle_post() -> str:
            request = _read_json_body(max_body_bytes)
            try:
                with self._handler_lock:
                    result = handler(request)
            except UserError as error:
                raise bottle.HTTPError(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None
            if request.get("is_user_active", True):
                self._last_activity_time = time.monotonic()
            bottle.response.content_type = "application/json; charset=utf-8"
            return json.dumps(result, separators=(",", ":"))

        self.add_route("POST", path, handle_post)

    def get_idle_seconds(self) -> float:
        """Return the time since the last request that reset the idle timeout."""
        return time.monotonic() - self._last_activity_time

    def serve_until_idle(self, idle_timeout_seconds: float) -> None:
        while self.get_idle_seconds() < idle_timeout_seconds:
            self._http_server.handle_request()

    def close(self) -> None:
        """Stop listening, and wait for the running JSON handler, whose resources the caller may release next."""
        with self._handler_lock:
            super().close()

    def _authorize_request(self) -> None:
        """Return if the request may be routed. Otherwise raise the login redirect, or a 403 error."""
        request = bottle.request
        if _has_loopback_origin():
            if self._session.is_authorized(request.path, request.environ.get("HTTP_COOKIE", "")):
                return
            is_login_request = request.method == "GET" and request.path == "/"
            if is_login_request and self._session.redeem_token(request.query.get("token", "")):
                raise self._build_login_redirect()
        raise bottle.HTTPError(
            HTTPStatus.FORBIDDEN,
            "Access denied. Open the link that edge-tracker printed. It works once; restart the command for a new one.",
        )

    def _build_login_redirect(self) -> bottle.HTTPResponse:
        path_prefix = self._session.path_prefix
        redirect = bottle.HTTPResponse(status=HTTPStatus.SEE_OTHER, headers={"Location": path_prefix})
        redirect.set_cookie(COOKIE_NAME, self._session.cookie_value, path=path_prefix, httponly=True, samesite="lax")
        return redirect


class _PlainTextErrorApplication(bottle.Bottle):
    """Sends errors as plain text, which a page can display as it is."""

    def default_error_handler(self, error: bottle.HTTPError) -> str:
        bottle.response.content_type = "text/plain; charset=utf-8"
        if error.status_code == HTTPStatus.NOT_FOUND:
            return "Not found."  # Bottle's text contains the secret path.
        return error.body


class _ThreadingWsgiServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    timeout = IDLE_CHECK_INTERVAL_SECONDS


class _ThreadingIpv6WsgiServer(_ThreadingWsgiServer):
    address_family = socket.AF_INET6


class _SilentRequestHandler(WSGIRequestHandler):
    timeout = SOCKET_TIMEOUT_SECONDS

    def handle(self) -> None:
        # Browsers open connections that they never use, and reset them when a tab closes.
        with contextlib.suppress(TimeoutError, ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because request paths contain secrets."""


def _has_loopback_origin() -> bool:
    environ = bottle.request.environ
    return is_loopback_origin(environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN"))


def _read_json_body(max_body_bytes: int) -> JsonObject:
    request = bottle.request
    content_length = request.environ.get("CONTENT_LENGTH", "")
    # Bottle would read a chunked body of any length.
    has_known_length = not request.chunked and CONTENT_LENGTH_PATTERN.fullmatch(content_length)
    if not has_known_length or int(content_length) > max_body_bytes:
        raise bottle.HTTPError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"The request body must have a Content-Length of at most {max_body_bytes // 1024} kB.",
        )
    try:
        body = json.load(request.body)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise bottle.HTTPError(HTTPStatus.BAD_REQUEST, "The request body must be a JSON object.")
    return body
