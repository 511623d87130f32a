"""The signals that stop or reload the daemon, and the exit on an uncaught exception in a thread."""

from __future__ import annotations

import os
import signal
import threading
import traceback


class ShutdownSignal:
    """Installs handlers that set `is_requested` on SIGTERM or SIGINT. A later SIGINT kills the process."""

    def __init__(self) -> None:
        self.is_requested = False
        signal.signal(signal.SIGTERM, self._handle_signal)
        signal.signal(signal.SIGINT, self._handle_signal)

    def _handle_signal(self, *_: object) -> None:
        self.is_requested = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


class ReloadSignal:
    """Installs a handler that records SIGHUP."""

    def __init__(self) -> None:
        self._is_requested = False
        signal.signal(signal.SIGHUP, self._handle_signal)

    def take_request(self) -> bool:
        """Return whether SIGHUP has arrived since the last call that returned True."""
        if not self._is_requested:
            return False
        self._is_requested = False
        return True

    def _handle_signal(self, *_: object) -> None:
        self._is_requested = True


def exit_on_thread_exception() -> None:
    """Make an uncaught exception in any thread end the process with exit code 70.

    A daemon that has lost a thread appears healthy but delivers nothing. After a crash it is restarted, and the
    outbox preserves its messages.
    """
    threading.excepthook = _exit_with_traceback


def _exit_with_traceback(hook_args: threading.ExceptHookArgs) -> None:
    traceback.print_exception(hook_args.exc_value)
    os._exit(os.EX_SOFTWARE)
