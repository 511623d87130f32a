from types import SimpleNamespace

import pytest

from edge_tracker.config import Config
from edge_tracker.daemon.active_config import ActiveConfig
from edge_tracker.daemon.camera_runners import SourceStatistics
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.health_reporter import HealthReporter
from edge_tracker.daemon.systemd import SystemdNotifier
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.transport.stdout_uplink import StdoutUplink

STEP_SECONDS = 900
LIVE_SOURCE = "rtsp://127.0.0.1/stream"


class FakeRunner:
    def __init__(self):
        self.pipeline = SimpleNamespace(name="north", state=CameraState.OK, is_shifted=False, inference_count=0)

    def get_source_statistics(self):
        return SourceStatistics(frame_count=0, dropped_frame_count=self.pipeline.inference_count)


def record_health_messages(monkeypatch, source=LIVE_SOURCE, start_utc=1000 * STEP_SECONDS):
    """Return one message per minute for two steps. 450 inference passes run in the fifth minute."""
    current_time = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("time.monotonic", lambda: current_time.seconds)
    config = Config(privacy={"time_step": STEP_SECONDS}, cameras={"north": {"source": source}})
    active = ActiveConfig({}, config, "0" * 16, None, None, None)
    messages = []
    uplink = SimpleNamespace(publish_messages=messages.extend, get_health=StdoutUplink().get_health)
    clock = WallClock()
    clock.utc_offset = start_utc
    reporter = HealthReporter(active, uplink, clock, SystemdNotifier(), metrics_server=None)
    runner = FakeRunner()

    for current_time.seconds in range(0, 2 * STEP_SECONDS, 60):
        if current_time.seconds == 300:
            runner.pipeline.inference_count += 450
        reporter.report_health(active, [runner])
    return messages


@pytest.mark.parametrize("source", [LIVE_SOURCE, "recording.mp4"])
def test_health_shows_activity_only_after_its_time_step_has_ended(monkeypatch, source):
    messages = record_health_messages(monkeypatch, source)

    values = [(health.cameras[0].looks_per_second, health.cameras[0].dropped_looks) for health in messages]
    assert values == [(0, 0)] * 14 + [(0.5, 450)] * 15
    assert [health.memory_mb > 0 for health in messages] == [False] * 14 + [True] * 15
    assert len({(health.cpu_percent, health.memory_mb) for health in messages[14:]}) == 1


def test_partial_first_step_is_averaged_with_the_next(monkeypatch):
    messages = record_health_messages(monkeypatch, start_utc=1000 * STEP_SECONDS - 300)

    assert [health.cameras[0].looks_per_second for health in messages] == [0] * 19 + [0.4] * 10
