"""Loads the configuration again after SIGHUP, on its own thread, so that the main loop keeps processing frames."""

from __future__ import annotations

import logging
import threading

from edge_tracker.config.source import ConfigSource
from edge_tracker.daemon.active_config import ActiveConfig, has_live_camera, load_at_reload
from edge_tracker.daemon.signals import ReloadSignal

logger = logging.getLogger(__name__)


class ConfigReloader:
    """Runs one reload at a time. Signals that arrive during a reload cause one more."""

    def __init__(self, source: ConfigSource, reload_signal: ReloadSignal) -> None:
        self._source = source
        self._reload_signal = reload_signal
        self._cancellation = threading.Event()
        self._thread: threading.Thread | None = None
        self._result: ActiveConfig | None = None

    @property
    def is_reloading(self) -> bool:
        return self._thread is not None

    def poll_reload(self, running: ActiveConfig) -> ActiveConfig | None:
        """Return the result of a finished reload, which the caller must apply. Start a reload if one is requested."""
        if self._thread and not self._thread.is_alive():
            result = self._result
            self._thread = None
            self._result = None
            return result
        if not self._thread and self._reload_signal.take_request():
            if not has_live_camera(running.config):
                logger.warning("SIGHUP ignored: a run on recordings keeps its configuration")
                return None
            self._thread = threading.Thread(target=self._run_reload, args=(running,), name="reload", daemon=True)
            self._thread.start()
        return None

    def close(self) -> None:
        self._cancellation.set()
        if self._thread:
            self._thread.join()

    def _run_reload(self, running: ActiveConfig) -> None:
        self._result = load_at_reload(self._source, running, self._cancellation)
