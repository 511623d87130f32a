"""The main loop. Cameras share one detector, and each processes one frame in round-robin order."""

from __future__ import annotations

import math
import time
from typing import Protocol

from edge_tracker.daemon.active_config import ActiveConfig
from edge_tracker.daemon.camera_set import CameraSet
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.health_reporter import HealthReporter
from edge_tracker.daemon.reloader import ConfigReloader
from edge_tracker.daemon.signals import ShutdownSignal
from edge_tracker.daemon.systemd import SystemdNotifier
from edge_tracker.daemon.watchdog import StallWatchdog
from edge_tracker.transport.uplink import Uplink

PERIODIC_TASK_INTERVAL_SECONDS = 0.5
FIRST_CHECKPOINT_DELAY_SECONDS = 3.0


class ProgressBar(Protocol):
    def update_bar(self) -> None: ...

    def close(self) -> None: ...


class Daemon:
    """Schedules the camera runners and the periodic tasks, and passes their messages to the uplink."""

    def __init__(
        self,
        active: ActiveConfig,
        *,
        cameras: CameraSet,
        uplink: Uplink,
        clock: WallClock,
        health_reporter: HealthReporter,
        reloader: ConfigReloader,
        progress: ProgressBar,
        shutdown_signal: ShutdownSignal,
        notifier: SystemdNotifier,
        watchdog: StallWatchdog,
    ) -> None:
        self._active = active
        self._cameras = cameras
        self._uplink = uplink
        self._clock = clock
        self._health_reporter = health_reporter
        self._reloader = reloader
        self._progress = progress
        self._shutdown_signal = shutdown_signal
        self._notifier = notifier
        self._watchdog = watchdog
        first_checkpoint_delay = min(FIRST_CHECKPOINT_DELAY_SECONDS, active.config.outbox.flush_seconds)
        self._next_checkpoint_time = time.monotonic() + first_checkpoint_delay
        self._next_periodic_time = -math.inf

    def run_loop(self) -> None:
        """Run until a shutdown is requested, or until every source has ended, which a live camera never does."""
        self._notifier.notify_ready()
        while not self._shutdown_signal.is_requested:
            # A reload can replace runners, so it is applied between two rounds.
            self._poll_reload()
            runners = self._cameras.get_active_runners()
            if not runners:
                return
            self._cameras.frame_ready.clear()
            is_idle = True
            for runner in runners:
                if time.monotonic() >= self._next_periodic_time:
                    self._run_periodic_tasks()
                messages = runner.process_next_frame()
                if messages is not None:
                    is_idle = False
                    self._uplink.publish_messages(messages)
            if is_idle:
                self._cameras.frame_ready.wait(self._next_periodic_time - time.monotonic())

    def shut_down(self) -> str | None:
        """End all tracks, close all bins and deliver the messages. Return an error text if some are undelivered."""
        self._notifier.notify_stopping()
        self._watchdog.close()
        self._progress.close()
        for runner in self._cameras.get_active_runners():
            self._uplink.publish_messages(runner.finish_stream())
        self._health_reporter.publish_health(self._active, self._cameras.get_runners())
        self._uplink.write_checkpoint([])
        return self._uplink.close(can_wait=lambda: not self._shutdown_signal.is_requested)

    def _poll_reload(self) -> None:
        reloaded = self._reloader.poll_reload(self._active)
        if reloaded:
            self._apply_reload(reloaded)
        self._health_reporter.set_reloading(self._reloader.is_reloading)

    def _apply_reload(self, reloaded: ActiveConfig) -> None:
        previous = self._active
        self._active = reloaded
        if reloaded.config != previous.config:
            self._uplink.apply_config(reloaded.config)
        self._uplink.publish_messages(self._cameras.apply_reload(previous, reloaded))

    def _run_periodic_tasks(self) -> None:
        now = time.monotonic()
        self._next_periodic_time = now + PERIODIC_TASK_INTERVAL_SECONDS
        self._notifier.notify_watchdog()
        self._watchdog.record_heartbeat()
        self._clock.update_offset()
        self._progress.update_bar()
        runners = self._cameras.get_active_runners()
        for runner in runners:
            self._uplink.publish_messages(runner.run_periodic_tasks())
        has_health_changed = self._health_reporter.report_health(self._active, self._cameras.get_runners())
        if has_health_changed or now >= self._next_checkpoint_time:
            self._next_checkpoint_time = now + self._active.config.outbox.flush_seconds
            # A generator, so that an uplink that stores nothing does not pay for building the messages.
            open_bins = (message for runner in runners for message in runner.pipeline.build_checkpoint_messages())
            self._uplink.write_checkpoint(open_bins)
