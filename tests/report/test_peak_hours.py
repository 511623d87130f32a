import pytest

from tests.report.factories import (
    BINS_PER_DAY,
    BINS_PER_HOUR,
    MONDAY_BIN_INDEX,
    format_time,
    make_junction_bin,
    make_movement_row,
)
from tests.support.message_factory import make_counts_message, make_line_row


def test_peak_hour_has_start_volume_and_factor(make_report):
    volumes = enumerate([10, 10, 100, 200, 150, 110, 10, 10], start=7 * BINS_PER_HOUR)
    report = make_report([make_counts_message(index, [make_line_row(volume)]) for index, volume in volumes])
    assert report.get_key_metric("Peak hour") == "560 Sat 28 Mar, 07:30 · factor 0.70"
    assert report.get_section_rows("Peak hours by day") == [["AM", "Sat 28 Mar 2026, 07:30", "560", "0.70", "0.0%"]]


def test_peak_hour_excludes_partly_observed_bins(make_report):
    partly_observed_bin = make_counts_message(4, [make_line_row(100)], observed_seconds=600)
    report = make_report([*map(make_counts_message, range(4)), partly_observed_bin])
    assert report.get_key_metric("Peak hour") == "4 Sat 28 Mar, 00:00 · factor 1.00"


@pytest.mark.parametrize("bin_minutes", [1, 2, 5, 10, 30])
def test_peak_hour_is_found_with_any_bin_length(make_report, bin_minutes):
    seconds = 60 * bin_minutes
    messages = [
        make_counts_message(
            rows=[make_line_row(bin_minutes * (20 if 450 <= minute < 510 else 5))],
            start=format_time(60 * minute),
            seconds=seconds,
            observed_seconds=seconds,
        )
        for minute in range(360, 600, bin_minutes)
    ]
    assert make_report(messages).get_key_metric("Peak hour").startswith("1,200 Sat 28 Mar, 07:30")


def test_weekday_peaks_ignore_busier_weekend(make_report):
    car_counts = dict.fromkeys(range(46, 50), 500)  # Saturday, 11:30 to 12:30
    car_counts |= dict.fromkeys(range(MONDAY_BIN_INDEX + 32, MONDAY_BIN_INDEX + 36), 99)
    car_counts |= dict.fromkeys(range(MONDAY_BIN_INDEX + 68, MONDAY_BIN_INDEX + 72), 49)
    other_rows = [
        make_movement_row("b", "d", "through", 1, "truck"),
        make_movement_row("ab", "bc", "crossing", 9, "pedestrian"),
    ]
    report = make_report(
        make_junction_bin(index, [make_movement_row("a", "c", "through", car_counts.get(index, 1)), *other_rows])
        for index in range(3 * BINS_PER_DAY)
    )
    assert report.get_section_rows("Weekday peak hours") == [
        ["Weekday AM", "Mon 30 Mar 2026, 08:00", "400", "1.00", "1.0%"],
        ["Weekday PM", "Mon 30 Mar 2026, 17:00", "200", "1.00", "2.0%"],
    ]
    assert [row["peak"] for row in report.tables["peaks"]] == ["AM", "Midday", "PM", "AM", "PM", "AM", "PM"]
    assert report.get_key_metric("Peak hour").startswith("2,004 Sat 28 Mar, 11:30")
    assert "a N · 396 in · 0 out" in report.text  # in the diagram of the weekday AM peak
    assert report.markup.count('class="turning-diagram"') == 8
