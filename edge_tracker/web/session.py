"""Restricts a loopback server to the first browser that opens its login URL.

The URL's single-use token is exchanged for a secret path prefix and a cookie that is scoped to that prefix. Every later
request needs both. Cookies ignore the port, so an unscoped one would also be sent to other servers on localhost.
"""

from __future__ import annotations

import re
import secrets
import threading

COOKIE_NAME = "session"
SECRET_BYTES = 24
PATH_PREFIX_BYTES = 12
# Any port is accepted, because an SSH tunnel may change it.
LOOPBACK_HOST_PATTERN = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?")


class BrowserSession:
    def __init__(self) -> None:
        self.login_token = secrets.token_urlsafe(SECRET_BYTES)
        self.cookie_value = secrets.token_urlsafe(SECRET_BYTES)
        self.path_prefix = f"/{secrets.token_urlsafe(PATH_PREFIX_BYTES)}/"
        self._is_token_redeemed = False
        self._token_lock = threading.Lock()

    def redeem_token(self, token: str) -> bool:
        """Return True for the first call with the login token, and False for all other calls."""
        with self._token_lock:
            if self._is_token_redeemed or not _matches_secret(token, self.login_token):
                return False
            self._is_token_redeemed = True
            return True

    def is_authorized(self, path: str, cookie_header: str) -> bool:
        # http.cookies is not used: it discards the whole header if another server on localhost set a malformed cookie.
        expected_cookie = f"{COOKIE_NAME}={self.cookie_value}"
        has_cookie = any(_matches_secret(cookie, expected_cookie) for cookie in cookie_header.split("; "))
        return has_cookie and _matches_secret(path[: len(self.path_prefix)], self.path_prefix)


def is_loopback_origin(host_header: str, origin_header: str | None) -> bool:
    """Return False for a foreign host name (DNS rebinding) and for a cross-origin request."""
    is_loopback_host = LOOPBACK_HOST_PATTERN.fullmatch(host_header) is not None
    return is_loopback_host and origin_header in (None, f"http://{host_header}")


def _matches_secret(candidate: str, secret: str) -> bool:
    return secrets.compare_digest(candidate.encode(), secret.encode())
