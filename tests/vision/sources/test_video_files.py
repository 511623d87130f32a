import os
import shutil
from contextlib import closing

import numpy as np
import pytest

from edge_tracker.errors import UserError
from edge_tracker.vision.sources import video_probe
from edge_tracker.vision.sources.input_quality import InputQuality
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.recordings import open_recording
from tests.support.videos import (
    read_plan,
    read_video,
    run_ffmpeg,
    shift_presentation_timestamp,
    shift_timestamps,
    write_indexed_video,
    zero_bytes,
)

FRAME_COUNT = 100
ALL_INDICES = list(range(FRAME_COUNT))
X265_OPTIONS = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none"
B_PYRAMID_OPTIONS = "-c:v libx264 -g 25 -x264-params b-adapt=0"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """10 seconds at 10 fps."""
    return write_indexed_video(tmp_path_factory.mktemp("video") / "video.mp4", ALL_INDICES)


def assert_times_match_content(result, fps):
    np.testing.assert_allclose(result.times, np.array(result.shown_indices) / fps, atol=0.002)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:v libx264"),
        ("a.mp4", "-c:v libx264 -movflags frag_keyframe+empty_moov -g 10"),
        ("a.mkv", "-c:v libx264 -output_ts_offset 100"),
        ("a.ts", "-c:v libx264 -g 14"),
        ("a.flv", "-c:v libx264 -g 14"),
        ("a.avi", "-c:v libx264 -g 14"),
        ("a.avi", "-c:v mjpeg -strict unofficial"),
        ("a.h264", "-c:v libx264 -profile:v baseline"),
        ("a.h264", "-c:v libx264 -vf setsar=1001/1000:max=2000 -color_primaries bt709 -x264-params cqm=jvt"),
        ("a.hevc", X265_OPTIONS),
        ("a.hevc", f"{X265_OPTIONS}:scaling-list=default:temporal-layers=1"),
        ("a.m4v", "-c:v mpeg4 -f m4v"),
    ],
)
def test_intact_video_has_exact_times_from_any_position_and_no_warning(tmp_path, caplog, name, options):
    plan = plan_recording([str(write_indexed_video(tmp_path / name, ALL_INDICES, 7, options))], fps=25, start_time=0)

    result = read_plan(plan)
    result_after_seek = read_plan(plan, seek_seconds=9.9)

    assert result.shown_indices == ALL_INDICES
    assert result.frame_numbers == [index + 1 for index in ALL_INDICES]
    assert_times_match_content(result, fps=7)
    assert result.duration_seconds == pytest.approx(FRAME_COUNT / 7, abs=0.002)
    assert plan.measure_duration_seconds() == pytest.approx(FRAME_COUNT / 7, abs=0.002)
    assert result.input_quality == InputQuality()
    assert result_after_seek.shown_indices == ALL_INDICES[70:]
    assert result_after_seek.times == result.times[70:]
    assert caplog.text == ""


@pytest.mark.parametrize("timestamp_offset_seconds", [0, 100])
def test_large_file_has_its_true_duration_whatever_it_declares(video, tmp_path, monkeypatch, timestamp_offset_seconds):
    path = run_ffmpeg("-i", video, "-c", "copy", "-output_ts_offset", timestamp_offset_seconds, tmp_path / "a.mkv")
    monkeypatch.setattr(video_probe, "SAMPLE_BYTES", path.stat().st_size // 2)

    assert plan_recording([str(path)]).measure_duration_seconds() == pytest.approx(10)


def test_frames_that_an_edit_list_hides_are_not_reported_as_missing(video, tmp_path):
    plan = plan_recording([str(run_ffmpeg("-ss", 2.8, "-i", video, "-c", "copy", tmp_path / "cut.mp4"))])

    result = read_plan(plan)

    assert result.shown_indices == ALL_INDICES[28:]
    assert plan.measure_duration_seconds() == pytest.approx(7.2)
    assert result.input_quality == InputQuality()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mjpeg", "-strict unofficial"),
        ("a.mjpg", "-strict unofficial -f mpjpeg"),
        ("a.hevc", f"{X265_OPTIONS}:vui-timing-info=0"),
    ],
)
def test_stream_that_states_no_frame_rate_requires_fps(tmp_path, name, options):
    path = write_indexed_video(tmp_path / name, range(20), 7, options)

    with pytest.raises(UserError, match="states no frame rate; set the camera's `fps`"):
        read_video(path)
    result = read_video(path, fps=7)
    assert_times_match_content(result, fps=7)
    assert result.input_quality == InputQuality(is_frame_rate_assumed=True)


@pytest.mark.parametrize("name", ["gap.mkv", "gap.mp4", "gap.ts"])
def test_pause_is_a_gap(video, tmp_path, name):
    plan = plan_recording([str(shift_timestamps(video, tmp_path / name, "gte(N,50)", 3600))])

    result = read_plan(plan, interval_seconds=0.25)

    assert result.gaps == [pytest.approx((5, 3605))]
    assert result.duration_seconds == pytest.approx(3610)
    assert plan.measure_duration_seconds() == pytest.approx(3610)
    assert (result.input_quality.gap_count, result.input_quality.gap_seconds) == (1, pytest.approx(3600))
    for seek_seconds, expected_index in [(3, 30), (1800, 50), (3608, 80)]:
        assert read_plan(plan, seek_seconds=seek_seconds).shown_indices == ALL_INDICES[expected_index:]


@pytest.mark.parametrize("name", ["stray.mkv", "stray.mp4", "stray.ts"])
def test_stray_timestamp_is_ignored(video, tmp_path, name):
    plan = plan_recording([str(shift_presentation_timestamp(video, tmp_path / name, 45, 3600))])

    result = read_plan(plan)

    assert result.shown_indices == ALL_INDICES
    assert_times_match_content(result, fps=10)
    assert result.input_quality == InputQuality(repaired_timestamp_count=1)
    assert plan.measure_duration_seconds() == pytest.approx(10)


def test_concatenated_streams_whose_timestamps_restart_are_continuous(tmp_path):
    parts = [write_indexed_video(tmp_path / f"{start}.ts", range(start, start + 50)) for start in (0, 50)]
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    plan = plan_recording([str(path)])

    assert_times_match_content(read_plan(plan), fps=10)
    assert plan.measure_duration_seconds() == pytest.approx(10)
    assert read_plan(plan, seek_seconds=7).shown_indices == ALL_INDICES[70:]


@pytest.mark.parametrize(
    ("name", "options"), [("damaged.mp4", "-c:v libx264 -bf 0 -g 10"), ("damaged.avi", "-c:v mjpeg -strict unofficial")]
)
def test_damaged_packets_are_skipped_and_counted(tmp_path, caplog, name, options):
    path = write_indexed_video(tmp_path / name, ALL_INDICES, options=options)
    zero_bytes(path, position_fraction=0.3, byte_count=path.stat().st_size // 25)

    result = read_video(path)

    assert result.duration_seconds == pytest.approx(10)
    assert result.shown_indices[-50:] == ALL_INDICES[-50:]
    assert result.frame_numbers[-1] == FRAME_COUNT
    assert 1 <= result.input_quality.damaged_frame_count == FRAME_COUNT - len(result.times)
    assert f"{name}: skipped" in caplog.text


def test_frames_that_stay_corrupt_until_a_distant_key_frame_are_a_gap(tmp_path):
    path = write_indexed_video(tmp_path / "damaged.mp4", ALL_INDICES, options="-bf 0 -g 80 -sc_threshold 0")
    zero_bytes(path, position_fraction=0.3, byte_count=100)

    result = read_video(path)

    [(gap_start, gap_end)] = result.gaps
    assert 2 < gap_start < 6
    assert gap_end == 8
    assert result.shown_indices[-20:] == ALL_INDICES[80:]
    assert result.input_quality.damaged_frame_count == FRAME_COUNT - len(result.times)


def test_truncated_file_reports_its_missing_frames(video, tmp_path):
    path = run_ffmpeg("-i", video, "-c", "copy", "-movflags", "faststart", tmp_path / "truncated.mp4")
    os.truncate(path, path.stat().st_size * 2 // 3)

    result = read_video(path)

    assert 30 < len(result.times) < 80
    assert result.input_quality.damaged_frame_count == FRAME_COUNT - len(result.times)


def test_avi_without_an_index_is_read_to_its_end(tmp_path):
    path = write_indexed_video(tmp_path / "unfinished.avi", ALL_INDICES)
    os.truncate(path, path.read_bytes().rindex(b"idx1"))

    assert read_video(path).shown_indices == ALL_INDICES


def test_mp4_without_an_index_is_refused_with_the_cause(video, tmp_path):
    path = tmp_path / "unfinished.mp4"
    path.write_bytes(video.read_bytes()[:3000])

    with pytest.raises(UserError, match="index is missing"):
        read_video(path)


@pytest.mark.parametrize("name", [b"Stra\xdfe.mp4", b"100%d.mp4", b"rtsp:a|b.mp4"])
def test_any_file_name_can_be_read(video, tmp_path, name):
    assert read_video(shutil.copy(video, tmp_path / os.fsdecode(name))).shown_indices == ALL_INDICES


@pytest.mark.parametrize(
    ("name", "filter_options"),
    [
        ("a.mp4", ("-vf", "fps=1/3")),
        ("a.ts", ("-vf", "fps=1")),
        ("a.h264", ("-vf", "fps=1/2")),
        ("a.mkv", ("-vf", r"select=not(mod(n\,20))", "-vsync", "vfr")),
    ],
)
def test_time_lapse_is_refused(video, tmp_path, name, filter_options):
    with pytest.raises(UserError, match="frame rate is too low to count"):
        read_video(run_ffmpeg("-i", video, *filter_options, tmp_path / name))


@pytest.mark.parametrize(("rotation_degrees", "expected_size"), [(0, (384, 96)), (90, (96, 384))])
def test_frames_have_square_pixels(tmp_path, rotation_degrees, expected_size):
    path = write_indexed_video(tmp_path / "wide.mp4", range(3), options="-vf setsar=2")
    content = path.read_bytes()
    if rotation_degrees:
        identity = np.array([1 << 16, 0, 0, 0, 1 << 16], ">i4").tobytes()
        rotation = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
        before_track_matrix, _, after_track_matrix = content.rpartition(identity)
        path.write_bytes(before_track_matrix + rotation + after_track_matrix)

    with closing(open_recording(str(path))) as recording:
        assert recording.size == expected_size
        assert recording.read_frame(0).image.shape[1::-1] == expected_size


@pytest.mark.parametrize(
    ("fps", "options", "expected_step"),
    [(25, B_PYRAMID_OPTIONS, 2), (10, B_PYRAMID_OPTIONS, 1), (25, f"{B_PYRAMID_OPTIONS}:b-pyramid=none", 1)],
)
def test_non_reference_frames_are_skipped_only_if_enough_remain(tmp_path, fps, options, expected_step):
    path = write_indexed_video(tmp_path / "a.mp4", ALL_INDICES, fps, options)

    result = read_video(path, skip_non_reference_frames=True)

    assert np.diff(result.shown_indices).max() == expected_step
    assert result.frame_numbers == [index + 1 for index in result.shown_indices]
    assert_times_match_content(result, fps)
    assert result.duration_seconds == pytest.approx(FRAME_COUNT / fps)
    assert result.input_quality == InputQuality()


@pytest.mark.parametrize("interval_seconds", [0.15, 0.45])
def test_decoding_ahead_returns_the_same_frames(video, tmp_path, interval_seconds):
    path = shift_timestamps(video, tmp_path / "gap.mkv", "gte(N,50)", 60)

    for source in (video, path):
        expected = read_video(source, interval_seconds=interval_seconds)
        assert read_video(source, interval_seconds=interval_seconds, decode_ahead_seconds=0.15) == expected
