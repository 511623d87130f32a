import codecs

import pytest

from tests.report.factories import BINS_PER_DAY
from tests.support.message_factory import make_counts_message, make_line_row


def get_line_days(report):
    return [row for row in report.tables["days"] if row["kind"] == "line"]


def test_counts_table_has_exact_bytes(make_report, output_directory):
    make_report([make_counts_message(0, [make_line_row(3, "A, B")])], time_zone="Europe/Paris")
    assert (output_directory / "counts.csv").read_bytes() == (
        b"sensor,camera,start,seconds,observed_seconds,kind,name,direction,from,to,turn,class,second_class,count,"
        b"dwell_seconds,occupied_seconds,peak,local_time,setup,camera_turned\r\n"
        b'pole,north,2026-03-28T01:00:00+01:00,900,900.0,line,"A, B",forward,,,,car,,3,,,,'
        b"2026-03-28 01:00:00,0000000000000000,0\r\n"
    )


def test_file_with_accents_starts_with_byte_order_mark(make_report, output_directory):
    report = make_report([make_counts_message(0, [make_line_row(3, "Église")])])
    assert (output_directory / "counts.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"sensor,")
    assert [row["name"] for row in report.tables["counts"]] == ["Église"]


def test_observed_bin_without_traffic_differs_from_unobserved_bin(make_report):
    report = make_report([make_counts_message(0, []), make_counts_message(1, [], observed_seconds=0)])
    assert [(row["local_time"], row["count"]) for row in report.tables["counts"]] == [("2026-03-28 00:00:00", "0")]


def test_parts_of_restarted_bin_are_summed(make_report):
    parts = [make_counts_message(0, [make_line_row(count)], observed_seconds=400, partial=True) for count in (3, 4)]
    report = make_report(parts)
    [count_row] = report.tables["counts"]
    assert count_row["count"] == "7"
    assert count_row["observed_seconds"] == "800.0"
    [bin_row] = report.tables["bins"]
    assert bin_row["parts"] == "2"
    assert bin_row["partial"] == "1"


def test_merged_zone_row_takes_maximum_peak_and_keeps_unknown_duration(make_report):
    zone_row = {"kind": "zone", "name": "bay", "class": "car", "count": 1}
    first_row = zone_row | {"dwell_seconds": 0.1, "occupied_seconds": None, "peak": 3}
    second_row = zone_row | {"dwell_seconds": 0.2, "occupied_seconds": 5, "peak": 2}
    parts = [make_counts_message(0, [row], observed_seconds=400) for row in (first_row, second_row)]
    [row] = make_report(parts).tables["counts"]
    assert row["dwell_seconds"] == "0.3"
    assert row["occupied_seconds"] == ""
    assert row["peak"] == "3"


def test_first_day_of_daylight_saving_has_23_hours(make_report):
    messages = map(make_counts_message, range(3 * BINS_PER_DAY))
    report = make_report(messages, "--from", "2026-03-29", "--to", "2026-03-29", time_zone="Europe/Paris")
    [day] = get_line_days(report)
    assert day["seconds"] == str(23 * 3600)
    assert day["car"] == str(23 * 4)


def test_unobserved_day_has_empty_cells_instead_of_zeros(make_report):
    unobserved_bin = make_counts_message(BINS_PER_DAY, [], observed_seconds=0)
    report = make_report([make_counts_message(0), unobserved_bin, make_counts_message(2 * BINS_PER_DAY)])
    assert [day["car"] for day in get_line_days(report)] == ["1", "", "1"]


@pytest.mark.parametrize("invalid_name", ["=1+1", "<script>x</script>", "-2", "@sum"])
def test_name_cannot_be_formula_or_markup(make_report, invalid_name):
    report = make_report(
        [
            make_counts_message(0, [make_line_row(1, invalid_name)]),
            make_counts_message(1, [make_line_row(1, "A&B, O'Hare")]),
        ]
    )
    assert [row["name"] for row in report.tables["counts"]] == ["A&B, O'Hare"]
    assert "A&amp;B" in report.markup
