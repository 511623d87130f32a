"""Measures the cost of an empty and of a crowded scene, and recall as a function of pedestrian height."""

import itertools
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.data_paths import DETRAC_DIRECTORY, PETS_DIRECTORY, VIDEO_DIRECTORY
from benchmarks.mot_files import HEIGHT_COLUMN, load_rows, save_rows
from benchmarks.results import print_results
from benchmarks.scoring.sequences import read_sequence
from benchmarks.scoring.video_scores import count_matches, load_scored_frames, score_clip
from benchmarks.video_io import encode_video, measure_decoding_cpu_seconds, read_images, read_video_info, track_video
from edge_tracker.config import Config
from edge_tracker.formats.mot_columns import BOX_COLUMNS, COLUMN_COUNT, TOP_LEFT_COLUMNS
from edge_tracker.vision.detection.model_adapter import PADDING_GRAY

HD_SIZE = (1280, 720)
FULL_HD_SIZE = (1920, 1080)

EMPTY_SCENE_SECONDS = 180
EMPTY_SCENE_FPS = 15
NOISE_GRAY_LEVELS = 3
NOISE_PATTERN_COUNT = 31

CROWDED_SCENE_FPS = 25
CROWDED_SCENE_LOOP_COUNT = 3

PETS_FPS = 7
PEDESTRIAN_HEIGHTS_PIXELS = (32, 24, 16, 12, 8)
INSET_TOP_LEFT_PIXELS = (850, 450)


def measure_empty_scene(work_directory):
    """Track one frame of an empty parking lot, repeated with varying sensor noise."""
    first_image = next(read_images(VIDEO_DIRECTORY / "unlabelled-intel-car-detection/video.mp4"))
    background = cv2.resize(first_image, HD_SIZE)
    rng = np.random.default_rng(0)
    noisy_images = []
    for _ in range(NOISE_PATTERN_COUNT):
        noise = rng.normal(0, NOISE_GRAY_LEVELS, (*background.shape[:2], 1))
        noisy_images.append((background + noise).clip(0, 255).astype(np.uint8))
    images = itertools.islice(itertools.cycle(noisy_images), EMPTY_SCENE_SECONDS * EMPTY_SCENE_FPS)
    video_path = encode_video(work_directory / "empty.mp4", images, HD_SIZE, EMPTY_SCENE_FPS)

    bgr_decoding_seconds = measure_decoding_cpu_seconds(video_path, convert_to_bgr=True)
    raw_decoding_seconds = measure_decoding_cpu_seconds(video_path, convert_to_bgr=False)
    tracking_seconds = track_video(video_path, work_directory / "tracks.txt").cpu_seconds
    return {
        "empty scene, CPU relative to decoding every frame to BGR": tracking_seconds / bgr_decoding_seconds,
        "empty scene, CPU relative to decoding without conversion": tracking_seconds / raw_decoding_seconds,
    }


def measure_crowded_scene(work_directory):
    """Track a 1080p video that tiles four copies of a busy intersection."""
    images = (
        np.tile(image, (2, 2, 1))
        for _ in range(CROWDED_SCENE_LOOP_COUNT)
        for image in read_images(DETRAC_DIRECTORY / "video.mp4")
    )
    video_path = encode_video(work_directory / "crowded.mp4", images, FULL_HD_SIZE, CROWDED_SCENE_FPS)
    megapixels = track_video(video_path, work_directory / "tracks.txt").detector_megapixels
    return {
        "crowded scene, megapixels per second": megapixels / read_video_info(video_path).duration_seconds,
        "budget": Config().attention.budget,
    }


def make_inset_image(image, scale):
    """Return a gray 1080p frame that contains `image`, resized by `scale`, at INSET_TOP_LEFT_PIXELS."""
    inset = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    inset_height, inset_width, _ = inset.shape
    frame_width, frame_height = FULL_HD_SIZE
    left, top = INSET_TOP_LEFT_PIXELS
    frame = np.full((frame_height, frame_width, 3), PADDING_GRAY, np.uint8)
    frame[top : top + inset_height, left : left + inset_width] = inset
    return frame


def track_downscaled_pets(work_directory, tracks_path, scale):
    """Write the tracks of the downscaled PETS video to `tracks_path`, in the original video's coordinates."""
    images = (make_inset_image(image, scale) for image in read_images(PETS_DIRECTORY / "video.mp4"))
    track_video(encode_video(work_directory / "small.mp4", images, FULL_HD_SIZE, PETS_FPS), tracks_path)
    rows = load_rows(tracks_path).reshape(-1, COLUMN_COUNT)  # the file may be empty
    rows[:, TOP_LEFT_COLUMNS] -= INSET_TOP_LEFT_PIXELS
    rows[:, BOX_COLUMNS] /= scale
    save_rows(tracks_path, rows)


def measure_pedestrian_recall(work_directory, height_pixels=None):
    """Score PETS, scaled so that its median pedestrian is `height_pixels` tall. None scores the original video."""
    truth_rows = load_rows(PETS_DIRECTORY / "gt/gt.txt")
    original_height_pixels = np.median(truth_rows[:, HEIGHT_COLUMN])
    tracks_path = work_directory / "tracks.txt"
    if height_pixels is None:
        height_pixels = original_height_pixels
        track_video(PETS_DIRECTORY / "video.mp4", tracks_path)
    else:
        track_downscaled_pets(work_directory, tracks_path, scale=height_pixels / original_height_pixels)

    frames = load_scored_frames(read_sequence(PETS_DIRECTORY), tracks_path)
    recall = count_matches(frames) / sum(len(frame_truth) for frame_truth, _ in frames)
    scores = score_clip(PETS_DIRECTORY, tracks_path)
    return {f"pedestrians {height_pixels:.0f} px tall": f"recall {recall:.0%}, {scores}"}


def main():
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        print_results(measure_empty_scene(work_directory))
        print_results(measure_crowded_scene(work_directory))
        print_results(measure_pedestrian_recall(work_directory))
        for height_pixels in PEDESTRIAN_HEIGHTS_PIXELS:
            print_results(measure_pedestrian_recall(work_directory, height_pixels))


if __name__ == "__main__":
    main()
