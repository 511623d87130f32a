"""Maps the times of a live camera's frames to the monotonic clock, and spreads out bursts."""

from __future__ import annotations

import math
from typing import NamedTuple

from edge_tracker.vision.sources.timeline import MIN_GAP_SECONDS

MAX_LAG_SECONDS = 3.0  # from a frame's time to its arrival
MIN_FRAME_INTERVAL_SECONDS = 1e-6

DRIFT_CORRECTION_GAIN = 0.02  # the fraction of the lag that is removed per frame
MAX_DRIFT_CORRECTION = 0.01  # as a fraction of the frame interval, which is the resulting error in speeds
MIN_BURST_LAG_SECONDS = 0.3
BURST_PLAYBACK_RATE = 2  # times real time

# A buffered stream is played slightly fast, so that the buffer does not grow if the camera's clock is fast.
BUFFERED_PLAYBACK_RATE = 1.001
MAX_BUFFERED_WAIT_SECONDS = 2 * MIN_GAP_SECONDS  # a longer gap is shortened, but remains a gap

# For a source without timestamps.
ARRIVAL_INTERVAL_GAIN = 0.05  # of the moving average of the time between arrivals
ARRIVAL_CORRECTION_GAIN = 0.05
MAX_ARRIVAL_JITTER_SECONDS = 0.3


class FrameSchedule(NamedTuple):
    time: float  # of the frame
    release_time: float  # when to pass it on; never before `time`


class TimestampMapper:
    """Assigns strictly increasing times to the frames of one camera. All values are in seconds.

    Frame intervals come from the camera, which makes them free of network jitter. Its clock can drift or be wrong, so
    each time is kept within MAX_LAG_SECONDS before the frame's arrival.

    With `is_buffered`, as for HLS, frames can also arrive long before their time. The caller waits for each frame's
    release time, which leaves the following frames compressed in the server and the socket.
    """

    def __init__(self, *, is_buffered: bool = False) -> None:
        self._is_buffered = is_buffered
        self._previous = FrameSchedule(-math.inf, -math.inf)
        self._previous_camera_time: float | None = None
        self._previous_arrival_time = -math.inf
        self._mean_arrival_interval = 0.0
        self._arrival_interval_count = 0

    def start_connection(self) -> None:
        """The camera times of a new connection are unrelated to the earlier ones."""
        self._previous_camera_time = None

    def map_timestamp(self, camera_time: float | None, arrival_time: float) -> FrameSchedule:
        """`camera_time` must increase within a connection. It is None if the source has no timestamps."""
        if camera_time is None:
            time, release_time = self._smooth_arrival_time(arrival_time), arrival_time
        elif self._previous_camera_time is None:
            time, release_time = arrival_time, arrival_time
        else:
            time, release_time = self._schedule_frame(camera_time - self._previous_camera_time, arrival_time)
        time = max(time, self._previous.time + MIN_FRAME_INTERVAL_SECONDS)
        self._previous = FrameSchedule(time, max(release_time, time))
        self._previous_camera_time = camera_time
        self._previous_arrival_time = arrival_time
        return self._previous

    def _schedule_frame(self, interval_seconds: float, arrival_time: float) -> FrameSchedule:
        # After a stall, the delayed frames arrive at once, and the consumer would see only the last.
        paced_time = self._previous.release_time + min(interval_seconds, MIN_GAP_SECONDS) / BURST_PLAYBACK_RATE
        if self._is_buffered:
            time = self._previous.time + interval_seconds / BUFFERED_PLAYBACK_RATE
            time = min(time, arrival_time + MAX_BUFFERED_WAIT_SECONDS)
        else:
            time = self._previous.time + interval_seconds
            if arrival_time > paced_time:  # the lag within a burst is not drift
                time += min(DRIFT_CORRECTION_GAIN * (arrival_time - time), MAX_DRIFT_CORRECTION * interval_seconds)
            time = min(time, arrival_time)
        time = max(time, arrival_time - MAX_LAG_SECONDS)
        if arrival_time - time < MIN_BURST_LAG_SECONDS:
            return FrameSchedule(time, arrival_time)
        return FrameSchedule(time, max(arrival_time, paced_time))

    def _smooth_arrival_time(self, arrival_time: float) -> float:
        """Remove the jitter that a pipe's buffer or a network adds to a steady frame rate."""
        arrival_interval = arrival_time - self._previous_arrival_time
        if arrival_interval > MIN_GAP_SECONDS:
            return arrival_time
        self._arrival_interval_count += 1
        gain = max(ARRIVAL_INTERVAL_GAIN, 1 / self._arrival_interval_count)
        self._mean_arrival_interval += gain * (arrival_interval - self._mean_arrival_interval)
        time = self._previous.time + self._mean_arrival_interval
        time += ARRIVAL_CORRECTION_GAIN * (arrival_time - time)
        return min(max(time, arrival_time - MAX_ARRIVAL_JITTER_SECONDS), arrival_time)
