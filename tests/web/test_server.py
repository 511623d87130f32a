import http.client
import json
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

import bottle
import pytest

from edge_tracker.errors import UserError
from edge_tracker.web.server import MAX_BODY_BYTES, SECURITY_HEADERS, HttpServer, LoopbackServer

REQUEST_TIMEOUT_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str


class Client:
    """Sends requests to the test's own server, with the session cookie once `log_in` has been called."""

    def __init__(self, server):
        self.login_url = urlsplit(server.login_url)
        self.login_path = f"/?{self.login_url.query}"
        self.path_prefix = ""
        self.cookie = ""

    def log_in(self):
        response = self.send_request("GET", self.login_path)
        self.path_prefix = response.headers["Location"]
        self.cookie, _, _ = response.headers["Set-Cookie"].partition(";")
        return response

    def send_request(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(self.login_url.netloc, timeout=REQUEST_TIMEOUT_SECONDS)) as connection:
            connection.request(method, path, body, {"Cookie": self.cookie, **(headers or {})})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())

    def get_file(self, file_name="", headers=None):
        return self.send_request("GET", self.path_prefix + file_name, headers=headers)

    def post_body(self, body="{}", headers=None):
        return self.send_request("POST", f"{self.path_prefix}echo", body, headers)


class ServerClock:
    """Replaces the `time` module of the server, so that a test can expire the idle timeout."""

    def __init__(self):
        self.offset_seconds = 0

    def monotonic(self):
        return time.monotonic() + self.offset_seconds


def echo_request(request):
    if "error" in request:
        raise UserError(request["error"])
    return request


@pytest.fixture
def clock(monkeypatch):
    server_clock = ServerClock()
    monkeypatch.setattr("edge_tracker.web.server.time", server_clock)
    return server_clock


@pytest.fixture
def server(tmp_path, clock):
    static_directory = tmp_path / "static"
    static_directory.mkdir()
    (static_directory / "index.html").write_text("start page")
    (static_directory / "page.js").write_text("// script")
    (tmp_path / "private.txt").write_text("not served")
    with closing(LoopbackServer(port=0)) as loopback_server:
        loopback_server.add_static_directory(static_directory)
        loopback_server.add_json_route("echo", echo_request)
        yield loopback_server


@pytest.fixture
def server_thread(server, clock):
    thread = threading.Thread(target=server.serve_until_idle, args=[IDLE_TIMEOUT_SECONDS], daemon=True)
    thread.start()
    yield thread
    clock.offset_seconds += IDLE_TIMEOUT_SECONDS
    thread.join(REQUEST_TIMEOUT_SECONDS)


@pytest.fixture
def new_client(server, server_thread):
    return Client(server)


@pytest.fixture
def client(new_client):
    new_client.log_in()
    return new_client


def test_login_sets_cookie_scoped_to_secret_path(new_client):
    response = new_client.log_in()
    assert response.status == 303
    cookie_attributes = set(response.headers["Set-Cookie"].split("; ")[1:])
    assert cookie_attributes == {"HttpOnly", f"Path={new_client.path_prefix}", "SameSite=lax"}


def test_login_token_works_once(client):
    assert client.send_request("GET", client.login_path).status == 403


def test_rejected_login_does_not_consume_token(new_client):
    assert new_client.send_request("GET", "/").status == 403
    assert new_client.send_request("GET", "/?token=incorrect").status == 403
    assert new_client.send_request("HEAD", new_client.login_path).status == 403
    assert new_client.send_request("GET", new_client.login_path, headers={"Host": "a.example"}).status == 403
    assert new_client.log_in().status == 303


@pytest.mark.parametrize(
    "headers",
    [{"Cookie": ""}, {"Cookie": "session=incorrect"}, {"Host": "a.example"}, {"Origin": "http://a.example"}],
    ids=["no cookie", "incorrect cookie", "foreign host", "foreign origin"],
)
def test_request_with_invalid_header_is_forbidden(client, headers):
    assert client.get_file(headers=headers).status == 403
    assert client.post_body(headers=headers).status == 403


def test_cookie_without_secret_path_is_forbidden(client):
    assert client.send_request("GET", "/index.html").status == 403


def test_request_through_tunnel_with_other_port_is_accepted(client):
    assert client.post_body(headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}).status == 200


def test_malformed_cookie_of_another_server_is_ignored(client):
    assert client.get_file(headers={"Cookie": f'{client.cookie}; flag; settings={{"a": 1}}'}).status == 200


def test_static_files_are_served(client):
    assert client.get_file().text == "start page"
    assert "javascript" in client.get_file("page.js").headers["Content-Type"]


@pytest.mark.parametrize("file_name", ["missing.js", "../private.txt"])
def test_file_outside_static_directory_is_not_found(client, file_name):
    response = client.get_file(file_name)
    assert response.status == 404
    assert response.text == "Not found."


def test_all_responses_have_security_headers(new_client):
    responses = [
        new_client.send_request("GET", "/"),
        new_client.log_in(),
        new_client.get_file(),
        new_client.get_file("missing.js"),
        new_client.post_body(),
    ]
    assert [response.status for response in responses] == [403, 303, 200, 404, 200]
    for response in responses:
        assert {name: response.headers[name] for name in SECURITY_HEADERS} == SECURITY_HEADERS


def test_body_at_size_limit_is_accepted(client):
    body = '{"name": "Café"}'.encode().ljust(MAX_BODY_BYTES)
    assert json.loads(client.post_body(body).text) == {"name": "Café"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Length": str(MAX_BODY_BYTES + 1)},
        {"Content-Length": "-1"},
        {"Content-Length": "2", "Transfer-Encoding": "chunked"},
    ],
    ids=["too large", "negative", "chunked"],
)
def test_unbounded_body_is_rejected_before_it_is_read(client, headers):
    assert client.post_body(None, headers).status == 413


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b"[" * 100_000], ids=lambda body: repr(body[:4]))
def test_body_must_be_json_object(client, body):
    assert client.post_body(body).status == 400


def test_user_error_is_returned_as_plain_text(client):
    response = client.post_body(json.dumps({"error": "<b>Café</b> is invalid"}))
    assert response.status == 422
    assert response.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert response.text == "<b>Café</b> is invalid"


def test_user_activity_resets_idle_timeout(client, clock):
    for _ in range(4):
        clock.offset_seconds += 0.6 * IDLE_TIMEOUT_SECONDS
        assert client.post_body().status == 200


def test_background_polling_does_not_reset_idle_timeout(client, clock, server_thread):
    clock.offset_seconds += 0.6 * IDLE_TIMEOUT_SECONDS
    assert client.post_body('{"is_user_active": false}').status == 200
    clock.offset_seconds += 0.6 * IDLE_TIMEOUT_SECONDS
    server_thread.join(REQUEST_TIMEOUT_SECONDS)
    assert not server_thread.is_alive()


def test_port_in_use_is_named_in_error(server):
    port = urlsplit(server.login_url).port
    with pytest.raises(UserError, match=f"port {port}: .*--port"):
        LoopbackServer(port)


def test_shared_static_file_is_served(client):
    assert "createElement" in client.get_file("dom.js").text


def test_server_without_login_checks_host_and_keeps_response_headers():
    def get_page():
        return bottle.HTTPResponse("page", headers={"Content-Security-Policy": "default-src 'none'"})

    def send_request(host):
        with closing(http.client.HTTPConnection("127.0.0.1", server.port, REQUEST_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/page", headers={"Host": host})
            return connection.getresponse()

    with closing(HttpServer("127.0.0.1", 0)) as server:
        server.add_route("GET", "page", get_page)
        thread = threading.Thread(target=server.serve_forever, daemon=True)
        thread.start()
        response = send_request("localhost")
        assert response.status == 200
        assert response.headers.get_all("Content-Security-Policy") == ["default-src 'none'"]
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert send_request("other.invalid").status == 403
    thread.join(REQUEST_TIMEOUT_SECONDS)
    assert not thread.is_alive()
