"""Damage that the decoder conceals without failing is unobserved until the next key frame."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_tracker.errors import UserError
from edge_tracker.vision.sources.input_quality import InputQuality
from edge_tracker.vision.sources.packet_scanner import START_CODE, has_zeroed_slice
from edge_tracker.vision.sources.recording_plan import plan_recording
from tests.support.video_damage import DAMAGE_KINDS, damage_bytes, find_packet_offsets
from tests.support.videos import read_plan, read_video, run_ffmpeg, write_indexed_video

FRAME_COUNT = 150
KEY_FRAME_INTERVAL = 50
NOISE_OPTIONS = f"-vf noise=alls=15:allf=t -crf 18 -g {KEY_FRAME_INTERVAL}"  # noise makes every packet large
ENCODER_OPTIONS = {
    "h264": f"{NOISE_OPTIONS} -c:v libx264 -preset veryfast -x264-params scenecut=0:b-adapt=0",
    "hevc": f"{NOISE_OPTIONS} -c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:open-gop=0",
}
DETECTABLE_CASES = [
    *(("h264", suffix, kind) for suffix in ("mkv", "ts", "h264") for kind in DAMAGE_KINDS),
    *(("hevc", "ts", kind) for kind in DAMAGE_KINDS),
    ("h264", "mp4", "zeroed"),
    ("h264", "mp4", "overwritten"),
    ("hevc", "mp4", "zeroed"),
    ("hevc", "mkv", "zeroed"),
    ("hevc", "mkv", "missing"),
    ("hevc", "hevc", "zeroed"),
]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """15 seconds at 10 fps for each codec, with key frames at 0, 5 and 10 seconds."""
    directory = tmp_path_factory.mktemp("videos")
    return {
        codec: write_indexed_video(directory / f"{codec}.mp4", range(FRAME_COUNT), options=options)
        for codec, options in ENCODER_OPTIONS.items()
    }


def write_damaged_copy(video, path, packet_indices, kind):
    """Damage the middle of each packet."""
    offsets = find_packet_offsets(run_ffmpeg("-i", video, "-c", "copy", path))
    for index in packet_indices:
        packet_byte_count = offsets[index + 1] - offsets[index]
        damage_bytes(path, offsets[index] + packet_byte_count // 2, packet_byte_count // 4, kind)
    return path


@pytest.mark.parametrize("packet_index", [0, KEY_FRAME_INTERVAL])
@pytest.mark.parametrize(("codec", "suffix", "kind"), DETECTABLE_CASES)
def test_damaged_key_frame_is_a_gap_until_the_next(videos, tmp_path, codec, suffix, kind, packet_index):
    result = read_video(write_damaged_copy(videos[codec], tmp_path / f"a.{suffix}", [packet_index], kind))

    start_seconds = packet_index / 10
    assert result.gaps == [(pytest.approx(start_seconds, abs=0.25), pytest.approx(start_seconds + 5))]
    assert result.shown_indices == [round(10 * time) for time in result.times]
    assert result.duration_seconds == pytest.approx(15)
    assert result.input_quality.damaged_frame_count > 0


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("kind", ["zeroed", "overwritten"])
def test_damaged_predicted_frame_is_tolerated_for_two_seconds(videos, tmp_path, suffix, kind):
    result = read_video(write_damaged_copy(videos["h264"], tmp_path / f"a.{suffix}", [KEY_FRAME_INTERVAL + 1], kind))

    assert result.gaps == [(pytest.approx(7.2, abs=0.35), pytest.approx(10))]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("seek_seconds", [8, 43])
def test_damage_before_the_seek_position_is_detected(videos, tmp_path, suffix, seek_seconds):
    long_video = run_ffmpeg("-stream_loop", 3, "-i", videos["hevc"], "-c", "copy", tmp_path / "long.mp4")
    path = write_damaged_copy(long_video, tmp_path / f"a.{suffix}", [10 * (seek_seconds - 3)], "zeroed")
    plan = plan_recording([str(path)])

    assert read_plan(plan, seek_seconds=seek_seconds).times[0] == pytest.approx(seek_seconds + 2)
    assert read_plan(plan, seek_seconds=seek_seconds + 4).input_quality == InputQuality()


def test_frames_keep_their_times_if_damage_removes_the_start(videos, tmp_path):
    path = run_ffmpeg("-i", videos["h264"], "-c", "copy", "-cluster_time_limit", 2000, tmp_path / "a.mkv")
    damage_bytes(path, find_packet_offsets(path)[0] + 2000, 1000, "missing")
    plan = plan_recording([str(path)])

    result = read_plan(plan)

    assert result.gaps == [(0, pytest.approx(5))]
    assert result.shown_indices == list(range(KEY_FRAME_INTERVAL, FRAME_COUNT))
    assert read_plan(plan, seek_seconds=12).shown_indices == list(range(120, FRAME_COUNT))


def test_recording_without_an_intact_key_frame_is_refused(videos, tmp_path):
    path = write_damaged_copy(videos["h264"], tmp_path / "a.mp4", [100, 50, 0], "zeroed")

    with pytest.raises(UserError, match="depends on a damaged key frame"):
        read_video(path)


def test_damage_is_attributed_to_its_own_thread(videos, tmp_path):
    damaged_path = write_damaged_copy(videos["h264"], tmp_path / "a.mp4", [KEY_FRAME_INTERVAL], "overwritten")

    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(read_video, [damaged_path, videos["h264"]] * 3))

    assert [len(result.gaps) for result in results] == [1, 0] * 3


@pytest.mark.parametrize("codec", ENCODER_OPTIONS)
def test_concatenated_transport_streams_are_intact(videos, tmp_path, codec):
    path = run_ffmpeg("-i", videos[codec], "-f", "lavfi", "-i", "anullsrc", "-t", 15, "-c:v", "copy", tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 3)

    assert read_video(path).shown_indices == list(range(FRAME_COUNT)) * 3


@pytest.mark.parametrize(
    ("nal_unit", "is_damaged"),
    [
        (b"\x65\x88" + bytes(100) + b"\x80", True),
        (b"\x65\x88\x80" + bytes(100), False),  # padding
        (b"\x06\x05" + bytes(100) + b"\x80", False),  # a camera's unescaped metadata
    ],
)
def test_only_zeros_inside_picture_data_are_damage(nal_unit, is_damaged):
    assert has_zeroed_slice(START_CODE + nal_unit + START_CODE + b"\x41\x9a", "h264") is is_damaged


def test_log_of_a_damaged_file_is_not_printed(videos, tmp_path):
    path = write_damaged_copy(videos["h264"], tmp_path / "a.ts", [KEY_FRAME_INTERVAL], "overwritten")
    code = (
        "import logging, sys; from tests.support.videos import read_video; logging.disable();"
        "print(len(read_video(sys.argv[1]).gaps))"
    )

    process = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True)

    assert (process.stdout, process.stderr) == ("1\n", "")
