from contextlib import closing

from edge_tracker.collector.message_store import MessageStore
from tests.report.factories import BINS_PER_DAY, make_junction_bin, make_movement_row
from tests.support.message_factory import START_TIME, encode_messages, make_counts_message, make_line_row


def test_cameras_share_period_and_chart_scale(make_report):
    long_series = [make_counts_message(index, [make_line_row(80)], sensor="long") for index in range(8)]
    short_series = [make_counts_message(index, sensor="short") for index in range(4)]
    report = make_report(long_series + short_series)
    assert [row[-1] for row in report.get_section_rows("Overview")] == ["100.0%", "50.0%"]
    assert "50% of the period" in report.text
    assert report.markup.count('y="0.0%">80</text>') == 2


def test_sensor_without_bins_in_period_is_listed_as_not_observed(make_report, run_report, database_url):
    messages = [make_counts_message(0, sensor="stopped"), make_counts_message(5 * BINS_PER_DAY, sensor="working")]
    with closing(MessageStore(database_url, create=True)) as store:
        store.store_messages(encode_messages(messages), START_TIME)
    for report in (make_report(messages, "--from", "2026-04-02"), run_report(database_url, "--from", "2026-04-02")):
        rows = report.get_section_rows("Overview")
        assert [(row[0], row[2]) for row in rows] == [("stopped", "not observed"), ("working", "across kerb")]


def test_period_is_aligned_to_counted_bins(make_report):
    report = make_report(map(make_counts_message, range(40)), "--from", "2026-03-28T07:50", "--to", "2026-03-28T08:20")
    assert "08:00 to Sat 28 Mar 2026, 08:30" in report.text
    assert report.get_key_metric("Road users") == "2 across kerb"
    assert report.get_key_metric("Observed") == "30 min 100% of the period"


def test_period_inside_outage_is_not_observed(make_report):
    rows = [make_movement_row("a", "c", "through", 3)]
    messages = [make_junction_bin(0, rows), make_junction_bin(2 * BINS_PER_DAY, rows)]
    report = make_report(messages, "--from", "2026-03-29", "--to", "2026-03-29")
    assert report.get_key_metric("Road users").endswith("not observed")
    assert report.get_key_metric("Near misses").endswith("not observed")
    assert "0 in" not in report.text
    assert {row["total"] for row in report.tables["turning_counts"]} == {""}


def test_bin_from_unset_clock_adds_no_rows_for_decades(make_report):
    report = make_report([make_counts_message(start="1970-01-02T00:00:00Z"), make_counts_message(0)])
    assert [row["start"][:4] for row in report.tables["line_counts"]] == ["1970", "1970", "2026", "2026"]
