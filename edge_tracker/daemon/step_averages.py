"""Hides when road users were in view from the health message, if `privacy.time_step` is set.

The inference rate, CPU use, memory use and lag rise with traffic. Their values are those of the last whole time step.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from edge_tracker.daemon.active_config import ActiveConfig
from edge_tracker.daemon.camera_runners import CameraRunner
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.health import HealthCollector
from edge_tracker.protocol.schema import CameraHealth, Health, OutboxHealth

PROCESS_ACTIVITY_FIELDS = ("cpu_percent", "memory_mb")
CAMERA_ACTIVITY_FIELDS = ("looks_per_second", "lag_seconds", "dropped_looks")
MIN_WINDOW_STEP_FRACTION = 0.9  # below 1, because a step boundary is detected with some delay


class StepAverages:
    """All values are zero until the first whole time step has ended.

    A step that a start, a reload or a clock step has shortened is averaged together with the next one.
    """

    def __init__(self, clock: WallClock) -> None:
        self._clock = clock
        self._collector = HealthCollector(clock)
        self._step_seconds: int | None = None
        self._step_index = 0
        self._window_start_time = time.monotonic()
        self._step_health: Health | None = None

    def update_averages(self, active: ActiveConfig, runners: Sequence[CameraRunner], outbox: OutboxHealth) -> None:
        step_seconds = active.config.privacy.time_step
        now = time.monotonic()
        step_index = int((now + self._clock.utc_offset) // step_seconds)
        has_step_ended = step_seconds == self._step_seconds and step_index != self._step_index
        if has_step_ended and now - self._window_start_time >= MIN_WINDOW_STEP_FRACTION * step_seconds:
            self._window_start_time = now
            self._step_health = self._collector.collect_health(active, runners, outbox)
        self._step_seconds = step_seconds
        self._step_index = step_index

    def replace_activity_values(self, health: Health) -> Health:
        step_health = self._step_health
        step_cameras = {camera.name: camera for camera in step_health.cameras} if step_health else {}
        cameras = tuple(
            camera.model_copy(update=_get_values_or_zeros(step_cameras.get(camera.name), CAMERA_ACTIVITY_FIELDS))
            for camera in health.cameras
        )
        process_values = _get_values_or_zeros(step_health, PROCESS_ACTIVITY_FIELDS)
        return health.model_copy(update={**process_values, "cameras": cameras})


def _get_values_or_zeros(model: Health | CameraHealth | None, field_names: Sequence[str]) -> dict[str, float]:
    return {name: 0 if model is None else getattr(model, name) for name in field_names}
