"""Synthetic tracks in an overhead view of 1000 x 1000 pixels, and the messages that a sensor publishes for them."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.datatypes.classes import CAR, PEDESTRIAN
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.privacy.anonymizer import Anonymizer

FRAME_SIZE = (1000, 1000)
CAMERA_NAME = "north"
CAR_SIZE_PIXELS = 40
PEDESTRIAN_SIZE_PIXELS = 12
TIME_TOLERANCE_SECONDS = 1e-6
TRACK_END_DELAY_SECONDS = 1


def make_rectangle(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


# The intersection spans pixels 400 to 600. Arms and corners are numbered counterclockwise from the bottom.
ARMS = {
    "z1": make_rectangle(0.4, 0.6, 0.6, 1),
    "z2": make_rectangle(0.6, 0.4, 1, 0.6),
    "z3": make_rectangle(0.4, 0, 0.6, 0.4),
    "z4": make_rectangle(0, 0.4, 0.4, 0.6),
}
CORNERS = {
    "c1": make_rectangle(0.3, 0.6, 0.4, 0.7),
    "c2": make_rectangle(0.6, 0.6, 0.7, 0.7),
    "c3": make_rectangle(0.6, 0.3, 0.7, 0.4),
    "c4": make_rectangle(0.3, 0.3, 0.4, 0.4),
}
INTERSECTION = {"arms": ARMS, "corners": CORNERS}
CURB_LINE = {"curb": [[0.2, 0.5], [0.8, 0.5]]}
CENTER_ZONE = {"bay": make_rectangle(0.4, 0.4, 0.6, 0.6)}
CALIBRATION_10_PIXELS_PER_METER = {
    "points": [{"image": [x, y], "metres": [100 * x, -100 * y]} for x, y in make_rectangle(0.1, 0.1, 0.9, 0.9)]
}


@dataclass
class SyntheticTrack:
    waypoints: tuple  # each (time, x, y)
    class_id: object  # a class id, or a function from the time to one
    box_size: object  # a side length in pixels, or (width, height)
    jitter_pixels: float = 0.0

    @property
    def start_time(self):
        return self.waypoints[0][0]

    @property
    def end_time(self):
        return self.waypoints[-1][0]

    def sample_tracks(self, track_id, observation_times, rng):
        waypoint_times, x, y = np.array(self.waypoints, float).T
        has_started = observation_times >= self.start_time - TIME_TOLERANCE_SECONDS
        has_ended = observation_times > self.end_time + TIME_TOLERANCE_SECONDS
        times = observation_times[has_started & ~has_ended]
        centers = np.column_stack([np.interp(times, waypoint_times, x), np.interp(times, waypoint_times, y)])
        centers += rng.uniform(-self.jitter_pixels, self.jitter_pixels, centers.shape)
        half_size = np.divide(self.box_size, 2)
        class_id = self.class_id(observation_times[-1]) if callable(self.class_id) else self.class_id
        return Tracks(
            float(observation_times[-1]),
            ids=np.full(len(times), track_id),
            times=times,
            xyxy=np.hstack([centers - half_size, centers + half_size]),
            scores=np.ones(len(times)),
            classes=np.full(len(times), class_id),
        )


def make_car(*waypoints, class_id=CAR, jitter_pixels=0.0):
    return SyntheticTrack(waypoints, class_id, CAR_SIZE_PIXELS, jitter_pixels)


def make_pedestrian(*waypoints, jitter_pixels=0.0):
    return SyntheticTrack(waypoints, PEDESTRIAN, PEDESTRIAN_SIZE_PIXELS, jitter_pixels)


def make_predictions(*objects):
    """Return confirmed predictions of 20-pixel boxes. Each of `objects` is (key, class id, x, y)."""
    keys, class_ids, x, y = np.array(objects).T
    return TrackPredictions(
        keys=keys,
        xyxy=np.column_stack([x - 10, y - 10, x + 10, y + 10]).astype(float),
        velocity=np.zeros((len(keys), 2)),
        classes=class_ids,
        seconds_since_detection=np.zeros(len(keys)),
        is_confirmed=np.ones(len(keys), bool),
    )


def generate_track_batches(tracks, duration_seconds, fps=5, batch_seconds=1.2):
    """Yield the output of a perfect tracker."""
    rng = np.random.default_rng(0)
    all_times = np.arange(0, duration_seconds + TIME_TOLERANCE_SECONDS, 1 / fps)
    remaining_tracks = dict(enumerate(tracks, start=1))
    batch_length = round(batch_seconds * fps)
    for start_index in range(0, len(all_times), batch_length):
        times = all_times[start_index : start_index + batch_length]
        end_time = float(times[-1])
        parts = [
            track.sample_tracks(track_id, times, rng)
            for track_id, track in remaining_tracks.items()
            if track.start_time <= end_time + TIME_TOLERANCE_SECONDS
        ]
        ended_ids = tuple(
            track_id
            for track_id, track in remaining_tracks.items()
            if track.end_time < end_time - TRACK_END_DELAY_SECONDS
        )
        for track_id in ended_ids:
            del remaining_tracks[track_id]
        yield Tracks.concatenate_batches([*parts, Tracks(end_time, ended=ended_ids)], end_time)


def make_config(*, privacy=None, bin_seconds=900, **camera):
    return Config.model_validate(
        {
            "sensor_id": "test",
            "privacy": privacy or {},
            "counts": {"bin_seconds": bin_seconds},
            "cameras": {CAMERA_NAME: {"view": "overhead", **camera}},
        }
    )


def make_aggregator(config, **options):
    return TrackAggregator(config, CAMERA_NAME, frame_size=FRAME_SIZE, **options)


class PublishedActivity(NamedTuple):
    label: str
    start: float
    end: float


class PublishedMessages:
    """Messages as a subscriber reads them."""

    def __init__(self, messages):
        self.messages = list(messages)

    def get_message_types(self):
        return [message.kind for message in self.messages]

    def get_payloads(self, message_type):
        return [json.loads(message.to_json()) for message in self.messages if message.kind == message_type]

    def get_rows(self, row_type):
        return [row for counts in self.get_payloads("counts") for row in counts["rows"] if row["kind"] == row_type]

    def get_totals(self, row_type, *field_names):
        """Sum the counts by the value of one field, or by the tuple of several."""
        totals = Counter()
        for row in self.get_rows(row_type):
            values = tuple(row[name] for name in field_names)
            totals[values if len(values) > 1 else values[0]] += row["count"]
        return dict(totals)

    def get_events(self, event_type):
        payloads = self.get_payloads("events")
        return [event for payload in payloads for event in payload["events"] if event["kind"] == event_type]

    def get_activities(self, field_name="segments"):
        return [
            PublishedActivity(activity.label, activity.start.timestamp(), activity.start.timestamp() + activity.seconds)
            for message in self.messages
            if message.kind == "activities"
            for activity in getattr(message, field_name)
        ]


def anonymize_outputs(config, outputs):
    return PublishedMessages(Anonymizer(config, CAMERA_NAME).build_messages(outputs))


def run_scenario(*tracks, duration_seconds=None, fps=5, batch_seconds=1.2, utc_offset=0.0, **settings):
    """Return the messages for `tracks`. `settings` are the arguments of `make_config`."""
    duration_seconds = duration_seconds or max(track.end_time for track in tracks) + 2
    config = make_config(**settings)
    aggregator = make_aggregator(config, utc_offset=utc_offset)
    outputs = aggregator.add_tracks(Tracks(0), TimeInterval(0, duration_seconds))
    for batch in generate_track_batches(tracks, duration_seconds, fps, batch_seconds):
        outputs += aggregator.add_tracks(batch)
    outputs += aggregator.finish_stream(duration_seconds)
    return anonymize_outputs(config, outputs)
