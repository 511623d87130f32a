"""Scores the labeled clips mirrored, reversed and sped up: the variance of the scores, and the cost of fast traffic."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.data_paths import list_tracking_clips
from benchmarks.mot_files import LEFT_COLUMN, WIDTH_COLUMN, load_rows, save_rows
from benchmarks.results import print_results
from benchmarks.scoring.video_scores import pool_scores, score_clip
from benchmarks.video_io import read_video_info, track_video
from edge_tracker.formats.mot_columns import FRAME_COLUMN


@dataclass(frozen=True)
class Transform:
    ffmpeg_filters: tuple[str, ...] = ("null",)
    speed_factor: int = 1


TRANSFORMS = {
    "mirrored": Transform(("hflip",)),
    "reversed": Transform(("reverse",)),
    "mirrored and reversed": Transform(("hflip", "reverse")),
    "double speed": Transform(speed_factor=2),
}


def score_transformed_clip(clip_directory, work_directory, transform, run_tracker=track_video):
    """Track the transformed video, map the tracks back to the original, and score them against its labels."""
    original_path = clip_directory / "video.mp4"
    transformed_path = work_directory / "clip.avi"
    tracks_path = work_directory / "tracks.txt"
    video_info = read_video_info(original_path)
    input_options = ["-r", str(transform.speed_factor * video_info.fps), "-i", original_path]
    output_options = ["-vf", ",".join(transform.ffmpeg_filters), "-c:v", "ffvhuff"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *input_options, *output_options, transformed_path], check=True)

    run_tracker(transformed_path, tracks_path)
    rows = load_rows(tracks_path)
    if "hflip" in transform.ffmpeg_filters:
        rows[:, LEFT_COLUMN] = video_info.width - rows[:, LEFT_COLUMN] - rows[:, WIDTH_COLUMN]
    if "reverse" in transform.ffmpeg_filters:
        rows[:, FRAME_COLUMN] = video_info.frame_count + 1 - rows[:, FRAME_COLUMN]
    save_rows(tracks_path, rows)
    return score_clip(clip_directory, tracks_path)


def main():
    with tempfile.TemporaryDirectory() as work_directory:
        for name, transform in TRANSFORMS.items():
            scores = [score_transformed_clip(clip, Path(work_directory), transform) for clip in list_tracking_clips()]
            print_results({name: pool_scores(scores)})


if __name__ == "__main__":
    main()
