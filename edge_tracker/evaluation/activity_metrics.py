"""Frame-level and clip-level mean average precision (mAP) of activities, as the ATARS dataset defines them."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from edge_tracker.errors import UserError
from edge_tracker.evaluation.activity_labels import MAX_FRAME_COUNT, ActivitySegment

CLIP_FRAMES = 90
MIN_CLIP_FRAMES = 15  # a clip has a label if the activity is present in at least this many of its frames

# The classes are in the dataset's order. Pedestrians cross only between adjacent corners.
VEHICLE_ROUTES = [f"{origin}{destination}v" for origin, destination in itertools.permutations("1234", 2)]
PEDESTRIAN_ROUTES = ["12p", "14p", "21p", "23p", "32p", "34p", "41p", "43p"]
CLIP_CLASSES = [route + group_suffix for route in VEHICLE_ROUTES + PEDESTRIAN_ROUTES for group_suffix in ("", "+")]
# At frame level, pedestrian groups are merged into the class of single pedestrians.
FRAME_CLASSES = [label for label in CLIP_CLASSES if not label.endswith("p+")]

ALL_CLASSES_KEY = "all"
LABEL_SUFFIXES = ("v", "v+", "p", "p+")


def score_activities(
    truth: list[ActivitySegment],
    predictions: list[ActivitySegment],
    predicted_clips: list[ActivitySegment] | None = None,
    videos: Collection[str] | None = None,
) -> dict[str, dict[str, float]]:
    """Return "frame mAP" and "clip mAP" in [0, 1], over all classes in `truth` and by label suffix.

    Args:
        truth: The ground truth segments.
        predictions: The predicted segments.
        predicted_clips: The predicted clip labels. If there are none, they are derived from `predictions`.
        videos: The videos to score. The default is those that occur in `predictions`.
    """
    if videos is None:
        videos = {segment.video for segment in predictions}
    if not videos:
        raise UserError("the results name no video")
    unlabeled_videos = set(videos) - {segment.video for segment in truth}
    if unlabeled_videos:
        raise UserError(f"the results name a video that is not in the ground truth: {min(unlabeled_videos)!r}")
    clip_predictions = predicted_clips or predictions
    timeline = _ConcatenatedVideos(videos, [*truth, *predictions, *clip_predictions])

    frame_precisions = {}
    for label in FRAME_CLASSES:
        merged_labels = [label, f"{label}+"] if label.endswith("p") else [label]
        frame_precisions[label] = _compute_average_precision(
            timeline.compute_frame_scores(truth, merged_labels),
            timeline.compute_frame_scores(predictions, merged_labels),
        )
    clip_precisions = {}
    for label in CLIP_CLASSES:
        clip_precisions[label] = _compute_average_precision(
            timeline.compute_clip_scores(truth, label),
            timeline.compute_clip_scores(clip_predictions, label),
        )
    return {"frame mAP": _average_by_suffix(frame_precisions), "clip mAP": _average_by_suffix(clip_precisions)}


class _ConcatenatedVideos:
    """One frame axis for all `videos`. Each ends at its last segment, rounded up to a whole number of clips."""

    def __init__(self, videos: Collection[str], segments: Iterable[ActivitySegment]) -> None:
        end_frames: dict[str, int] = defaultdict(int)
        for segment in segments:
            if segment.video in videos:
                end_frames[segment.video] = max(end_frames[segment.video], segment.end_frame)

        self._frame_offsets: dict[str, int] = {}
        self._frame_count = 0
        for video, end_frame in end_frames.items():
            self._frame_offsets[video] = self._frame_count
            self._frame_count += math.ceil(end_frame / CLIP_FRAMES) * CLIP_FRAMES
        if self._frame_count > MAX_FRAME_COUNT:
            raise UserError(f"the videos have {self._frame_count} frames in total; the limit is {MAX_FRAME_COUNT}")

    def compute_frame_scores(self, segments: Iterable[ActivitySegment], labels: Collection[str]) -> np.ndarray:
        """Return, for each frame, the highest confidence of the `segments` with one of `labels`, or 0."""
        scores = np.zeros(self._frame_count, np.float32)
        for segment in segments:
            if segment.label in labels and segment.video in self._frame_offsets:
                offset = self._frame_offsets[segment.video]
                segment_scores = scores[offset + segment.start_frame : offset + segment.end_frame]
                np.maximum(segment_scores, segment.confidence, out=segment_scores)
        return scores

    def compute_clip_scores(self, segments: Iterable[ActivitySegment], label: str) -> np.ndarray:
        """Return, for each clip, the highest confidence that at least MIN_CLIP_FRAMES of its frames reach."""
        scores_by_clip = self.compute_frame_scores(segments, [label]).reshape(-1, CLIP_FRAMES)
        return np.sort(scores_by_clip)[:, -MIN_CLIP_FRAMES]


def _compute_average_precision(true_scores: np.ndarray, predicted_scores: np.ndarray) -> float | None:
    """Return the uninterpolated average precision, or None without positives. Equal scores share one threshold."""
    is_positive = true_scores > 0
    if not is_positive.any():
        return None
    _, threshold_indices = np.unique(-predicted_scores, return_inverse=True)
    positive_counts = np.bincount(threshold_indices, weights=is_positive)
    precisions = positive_counts.cumsum() / np.bincount(threshold_indices).cumsum()
    return float(positive_counts @ precisions / positive_counts.sum())


def _average_by_suffix(precision_by_label: dict[str, float | None]) -> dict[str, float]:
    precisions: dict[str, list[float]] = {key: [] for key in (ALL_CLASSES_KEY, *LABEL_SUFFIXES)}
    for label, precision in precision_by_label.items():
        if precision is not None:
            suffix = label[2:]  # follows the origin and destination digits
            precisions[ALL_CLASSES_KEY].append(precision)
            precisions[suffix].append(precision)
    return {key: float(np.mean(values)) for key, values in precisions.items() if values}
