from contextlib import closing

import pytest

from edge_tracker.collector.message_store import MessageStore
from tests.collector.support import make_health_message
from tests.report.factories import BINS_PER_DAY, format_time, make_run
from tests.support.daemon_process import write_config
from tests.support.message_factory import (
    START_TIME,
    encode_messages,
    format_json_lines,
    make_counts_message,
    make_line_row,
    make_message,
    make_track_message,
)


def make_run_messages(run, count):
    conflict = {"kind": "conflict", "time": format_time(5), "class": "car", "second_class": "bus", "place": None}
    return [
        make_counts_message(0, [make_line_row(count)], run=run),
        make_message("events", events=[conflict | {"pet_seconds": count}], run_id=run["id"]),
        make_track_message(run_id=run["id"]),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_later_run_replaces_counts_events_and_tracks(make_report, order):
    report = make_report([*make_run_messages(make_run(1), 5), *make_run_messages(make_run(2), 6)][::order])
    assert report.get_key_metric("Road users") == "6 across kerb"
    assert [row["pet_seconds"] for row in report.tables["near_misses"]] == ["6.0"]
    assert "1 paths" in report.get_section_text("Desire lines")
    assert "A later run replaced 1 bin" in report.text
    assert not report.warnings


def test_later_run_replaces_bins_of_another_length_and_geometry(make_report):
    earlier_bins = [
        make_counts_message(start=format_time(300 * index), seconds=300, observed_seconds=300, run=make_run(1))
        for index in range(3)
    ]
    later_bin = make_counts_message(0, [make_line_row(2, "moved")], run=make_run(2), setup="1" * 16)
    report = make_report([*earlier_bins, later_bin])
    assert [(row["name"], row["count"]) for row in report.tables["counts"]] == [("moved", "2")]
    assert not report.warnings


def test_recording_that_was_run_twice_is_counted_once(run_cli, make_report, short_clip, tmp_path):
    config_path = write_config(tmp_path, cameras={"north": {"lines": {"kerb": [[0.5, 0], [0.5, 1]]}}})
    first_run, second_run = (
        run_cli("run", short_clip, "--config", config_path, "--start", format_time(0)).stdout.encode() for _ in range(2)
    )
    expected_days = make_report(second_run).tables["days"]
    assert int(expected_days[0]["pedestrian"]) > 0
    assert make_report(first_run + second_run).tables["days"] == expected_days


def test_overlapping_recordings_are_reported_on_page_and_stderr(run_cli, tmp_path, output_directory):
    input_path = tmp_path / "messages.jsonl"
    messages = [*make_run_messages(make_run(1, "a"), 5), *make_run_messages(make_run(2, "b"), 6)]
    input_path.write_text(format_json_lines(messages))
    result = run_cli("report", input_path, "--out", output_directory)
    assert "pole/north: Two different recordings" in result.stderr
    assert "Two different recordings" in (output_directory / "index.html").read_text()


def test_consecutive_recordings_add_up_with_a_note(make_report):
    runs = [make_run(1, "a", 0, 400), make_run(2, "b", 400, 900)]
    report = make_report([make_counts_message(0, [make_line_row(3)], run=run, observed_seconds=400) for run in runs])
    assert report.get_key_metric("Road users") == "6 across kerb"
    assert "combine 2 different recordings" in report.text


def test_shifted_bins_are_excluded_from_totals_and_peak_hours(make_report):
    speeds = [{"class": "car", "n": 1, "mean_kmh": 2, "p85_kmh": 2, "step_kmh": 5, "histogram": [1]}]
    shifted_bin = make_counts_message(4, [make_line_row(500)], camera_turned=True, speeds=speeds)
    report = make_report([*map(make_counts_message, range(4)), shifted_bin])
    assert report.get_key_metric("Road users") == "4 across kerb"
    assert report.get_key_metric("Peak hour").startswith("4 ")
    assert report.get_key_metric("Observed") == "1 h 80% of the period"
    assert report.tables["days"][0]["car"] == "4"
    assert report.tables["speeds"] == []
    assert [row["total"] for row in report.tables["line_counts"] if row["direction"] == "forward"] == [*"1111", ""]
    assert [row["camera_turned"] for row in report.tables["counts"]] == [*"00001"]
    [warning] = report.warnings
    assert "(15 min) are excluded from totals and peak hours" in warning


@pytest.mark.parametrize(
    ("fields", "expected_warning"),
    [
        ({"clock_synced": False}, "clock was not synchronized in 1 bin,"),
        ({"clock_stepped": True}, "clock was stepped during 1 bin."),
        ({"observed_seconds": 1000}, "runs overlap"),
        ({"setup": "1" * 16}, "The geometry or the detector changed"),
        ({"suppressed_below": 5}, "suppresses counts below 5"),
        ({"input": {"damaged_frames": 12, "gap_seconds": 90}}, "12 damaged frames, 1 min 30 s without frames."),
        ({"input": {"assumed_fps": 7}}, "assume 7 frames per second"),
        ({"input": {"start_time_source": "modification_time"}}, "assumed from the file's modification time"),
    ],
)
def test_data_quality_condition_gives_one_warning(make_report, fields, expected_warning):
    [warning] = make_report([make_counts_message(0), make_counts_message(1, **fields)]).warnings
    assert expected_warning in warning


def test_undelivered_counts_are_reported(run_report, tmp_path):
    database_path = tmp_path / "collector.sqlite"
    messages = [make_counts_message(index, stream="a" * 32, sequence=index + 1, device="b" * 32) for index in (0, 4)]
    with closing(MessageStore(str(database_path), create=True)) as store:
        store.store_messages(encode_messages(messages), START_TIME)
        [gap] = store.read_delivery_gaps()
    assert gap.message_count == 3
    assert run_report(database_path).warnings == [gap.describe_gap()]
    assert run_report(database_path, "--from", "2026-04-01", "--to", "2026-04-01").warnings == []


def test_undelivered_counts_in_comparison_period_are_reported(run_report, tmp_path):
    database_path = tmp_path / "collector.sqlite"
    messages = [
        make_counts_message(bin_index, stream="a" * 32, sequence=sequence, device="b" * 32)
        for bin_index, sequence in ((0, 1), (4, 5), (4 * BINS_PER_DAY, 6))
    ]
    with closing(MessageStore(str(database_path), create=True)) as store:
        store.store_messages(encode_messages(messages), START_TIME)
        [gap] = store.read_delivery_gaps()
    period_options = ("--from", "2026-04-01", "--to", "2026-04-01")
    comparison_options = ("--compare-from", "2026-03-28", "--compare-to", "2026-03-28")
    assert run_report(database_path, *period_options, *comparison_options).warnings == [gap.describe_gap()]


def test_duplicate_sensor_id_is_reported_only_for_that_sensor(run_report, tmp_path):
    database_path = tmp_path / "collector.sqlite"
    unix_time = START_TIME.timestamp()
    messages = [
        make_counts_message(sensor="duplicated"),
        make_counts_message(sensor="unique"),
        make_health_message(unix_time, sensor="duplicated", device="a" * 32, start_time=unix_time - 100),
        make_health_message(unix_time, sensor="duplicated", device="b" * 32, start_time=unix_time - 50),
        make_health_message(unix_time, sensor="unique", device="c" * 32, start_time=unix_time - 100),
    ]
    with closing(MessageStore(str(database_path), create=True)) as store:
        store.store_messages(encode_messages(messages), START_TIME)
    expected_warning = "Two devices have used this sensor_id, so their counts are mixed."
    assert run_report(database_path).warnings == [expected_warning]
    assert run_report(database_path, "--sensor", "duplicated").warnings == [expected_warning]
    assert run_report(database_path, "--sensor", "unique").warnings == []
