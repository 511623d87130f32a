"""Compares the complete turning movements counted from real video with those counted from its true tracks."""

import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.count_messages import parse_count_rows
from benchmarks.data_paths import DETRAC_DIRECTORY, PETS_DIRECTORY
from benchmarks.mot_files import load_rows, save_rows
from benchmarks.regions import make_numbered_polygons
from benchmarks.results import print_results
from edge_tracker.datatypes.classes import CAR, PEDESTRIAN
from edge_tracker.formats.mot_columns import CLASS_COLUMN, COLUMN_COUNT, SCORE_COLUMN
from tests.support.daemon_process import build_command, write_config


@dataclass(frozen=True)
class LabeledClip:
    directory: Path
    region_rectangles: list  # xyxy in fractions of the frame; each is both an arm and a corner
    true_class_id: int
    counted_class_names: tuple[str, ...]


CLIPS = [
    LabeledClip(
        DETRAC_DIRECTORY,
        # These arms are well inside the intersection, because the clip is only 10 s long.
        [(0.1, 0.5, 0.6, 0.99), (0.7, 0.33, 0.99, 0.7), (0.45, 0.15, 0.64, 0.37), (0.05, 0.2, 0.42, 0.32)],
        true_class_id=CAR,
        counted_class_names=("car", "bus", "truck"),
    ),
    LabeledClip(
        PETS_DIRECTORY,
        [(0.3, 0.72, 0.99, 0.99), (0.8, 0.2, 0.99, 0.7), (0.01, 0.2, 0.35, 0.6)],
        true_class_id=PEDESTRIAN,
        counted_class_names=("pedestrian",),
    ),
]


def count_complete_movements(source, config_path, class_names):
    output_text = subprocess.check_output(build_command("run", source, "--config", config_path), text=True)
    counts = Counter()
    for row in parse_count_rows(output_text, "movement"):
        if row["turn"] != "incomplete" and row["class"] in class_names:
            counts[f"{row['from']} {row['turn']} {row['to']}"] += row["count"]
    return counts


def write_truth_as_detections(clip, sequence_directory):
    rows = load_rows(clip.directory / "gt/gt.txt")
    rows = rows[rows[:, SCORE_COLUMN] == 1, :COLUMN_COUNT]
    rows[:, CLASS_COLUMN] = clip.true_class_id
    save_rows(sequence_directory / "det/det.txt", rows)
    shutil.copy(clip.directory / "seqinfo.ini", sequence_directory)


def compare_movements(clip):
    intersection = {
        "arms": make_numbered_polygons("z", clip.region_rectangles),
        "corners": make_numbered_polygons("c", clip.region_rectangles),
    }
    with tempfile.TemporaryDirectory() as work_directory:
        config_path = write_config(work_directory, cameras={"camera": {"intersection": intersection}})
        write_truth_as_detections(clip, Path(work_directory))
        true_counts = count_complete_movements(work_directory, config_path, clip.counted_class_names)
        counts = count_complete_movements(clip.directory / "video.mp4", config_path, clip.counted_class_names)
    return {
        f"{clip.directory.name}, {movement}": f"{counts[movement]} of {true_counts[movement]}"
        for movement in sorted(true_counts | counts)
    }


def main():
    for clip in CLIPS:
        print_results(compare_movements(clip))


if __name__ == "__main__":
    main()
