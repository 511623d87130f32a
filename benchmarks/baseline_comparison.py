"""Compares the CPU time and accuracy of `edge-tracker track` with those of the baseline pipeline, on labeled video.

CPU time includes decoding and excludes start-up. The pooled rows cover the clips whose labels have track ids, and their
CPU ratio is that of the summed times. The defaults were tuned on these clips, and the baseline's were not.
"""

import argparse
import itertools
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.data_paths import list_labeled_clips, list_tracking_clips
from benchmarks.peers.interpreter import run_baseline
from benchmarks.process_cost import measure_command
from benchmarks.scoring.video_scores import pool_scores, score_clip
from benchmarks.transformed_clips import TRANSFORMS, score_transformed_clip
from benchmarks.video_io import encode_video

BLANK_FRAME_SIZE = (320, 240)
BLANK_FRAME_COUNT = 2
BLANK_FPS = 25
BLANK_GRAY = 114
MIN_CPU_SECONDS = 0.05  # a smaller difference from the start-up time is noise
POOLED_NAME = "pooled"
SCORE_NAMES = ("HOTA", "count_error", "F1")


def run_edge_tracker(video_path, tracks_path, options):
    """Write MOT rows to `tracks_path`, and return the CPU seconds, including start-up."""
    return measure_command("track", video_path, "--mot", tracks_path, *options).cpu_seconds


def measure_median_seconds(run_tracker, video_path, tracks_path, repeat_count):
    return statistics.median(run_tracker(video_path, tracks_path) for _ in range(repeat_count))


def measure_startup_seconds(run_tracker, work_directory, repeat_count):
    image = np.full((*BLANK_FRAME_SIZE[::-1], 3), BLANK_GRAY, np.uint8)
    images = itertools.repeat(image, BLANK_FRAME_COUNT)
    video_path = encode_video(work_directory / "blank.mp4", images, BLANK_FRAME_SIZE, BLANK_FPS)
    return measure_median_seconds(run_tracker, video_path, work_directory / "blank.txt", repeat_count)


def measure_original_clips(run_tracker, clips, work_directory, repeat_count, startup_seconds=0):
    """Return the scores and `cpu_seconds` by clip name."""
    tracks_path = work_directory / "tracks.txt"
    scores_by_clip = {}
    for clip in clips:
        total_seconds = measure_median_seconds(run_tracker, clip / "video.mp4", tracks_path, repeat_count)
        cpu_seconds = max(total_seconds - startup_seconds, MIN_CPU_SECONDS)
        scores_by_clip[clip.name] = score_clip(clip, tracks_path) | {"cpu_seconds": cpu_seconds}
    return scores_by_clip


def score_mirrored_clips(run_tracker, clips, work_directory):
    transform = TRANSFORMS["mirrored"]
    return {clip.name: score_transformed_clip(clip, work_directory, transform, run_tracker) for clip in clips}


def add_pooled_row(scores_by_clip):
    tracked = [scores for scores in scores_by_clip.values() if "HOTA" in scores]
    if not tracked:
        return scores_by_clip
    pooled = pool_scores(tracked)
    if "cpu_seconds" in tracked[0]:
        pooled["cpu_seconds"] = sum(scores["cpu_seconds"] for scores in tracked)
    return scores_by_clip | {POOLED_NAME: pooled}


def print_comparison(title, scores_by_clip, baseline_scores_by_clip):
    baseline_scores_by_name = add_pooled_row(baseline_scores_by_clip)
    rows = []
    for name, scores in add_pooled_row(scores_by_clip).items():
        baseline = baseline_scores_by_name[name]
        row = {"clip": name}
        if "cpu_seconds" in scores:
            row["CPU seconds"] = f"{scores['cpu_seconds']:.2f} / {baseline['cpu_seconds']:.2f}"
            row["less CPU"] = f"{baseline['cpu_seconds'] / scores['cpu_seconds']:.1f}x"
        row |= {key: f"{scores[key]} / {baseline[key]}" for key in SCORE_NAMES if key in scores}
        rows.append(row | {"crossings": scores.get("crossings")})
    print(f"\n{title}: edge-tracker / baseline\n{tabulate(rows, headers='keys', tablefmt='github')}", flush=True)


def main():
    clips_by_name = {clip.name: clip for clip in list_labeled_clips()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", nargs="+", choices=clips_by_name, default=list(clips_by_name))
    parser.add_argument("--config", type=Path, help="a configuration file for `track`")
    parser.add_argument("--repeats", type=int, default=3, help="the CPU time is the median of this many runs")
    args = parser.parse_args()
    clips = [clips_by_name[name] for name in args.clips]
    tracking_clips = [clip for clip in list_tracking_clips() if clip in clips]
    run_tracker = partial(run_edge_tracker, options=["--config", args.config] if args.config else [])

    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        startup_seconds = measure_startup_seconds(run_tracker, work_directory, args.repeats)
        print_comparison(
            "Original clips",
            measure_original_clips(run_tracker, clips, work_directory, args.repeats, startup_seconds),
            measure_original_clips(run_baseline, clips, work_directory, args.repeats),
        )
        print_comparison(
            "Mirrored clips",
            score_mirrored_clips(run_tracker, tracking_clips, work_directory),
            score_mirrored_clips(run_baseline, tracking_clips, work_directory),
        )


if __name__ == "__main__":
    main()
