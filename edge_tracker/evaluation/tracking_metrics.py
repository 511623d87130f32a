"""HOTA, IDF1 and MOTA against MOTChallenge ground truth, computed by the trackeval package."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from trackeval.metrics import CLEAR, HOTA, Identity

from edge_tracker.errors import UserError
from edge_tracker.formats.mot_columns import (
    BOX_COLUMNS,
    CLASS_COLUMN,
    FRAME_COLUMN,
    ID_COLUMN,
    SCORE_COLUMN,
    SIZE_COLUMNS,
    TOP_LEFT_COLUMNS,
)
from edge_tracker.formats.mot_reader import SEQUENCE_INFO_FILENAME, read_mot_table, read_sequence_info
from edge_tracker.geometry import boxes

DISTRACTOR_CLASS_IDS = (2, 7, 8, 12)  # MOT17's person on vehicle, static person, distractor and reflection
MIN_DISTRACTOR_IOU = 0.5
COMBINED_KEY = "all"


def score_tracking(
    truth_path: Path, results_path: Path, frame_step: int = 1, class_ids: Collection[int] | None = None
) -> dict[str, dict[str, float]]:
    """Return HOTA, IDF1 and MOTA in percent by sequence name, and for a set of sequences also under COMBINED_KEY.

    Args:
        truth_path: A sequence directory, or a directory of them.
        results_path: A directory of `<sequence>.txt` files, or the result file of a single sequence.
        frame_step: Only frames 1, 1 + `frame_step`, ... are scored.
        class_ids: If not None, results of other classes are ignored.
    """
    is_single_sequence = (truth_path / SEQUENCE_INFO_FILENAME).exists()
    sequence_directories = [truth_path] if is_single_sequence else _list_sequence_directories(truth_path)
    is_result_file = is_single_sequence and not results_path.is_dir()
    metrics = {"HOTA": HOTA(), "IDF1": Identity({"PRINT_CONFIG": False}), "MOTA": CLEAR({"PRINT_CONFIG": False})}

    results: dict[str, dict[str, Any]] = {}  # sequence name -> metric name -> trackeval's fields
    for directory in sequence_directories:
        sequence_name = directory.resolve().name
        result_file = results_path if is_result_file else results_path / f"{sequence_name}.txt"
        sequence_data = _load_sequence_data(directory, result_file, frame_step, class_ids)
        results[sequence_name] = {name: metric.eval_sequence(sequence_data) for name, metric in metrics.items()}

    if not is_single_sequence:
        combined_result = {}
        for name, metric in metrics.items():
            fields_by_sequence = {sequence_name: result[name] for sequence_name, result in results.items()}
            combined_result[name] = metric.combine_sequences(fields_by_sequence)
        results[COMBINED_KEY] = combined_result
    return {sequence_name: _extract_percentages(result) for sequence_name, result in results.items()}


class _FrameOverlaps(NamedTuple):
    """The boxes that are scored in one frame."""

    truth_ids: np.ndarray  # (n,)
    result_ids: np.ndarray  # (m,)
    iou: coo_array  # (n, m)


class _LazyDenseMatrices:
    """Converts one sparse matrix at a time for trackeval. As dense matrices, a minute of 1,000 objects takes 3 GB."""

    def __init__(self, sparse_matrices: Sequence[coo_array]) -> None:
        self._sparse_matrices = sparse_matrices

    def __getitem__(self, frame_index: int) -> np.ndarray:
        return self._sparse_matrices[frame_index].toarray()


def _list_sequence_directories(parent_directory: Path) -> list[Path]:
    directories = sorted(path.parent for path in parent_directory.glob(f"*/{SEQUENCE_INFO_FILENAME}"))
    if not directories:
        raise UserError(f"{parent_directory}: no {SEQUENCE_INFO_FILENAME} in this directory or its subdirectories")
    return directories


def _extract_percentages(fields_by_metric: dict[str, Any]) -> dict[str, float]:
    # Each metric has a field of its own name. HOTA's has one value per IoU threshold.
    return {name: 100 * float(np.mean(fields[name])) for name, fields in fields_by_metric.items()}


def _load_sequence_data(
    sequence_directory: Path, result_file: Path, frame_step: int, class_ids: Collection[int] | None
) -> dict[str, Any]:
    """Return the input of trackeval's `eval_sequence`."""
    frame_count = read_sequence_info(sequence_directory).frame_count
    truth_rows = _read_track_rows(sequence_directory / "gt" / "gt.txt", frame_count)
    result_rows = _read_track_rows(result_file, frame_count)
    if class_ids is not None:
        is_selected = np.isin(result_rows[:, CLASS_COLUMN], list(class_ids))
        result_rows = result_rows[is_selected]

    frame_numbers = np.arange(1, frame_count + 1, frame_step)
    truth_by_frame = _split_by_frame(truth_rows, frame_numbers)
    results_by_frame = _split_by_frame(result_rows, frame_numbers)
    frames = list(map(_compute_frame_overlaps, truth_by_frame, results_by_frame))
    return {
        "num_timesteps": len(frames),
        "similarity_scores": _LazyDenseMatrices([frame.iou for frame in frames]),
        **_build_id_fields("gt", [frame.truth_ids for frame in frames]),
        **_build_id_fields("tracker", [frame.result_ids for frame in frames]),
    }


def _build_id_fields(prefix: str, ids_by_frame: list[np.ndarray]) -> dict[str, Any]:
    """trackeval uses ids as indices, so they are renumbered from 0."""
    all_ids = np.concatenate(ids_by_frame)
    unique_ids = np.unique(all_ids)
    return {
        f"{prefix}_ids": [unique_ids.searchsorted(frame_ids) for frame_ids in ids_by_frame],
        f"num_{prefix}_ids": len(unique_ids),
        f"num_{prefix}_dets": len(all_ids),
    }


def _read_track_rows(path: Path, frame_count: int) -> np.ndarray:
    """Return the MOT table with its boxes converted to xyxy."""
    rows = read_mot_table(path, frame_count)
    frame_id_pairs, pair_counts = np.unique(rows[:, [FRAME_COLUMN, ID_COLUMN]], axis=0, return_counts=True)
    if (pair_counts > 1).any():
        frame_number, track_id = frame_id_pairs[pair_counts.argmax()]
        raise UserError(
            f"{path}: id {track_id:g} appears more than once in frame {frame_number:g}; expected tracks, not detections"
        )
    rows[:, SIZE_COLUMNS] += rows[:, TOP_LEFT_COLUMNS]
    return rows


def _split_by_frame(rows: np.ndarray, frame_numbers: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the rows of each of `frame_numbers`. `rows` must be sorted by frame."""
    starts = rows[:, FRAME_COLUMN].searchsorted(frame_numbers)
    stops = rows[:, FRAME_COLUMN].searchsorted(frame_numbers + 1)
    for start, stop in zip(starts, stops, strict=True):
        yield rows[start:stop]


def _compute_frame_overlaps(truth_rows: np.ndarray, result_rows: np.ndarray) -> _FrameOverlaps:
    """Drop the ground truth that is not evaluated, and the results that match a distractor, which are not errors."""
    iou = boxes.compute_iou(truth_rows[:, None, BOX_COLUMNS], result_rows[:, BOX_COLUMNS])
    is_evaluated = truth_rows[:, SCORE_COLUMN] != 0
    is_distractor = ~is_evaluated & np.isin(truth_rows[:, CLASS_COLUMN], DISTRACTOR_CLASS_IDS)

    can_match = iou >= MIN_DISTRACTOR_IOU
    truth_indices, result_indices = linear_sum_assignment(np.where(can_match, iou, 0), maximize=True)
    matches_distractor = np.zeros(len(result_rows), bool)
    matches_distractor[result_indices] = is_distractor[truth_indices] & can_match[truth_indices, result_indices]
    return _FrameOverlaps(
        truth_ids=truth_rows[is_evaluated, ID_COLUMN],
        result_ids=result_rows[~matches_distractor, ID_COLUMN],
        iou=coo_array(iou[is_evaluated][:, ~matches_distractor]),
    )
