"""Collects the values of the health message."""

from __future__ import annotations

import resource
import sys
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from edge_tracker.daemon.active_config import ActiveConfig, has_live_camera
from edge_tracker.daemon.camera_runners import CameraRunner
from edge_tracker.daemon.clock import WallClock
from edge_tracker.privacy.anonymizer import build_health_message
from edge_tracker.protocol.schema import CameraHealth, Health, OutboxHealth

BYTES_PER_MEGABYTE = 1e6
MIN_INTERVAL_SECONDS = 1e-3  # Prevents a division by zero.


@dataclass(frozen=True)
class _CameraCounters:
    frame_count: int = 0
    inference_count: int = 0


@dataclass(frozen=True)
class _Sample:
    time: float
    cpu_seconds: float
    counters_by_runner: dict[CameraRunner, _CameraCounters]


class HealthCollector:
    """Builds health messages. Their rates cover the last `window_length` intervals between calls."""

    def __init__(self, clock: WallClock, window_length: int = 1) -> None:
        self._clock = clock
        self._version = version("edge-tracker")
        self._start_time = time.monotonic()
        self._samples = deque([_take_sample(runners=[])], maxlen=window_length)

    def collect_health(self, active: ActiveConfig, runners: Sequence[CameraRunner], outbox: OutboxHealth) -> Health:
        first_sample = self._samples[0]
        last_sample = _take_sample(runners)
        self._samples.append(last_sample)
        interval_seconds = max(last_sample.time - first_sample.time, MIN_INTERVAL_SECONDS)
        cameras = [
            _collect_camera_health(
                runner, first_sample.counters_by_runner.get(runner, _CameraCounters()), interval_seconds
            )
            for runner in runners
        ]
        detector = active.detector
        return build_health_message(
            active.config.sensor_id,
            time=last_sample.time + self._clock.utc_offset,
            uptime_seconds=round(last_sample.time - self._start_time),
            version=self._version,
            runtime_version=detector.runtime_version if detector else None,
            model=detector.digest if detector else None,
            provider=detector.provider if detector else None,
            clock_synced=self._clock.is_synchronized,
            clock_steps=self._clock.step_count,
            cpu_percent=round(100 * (last_sample.cpu_seconds - first_sample.cpu_seconds) / interval_seconds),
            memory_mb=round(get_memory_mb()),
            outbox=outbox,
            cameras=cameras,
            config=active.config_hash,
            reload_error=active.reload_error,
            interval_seconds=active.config.health_seconds,
            has_live_camera=has_live_camera(active.config),
        )


def _take_sample(runners: Sequence[CameraRunner]) -> _Sample:
    counters_by_runner = {
        runner: _CameraCounters(runner.get_source_statistics().frame_count, runner.pipeline.inference_count)
        for runner in runners
    }
    return _Sample(time.monotonic(), time.process_time(), counters_by_runner)


def _collect_camera_health(
    runner: CameraRunner, start_counters: _CameraCounters, interval_seconds: float
) -> CameraHealth:
    pipeline = runner.pipeline
    statistics = runner.get_source_statistics()
    frame_count = statistics.frame_count - start_counters.frame_count
    inference_count = pipeline.inference_count - start_counters.inference_count
    return CameraHealth(
        name=pipeline.name,
        state=pipeline.state.value,
        turned=pipeline.is_shifted,
        frames_per_second=round(frame_count / interval_seconds, 1),
        looks_per_second=round(inference_count / interval_seconds, 1),
        lag_seconds=round(max(statistics.lag_seconds, 0), 2),
        dropped_looks=statistics.dropped_frame_count,
        reconnects=statistics.reconnect_count,
    )


def get_memory_mb() -> float:
    """Return the resident set size of this process: the current one on Linux, and the peak on macOS."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / BYTES_PER_MEGABYTE
    _total_pages, resident_pages, *_ = Path("/proc/self/statm").read_text().split()
    return int(resident_pages) * resource.getpagesize() / BYTES_PER_MEGABYTE
