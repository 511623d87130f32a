"""Scores SEQUENCE.txt files against the fixed cameras of a set of recorded detections, as MOTChallenge does."""

import argparse
from pathlib import Path

import numpy as np
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

from benchmarks.results import print_results
from benchmarks.scoring.sequences import list_fixed_camera_sequences
from edge_tracker.formats.mot_columns import BOX_COLUMNS, CLASS_COLUMN, COLUMN_COUNT, ID_COLUMN, SCORE_COLUMN

MOT17_CLASS_IDS = range(1, 14)
MOT17_CLASS_ID_BY_NAME = {
    "pedestrian": 1,
    "person_on_vehicle": 2,
    "non_mot_vehicle": 6,
    "static_person": 7,
    "distractor": 8,
    "reflection": 12,
}
SCORED_CLASS_NAME = "pedestrian"  # sets of vehicles use the same class id


def create_preprocessor(benchmark_name):
    """Bypass the constructor, which requires trackeval's directory layout, and set what trackeval 1.3.0 reads."""
    dataset = object.__new__(MotChallenge2DBox)
    dataset.benchmark = benchmark_name
    dataset.do_preproc = True
    dataset.class_name_to_class_id = MOT17_CLASS_ID_BY_NAME
    dataset.valid_class_numbers = list(MOT17_CLASS_IDS)
    return dataset


def load_sequence_data(sequence, result_path, frame_stride):
    """Return the input of trackeval's `eval_sequence`, without the results that match a distractor."""
    truth_by_frame = sequence.load_rows_by_frame(sequence.directory / "gt/gt.txt", COLUMN_COUNT, frame_stride)
    results_by_frame = sequence.load_rows_by_frame(result_path, BOX_COLUMNS.stop, frame_stride)
    truth_boxes = [rows[:, BOX_COLUMNS] for rows in truth_by_frame]
    result_boxes = [rows[:, BOX_COLUMNS] for rows in results_by_frame]
    preprocessor = create_preprocessor(sequence.benchmark_name)
    raw_data = {
        "seq": sequence.directory.name,
        "num_timesteps": len(truth_by_frame),
        "gt_ids": [rows[:, ID_COLUMN].astype(int) for rows in truth_by_frame],
        "gt_dets": truth_boxes,
        "gt_classes": [rows[:, CLASS_COLUMN].astype(int) for rows in truth_by_frame],
        "gt_extras": [{"zero_marked": rows[:, SCORE_COLUMN].astype(int)} for rows in truth_by_frame],
        "tracker_ids": [rows[:, ID_COLUMN].astype(int) for rows in results_by_frame],
        "tracker_dets": result_boxes,
        "tracker_classes": [np.full(len(rows), MOT17_CLASS_ID_BY_NAME[SCORED_CLASS_NAME]) for rows in results_by_frame],
        "tracker_confidences": [np.ones(len(rows)) for rows in results_by_frame],
        "similarity_scores": list(map(preprocessor._calculate_similarities, truth_boxes, result_boxes)),
    }
    return preprocessor.get_preprocessed_seq_data(raw_data, SCORED_CLASS_NAME)


def score_set(set_directory, results_directory, target_fps=0):
    """Return HOTA, IDF1 and MOTA in percent, pooled over the sequences, on the frames that `target_fps` selects."""
    data_by_name = {
        sequence.directory.name: load_sequence_data(
            sequence, results_directory / sequence.result_filename, sequence.compute_frame_stride(target_fps)
        )
        for sequence in list_fixed_camera_sequences(set_directory)
    }
    metrics = {"HOTA": HOTA(), "IDF1": Identity({"PRINT_CONFIG": False}), "MOTA": CLEAR({"PRINT_CONFIG": False})}
    scores = {}
    for metric_name, metric in metrics.items():
        fields = metric.combine_sequences({name: metric.eval_sequence(data) for name, data in data_by_name.items()})
        scores[metric_name] = round(100 * float(np.mean(fields[metric_name])), 2)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set_directory", type=Path)
    parser.add_argument("results_directory", type=Path)
    parser.add_argument("--fps", type=float, default=0, help="score only about this many frames a second")
    args = parser.parse_args()
    print_results(score_set(args.set_directory, args.results_directory, args.fps))


if __name__ == "__main__":
    main()
