import os
import time
from datetime import datetime, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from edge_tracker.errors import UserError
from edge_tracker.vision.sources.recording_plan import plan_recording
from edge_tracker.vision.sources.start_times import StartTimeOrigin, parse_name_time, parse_start_time
from tests.support.videos import write_indexed_video

PARIS = ZoneInfo("Europe/Paris")
START_TIME = datetime(2026, 5, 14, 7, 14, 55, tzinfo=PARIS).timestamp()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("CAM01_2026-05-14_07-14-55.mp4", "2026-05-14T07:14:55"),
        ("ch01_20260514071455_20260514073000.mp4", "2026-05-14T07:14:55"),
        ("192.0.2.10_01_20260514071455123.mp4", "2026-05-14T07:14:55"),
        ("2026_0514_071455_001F.MP4", "2026-05-14T07:14:55"),
        ("260514_071455_001_FH.MP4", "2026-05-14T07:14:55"),
        ("RecM01_20260514_071455_072955_6D28808.mp4", "2026-05-14T07:14:55"),
        ("20260514-071455-0730.mp4", "2026-05-14T07:14:55"),
        ("2026-05-14_07-14-55-front.mp4", "2026-05-14T07:14:55"),
        ("2026-05-14 07h14m55s.mkv", "2026-05-14T07:14:55"),
        ("Recording 2026-05-14 at 7.14.55 PM.mov", "2026-05-14T19:14:55"),
        ("north 2026-05-14 07-15.mp4", "2026-05-14T07:15:00"),
        ("2026-05-14/001/dav/07/07.14.55-07.30.00[R][0@0][0].dav", "2026-05-14T07:14:55"),
        ("20260514T071455Z.ts", "2026-05-14T07:14:55+00:00"),
        ("2026-05-14T07-14-55-0400.mp4", "2026-05-14T07:14:55-04:00"),
        ("2026-05-14_07-14-55+0530.mp4", "2026-05-14T07:14:55+05:30"),
        ("PXL_20260514_071455123.mp4", "2026-05-14T07:14:55+00:00"),
        ("north-1778742895123.mp4", "2026-05-14T07:14:55+00:00"),
        ("GH010123.MP4", None),
        ("20260514_0001.mp4", None),
        ("2026-02-30_07-14-55.mp4", None),
        ("00000001234000100.mp4", None),
    ],
)
def test_parse_name_time_reads_the_names_that_cameras_write(name, expected):
    stated_time = parse_name_time(Path(name))

    assert (stated_time and stated_time.value.isoformat()) == expected


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("2026-10-25T02:30", r"ambiguous.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("2026-03-29T02:30", "does not exist"),
        ("1969-01-01", "from 1970"),
        ("noon", "such as"),
    ],
)
def test_parse_start_time_rejects_a_time_that_is_not_one_instant(monkeypatch, text, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_start_time(text, PARIS)

    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Europe/Paris")
            time.tzset()
            with pytest.raises(ValueError, match=expected_message):
                parse_start_time(text, None)
    finally:
        time.tzset()


def test_parse_start_time_uses_the_zone_only_without_an_offset():
    assert parse_start_time("2026-05-14T07:14:55", PARIS) == START_TIME
    assert parse_start_time("2026-05-14T05:14:55Z", PARIS) == START_TIME


@pytest.mark.parametrize("name", ["tagged.mp4", "tagged.mov", "tagged.mkv"])
def test_start_time_comes_from_the_option_then_the_name_then_the_tag(tmp_path, name):
    path = write_indexed_video(tmp_path / name, range(3), options="-metadata creation_time=2026-05-14T05:14:55Z")

    tag_plan = plan_recording([str(path)], timezone=PARIS)
    path = path.rename(path.with_stem("2026-05-14_07-15-55"))
    name_plan = plan_recording([str(path)], timezone=PARIS)
    option_plan = plan_recording([str(path)], timezone=PARIS, start_time=5)

    assert (tag_plan.start_time, tag_plan.start_time_origin) == (START_TIME, StartTimeOrigin.TAG)
    assert (name_plan.start_time, name_plan.start_time_origin) == (START_TIME + 60, StartTimeOrigin.NAME)
    assert (option_plan.start_time, option_plan.start_time_origin) == (5, StartTimeOrigin.OPTION)


@pytest.mark.parametrize(
    ("stored_time", "metadata"),
    [("07:14:55", "comment=FIRM"), ("05:14:55", "comment=FIRM,TZON"), ("05:14:57", "com.android.version=14")],
    ids=["gopro-local", "gopro-utc", "android-end"],
)
def test_tags_of_cameras_that_deviate_from_the_standard_are_corrected(tmp_path, stored_time, metadata):
    options = f"-movflags use_metadata_tags -metadata creation_time=2026-05-14T{stored_time}Z -metadata {metadata}"
    path = write_indexed_video(tmp_path / "a.mp4", range(20), options=options)

    assert plan_recording([str(path)], timezone=PARIS).start_time == START_TIME


def test_avi_tag_is_a_local_time(tmp_path):
    path = write_indexed_video(tmp_path / "a.avi", range(3))
    chunk = b"IDIT\x1a\x00\x00\x00Thu May 14 07:14:55 2026\n\x00"
    content = bytearray(path.read_bytes())
    padding_start = content.index(b"JUNK") + 8
    content[padding_start : padding_start + len(chunk)] = chunk
    path.write_bytes(content)

    assert plan_recording([str(path)], timezone=PARIS).start_time == START_TIME


def test_file_without_a_stated_time_is_marked_as_dated_by_its_modification(tmp_path):
    path = write_indexed_video(tmp_path / "a.mp4", range(3))
    os.utime(path, (START_TIME, START_TIME))

    plan = plan_recording([str(path)], timezone=timezone.utc)

    assert (plan.start_time, plan.start_time_origin) == (START_TIME, StartTimeOrigin.MODIFIED)


def test_name_in_the_repeated_hour_is_refused(tmp_path):
    path = write_indexed_video(tmp_path / "2026-10-25_02-30-00.mp4", range(3))

    with pytest.raises(UserError, match="ambiguous"):
        plan_recording([str(path)], timezone=PARIS)
