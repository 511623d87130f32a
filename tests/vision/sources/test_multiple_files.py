import itertools
import pickle
import shutil
from datetime import datetime, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_tracker.errors import UserError
from edge_tracker.vision.sources.input_quality import InputQuality
from edge_tracker.vision.sources.recording_plan import plan_recording
from tests.support.videos import read_plan, run_ffmpeg, write_indexed_video

START_TIME = datetime(2026, 5, 14, 7, tzinfo=timezone.utc).timestamp()
CUT_INDICES = [0, 19, 45, 58, 80, 109, 131, 150]


def write_named_part(directory, start_index, stop_index, prefix="CAM01", **options):
    """Write frames of a 10 fps recording that starts at START_TIME, with the time rounded down as in a camera."""
    path = directory / f"{prefix}_2026-05-14_07-{start_index // 600:02}-{start_index // 10 % 60:02}.mp4"
    return write_indexed_video(path, range(start_index, stop_index), **options)


def plan_directory(directory, **options):
    return plan_recording([str(directory)], **{"timezone": timezone.utc, **options})


def assert_frames(result, expected_indices):
    assert result.shown_indices == list(expected_indices)
    np.testing.assert_allclose(result.times, np.array(expected_indices) / 10, atol=1e-6)


def test_files_whose_names_are_rounded_to_seconds_adjoin(tmp_path):
    for start_index, stop_index in itertools.pairwise(CUT_INDICES):
        write_named_part(tmp_path, start_index, stop_index)

    plan = pickle.loads(pickle.dumps(plan_directory(tmp_path)))
    result = read_plan(plan)

    assert plan.start_time == START_TIME
    assert not plan.has_assumed_file_times
    assert plan.list_spans() == [pytest.approx((0, 15))]
    assert_frames(result, range(150))
    assert result.frame_numbers == list(range(1, 151))
    assert result.input_quality == InputQuality()
    for seek_index in (19, 20, 79, 149, 150):
        result_after_seek = read_plan(plan, seek_seconds=seek_index / 10)
        assert_frames(result_after_seek, range(seek_index, 150))
        assert result_after_seek.frame_numbers == result.frame_numbers[seek_index:]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
def test_numbered_segments_without_times_follow_each_other(tmp_path, suffix):
    whole_path = write_indexed_video(tmp_path / "whole.mp4", range(120), options="-g 10 -sc_threshold 0")
    run_ffmpeg("-i", whole_path, "-c", "copy", "-f", "segment", "-segment_time", 1, tmp_path / f"part%d.{suffix}")

    plan = plan_recording(sorted(map(str, tmp_path.glob("part*"))), start_time=START_TIME)

    assert len(plan.parts) == 12
    assert plan.has_assumed_file_times
    assert_frames(read_plan(plan), range(120))


def test_gap_is_reported_and_overlaps_and_copies_are_read_once(tmp_path):
    write_named_part(tmp_path, 0, 50)
    write_named_part(tmp_path, 10, 30, prefix="event")
    path = write_named_part(tmp_path, 40, 80)
    shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
    write_named_part(tmp_path, 700, 720)

    plan = plan_directory(tmp_path)
    result = read_plan(plan)

    assert_frames(result, [*range(80), *range(700, 720)])
    assert result.gaps == [pytest.approx((8, 70))]
    assert plan.list_spans() == [pytest.approx((0, 8)), pytest.approx((70, 72))]
    assert result.input_quality.overlap_seconds == pytest.approx(2 + 1 + 4)
    assert_frames(read_plan(plan, seek_seconds=4.5), [*range(45, 80), *range(700, 720)])
    assert read_plan(plan, seek_seconds=30).gaps == [pytest.approx((30, 70))]


def test_start_time_moves_all_files_and_leaves_the_fingerprint(tmp_path):
    write_named_part(tmp_path, 0, 10)
    fingerprint_of_first_file = plan_directory(tmp_path).compute_fingerprint()
    write_named_part(tmp_path, 100, 110)

    plan = plan_directory(tmp_path, start_time=1000)

    assert plan.start_time == 1000
    assert [part.offset_seconds for part in plan.parts] == [0, 10]
    assert plan.compute_fingerprint() == plan_directory(tmp_path).compute_fingerprint() != fingerprint_of_first_file


def test_memory_card_with_chapters_previews_and_an_unfinished_file(tmp_path, caplog):
    directory = tmp_path / "DCIM" / "100GOPRO"
    directory.mkdir(parents=True)
    for name, start_index, tag_second in [("GH010007", 0, 0), ("GH020007", 20, 0), ("GH010008", 100, 10)]:
        options = f"-f mp4 -metadata creation_time=2026-05-14T07:00:{tag_second:02}Z"
        path = write_indexed_video(directory / f"{name}.MP4", range(start_index, start_index + 20), options=options)
        shutil.copy(path, path.with_suffix(".LRV"))
        (directory / f"._{name}.MP4").write_bytes(b"resource fork")
    (directory / "GH020008.MP4").write_bytes(path.read_bytes()[:500])

    result = read_plan(plan_directory(tmp_path))

    assert_frames(result, [*range(40), *range(100, 120)])
    assert result.input_quality.unreadable_file_count == 1
    assert "GH020008.MP4" in caplog.text


def test_tracks_do_not_continue_across_an_unreadable_file_of_unknown_length(tmp_path):
    write_indexed_video(tmp_path / "1.mp4", range(10))
    (tmp_path / "2.mp4").touch()
    write_indexed_video(tmp_path / "3.mp4", range(20, 30))

    assert len(read_plan(plan_directory(tmp_path)).gaps) == 1


def test_files_in_the_repeated_hour_take_their_offset_from_their_neighbors(tmp_path):
    names = ["01-59-58", "02-00-00", "02-59-58", "03-00-00"]
    for index, name in enumerate(names):
        write_indexed_video(tmp_path / f"2026-10-25_{name}.mp4", range(20 * index, 20 * index + 20))

    plan = plan_directory(tmp_path, timezone=ZoneInfo("Europe/Paris"))

    assert [part.offset_seconds for part in plan.parts] == [0, 2, 7200, 7202]


@pytest.mark.parametrize(("prefixes", "second_start_index"), [(("CAM01", "CAM02"), 600), (("front", "rear"), 0)])
def test_files_of_two_cameras_are_refused(tmp_path, prefixes, second_start_index):
    write_named_part(tmp_path, 0, 30, prefixes[0])
    write_named_part(tmp_path, second_start_index, second_start_index + 30, prefixes[1], scene_seed=1)

    with pytest.raises(UserError, match="different cameras"):
        plan_directory(tmp_path)


def test_file_without_a_time_among_named_files_is_refused(tmp_path):
    write_named_part(tmp_path, 0, 10)
    write_indexed_video(tmp_path / "summary.mp4", range(5))

    with pytest.raises(UserError, match=r"summary\.mp4: states no start time"):
        plan_directory(tmp_path)


def test_tags_that_are_export_times_require_a_start_time(tmp_path):
    for index in range(2):
        options = f"-metadata creation_time=2026-05-14T07:00:0{index}Z"
        write_indexed_video(tmp_path / f"{index}.mp4", range(50 * index, 50 * index + 50), options=options)

    with pytest.raises(UserError, match="time of an export"):
        plan_directory(tmp_path)
    assert_frames(read_plan(plan_directory(tmp_path, start_time=START_TIME)), range(100))
