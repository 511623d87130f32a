import codecs
import unicodedata
from contextlib import closing

import pytest

from edge_tracker.collector.message_store import MessageStore
from edge_tracker.protocol.schema import MAX_PAYLOAD_BYTES
from tests.support.message_factory import (
    START_TIME,
    encode_messages,
    format_json_lines,
    make_counts_message,
    make_line_row,
)


def encode_counts_line(bin_index, count):
    return format_json_lines([make_counts_message(bin_index, [make_line_row(count)])]).encode()


def test_file_and_database_give_same_report_without_duplicates(make_report, run_report, database_url):
    messages = [make_counts_message(index, [make_line_row(index + 1)]) for index in range(8)]
    duplicated_messages = messages + messages
    with closing(MessageStore(database_url, create=True)) as store:
        store.store_messages(encode_messages(duplicated_messages), START_TIME)

    file_report = make_report(duplicated_messages)

    assert file_report == run_report(database_url)
    assert [int(row["count"]) for row in file_report.tables["counts"]] == [1, 2, 3, 4, 5, 6, 7, 8]


def test_reader_accepts_byte_order_mark_crlf_and_blank_lines(make_report):
    messages = [make_counts_message(index) for index in range(3)]
    content = codecs.BOM_UTF8 + format_json_lines(messages).replace("\n", "\r\n\r\n").encode()
    assert make_report(content) == make_report(messages)


def test_reader_normalizes_decomposed_accents(make_report):
    messages = [make_counts_message(index, [make_line_row(2, "Église")]) for index in range(3)]
    content = unicodedata.normalize("NFD", format_json_lines(messages)).encode()
    assert make_report(content) == make_report(messages)


def test_reader_reports_truncated_last_line(make_report):
    content = format_json_lines(map(make_counts_message, range(3))).encode()
    report = make_report(content[:-40])
    assert len(report.tables["counts"]) == 2
    assert "1 invalid and skipped; first error: line 3: payload is not valid UTF-8 JSON" in report.text


def test_reader_resumes_after_oversized_line(make_report):
    oversized_line = b"x" * (3 * MAX_PAYLOAD_BYTES) + b"\n"
    report = make_report(oversized_line + encode_counts_line(0, count=5))
    assert [row["count"] for row in report.tables["counts"]] == ["5"]
    assert "1 invalid and skipped; first error: line 1: payload exceeds" in report.text


@pytest.mark.parametrize(
    ("valid_bytes", "invalid_bytes", "expected_error"),
    [
        (b'"count": 7', b'"count": -7', "count"),
        (b'"count": 7', b'"count": 1e999', "out of range"),
        (b'"count": 7', b'"count": ' + b"[" * 99_999 + b"]" * 99_999, "nested too deeply"),
        (b'"kind": "line"', b'"kind": "\xff"', "not valid UTF-8 JSON"),
        (b'"rows": [', b'"rows": [7, ', "got `int`"),
        (b'"schema": 1', b'"schema": 2', "newer"),
        (b'"topic"', b'"title"', "topic"),
    ],
    ids=["negative", "overflow", "nesting", "encoding", "row type", "version", "envelope"],
)
def test_reader_reports_and_skips_invalid_line(make_report, valid_bytes, invalid_bytes, expected_error):
    invalid_line = encode_counts_line(1, count=7).replace(valid_bytes, invalid_bytes)
    report = make_report(encode_counts_line(0, count=1) + invalid_line)
    assert [row["count"] for row in report.tables["counts"]] == ["1"]
    _, _, text_after_line_number = report.text.partition("line 2: ")
    assert expected_error in text_after_line_number[:100]


@pytest.mark.parametrize(
    ("options", "expected_cameras"),
    [
        ([], [("east", "north"), ("west", "north"), ("west", "south")]),
        (["--sensor", "west"], [("west", "north"), ("west", "south")]),
        (["--sensor", "east", "--sensor", "west"], [("east", "north"), ("west", "north"), ("west", "south")]),
        (["--camera", "north"], [("east", "north"), ("west", "north")]),
    ],
)
def test_options_select_sensor_and_camera(make_report, options, expected_cameras):
    cameras = [("west", "south"), ("west", "north"), ("east", "north")]
    report = make_report([make_counts_message(sensor=sensor, camera=camera) for sensor, camera in cameras], *options)
    assert [(row["sensor"], row["camera"]) for row in report.tables["bins"]] == expected_cameras


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--timezone", "Mars/Olympus"], "--timezone: 'Mars/Olympus' is unknown"),
        (["--from", "yesterday"], "--from: expected a date or a time"),
        (["--to", "2500-01-01"], "--to: expected a year"),
        (["--from", "2026-03-29", "--to", "2026-03-28"], "--to must be later than --from"),
        (["--timezone", "Europe/Paris", "--from", "2026-10-25T02:30"], "skips or repeats"),
        (["--sensor", "pole", "--sensor", "unknown"], "no counts messages that match --sensor unknown"),
    ],
)
def test_invalid_option_is_named_in_error(run_cli, tmp_path, output_directory, options, expected_error):
    input_path = tmp_path / "messages.jsonl"
    input_path.write_bytes(encode_counts_line(0, count=1))
    result = run_cli("report", input_path, "--out", output_directory, *options)
    assert result.exit_code != 0
    assert expected_error in result.stderr
    assert not output_directory.exists()
