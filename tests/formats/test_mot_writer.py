import io

import numpy as np

from edge_tracker.datatypes.classes import CAR
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.mot_writer import MotWriter


def write_batch(writer, observed_frames, visible_frames):
    """Write one 20 x 10 pixel track whose left edge is at 10 times the frame number. Frames are 1 s apart."""
    for frame_number in observed_frames:
        writer.record_observed_frame(frame_number)
    row_count = len(visible_frames)
    tracks = Tracks(
        finalized_until=observed_frames[-1],
        observation_times=np.array(observed_frames),
        ids=np.full(row_count, 7),
        times=np.array(visible_frames),
        xyxy=np.array([(10 * frame, 0, 10 * frame + 20, 10) for frame in visible_frames]),
        scores=np.full(row_count, 0.9),
        classes=np.full(row_count, CAR),
    )
    writer.write_tracks(tracks)


def format_expected_rows(frame_numbers):
    return [f"{frame},7,{10 * frame}.0,0.0,20.0,10.0,0.90,{CAR}" for frame in frame_numbers]


def test_writer_interpolates_within_and_across_batches():
    output = io.StringIO()
    writer = MotWriter(output)
    write_batch(writer, observed_frames=[1, 4], visible_frames=[1, 4])
    write_batch(writer, observed_frames=[6], visible_frames=[6])
    assert output.getvalue().splitlines() == format_expected_rows([1, 2, 3, 4, 5, 6])


def test_writer_does_not_interpolate_across_an_observation_without_the_track():
    output = io.StringIO()
    write_batch(MotWriter(output), observed_frames=[1, 3, 5, 7], visible_frames=[1, 5, 7])
    assert output.getvalue().splitlines() == format_expected_rows([1, 5, 6, 7])
