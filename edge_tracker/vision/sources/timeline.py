"""Turns the timestamps of a file or a stream into strictly increasing times.

- A timestamp that follows the previous one at about the usual frame interval is used as it is.
- Any other timestamp is compared with those of the next few frames. If they return to the earlier sequence, it was a
  stray value, and the frame's time is interpolated.
- If they continue from a later timestamp, the jump is real, and is kept. A long one is a gap: see `is_gap`.
- If they continue from an earlier timestamp, the source's clock has wrapped or restarted, and time goes on from the
  previous frame.
"""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_tracker.errors import UserError
from edge_tracker.vision.sources.grabbed_frame import GrabbedFrame, retrieve_no_image
from edge_tracker.vision.sources.input_quality import InputQualityRecorder

# Tracks bridge a shorter interruption, so the road users that cross during it are still counted.
MIN_GAP_SECONDS = 1.5
MAX_GAP_SECONDS = 31 * 86_400  # a longer jump is a camera that has set its clock
MIN_FPS = 2  # at 1 fps, a busy intersection loses 40% of its crossings
MAX_FRAME_INTERVAL_SECONDS = 1.1 / MIN_FPS
LOW_FRAME_RATE_ERROR = f"the frame rate is too low to count: the minimum is {MIN_FPS} fps"
MIN_TIME_LAPSE_FRAME_COUNT = 5
DEFAULT_FRAME_INTERVAL_SECONDS = 0.04  # until intervals have been measured
MAX_REGULAR_STEP_INTERVALS = 4.5
INTERVAL_HISTORY_LENGTH = 9
LOOKAHEAD_FRAME_COUNT = 6  # the longest run of stray timestamps that is repaired; each of these frames holds an image


def is_gap(previous_time: float, time: float) -> bool:
    """Return whether video is missing between two consecutive frames."""
    return time - previous_time > MIN_GAP_SECONDS


def validate_frame_interval(source: Path, interval_seconds: float) -> None:
    if interval_seconds > MAX_FRAME_INTERVAL_SECONDS:
        raise UserError(f"{source}: {LOW_FRAME_RATE_ERROR}, and it has {1 / interval_seconds:.2g}")


class TimeLapseDetector:
    """Detects a source whose frames have all been too far apart. One that slows down only later is not a time-lapse."""

    def __init__(self) -> None:
        self._frame_count = 0
        self._previous_time = -math.inf
        self._has_sufficient_rate = False

    def add_frame(self, time: float) -> bool:
        """Return whether the source is a time-lapse, given the `time` of its next frame."""
        self._has_sufficient_rate |= time - self._previous_time <= MAX_FRAME_INTERVAL_SECONDS
        self._previous_time = time
        self._frame_count += 1
        return not self._has_sufficient_rate and self._frame_count >= MIN_TIME_LAPSE_FRAME_COUNT


class Timeline:
    """The times of one file or one connection.

    A frame whose timestamp is `origin_timestamp` has time 0. By default that is the first frame, or the start of the
    stream if that frame is corrupt: the damage may have removed the frames before or after it.

    Attributes:
        has_discontinuity: whether times and timestamps have stopped differing by a constant.
    """

    def __init__(
        self,
        quality_recorder: InputQualityRecorder,
        nominal_interval_seconds: float = DEFAULT_FRAME_INTERVAL_SECONDS,
        origin_timestamp: float | None = None,
        lookahead_frame_count: int = LOOKAHEAD_FRAME_COUNT,
    ) -> None:
        self.has_discontinuity = False
        self._quality_recorder = quality_recorder
        self._nominal_interval_seconds = nominal_interval_seconds
        self._origin_timestamp = origin_timestamp
        self._lookahead_frame_count = lookahead_frame_count
        self._max_regular_step_seconds = MAX_REGULAR_STEP_INTERVALS * nominal_interval_seconds
        self._recent_intervals: deque[float] = deque(maxlen=INTERVAL_HISTORY_LENGTH)
        self._lookahead_frames: deque[GrabbedFrame] = deque()
        self._offset_seconds = 0.0  # time minus timestamp
        self._previous_time = 0.0
        self._previous_timestamp: float | None = None

    def assign_times(self, grabbed_frames: Iterable[GrabbedFrame]) -> Iterator[tuple[float, GrabbedFrame]]:
        """Yield each frame with its time in seconds."""
        source = iter(grabbed_frames)
        frame = next(source, None)
        if frame is None:
            return
        first_timestamp = frame.timestamp or 0.0
        if self._origin_timestamp is None and frame.retrieve_image is retrieve_no_image:
            self._origin_timestamp = 0.0
        self._offset_seconds = -(first_timestamp if self._origin_timestamp is None else self._origin_timestamp)
        time = first_timestamp + self._offset_seconds
        while True:
            self._previous_time = time
            self._previous_timestamp = frame.timestamp
            yield time, frame

            frame = self._lookahead_frames.popleft() if self._lookahead_frames else next(source, None)
            if frame is None:
                return
            if frame.timestamp is None:
                time += self.estimate_interval()
                continue
            time = frame.timestamp + self._offset_seconds
            if not 0 < time - self._previous_time <= self._max_regular_step_seconds:
                timestamp = frame.timestamp
                frame = frame.detach_image()
                self._fill_lookahead(source)
                time = self._resolve_irregular_timestamp(timestamp)
            self._recent_intervals.append(time - self._previous_time)

    def estimate_interval(self, further_intervals: Iterable[float] = ()) -> float:
        """Return the usual time between frames, in seconds."""
        intervals = sorted([*self._recent_intervals, *further_intervals])
        median_interval = intervals[(len(intervals) - 1) // 2] if intervals else 0.0
        return median_interval if median_interval > 0 else self._nominal_interval_seconds

    def _fill_lookahead(self, source: Iterator[GrabbedFrame]) -> None:
        missing_count = self._lookahead_frame_count - len(self._lookahead_frames)
        self._lookahead_frames.extend(frame.detach_image() for frame in itertools.islice(source, missing_count))

    def _resolve_irregular_timestamp(self, timestamp: float) -> float:
        """Return the time of a frame whose `timestamp` does not follow the previous one."""
        time = timestamp + self._offset_seconds
        next_times = [
            frame.timestamp + self._offset_seconds for frame in self._lookahead_frames if frame.timestamp is not None
        ]
        interval_seconds = self.estimate_interval(later - earlier for earlier, later in itertools.pairwise(next_times))
        self._max_regular_step_seconds = MAX_REGULAR_STEP_INTERVALS * interval_seconds

        if time > self._previous_time:
            returning_times = [next_time for next_time in next_times if next_time < time]
            if self._is_jump_real(time, has_next_frame=bool(next_times), does_return=bool(returning_times)):
                return time
        else:
            returning_times = [next_time for next_time in next_times if next_time > self._previous_time]

        self._quality_recorder.add_repaired_timestamp()
        if returning_times and returning_times[0] > self._previous_time:
            step_count = next_times.index(returning_times[0]) + 2
            return self._previous_time + min(interval_seconds, (returning_times[0] - self._previous_time) / step_count)
        repaired_time = self._previous_time + interval_seconds
        # A source with a coarse clock gives several frames the same timestamp, and its clock has not restarted.
        if next_times and not returning_times and timestamp != self._previous_timestamp:
            self._offset_seconds += repaired_time - time
            self.has_discontinuity = True
        return repaired_time

    def _is_jump_real(self, time: float, *, has_next_frame: bool, does_return: bool) -> bool:
        """Return whether a step forward to `time` is kept. A single frame at either end is no evidence of a gap."""
        if time - self._previous_time <= self._max_regular_step_seconds:
            return True
        is_second_frame = not self._recent_intervals and self._origin_timestamp is None
        if has_next_frame:
            return not does_return and not is_second_frame and time - self._previous_time <= MAX_GAP_SECONDS
        return is_second_frame or not is_gap(self._previous_time, time)
