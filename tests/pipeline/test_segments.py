import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest

from edge_tracker.analytics.events import FinishedTrack, LineCrossing, TurningMovement
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.track_file import RecordingInfo
from edge_tracker.pipeline.outputs import TrackerReset, get_track_batches
from edge_tracker.pipeline.recording_events import generate_events
from edge_tracker.pipeline.segments import layout
from edge_tracker.pipeline.segments.stitching import Segment, SegmentStitcher
from edge_tracker.pipeline.track_source import RecordingOptions, open_track_source
from tests.support import synthetic_tracks as synthetic
from tests.support.daemon_process import COUNTING_LINES
from tests.support.street_scenes import pan_images

CAMERA_NAME = synthetic.CAMERA_NAME
FIRST_RESET = TrackerReset(synthetic.FRAME_SIZE, 0.0, is_shifted=False, final_tracks=())
CLIP_FPS = 5


@pytest.mark.parametrize(
    ("spans", "expected_starts"),
    [
        ([(0, 149)], [0]),
        ([(0, 180)], [0, 90]),
        ([(0, 60), (86_400, 86_540)], [0, 86_440]),
        ([(0, 86_400)], list(range(0, 86_400, 900))),
    ],
)
def test_segments_have_equal_amounts_of_video(spans, expected_starts):
    assert [interval.start for interval in layout.plan_segments(spans)] == expected_starts


def simulate_worker(tracks, interval, duration_seconds):
    start = max(interval.start - 10, 0)
    end = min(interval.end + 3, duration_seconds)
    batches = [batch for batch in synthetic.generate_track_batches(tracks, end) if batch.finalized_until > start]
    final_batch = Tracks(end, ended=tuple(range(1, len(tracks) + 1)))
    return Segment(interval, [replace(FIRST_RESET, time=start), TimeInterval(start, end), *batches, final_batch])


@pytest.mark.parametrize("seed", range(3))
def test_stitched_segments_count_each_road_user_once(seed):
    rng = np.random.default_rng(seed)
    moving_cars = [
        synthetic.make_car((start, 550, 950), (start + 9, 550, 50), jitter_pixels=1) for start in range(0, 80, 2)
    ]
    waiting_car = synthetic.make_car((1, 50, 550), (5, 450, 550), (85, 450, 550), (90, 950, 550))
    boundaries = [0, rng.uniform(20, 40), rng.uniform(50, 70), math.inf]
    # Each worker numbers the tracks differently.
    segments = [
        simulate_worker(list(rng.permutation([*moving_cars, waiting_car])), TimeInterval(start, end), 95)
        for start, end in pairwise(boundaries)
    ]
    stitcher = SegmentStitcher()
    outputs = [output for pair in pairwise([*segments, None]) for output in stitcher.stitch_segment(*pair)]
    config = synthetic.make_config(lines={"north": [[0, 0.3], [1, 0.3]]}, intersection=synthetic.INTERSECTION)
    info = RecordingInfo(0.0, "option", "0" * 16, None, 95, (), None, None, [])
    events = list(generate_events(outputs, config, CAMERA_NAME, info))

    assert sum(isinstance(event, FinishedTrack) for event in events) == 41
    assert sum(isinstance(event, LineCrossing) for event in events) == 40
    assert Counter(event.turn for event in events if isinstance(event, TurningMovement)) == {"through": 41}
    assert sum(event.end - event.start for event in events if isinstance(event, TimeInterval)) == pytest.approx(95)


def write_clip(path, images):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), CLIP_FPS, images[0].shape[1::-1])
    for image in images:
        writer.write(image)
    writer.release()


@pytest.fixture
def open_split_clip(tmp_path, monkeypatch):
    """A function that opens `clip.mp4` in segments of at most 12 s."""
    monkeypatch.setattr(layout, "MAX_SEGMENT_SECONDS", 12)
    camera = {"source": str(tmp_path / "clip.mp4"), "lines": COUNTING_LINES}
    config = Config(state_dir=tmp_path / "state", cameras={CAMERA_NAME: camera})
    return lambda job_count: open_track_source(config, CAMERA_NAME, RecordingOptions((), 0.0, None, job_count))


def read_tracks(source):
    return Tracks.concatenate_batches(get_track_batches(source.read_outputs()), 0)


def test_resumed_run_equals_an_uninterrupted_run_with_more_workers(tmp_path, street_images, open_split_clip):
    write_clip(tmp_path / "clip.mp4", (street_images[::2] + street_images[::-2]) * 2)  # 24 s
    with open_split_clip(job_count=2) as source:
        expected = read_tracks(source)
    with open_split_clip(job_count=1) as source:
        while not list(tmp_path.glob("state/studies/*/0.tracks")):
            source.reader.read_outputs()
    with open_split_clip(job_count=1) as source:
        assert source.reader.progress.resumed_seconds == 12
        resumed = read_tracks(source)

    assert len(set(expected.ids[expected.times < 12]) & set(expected.ids[expected.times >= 12])) >= 3
    assert np.array_equal(resumed.ids, expected.ids)
    assert np.array_equal(resumed.xyxy, expected.xyxy)
    assert list(tmp_path.glob("state/studies/*")) == []


def test_shift_in_the_first_segment_persists_in_later_segments(tmp_path, street_images, open_split_clip):
    panned_images = pan_images(street_images[::2])
    write_clip(tmp_path / "clip.mp4", street_images[::2] + (panned_images + panned_images[::-1]) * 2 + panned_images)
    with open_split_clip(job_count=2) as source:
        resets = [output for output in source.read_outputs() if isinstance(output, TrackerReset)]
    assert [(reset.is_shifted, reset.time) for reset in resets] == [(False, 0), (True, pytest.approx(6, abs=1))]
