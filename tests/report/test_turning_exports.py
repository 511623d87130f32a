from datetime import datetime
from xml.etree import ElementTree

import pytest
from openpyxl import load_workbook

from tests.report.factories import (
    BINS_PER_DAY,
    format_time,
    make_junction_bin,
    make_junction_layout,
    make_movement_row,
    make_places,
)
from tests.support.message_factory import make_counts_message, make_line_row

ROWS = [
    make_movement_row("c", "d", "left", 7),
    make_movement_row("c", "d", "left", 2, "truck"),
    make_movement_row("c", "d", "left", 1, "bicycle"),
    make_movement_row("c", "c", "u-turn", 1),
    make_movement_row("b", "d", "through", 20),
    make_movement_row("a", None, "incomplete", 3),
    make_movement_row("ab", "bc", "crossing", 4, "pedestrian"),
    make_movement_row("bc", "ab", "crossing", 5, "pedestrian"),
]


def make_messages(**fields):
    """A bin with traffic, a missing bin, and an observed bin without traffic."""
    return [make_junction_bin(0, [*ROWS, make_line_row(6)], **fields), make_junction_bin(2, [], **fields)]


def read_utdf_lines(output_directory):
    return (output_directory / "utdf.csv").read_text().splitlines()


def read_sheet_rows(output_directory, name):
    return list(load_workbook(output_directory / "study.xlsx")[name].values)


def test_turning_table_has_zeros_where_observed_and_blanks_where_not(make_report):
    rows = make_report(make_messages()).tables["turning_counts"]
    left_turns = [row for row in rows if (row["approach"], row["turn"]) == ("c", "left")]
    assert [(row["local_time"], row["direction"], row["car"], row["truck"], row["total"]) for row in left_turns] == [
        ("2026-03-28 00:00:00", "NB", "7", "2", "10"),
        ("2026-03-28 00:15:00", "NB", "", "", ""),
        ("2026-03-28 00:30:00", "NB", "0", "0", "0"),
    ]
    assert [row["total"] for row in rows if (row["approach"], row["turn"]) == ("d", "right")] == ["0", "", "0"]
    assert {row["approach"] for row in rows if row["pedestrian"] not in ("", "0")} == {"b"}
    assert sum(int(row["total"] or 0) for row in rows) == 43


def test_short_bins_are_summed_to_quarter_hours(make_report):
    bin_fields = {"seconds": 300, "observed_seconds": 300}
    report = make_report(
        make_junction_bin(0, ROWS[:1], start=format_time(300 * index), **bin_fields) for index in range(4)
    )
    rows = [row for row in report.tables["turning_counts"] if row["total"] != "0"]
    assert [(row["observed_seconds"], row["total"]) for row in rows] == [("900", "21"), ("300", "7")]
    assert "Observed only in part: 1 interval of 15 min" in report.text


def test_movement_is_blank_before_its_arm_was_configured(make_report):
    three_arms = {"arms": make_places({"a": 0, "b": 90, "c": 180})}
    report = make_report([make_junction_bin(0, [], layout=three_arms), make_junction_bin(1, ROWS)])
    rows = report.tables["turning_counts"]
    assert [row["total"] for row in rows if (row["from"], row["to"]) == ("c", "d")] == ["", "10"]


@pytest.mark.parametrize(("traffic_side", "expected_northbound"), [("right", "10,0,0"), ("left", "9,0,1")])
def test_utdf_names_columns_by_direction_of_travel(make_report, output_directory, traffic_side, expected_northbound):
    report = make_report(make_messages(layout=make_junction_layout(site={"traffic_side": traffic_side})))
    assert read_utdf_lines(output_directory) == [
        "Turning Movement Count",
        "15 Minute Counts",
        "DATE,TIME,INTID,NBL,NBT,NBR,SBL,SBT,SBR,EBL,EBT,EBR,WBL,WBT,WBR",
        f"03/28/2026,0000,1,{expected_northbound},0,0,0,0,0,0,0,20,0",
        "03/28/2026,0030,1,0,0,0,0,0,0,0,0,0,0,0,0",
    ]
    assert "with the top of the image as north: a is N, b is E, c is S, d is W" in report.text


def test_utdf_leaves_movements_of_missing_arm_blank(make_report, output_directory):
    layout = {"arms": make_places({"b": 90, "c": 180, "d": 270})}
    make_report([make_junction_bin(0, ROWS[:1], layout=layout)])
    assert read_utdf_lines(output_directory)[3] == "03/28/2026,0000,1,7,,0,,,,,0,0,0,0,"


def test_utdf_combines_junctions_with_different_bin_lengths(make_report, output_directory):
    quarter_hours = [make_junction_bin(index, ROWS[:1], sensor="first") for index in range(2)]
    make_report([*quarter_hours, make_junction_bin(0, ROWS[:1], sensor="second", seconds=1800, observed_seconds=1800)])
    _, interval_line, _, *rows = read_utdf_lines(output_directory)
    assert interval_line == "30 Minute Counts"
    assert [row.split(",")[1:4] for row in rows] == [["0000", "1", "14"], ["0000", "2", "7"]]


def test_sumo_file_has_configured_edges_and_observed_intervals(make_report, output_directory):
    arms = make_places({"a": 0, "b": 90, "c": 180, "d": 270}, c={"sumo_in": "-12#{0}"}, d={"sumo_out": "west"})
    make_report(make_messages(layout={"arms": arms}))
    first, second = ElementTree.parse(output_directory / "sumo.xml").getroot()
    assert [(interval.get("begin"), interval.get("end")) for interval in (first, second)] == [
        ("0", "900"),
        ("1800", "2700"),
    ]
    counts = {(item.get("from"), item.get("to")): item.get("count") for item in first.iter("edgeRelation")}
    assert len(counts) == 13
    assert {key: count for key, count in counts.items() if count != "0"} == {
        ("-12#{0}", "west"): "9",
        ("-12#{0}", "c_out"): "1",
        ("b_in", "west"): "20",
    }
    assert first.find("edge").attrib == {"id": "kerb_forward", "entered": "6"}


def test_utdf_and_sumo_omit_partly_observed_intervals(make_report, output_directory):
    report = make_report(
        make_junction_bin(index, [*ROWS, make_line_row(6)], observed_seconds=observed_seconds)
        for index, observed_seconds in enumerate([300, 900, 890, 870])
    )
    assert [line.split(",")[1] for line in read_utdf_lines(output_directory)[3:]] == ["0015", "0030"]
    intervals = ElementTree.parse(output_directory / "sumo.xml").getroot()
    assert [interval.get("id")[11:16] for interval in intervals] == ["00:15", "00:30"]
    assert "Observed only in part: 2 intervals of 15 min" in report.text
    assert "utdf.csv and sumo.xml omit intervals with less than 98% observed" in report.text


def test_utdf_omits_half_of_a_combined_interval(make_report, output_directory):
    half_hour = make_junction_bin(0, ROWS[:1], sensor="second", seconds=1800, observed_seconds=1800)
    make_report([make_junction_bin(0, ROWS[:1], sensor="first"), half_hour])
    assert [line.split(",")[2] for line in read_utdf_lines(output_directory)[3:]] == ["2"]


def test_utdf_and_sumo_keep_movements_of_renamed_arm(make_report, output_directory):
    layout = {"arms": make_places({"a": 0, "b": 90, "c": 180, "renamed": 272})}
    renamed_rows = [make_movement_row("c", "renamed", "left", 4)]
    make_report([make_junction_bin(0, ROWS), make_junction_bin(1, renamed_rows, layout=layout)])
    assert read_utdf_lines(output_directory)[3:] == [
        "03/28/2026,0000,1,10,0,0,0,0,0,0,0,0,0,20,0",
        "03/28/2026,0015,1,4,0,0,0,0,0,0,0,0,0,0,0",
    ]
    relations = ElementTree.parse(output_directory / "sumo.xml").findall(".//*[@from='c_in'][@to='renamed_out']")
    assert [relation.get("count") for relation in relations] == ["9", "4"]


def test_report_without_junction_deletes_previous_junction_files(make_report, output_directory):
    make_report(make_messages())
    make_report([make_counts_message()])
    assert not (output_directory / "utdf.csv").exists()
    assert not (output_directory / "sumo.xml").exists()


def test_workbook_has_dates_blanks_and_total_of_page(make_report, output_directory):
    report = make_report(make_messages(), time_zone="Europe/Paris")
    _, _, _, titles, *interval_rows, total_row = read_sheet_rows(output_directory, "Turns")
    assert [row[0] for row in interval_rows] == [datetime(2026, 3, 28, 1, minute) for minute in (0, 15, 30)]
    assert [row[titles.index("Left to d")] for row in interval_rows] == [10, None, 0]
    assert [row[titles.index("Across b")] for row in interval_rows] == [9, None, 0]
    assert total_row[-1] == 43
    assert report.get_key_metric("Road users") == "43 through the junction, 3 of them incomplete"
    assert read_sheet_rows(output_directory, "Turns, truck")[-1][-1] == 2


def test_workbook_keeps_names_and_titles_as_text(make_report, output_directory):
    layout = {"site": {"title": '=HYPERLINK("x")'}}
    make_report([make_counts_message(0, [make_line_row(1, "1e3")], layout=layout, sensor="007")])
    cells = [cell for sheet in load_workbook(output_directory / "study.xlsx") for row in sheet for cell in row]
    assert {'=HYPERLINK("x")', "1e3"} <= {cell.value for cell in cells if cell.data_type == "s"}
    assert not [cell for cell in cells if cell.data_type == "f"]


def test_workbook_of_long_period_has_daily_rows(make_report, output_directory):
    make_report([make_counts_message(day * BINS_PER_DAY) for day in range(0, 200, 20)], time_zone="Europe/Paris")
    _, description, _, _, *rows, total_row = read_sheet_rows(output_directory, "Lines")
    assert "per day" in description[0]
    assert [row[0] for row in rows[1:3]] == [datetime(2026, 3, 29), datetime(2026, 3, 30)]
    assert total_row[2] == 10


def test_workbook_does_not_sum_lines_with_a_single_class(make_report, output_directory):
    line_names = ("entry", "exit")
    layout = {"lines": [{"name": name, "ends": [[0, 0], [1, 1]]} for name in line_names]}
    make_report([make_counts_message(0, [make_line_row(3, name) for name in line_names], layout=layout)])
    _, _, _, titles, _, total_row = read_sheet_rows(output_directory, "Lines")
    assert titles[2:] == ("car",) * 4
    assert total_row[2:] == (3, 0, 3, 0)
