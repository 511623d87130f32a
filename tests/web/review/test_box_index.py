from contextlib import closing

import numpy as np
import pytest

from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.web.review.box_index import MIN_ROWS_PER_CHUNK, BoxIndex


def make_batch(time, track_ids):
    """Each box has moved 10 pixels a second."""
    row_count = len(track_ids)
    return Tracks(
        time,
        ids=np.array(track_ids),
        times=np.full(row_count, float(time)),
        xyxy=np.tile([10.0 * time, 0, 10 * time + 5, 5], (row_count, 1)),
        scores=np.ones(row_count),
        classes=np.full(row_count, 3),
    )


def test_boxes_are_interpolated_across_chunks_and_only_while_the_track_exists():
    last_time_of_chunk = MIN_ROWS_PER_CHUNK - 1
    with closing(BoxIndex()) as index:
        for time in range(MIN_ROWS_PER_CHUNK + 10):
            index.add_tracks(make_batch(time, [1] if time <= last_time_of_chunk else [1, 2]))
        index.finish_writing()

        (box,) = index.interpolate_boxes(last_time_of_chunk + 0.5)
        assert (box.track_id, box.xyxy[0]) == (1, pytest.approx(10 * last_time_of_chunk + 5))
        assert [box.track_id for box in index.interpolate_boxes(last_time_of_chunk + 1)] == [1, 2]
        assert list(index.interpolate_boxes(MIN_ROWS_PER_CHUNK + 11)) == []


def test_recording_without_tracks_has_no_boxes():
    with closing(BoxIndex()) as index:
        index.finish_writing()

        assert list(index.interpolate_boxes(0)) == []
