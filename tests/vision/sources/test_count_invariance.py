"""The same traffic gives the same counts, however a camera has stored it."""

import itertools
import json
import math
import random
import zlib
from contextlib import closing

import pytest

from edge_tracker.config import Config
from edge_tracker.errors import UserError
from edge_tracker.pipeline.camera_pipeline import CameraPipeline
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import open_planned_recording
from tests.support.daemon_process import COUNTING_LINES, count_line_crossings
from tests.support.video_damage import DAMAGE_KINDS, damage_bytes, find_packet_offsets
from tests.support.videos import run_ffmpeg, shift_presentation_timestamp, shift_timestamps, zero_bytes

CLIP_SECONDS = 30
ENCODER_OPTIONS = ("-c:v", "libx264", "-preset", "ultrafast", "-crf", 21, "-threads", 1)
CONFIG = Config(cameras={"street": {"lines": COUNTING_LINES}})
ONE_SECOND_BIN_CONFIG = Config(cameras=CONFIG.cameras, counts={"bin_seconds": 1})
MAX_COUNT_ERROR = 0.1
MAX_CORRUPT_FRAME_COUNT = 25  # the tolerated 2 seconds at 10 fps, and the B-frames before the damage


@pytest.fixture(scope="module")
def collect_counts():
    """A function that returns the payloads of the count messages of a file or directory."""
    detector = Detector(CONFIG.detector)

    def collect_source_counts(path, config):
        pipeline = CameraPipeline(config, "street", detector)
        messages = []
        plan = plan_recording([str(path)], start_time=0)
        with closing(open_planned_recording(plan, skip_non_reference_frames=True)) as recording:
            while frame := recording.read_frame(pipeline.due_time):
                messages += pipeline.process_frame(frame)
        messages += pipeline.finish_stream(recording.duration_seconds)
        return [json.loads(message.to_json()) for message in messages if message.kind == "counts"]

    return collect_source_counts


@pytest.fixture(scope="module")
def count_crossings(collect_counts):
    """A function that returns the line crossings and the observed seconds of a file or directory."""

    def count_source(path):
        payloads = collect_counts(path, CONFIG)
        return count_line_crossings(payloads), sum(payload["observed_seconds"] for payload in payloads)

    return count_source


@pytest.fixture(scope="module")
def clean_clip(sample_clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "clean.mp4"
    return run_ffmpeg("-i", sample_clip, "-t", CLIP_SECONDS, "-vf", "scale=384:288", *ENCODER_OPTIONS, "-g", 5, path)


@pytest.fixture(scope="module")
def clean_count(count_crossings, clean_clip):
    crossing_count, observed_seconds = count_crossings(clean_clip)
    assert crossing_count > 40
    assert observed_seconds == pytest.approx(CLIP_SECONDS)
    return crossing_count


def test_clip_cut_into_seven_files_gives_the_counts_of_the_whole(count_crossings, clean_clip, clean_count, tmp_path):
    cut_seconds = [3.5, 8, 12.5, 17, 21.5, 26.5]
    segment_options = ("-f", "segment", "-segment_times", ",".join(map(str, cut_seconds)), "-reset_timestamps", 1)
    run_ffmpeg("-i", clean_clip, "-c", "copy", *segment_options, tmp_path / "%d.mp4")
    for index, start_seconds in enumerate([0, *cut_seconds]):
        (tmp_path / f"{index}.mp4").rename(tmp_path / f"CAM01_2026-05-14_07-00-{int(start_seconds):02}.mp4")

    assert count_crossings(tmp_path) == (clean_count, pytest.approx(CLIP_SECONDS))


def write_random_variant(clean_clip, directory, seed):
    """Return the path of a changed copy of the clip, and its frame rate."""
    rng = random.Random(seed)
    suffix = rng.choice(["mp4", "mkv", "ts", "flv", "h264"])
    fps = rng.choice([0.5, 5, 7, 10, 15, 25])
    paths = (directory / f"step{step}.{suffix}" for step in itertools.count())
    path = run_ffmpeg("-i", clean_clip, "-vf", f"fps={fps}", *ENCODER_OPTIONS, "-g", max(round(fps), 1), next(paths))
    frame_count = int(CLIP_SECONDS * fps)
    if suffix != "h264":
        if rng.random() < 0.5:
            pause_seconds = rng.choice([2, 10, 3600])
            path = shift_timestamps(path, next(paths), f"gte(N,{rng.randrange(2, frame_count - 2)})", pause_seconds)
        if rng.random() < 0.5:
            stray_seconds = rng.choice([0.7, 30, 5000])
            path = shift_presentation_timestamp(path, next(paths), rng.randrange(1, frame_count), stray_seconds)
    for _ in range(rng.randrange(3)):
        zero_bytes(path, position_fraction=rng.uniform(0.05, 0.9), byte_count=rng.choice([64, 4096]))
    return path, fps


@pytest.mark.parametrize("seed", range(8))
def test_changed_clip_gives_the_clean_counts_or_a_refusal(count_crossings, clean_clip, clean_count, tmp_path, seed):
    path, fps = write_random_variant(clean_clip, tmp_path, seed)

    if fps < 2:
        with pytest.raises(UserError, match="frame rate is too low"):
            count_crossings(path)
        return
    crossing_count, observed_seconds = count_crossings(path)

    assert 0.9 * CLIP_SECONDS <= observed_seconds <= CLIP_SECONDS + 0.3
    assert crossing_count == pytest.approx(clean_count * observed_seconds / CLIP_SECONDS, rel=MAX_COUNT_ERROR)


@pytest.fixture(scope="module")
def clean_bin_counts(collect_counts, clean_clip):
    """The line crossings in each second of the clean clip, by the start of its bin."""
    payloads = collect_counts(clean_clip, ONE_SECOND_BIN_CONFIG)
    return {payload["start"]: count_line_crossings([payload]) for payload in payloads}


def read_image_checksums(path):
    with closing(open_planned_recording(plan_recording([str(path)], start_time=0))) as recording:
        return [zlib.crc32(frame.image) for frame in iter(lambda: recording.read_frame(-math.inf), None)]


def write_damaged_long_interval_variant(clean_clip, directory, seed):
    """Return a damaged copy of the clip with key frames 10 or 15 seconds apart, and its intact images' checksums."""
    rng = random.Random(seed)
    suffix = rng.choice(["mp4", "mkv", "ts", "flv", "h264"])
    key_frame_interval = rng.choice([100, 150])
    options = ("-g", key_frame_interval, "-bf", rng.choice([0, 3]), "-coder", rng.choice(["cavlc", "cabac"]))
    path = run_ffmpeg("-i", clean_clip, *ENCODER_OPTIONS, *options, directory / f"damaged.{suffix}")
    intact_checksums = set(read_image_checksums(path))
    offsets = find_packet_offsets(path)
    packet_index = rng.choice([0, key_frame_interval, rng.randrange(len(offsets) - 1)])
    offset = rng.randrange(offsets[packet_index], offsets[packet_index + 1])
    kinds = [kind for kind in DAMAGE_KINDS if (kind, suffix) != ("missing", "mp4")]  # that makes the index unusable
    damage_bytes(path, offset, rng.choice([512, 4096]), rng.choice(kinds))
    return path, intact_checksums


@pytest.mark.parametrize("seed", range(10))
def test_damage_in_a_long_key_frame_interval_is_unobserved(
    collect_counts, clean_clip, clean_bin_counts, tmp_path, seed
):
    path, intact_checksums = write_damaged_long_interval_variant(clean_clip, tmp_path, seed)

    payloads = collect_counts(path, ONE_SECOND_BIN_CONFIG)
    corrupt_frame_count = sum(checksum not in intact_checksums for checksum in read_image_checksums(path))

    assert corrupt_frame_count <= MAX_CORRUPT_FRAME_COUNT
    # Traffic is not uniform, so the comparison is with the same seconds of the clean clip.
    expected_count = sum(clean_bin_counts[payload["start"]] * payload["observed_seconds"] for payload in payloads)
    assert sum(payload["observed_seconds"] for payload in payloads) >= CLIP_SECONDS / 2 - 1
    assert count_line_crossings(payloads) == pytest.approx(expected_count, rel=MAX_COUNT_ERROR)
