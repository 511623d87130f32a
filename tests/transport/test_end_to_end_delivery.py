"""Counts reach the collector's database exactly once, whatever a stock Mosquitto discards."""

import pytest

from tests.support.broker_faults import PEDESTRIAN_INTERVAL_SECONDS, run_recording_scenario
from tests.support.daemon_process import COUNTING_LINES


@pytest.mark.parametrize(
    ("fault_name", "bin_count", "min_discarded_count"),
    [("queue overflow", 1500, 500), ("restart without persistence", 40, 40), ("no collector yet", 40, 40)],
)
def test_discarded_counts_arrive_during_the_next_short_run(tmp_path, fault_name, bin_count, min_discarded_count):
    result = run_recording_scenario(tmp_path, fault_name, bin_count)

    assert result.discarded_bin_count >= min_discarded_count
    assert result.stored_bin_count == bin_count + 1
    assert result.stored_crossing_count == bin_count // PEDESTRIAN_INTERVAL_SECONDS * len(COUNTING_LINES)
