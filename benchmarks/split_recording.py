"""Compares the line counts of a recording that is split into segments with those of one continuous pass.

Each argument is a video of at least 150 s. The default is the clip of `decoding_ratio`.
"""

import sys
import time
from collections import Counter
from unittest import mock

from benchmarks.decoding_ratio import prepare_clip
from benchmarks.results import print_results, sum_absolute_errors
from edge_tracker.analytics.events import FinishedTrack, LineCrossing
from edge_tracker.config import Config
from edge_tracker.pipeline.recording_events import generate_events
from edge_tracker.pipeline.segments import layout
from edge_tracker.pipeline.track_source import RecordingOptions, open_track_source

CAMERA_NAME = "camera"
LINE_POSITIONS = (0.3, 0.5, 0.7)
VERTICAL_LINES = {f"x{position}": [[position, 0], [position, 1]] for position in LINE_POSITIONS}
HORIZONTAL_LINES = {f"y{position}": [[0, position], [1, position]] for position in LINE_POSITIONS}


def count_recording(video_path):
    """Return the crossings by line and direction, the number of tracks, and the wall time in seconds."""
    config = Config(cameras={CAMERA_NAME: {"source": video_path, "lines": VERTICAL_LINES | HORIZONTAL_LINES}})
    crossing_counts = Counter()
    track_count = 0
    start_time = time.monotonic()
    with open_track_source(config, CAMERA_NAME, RecordingOptions(start_time=0.0)) as source:
        for event in generate_events(source.read_outputs(), config, CAMERA_NAME, source.info):
            if isinstance(event, LineCrossing):
                crossing_counts[event.line_name, event.is_forward] += 1
            track_count += isinstance(event, FinishedTrack)
    return crossing_counts, track_count, time.monotonic() - start_time


def main():
    for video_path in sys.argv[1:] or [str(prepare_clip())]:
        split_counts, split_track_count, split_seconds = count_recording(video_path)
        with mock.patch.multiple(
            layout, MIN_SPLIT_SECONDS=1e9, MIN_DOUBLED_SEGMENT_SECONDS=1e9, MAX_SEGMENT_SECONDS=1e9
        ):
            whole_counts, whole_track_count, whole_seconds = count_recording(video_path)
        print_results(
            {
                "video": video_path,
                "crossings, split and continuous": f"{split_counts.total()} {whole_counts.total()}",
                "absolute difference by line and direction": sum_absolute_errors(split_counts, whole_counts),
                "tracks, split and continuous": f"{split_track_count} {whole_track_count}",
                "wall seconds, split and continuous": f"{split_seconds:.1f} {whole_seconds:.1f}",
            }
        )


if __name__ == "__main__":
    main()
