"""Plots HOTA against CPU to docs/images/tradeoff.png, for several pixel budgets and baseline frame strides.

Also scores the default budget without color features.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from matplotlib.figure import Figure

from benchmarks.data_paths import PROJECT_DIRECTORY, list_tracking_clips
from benchmarks.peers.interpreter import run_baseline
from benchmarks.scoring.video_scores import pool_scores, score_clip
from benchmarks.video_io import read_video_info, track_video
from edge_tracker.config import Config

DEFAULT_BUDGET = Config().attention.budget
DEFAULT_LABEL = "default"
BUDGETS_MEGAPIXELS_PER_SECOND = (0.15, 0.3, 0.6, DEFAULT_BUDGET, 4)
BASELINE_FRAME_STRIDES = (1, 2, 3, 5, 8)
CPU_PERCENT_TICKS = (1, 2, 4, 6, 10, 20, 40, 60)


class OperatingPoint(NamedTuple):
    cpu_percent: float
    hota: float


def run_edge_tracker(video_path, tracks_path, budget):
    """Write MOT rows to `tracks_path`, and return the CPU seconds."""
    return track_video(video_path, tracks_path, attention={"budget": budget}).cpu_seconds


def measure_operating_point(label, run_tracker):
    """Print and return the pooled result of `run_tracker(video_path, tracks_path)` on the labeled clips."""
    cpu_seconds = 0
    video_seconds = 0
    scores = []
    with tempfile.TemporaryDirectory() as work_directory:
        tracks_path = Path(work_directory, "tracks.txt")
        for clip_directory in list_tracking_clips():
            video_path = clip_directory / "video.mp4"
            cpu_seconds += run_tracker(video_path, tracks_path)
            video_seconds += read_video_info(video_path).duration_seconds
            scores.append(score_clip(clip_directory, tracks_path))
    cpu_percent = 100 * cpu_seconds / video_seconds
    pooled = pool_scores(scores)
    accuracy_text = f"HOTA {pooled['HOTA']}, count error {pooled['count_error']}%"
    print(f"{label}: {cpu_percent:.1f}% of a core, {accuracy_text}", flush=True)
    return OperatingPoint(cpu_percent, pooled["HOTA"])


def plot_series(axes, series_name, point_by_label, color):
    cpu_percents, hotas = zip(*point_by_label.values(), strict=True)
    axes.plot(cpu_percents, hotas, "o-", color=color, label=series_name)
    for label, point in point_by_label.items():
        text_offset = (-38, 0) if label == DEFAULT_LABEL else (7, -11)
        axes.annotate(label, point, text_offset, textcoords="offset points", fontsize=8, color=color)


def save_plot(edge_tracker_points, baseline_points):
    figure = Figure((7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    plot_series(axes, "edge-tracker", edge_tracker_points, color="#0b5cad")
    plot_series(axes, "YOLOX-Nano and CBIoU", baseline_points, color="#d55e00")
    axes.set(xscale="log", xlabel="CPU to keep up with the video, % of one core", ylabel="mean HOTA")
    axes.set_xticks(CPU_PERCENT_TICKS, [str(tick) for tick in CPU_PERCENT_TICKS])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(PROJECT_DIRECTORY / "docs/images/tradeoff.png", dpi=110)


def main():
    edge_tracker_points = {}
    for budget in BUDGETS_MEGAPIXELS_PER_SECOND:
        label = DEFAULT_LABEL if budget == DEFAULT_BUDGET else f"budget {budget:g}"
        edge_tracker_points[label] = measure_operating_point(label, partial(run_edge_tracker, budget=budget))
    baseline_points = {}
    for frame_stride in BASELINE_FRAME_STRIDES:
        label = "every frame" if frame_stride == 1 else f"1 in {frame_stride}"
        baseline_points[label] = measure_operating_point(label, partial(run_baseline, frame_stride=frame_stride))
    save_plot(edge_tracker_points, baseline_points)

    with mock.patch("edge_tracker.vision.frame_processor.extract_color_features", lambda *_: None):
        measure_operating_point("without color features", partial(run_edge_tracker, budget=DEFAULT_BUDGET))


if __name__ == "__main__":
    main()
