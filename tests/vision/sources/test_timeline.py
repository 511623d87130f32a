import numpy as np
import pytest

from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame
from edge_tracker.vision.sources.input_quality import InputQualityRecorder
from edge_tracker.vision.sources.timeline import Timeline

REGULAR_TIMES = np.arange(40) / 10


def assign_times(timestamps):
    recorder = InputQualityRecorder()
    frames = (GrabbedFrame(timestamp, lambda: None) for timestamp in timestamps)
    times = [time for time, _ in Timeline(recorder, nominal_interval_seconds=0.1).assign_times(frames)]
    return np.array(times), recorder.totals.repaired_timestamp_count


def shift_times(indices, seconds):
    timestamps = REGULAR_TIMES.copy()
    timestamps[indices] += seconds
    return timestamps


@pytest.mark.parametrize("seconds", [0.8, 3600, -0.8, -3600])
@pytest.mark.parametrize("indices", [[0], [1], [20], [20, 21, 22], [10, 13], [38]], ids=str)
def test_stray_timestamps_are_interpolated(indices, seconds):
    times, repaired_count = assign_times(shift_times(indices, seconds))

    assert (np.diff(times) > 0).all()
    assert repaired_count >= 1
    np.testing.assert_allclose(times, REGULAR_TIMES, atol=1e-6)


@pytest.mark.parametrize("seconds", [0.6, 3600])
@pytest.mark.parametrize("first_index", [2, 20, 38])
def test_jump_that_the_next_frames_confirm_is_kept(first_index, seconds):
    timestamps = shift_times(slice(first_index, None), seconds)

    times, repaired_count = assign_times(timestamps)

    np.testing.assert_allclose(times, timestamps)
    assert repaired_count == 0


@pytest.mark.parametrize(
    "timestamps",
    [
        shift_times(slice(20, None), -2),
        shift_times(slice(20, None), -(2**33) / 90_000),
        shift_times(slice(20, None), 1.7e9),
        shift_times([39], 3600),
        np.floor(REGULAR_TIMES),
        [*REGULAR_TIMES[:38], None, None],
    ],
    ids=["restart", "wrap", "clock-set", "stray-last", "whole-seconds", "missing"],
)
def test_time_continues_at_the_usual_interval(timestamps):
    times, _ = assign_times(timestamps)

    np.testing.assert_allclose(times, REGULAR_TIMES, atol=1e-4)


def test_variable_frame_rate_is_kept():
    timestamps = np.cumsum([0, *[0.04] * 20, *[1.0] * 10, *[0.04] * 20])

    times, repaired_count = assign_times(timestamps)

    np.testing.assert_allclose(times, timestamps)
    assert repaired_count == 0
