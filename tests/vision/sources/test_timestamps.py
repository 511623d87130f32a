import numpy as np
import pytest

from edge_tracker.vision.sources.timestamps import MAX_LAG_SECONDS, TimestampMapper


def map_timestamps(camera_times, available_times, is_buffered=False):
    """Return the times and release times. Like the capture thread, read no frame before the previous is released."""
    mapper = TimestampMapper(is_buffered=is_buffered)
    schedules = []
    for camera_time, available_time in zip(camera_times, available_times, strict=True):
        arrival_time = max(available_time, schedules[-1].release_time) if schedules else available_time
        schedules.append(mapper.map_timestamp(camera_time, arrival_time))
    return np.array(schedules).T


def test_mapped_intervals_exclude_network_jitter():
    camera_times = np.arange(100) / 10

    times, _ = map_timestamps(camera_times, 100 + camera_times + np.tile([0, 0.08], 50))

    np.testing.assert_allclose(np.diff(times), 0.1, atol=0.002)


def test_mapped_times_lag_by_at_most_the_limit_when_the_camera_clock_is_slow():
    arrival_times = 100 + np.arange(100) / 10

    times, release_times = map_timestamps(np.arange(100) / 100, arrival_times)

    assert (times >= arrival_times - MAX_LAG_SECONDS).all()
    np.testing.assert_allclose(release_times, arrival_times)


def test_mapped_times_follow_the_arrivals_when_the_camera_clock_is_fast():
    arrival_times = 100 + np.arange(100) / 10

    times, _ = map_timestamps(np.arange(100) / 5, arrival_times)

    np.testing.assert_allclose(times, arrival_times)


def test_frames_that_a_stall_delayed_keep_their_intervals_and_are_spread_out():
    camera_times = np.arange(100) / 10
    available_times = np.where((camera_times > 2) & (camera_times < 4.5), 4.5, camera_times)

    times, release_times = map_timestamps(camera_times, available_times)

    np.testing.assert_allclose(np.diff(times), 0.1, atol=0.002)
    assert np.diff(release_times[20:60]).min() == pytest.approx(0.05)
    assert release_times[-1] == camera_times[-1]


def test_segments_of_a_buffered_stream_are_released_in_real_time():
    camera_times = np.arange(600) / 10
    available_times = np.maximum(camera_times // 6 - 2, 0) * 6  # three segments of 6 s exist at the start

    times, release_times = map_timestamps(camera_times, available_times, is_buffered=True)

    np.testing.assert_allclose(np.diff(times), 0.1, rtol=0.002)
    np.testing.assert_allclose(release_times, times)


def test_frames_without_timestamps_get_even_intervals_when_a_pipe_delays_every_other():
    capture_times = np.arange(100) / 15

    times, _ = map_timestamps([None] * 100, capture_times + np.tile([0, 0.066], 50))

    np.testing.assert_allclose(np.diff(times)[20:], 1 / 15, atol=0.008)
