"""Decides when health is published, and keeps /metrics, /healthz and systemd's status line current."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from edge_tracker.daemon.active_config import ActiveConfig, has_live_camera
from edge_tracker.daemon.camera_runners import CameraRunner
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.health import HealthCollector
from edge_tracker.daemon.health_summary import summarize_health
from edge_tracker.daemon.step_averages import StepAverages
from edge_tracker.daemon.systemd import SystemdNotifier
from edge_tracker.transport.uplink import Uplink

if TYPE_CHECKING:
    from edge_tracker.daemon.metrics import MetricsServer

FIRST_MESSAGE_DELAY_SECONDS = 3.0  # A live sensor confirms early that it started.
MIN_CHANGE_INTERVAL_SECONDS = 2.0  # Limits the messages of a camera whose state alternates.
RELOADING_STATUS = "reloading"
METRICS_WINDOW_LENGTH = 20  # calls of `report_health`, which is 10 s


class HealthReporter:
    """Publishes health every `health_seconds`, and on a live sensor also when its condition changes."""

    def __init__(
        self,
        active: ActiveConfig,
        uplink: Uplink,
        clock: WallClock,
        notifier: SystemdNotifier,
        metrics_server: MetricsServer | None,
    ) -> None:
        self._uplink = uplink
        self._clock = clock
        self._notifier = notifier
        self._metrics_server = metrics_server
        self._message_collector = HealthCollector(clock)
        self._metrics_collector = HealthCollector(clock, METRICS_WINDOW_LENGTH)
        self._step_averages = StepAverages(clock)
        self._is_live = has_live_camera(active.config)
        self._is_reloading = False
        self._published_condition: tuple[object, ...] | None = None
        self._next_change_time = time.monotonic() + (FIRST_MESSAGE_DELAY_SECONDS if self._is_live else math.inf)
        self._next_periodic_time = time.monotonic() + active.config.health_seconds

    def report_health(self, active: ActiveConfig, runners: Sequence[CameraRunner]) -> bool:
        """Do what is due. Return True if a change was published, which the caller must send at once."""
        if self._metrics_server:
            health = self._metrics_collector.collect_health(active, runners, self._uplink.get_health())
            self._metrics_server.set_health(health)
        if self._uses_step_averages(active):
            self._step_averages.update_averages(active, runners, self._uplink.get_health())
        now = time.monotonic()
        is_periodic_due = now >= self._next_periodic_time
        if not (is_periodic_due or now >= self._next_change_time):
            return False
        has_changed = self._is_live and self._get_condition(runners) != self._published_condition
        if has_changed or is_periodic_due:
            self.publish_health(active, runners)
        return has_changed

    def set_reloading(self, is_reloading: bool) -> None:
        """Each reload is followed by a message, even if its result is the same as that of the previous one."""
        if is_reloading == self._is_reloading:
            return
        self._is_reloading = is_reloading
        if is_reloading:
            self._notifier.notify_status(RELOADING_STATUS)
        else:
            self._published_condition = None

    def publish_health(self, active: ActiveConfig, runners: Sequence[CameraRunner]) -> None:
        now = time.monotonic()
        self._next_periodic_time = now + active.config.health_seconds
        if self._is_live:
            self._next_change_time = now + MIN_CHANGE_INTERVAL_SECONDS
        self._published_condition = self._get_condition(runners)
        health = self._message_collector.collect_health(active, runners, self._uplink.get_health())
        if self._uses_step_averages(active):
            health = self._step_averages.replace_activity_values(health)
        self._uplink.publish_messages([health])
        if not self._is_reloading:
            self._notifier.notify_status(summarize_health(health))

    def _uses_step_averages(self, active: ActiveConfig) -> bool:
        return active.config.privacy.time_step > 1

    def _get_condition(self, runners: Sequence[CameraRunner]) -> tuple[object, ...]:
        """Return the values whose change is published at once. Rates and growing counters are not among them."""
        outbox = self._uplink.get_health()
        return (
            [(runner.pipeline.name, runner.pipeline.state, runner.pipeline.is_shifted) for runner in runners],
            self._clock.is_synchronized,
            self._clock.step_count,
            outbox.disk_ok,
            outbox.resets,
            outbox.reconnects,  # A broker that restarted may have lost the retained message.
            [count > 0 for count in (outbox.shed_tracks, outbox.shed_counts, outbox.shed_other, outbox.refused)],
        )
