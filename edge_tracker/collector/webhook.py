"""Posts the queued notifications to a webhook, in order, from its own thread and database connection."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import logging
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from edge_tracker.collector.database import Database, DatabaseError
from edge_tracker.collector.postgres import LOOPBACK_HOSTS
from edge_tracker.config.credentials import split_credentials
from edge_tracker.errors import ConfigError

REQUEST_TIMEOUT_SECONDS = 10.0
CLAIM_SECONDS = 3 * REQUEST_TIMEOUT_SECONDS  # if a collector dies during a request, another repeats it after this time
POLL_INTERVAL_SECONDS = 0.5
MAX_RETRY_DELAY_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Webhook:
    """An HTTP endpoint. Its URL often contains a secret, so messages name only its host."""

    def __init__(self, url: str) -> None:
        self._url, username, password = split_credentials(url)
        try:
            url_parts = urlsplit(self._url)
            is_valid = url_parts.scheme in ("http", "https") and url_parts.port != 0
            self.host = (url_parts.hostname or "").encode("idna").decode()
        except ValueError:
            is_valid = False
        if not is_valid or not self.host or not all(" " < character <= "~" for character in self._url):
            raise ConfigError("--webhook: expected an http:// or https:// URL, with special characters percent-encoded")
        self._headers = {"Content-Type": "application/json", "User-Agent": "edge-tracker"}
        if username:
            if url_parts.scheme == "http" and self.host not in LOOPBACK_HOSTS:
                raise ConfigError(f"--webhook: the password would be sent unencrypted to {self.host}; use https://")
            encoded_credentials = base64.b64encode(f"{username}:{password or ''}".encode()).decode()
            self._headers["Authorization"] = f"Basic {encoded_credentials}"
        proxies: dict[str, str] | None = {} if self.host in LOOPBACK_HOSTS else None  # None reads the environment
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), _RedirectRejecter)

    def post_notification(self, payload: str) -> str | None:
        """Return None if the response is a success, and otherwise the reason."""
        fields = json.loads(payload)
        headers = {**self._headers, "Idempotency-Key": f"{fields['id']}-{fields['status']}"}
        request = urllib.request.Request(self._url, payload.encode(), headers)
        try:
            self._opener.open(request, timeout=REQUEST_TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            return f"HTTP status {error.code}"
        except OSError as error:
            return str(getattr(error, "reason", error))
        except http.client.HTTPException:
            return "the response is not valid HTTP"
        return None


class _RedirectRejecter(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, which drops the notification and reports success."""

    def redirect_request(self, *_: Any) -> None:  # type: ignore[override]
        return None


class WebhookSender:
    """Runs from construction until `close`. A notification is deleted once the webhook has accepted it."""

    def __init__(self, webhook: Webhook, open_database: Callable[[], Database]) -> None:
        self._webhook = webhook
        self._open_database = open_database
        self._stop_event = threading.Event()
        self._accepted_payload: str | None = None  # prevents a second request if the deletion fails
        self._thread = threading.Thread(target=self._run_until_stopped, name="webhook")
        self._thread.start()

    def close(self) -> None:
        """Wait for the request in progress, so that a restart does not repeat it."""
        self._stop_event.set()
        self._thread.join()

    def _run_until_stopped(self) -> None:
        while not self._stop_event.is_set():
            # The main loop reports database errors.
            with contextlib.suppress(DatabaseError), contextlib.closing(self._open_database()) as database:
                self._send_notifications(database)
            self._stop_event.wait(POLL_INTERVAL_SECONDS)

    def _send_notifications(self, database: Database) -> None:
        retry_delay_seconds = POLL_INTERVAL_SECONDS
        while not self._stop_event.is_set():
            notification = _claim_notification(database)
            if notification is None:
                self._stop_event.wait(POLL_INTERVAL_SECONDS)
                continue
            number, payload = notification
            failure = None if payload == self._accepted_payload else self._webhook.post_notification(payload)
            condition = "number = :number AND payload = :payload"  # numbers are reused once the queue is empty
            if failure is None:
                self._accepted_payload = payload
                database.execute(f"DELETE FROM notifications WHERE {condition}", number=number, payload=payload)
                retry_delay_seconds = POLL_INTERVAL_SECONDS
                continue
            logger.warning("webhook %s: %s; retrying", self._webhook.host, failure)
            statement = f"UPDATE notifications SET claim_end_time = 0 WHERE {condition}"
            database.execute(statement, number=number, payload=payload)
            self._stop_event.wait(retry_delay_seconds)
            retry_delay_seconds = min(2 * retry_delay_seconds, MAX_RETRY_DELAY_SECONDS)


def _claim_notification(database: Database) -> tuple[int, str] | None:
    """Return the number and payload of the oldest notification, unless another collector is sending it."""
    query = """SELECT number, payload FROM notifications
        WHERE number = (SELECT min(number) FROM notifications) AND claim_end_time < :now"""
    if not database.execute(query, now=time.time()):
        return None  # without taking the lock
    with database.open_transaction(exclusive=True):
        rows = database.execute(query, now=time.time())
        for number, _ in rows:
            statement = "UPDATE notifications SET claim_end_time = :end_time WHERE number = :number"
            database.execute(statement, end_time=time.time() + CLAIM_SECONDS, number=number)
    return tuple(rows[0]) if rows else None
