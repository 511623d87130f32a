"""Gives the peer trackers one interface. Each imports its package when it is created, so any subset can be installed.

Peers run online at their defaults, and are given the rate at which they receive frames. There are no images, so
re-identification and camera motion compensation are off. A name that ends in -ts uses the peer's timestamp mode.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

# These peers have no default. The values are those of Norfair's demos, and of the other OC-SORT implementations.
NORFAIR_MAX_IOU_DISTANCE = 0.7
NORFAIR_MIN_SCORE = 0.5
OCSORT_MIN_SCORE = 0.6
# OccluBoost's default drops boxes that are wider than about 1.5 times their height, which most cars are.
WIDE_BOX_OPTIONS = {"aspect_ratio_thresh": 100.0}


class PeerTracker(NamedTuple):
    convert_input: Callable  # takes rows of left, top, right, bottom and score
    update_tracks: Callable  # takes the converted input and the time in seconds; only this is timed
    convert_output: Callable  # returns rows of left, top, right, bottom and track id


def convert_to_supervision(rows):
    import supervision

    return supervision.Detections(rows[:, :4].copy(), confidence=rows[:, 4].copy(), class_id=np.zeros(len(rows), int))


def convert_from_supervision(tracks):
    return np.column_stack([tracks.xyxy, tracks.tracker_id])[tracks.tracker_id >= 0] if len(tracks) else []


def create_roboflow_tracker(class_name, fps, source_fps, use_timestamps=False, **options):
    import trackers

    tracker = getattr(trackers, class_name)(frame_rate=source_fps if use_timestamps else fps, **options)
    return PeerTracker(
        convert_to_supervision,
        lambda detections, time: tracker.update(detections, timestamp=time if use_timestamps else None),
        convert_from_supervision,
    )


def create_supervision_tracker(fps, source_fps):
    """Requires supervision 0.30.9. Version 0.34.4 has no ByteTrack."""
    import supervision

    tracker = supervision.ByteTrack(frame_rate=fps)
    return PeerTracker(
        convert_to_supervision,
        lambda detections, _: tracker.update_with_detections(detections),
        convert_from_supervision,
    )


def create_boxmot_tracker(name, fps, source_fps, use_timestamps=False, **overrides):
    from boxmot import create_tracker
    from boxmot.trackers.config import load_tracker_config
    from boxmot.trackers.specs import TrackerSpec

    logging.disable(logging.INFO)
    options = {"frame_rate": fps, "use_cmc": False, "use_embeddings": False, "variable_dt": use_timestamps, **overrides}
    defaults = load_tracker_config(name)  # the packaged YAML, which differs from the constructors' defaults
    supported_options = sorted((key, value) for key, value in options.items() if key in defaults)
    tracker = create_tracker(TrackerSpec(name, options=tuple(supported_options)))
    return PeerTracker(
        lambda rows: np.column_stack([rows, np.zeros(len(rows))]),
        lambda rows, time: tracker.update(rows, timestamp_s=time if use_timestamps else None),
        lambda tracks: tracks[:, :5],
    )


def create_norfair_tracker(fps, source_fps, use_period=False):
    import norfair

    tracker = norfair.Tracker(distance_function="iou", distance_threshold=NORFAIR_MAX_IOU_DISTANCE)
    period = round(source_fps / fps) if use_period else 1

    def convert_input(rows):
        confident_rows = rows[rows[:, 4] >= NORFAIR_MIN_SCORE]
        return [norfair.Detection(row[:4].reshape(2, 2).copy(), np.full(2, row[4])) for row in confident_rows]

    def update_tracks(detections, _):
        for _ in range(period - 1):  # Norfair expects an empty update for each skipped frame
            tracker.update()
        return tracker.update(detections, period=period)

    def convert_output(tracks):
        return [[*track.estimate.ravel(), track.id] for track in tracks]

    return PeerTracker(convert_input, update_tracks, convert_output)


def create_pyx_tracker(name, fps, source_fps):
    from pyxtrackers import BYTETracker, OCSort

    tracker = BYTETracker(frame_rate=fps) if name == "bytetrack" else OCSort(det_thresh=OCSORT_MIN_SCORE)
    return PeerTracker(np.array, lambda rows, _: tracker.update(rows), np.asarray)


def create_ioutrack_tracker(fps, source_fps):
    from ioutrack import ByteTrack

    tracker = ByteTrack()
    return PeerTracker(lambda rows: rows.astype(np.float32), lambda rows, _: tracker.update(rows), np.asarray)


def create_edgefirst_tracker(fps, source_fps, use_filtered_boxes=False):
    from edgefirst.tracker import ByteTrack

    tracker = ByteTrack()
    track_id_by_uuid = {}

    def convert_input(rows):
        return rows[:, :4].astype(np.float32), rows[:, 4].astype(np.float32), np.zeros(len(rows), np.uintp)

    def update_tracks(detections, time):
        boxes, scores, class_ids = detections
        return boxes, tracker.update(boxes, scores, class_ids, int(time * 1e9))

    def convert_output(boxes_and_tracks):
        rows = []
        for box, track in zip(*boxes_and_tracks, strict=True):
            if track:
                track_id = track_id_by_uuid.setdefault(track.uuid, len(track_id_by_uuid) + 1)
                rows.append([*(track.tracked_location if use_filtered_boxes else box), track_id])
        return rows

    return PeerTracker(convert_input, update_tracks, convert_output)


# Each factory takes the rate of the frames that the tracker receives, and the frame rate of the source.
PEER_FACTORIES = {
    "rf-sort": partial(create_roboflow_tracker, "SORTTracker"),
    "rf-bytetrack": partial(create_roboflow_tracker, "ByteTrackTracker"),
    "rf-bytetrack-ts": partial(create_roboflow_tracker, "ByteTrackTracker", use_timestamps=True),
    "rf-ocsort": partial(create_roboflow_tracker, "OCSORTTracker"),
    "rf-botsort": partial(create_roboflow_tracker, "BoTSORTTracker", enable_cmc=False),
    "rf-cbiou": partial(create_roboflow_tracker, "CBIoUTracker"),
    "rf-cbiou-ts": partial(create_roboflow_tracker, "CBIoUTracker", use_timestamps=True),
    "rf-mcbyte": partial(create_roboflow_tracker, "McByteTracker", enable_cmc=False),
    "sv-bytetrack": create_supervision_tracker,
    "norfair": create_norfair_tracker,
    "norfair-period": partial(create_norfair_tracker, use_period=True),
    "bm-bytetrack": partial(create_boxmot_tracker, "bytetrack"),
    "bm-bytetrack-ts": partial(create_boxmot_tracker, "bytetrack", use_timestamps=True),
    "bm-botsort": partial(create_boxmot_tracker, "botsort"),
    "bm-botsort-ts": partial(create_boxmot_tracker, "botsort", use_timestamps=True),
    "bm-boosttrack": partial(create_boxmot_tracker, "boosttrack"),
    "bm-occluboost": partial(create_boxmot_tracker, "occluboost"),
    "bm-occluboost-wide": partial(create_boxmot_tracker, "occluboost", **WIDE_BOX_OPTIONS),
    "bm-occluboost-wide-ts": partial(create_boxmot_tracker, "occluboost", use_timestamps=True, **WIDE_BOX_OPTIONS),
    "pyx-bytetrack": partial(create_pyx_tracker, "bytetrack"),
    "pyx-ocsort": partial(create_pyx_tracker, "ocsort"),
    "ioutrack-bytetrack": create_ioutrack_tracker,
    "edgefirst": create_edgefirst_tracker,
    "edgefirst-smoothed": partial(create_edgefirst_tracker, use_filtered_boxes=True),
}
