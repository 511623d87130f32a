"""Synthetic input for the tracker: objects as functions of time, observed by an imperfect detector."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_tracker.datatypes.classes import CAR, PEDESTRIAN
from edge_tracker.datatypes.detections import COLOR_FEATURE_COUNT
from edge_tracker.geometry import boxes
from edge_tracker.tracking import Detections, Observation, Tracker

FRAME_SIZE = (1280, 720)
SCORE_THRESHOLD = 0.4
CAR_SIZE_PIXELS = (120, 60)


@dataclass
class SyntheticObject:
    """A pedestrian by default. `size`, `class_id` and `score` may each be a function of time."""

    route: Sequence  # rows of (time, center x, center y), interpolated linearly
    size: tuple | Callable = (30, 80)
    class_id: int | Callable = PEDESTRIAN
    hidden_intervals: Sequence = ()  # (start time, stop time)
    score: float | Callable = 0.85
    color: tuple = (0,) * COLOR_FEATURE_COUNT

    @property
    def end_time(self):
        return self.route[-1][0]

    def is_present(self, time):
        return self.route[0][0] <= time <= self.end_time

    def is_visible(self, time):
        return self.is_present(time) and not any(start <= time < stop for start, stop in self.hidden_intervals)

    def get_cxcywh(self, time):
        times, x, y = np.transpose(self.route)
        return [np.interp(time, times, x), np.interp(time, times, y), *evaluate_at(self.size, time)]


@dataclass
class TrackHistory:
    """The output of the tracker for one id. Each array has one entry per observation."""

    times: np.ndarray
    x: np.ndarray  # of the center
    classes: np.ndarray


def evaluate_at(value, time):
    return value(time) if callable(value) else value


def make_car(route, **overrides):
    return SyntheticObject(route, **{"size": CAR_SIZE_PIXELS, "class_id": CAR} | overrides)


def generate_observations(objects, times, noise=0.02, miss_rate=0.0, seed=0):
    """Yield an observation at each of `times`. `noise` is the standard deviation of each coordinate, in box sizes."""
    rng = np.random.default_rng(seed)
    has_colors = any(any(source.color) for source in objects)
    for time in times:
        visible = [source for source in objects if source.is_visible(time)]
        detected = [source for source in visible if rng.random() >= miss_rate]
        cxcywh = np.array([source.get_cxcywh(time) for source in detected]).reshape(-1, 4)
        box_sizes = np.sqrt(cxcywh[:, 2:].prod(axis=1, keepdims=True))
        cxcywh += rng.normal(0, noise, cxcywh.shape) * box_sizes
        colors = np.array([source.color for source in detected], float).reshape(-1, COLOR_FEATURE_COUNT)
        detections = Detections(
            xyxy=boxes.cxcywh_to_xyxy(cxcywh),
            scores=[evaluate_at(source.score, time) for source in detected],
            classes=[evaluate_at(source.class_id, time) for source in detected],
            colors=colors if has_colors else None,
        )
        yield Observation(time, detections)


def track_observations(observations, tracker=None):
    """Return a TrackHistory for each id, in order. Also assert that each id ends once, and has no rows after that."""
    tracker = tracker or Tracker(FRAME_SIZE, threshold=SCORE_THRESHOLD)
    rows_by_id = defaultdict(list)
    ended_ids = []
    for tracks in [*map(tracker.step, observations), tracker.finish()]:
        assert set(ended_ids).isdisjoint(tracks.ids)
        ended_ids += tracks.ended
        assert np.isfinite(tracks.xyxy).all()
        center_x = boxes.xyxy_to_cxcywh(tracks.xyxy)[:, 0]
        for track_id, *row in zip(tracks.ids, tracks.times, center_x, tracks.classes, strict=True):
            rows_by_id[track_id].append(row)
    assert set(rows_by_id) <= set(ended_ids)
    assert len(set(ended_ids)) == len(ended_ids)
    return [TrackHistory(*np.transpose(rows_by_id[track_id])) for track_id in sorted(rows_by_id)]


def track_objects(objects, fps=5, tracker=None, **detector_options):
    """Track `objects` until 2 s after the last has left. `detector_options` go to `generate_observations`."""
    times = np.arange(0, max(source.end_time for source in objects) + 2, 1 / fps)
    return track_observations(generate_observations(objects, times, **detector_options), tracker)


def generate_traffic(seed, duration_seconds, mean_gap_seconds=1.5):
    """Return cars that drive across the frame and pedestrians that walk up or down it. Each is occluded once."""
    rng = np.random.default_rng(seed)
    objects = []
    for start_time in np.cumsum(rng.exponential(mean_gap_seconds, int(duration_seconds / mean_gap_seconds))):
        direction = rng.choice([-1, 1])
        make_object = _make_passing_car if rng.random() < 0.5 else _make_crossing_pedestrian
        objects.append(make_object(rng, start_time, direction))
    return objects


def _make_passing_car(rng, start_time, direction):
    end_time = start_time + rng.uniform(4, 5)
    y = 400 + 90 * direction + rng.normal(0, 15)
    route = [(start_time, 640 - 640 * direction, y), (end_time, 640 + 640 * direction, y)]
    middle_time = (start_time + end_time) / 2
    return make_car(route, hidden_intervals=[(middle_time - 0.2, middle_time + 0.2)], score=rng.uniform(0.55, 0.95))


def _make_crossing_pedestrian(rng, start_time, direction):
    end_time = start_time + rng.uniform(10, 16)
    start_x, end_x = rng.uniform(100, 1180) + rng.normal(0, 60, 2)
    route = [(start_time, start_x, 360 - 340 * direction), (end_time, end_x, 360 + 340 * direction)]
    hidden_time = rng.uniform(start_time, end_time)
    return SyntheticObject(route, hidden_intervals=[(hidden_time, hidden_time + 1.5)], score=rng.uniform(0.55, 0.95))
