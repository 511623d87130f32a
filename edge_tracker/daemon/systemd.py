"""The sd_notify protocol: readiness, status, watchdog and shutdown notifications to systemd."""

from __future__ import annotations

import contextlib
import os
import socket


class SystemdNotifier:
    """Sends notifications to the socket in NOTIFY_SOCKET. Without that variable, it does nothing."""

    def __init__(self) -> None:
        # The variable is removed so that a camera's subprocess cannot send notifications on the daemon's behalf.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        # A leading "@" denotes the abstract socket namespace, whose addresses begin with a NUL byte.
        self._address = "\0" + address[1:] if address.startswith("@") else address

    def notify_ready(self) -> None:
        self._send_notification(b"READY=1")

    def notify_watchdog(self) -> None:
        self._send_notification(b"WATCHDOG=1")

    def notify_status(self, status: str) -> None:
        """Set the line that `systemctl status` shows."""
        self._send_notification(f"STATUS={status}".encode())

    def notify_stopping(self) -> None:
        self._send_notification(b"STOPPING=1")

    def _send_notification(self, notification: bytes) -> None:
        if not self._address:
            return
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
            notify_socket.sendto(notification, socket.MSG_DONTWAIT, self._address)
