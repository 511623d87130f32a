"""Scores CLIP.txt files, as `edge-tracker track` writes them, against the labeled videos.

docs/datasets.md defines the scores.
"""

import argparse
from pathlib import Path
from statistics import mean

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackeval.metrics import HOTA, Identity

from benchmarks.data_paths import list_labeled_clips
from benchmarks.results import print_results
from benchmarks.scoring.sequences import load_columns, read_sequence
from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, MOTORCYCLE, PEDESTRIAN, TRUCK
from edge_tracker.formats.mot_columns import (
    BOX_COLUMNS,
    CLASS_COLUMN,
    COLUMN_COUNT,
    FRAME_COLUMN,
    ID_COLUMN,
    SCORE_COLUMN,
    SIZE_COLUMNS,
    TOP_LEFT_COLUMNS,
)

RESULT_CLASSES_BY_LABEL_CLASS = {
    1: [PEDESTRIAN],
    3: [CAR],
    5: [MOTORCYCLE],
    14: [TRUCK],
    15: [BUS],
    16: [CAR, BUS, TRUCK],
    17: [BICYCLE],
}
# MOT17's unscored pedestrian, person on vehicle, static person, distractor and reflection
DISTRACTOR_LABEL_CLASSES = (1, 2, 7, 8, 12)
IGNORE_COLUMN_COUNT = 5  # frame,left,top,width,height
ALL_FRAMES = -1
MAX_IGNORED_AREA_FRACTION = 0.5
MIN_MATCH_IOU = 0.5

PROBE_LINE_FRACTIONS = (0.3, 0.5, 0.7)  # of the frame's width, and of its height
DEAD_BAND_FRACTION = 0.015  # of the frame, on each side of a probe line
BOTTOM_CENTER = (0.5, 1)


def compute_intersection_areas(first_boxes, second_boxes):
    """Return an (n, m) array. The boxes are left, top, width and height."""
    first = first_boxes[:, None]
    top_left = np.maximum(first[..., :2], second_boxes[:, :2])
    bottom_right = np.minimum(first[..., :2] + first[..., 2:], second_boxes[:, :2] + second_boxes[:, 2:])
    return (bottom_right - top_left).clip(0).prod(axis=-1)


def compute_iou(truth_rows, result_rows):
    intersections = compute_intersection_areas(truth_rows[:, BOX_COLUMNS], result_rows[:, BOX_COLUMNS])
    area_sums = truth_rows[:, SIZE_COLUMNS].prod(axis=1)[:, None] + result_rows[:, SIZE_COLUMNS].prod(axis=1)
    return intersections / (area_sums - intersections + 1e-9)


def match_boxes(truth_rows, result_rows):
    """Return the truth indices and the result indices of the matched pairs."""
    iou = compute_iou(truth_rows, result_rows)
    iou[iou < MIN_MATCH_IOU] = 0
    truth_indices, result_indices = linear_sum_assignment(iou, maximize=True)
    is_match = iou[truth_indices, result_indices] > 0
    return truth_indices[is_match], result_indices[is_match]


def load_scored_frames(sequence, result_path):
    """Return the (truth rows, result rows) of each frame.

    A result is dropped if the clip does not label its class, if it matches a distractor, or if it matches nothing and
    lies in an ignore region.
    """
    labels = load_columns(sequence.directory / "gt/gt.txt", COLUMN_COUNT)
    results = load_columns(result_path, COLUMN_COUNT)
    ignore_path = sequence.directory / "gt/ignore.txt"
    regions = np.empty((0, IGNORE_COLUMN_COUNT))
    if ignore_path.exists():
        regions = load_columns(ignore_path, IGNORE_COLUMN_COUNT)

    is_scored_label = labels[:, SCORE_COLUMN] == 1
    label_classes = np.unique(labels[is_scored_label, CLASS_COLUMN]).astype(int)
    result_classes = np.concatenate([RESULT_CLASSES_BY_LABEL_CLASS[label_class] for label_class in label_classes])
    results = results[np.isin(results[:, CLASS_COLUMN], result_classes)]
    labels = labels[is_scored_label | np.isin(labels[:, CLASS_COLUMN], DISTRACTOR_LABEL_CLASSES)]

    frames = []
    for frame_number in sequence.list_frame_numbers():
        truth_rows = labels[labels[:, FRAME_COLUMN] == frame_number]
        result_rows = results[results[:, FRAME_COLUMN] == frame_number]
        ignored_boxes = regions[np.isin(regions[:, FRAME_COLUMN], (ALL_FRAMES, frame_number)), 1:]
        ignored_areas = compute_intersection_areas(result_rows[:, BOX_COLUMNS], ignored_boxes).sum(axis=1)
        is_scored_result = ignored_areas <= MAX_IGNORED_AREA_FRACTION * result_rows[:, SIZE_COLUMNS].prod(axis=1)
        is_scored_truth = truth_rows[:, SCORE_COLUMN] == 1
        truth_indices, result_indices = match_boxes(truth_rows, result_rows)
        is_scored_result[result_indices] = is_scored_truth[truth_indices]
        frames.append((truth_rows[is_scored_truth], result_rows[is_scored_result]))
    return frames


def count_matches(frames):
    return sum(len(match_boxes(truth_rows, result_rows)[0]) for truth_rows, result_rows in frames)


def count_probe_crossings(rows, frame_size):
    """Return the crossings of the boxes' bottom centers, indexed by axis, line and direction."""
    line_positions = np.outer(frame_size, PROBE_LINE_FRACTIONS)
    counts = np.zeros((*line_positions.shape, 2), int)
    for track_id in np.unique(rows[:, ID_COLUMN]):
        track_rows = rows[rows[:, ID_COLUMN] == track_id]
        points = track_rows[:, TOP_LEFT_COLUMNS] + track_rows[:, SIZE_COLUMNS] * BOTTOM_CENTER
        for (axis, line_index), line_position in np.ndenumerate(line_positions):
            offsets = points[:, axis] - line_position
            side_changes = np.diff(np.sign(offsets[np.abs(offsets) > DEAD_BAND_FRACTION * frame_size[axis]]))
            counts[axis, line_index] += (side_changes > 0).sum(), (side_changes < 0).sum()
    return counts


def build_trackeval_data(frames):
    """Return the input of trackeval's `eval_sequence`, whose ids are indices."""
    data = {"num_timesteps": len(frames), "similarity_scores": [compute_iou(*frame) for frame in frames]}
    for prefix, rows_by_frame in zip(("gt", "tracker"), zip(*frames, strict=True), strict=True):
        all_ids = np.concatenate(rows_by_frame)[:, ID_COLUMN]
        unique_ids = np.unique(all_ids)
        data[f"{prefix}_ids"] = [unique_ids.searchsorted(rows[:, ID_COLUMN]) for rows in rows_by_frame]
        data[f"num_{prefix}_ids"] = len(unique_ids)
        data[f"num_{prefix}_dets"] = len(all_ids)
    return data


def score_clip(clip_directory, result_path):
    """Return F1 and, if the labels have track ids, HOTA, IDF1, count_error (all in percent) and the true crossings."""
    sequence = read_sequence(clip_directory)
    frames = load_scored_frames(sequence, result_path)
    truth_rows, result_rows = map(np.concatenate, zip(*frames, strict=True))
    scores = {"F1": 100 * 2 * count_matches(frames) / (len(truth_rows) + len(result_rows))}
    if truth_rows[:, ID_COLUMN].min() >= 0:
        data = build_trackeval_data(frames)
        true_counts = count_probe_crossings(truth_rows, sequence.frame_size)
        counts = count_probe_crossings(result_rows, sequence.frame_size)
        scores["HOTA"] = 100 * np.mean(HOTA().eval_sequence(data)["HOTA"])
        scores["IDF1"] = 100 * Identity({"PRINT_CONFIG": False}).eval_sequence(data)["IDF1"]
        scores["count_error"] = 100 * np.abs(counts - true_counts).sum() / true_counts.sum()
        scores["crossings"] = true_counts.sum()
    return round_scores(scores)


def pool_scores(scores_of_clips):
    """Average the clips that have track ids. count_error is weighted by their true crossings."""
    tracked = [scores for scores in scores_of_clips if "HOTA" in scores]
    pooled = {name: mean(scores[name] for scores in tracked) for name in ("F1", "HOTA", "IDF1")}
    crossing_counts = [scores["crossings"] for scores in tracked]
    pooled["count_error"] = np.average([scores["count_error"] for scores in tracked], weights=crossing_counts)
    pooled["crossings"] = sum(crossing_counts)
    return round_scores(pooled)


def round_scores(scores):
    return {name: round(float(value), 1) for name, value in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_directory", type=Path)
    results_directory = parser.parse_args().results_directory
    scores = {clip.name: score_clip(clip, results_directory / f"{clip.name}.txt") for clip in list_labeled_clips()}
    print_results(scores | {"pooled": pool_scores(scores.values())})


if __name__ == "__main__":
    main()
