import os
import re
import subprocess

import pytest

from edge_tracker.cli import main
from edge_tracker.daemon.profiling import estimate_camera_capacity
from tests.support.daemon_process import build_command

TIMEOUT_SECONDS = 100


def test_bench_reports_stage_times_that_add_up(short_clip):
    command = build_command("bench", short_clip, "--seconds", 8)
    output = subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS)

    rows = re.findall(r"^  (\w+) +([\d.]+) ms per pass", output, re.MULTILINE)
    milliseconds_by_stage = {stage: float(milliseconds) for stage, milliseconds in rows}
    total_milliseconds = milliseconds_by_stage.pop("total")
    assert list(milliseconds_by_stage) == ["decoding", "attention", "detector", "tracking", "analytics"]
    assert min(milliseconds_by_stage.values()) > 0
    assert sum(milliseconds_by_stage.values()) == pytest.approx(total_milliseconds, abs=0.03)
    assert re.search(r"camera: [78] s of 768x576", output)
    measured_capacity, full_budget_capacity = re.search(r"supports (\d+) cameras .* or (\d+) if", output).groups()
    assert int(measured_capacity) >= int(full_budget_capacity)


def test_bench_runs_without_sched_getaffinity(monkeypatch, capsys):
    """macOS lacks that function."""
    monkeypatch.delattr("os.sched_getaffinity", raising=False)
    monkeypatch.setattr("edge_tracker.daemon.core_dumps.disable_core_dumps", lambda: None)
    monkeypatch.setattr("edge_tracker.vision.detection.timing.measure_seconds_per_megapixel", lambda detector: 0.1)

    assert main(["bench"]) == 0
    assert f"; {os.cpu_count()} cores" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("loop_load", "decoding_load", "core_count", "expected_capacity"),
    [
        pytest.param(0.125, 0, 8, 6, id="limited-by-the-main-loop"),
        pytest.param(0.125, 0.375, 2, 3, id="limited-by-the-cores"),
        pytest.param(2, 0, 8, 0, id="slower-than-real-time"),
    ],
)
def test_estimate_camera_capacity(loop_load, decoding_load, core_count, expected_capacity):
    assert estimate_camera_capacity(loop_load, decoding_load, core_count) == expected_capacity
