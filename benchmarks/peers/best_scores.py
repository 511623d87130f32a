"""Scores the peer trackers on the recorded detections, and writes the best HOTA by set and frame rate as JSON.

The output has the format of mot/best-peers.json. A peer that is not installed, or that fails, is reported and skipped.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data_paths import MOT_DIRECTORY
from benchmarks.peers.adapters import PEER_FACTORIES
from benchmarks.scoring.mot_scores import score_set
from benchmarks.scoring.sequences import list_fixed_camera_sequences
from edge_tracker.formats.mot_columns import SCORE_COLUMN, SIZE_COLUMNS, TOP_LEFT_COLUMNS

TARGET_FRAME_RATES = (0, 5, 2.5)  # 0 is every frame


def write_peer_tracks(peer_name, sequence, frame_stride, tracks_path):
    tracker = PEER_FACTORIES[peer_name](sequence.fps / frame_stride, sequence.fps)
    rows_by_frame = sequence.load_rows_by_frame(sequence.directory / "det/det.txt", SCORE_COLUMN + 1, frame_stride)
    with tracks_path.open("w") as tracks_file:
        for frame_number, rows in zip(sequence.list_frame_numbers(frame_stride), rows_by_frame, strict=True):
            top_left = rows[:, TOP_LEFT_COLUMNS]
            detections = np.column_stack([top_left, top_left + rows[:, SIZE_COLUMNS], rows[:, SCORE_COLUMN]])
            tracks = tracker.update_tracks(tracker.convert_input(detections), frame_number / sequence.fps)
            for left, top, right, bottom, track_id in tracker.convert_output(tracks):
                box_text = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
                tracks_file.write(f"{frame_number},{int(track_id)},{box_text}\n")


def measure_peer_hota(peer_name, set_directory, target_fps):
    with tempfile.TemporaryDirectory() as results_directory:
        for sequence in list_fixed_camera_sequences(set_directory):
            tracks_path = Path(results_directory, sequence.result_filename)
            write_peer_tracks(peer_name, sequence, sequence.compute_frame_stride(target_fps), tracks_path)
        return score_set(set_directory, Path(results_directory), target_fps)["HOTA"]


def find_best_peer(peer_names, set_directory, target_fps):
    """Return the highest HOTA and the name of its peer."""
    results = []
    for peer_name in peer_names:
        label = f"{set_directory.name}, {target_fps or 'all'} frames a second, {peer_name}"
        try:
            hota = measure_peer_hota(peer_name, set_directory, target_fps)
        except Exception as error:
            print(f"{label}: skipped, {error!r}", flush=True)
            continue
        print(f"{label}: HOTA {hota}", flush=True)
        results.append((hota, peer_name))
    if not results:
        raise SystemExit(f"every peer failed on {set_directory}")
    return max(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--sets", nargs="+", help=f"names of directories in {MOT_DIRECTORY} (default: all)")
    parser.add_argument("--peers", nargs="+", choices=PEER_FACTORIES, default=list(PEER_FACTORIES))
    parser.add_argument("--fps", nargs="+", type=float, default=TARGET_FRAME_RATES)
    args = parser.parse_args()
    set_names = args.sets or sorted(path.name for path in MOT_DIRECTORY.iterdir() if path.is_dir())
    best_by_set = {
        set_name: {f"{fps:g}": find_best_peer(args.peers, MOT_DIRECTORY / set_name, fps) for fps in args.fps}
        for set_name in set_names
    }
    args.output_path.write_text(json.dumps(best_by_set, indent=1))


if __name__ == "__main__":
    main()
