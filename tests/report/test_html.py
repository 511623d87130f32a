import json
import re

import pytest

from tests.report.factories import format_time, make_junction_bin, make_junction_layout, make_movement_row, make_places
from tests.support.message_factory import (
    make_counts_message,
    make_line_row,
    make_message,
    make_track_message,
)

ARMS = [{"name": f"z{number}", "number": number, "bearing": 90 * number} for number in (1, 2, 3)]
CORNERS = [{"name": f"c{number}", "number": number, "bearing": 90 * number + 45} for number in (1, 2)]
PRINTED_WIDTH_PIXELS = 703  # A4 without the margins
MIN_PRINTED_FONT_PIXELS = 12  # 9 pt
CELL_RIGHT_SCRIPT = "Math.max(...[...document.querySelectorAll('td')].map(td => td.getBoundingClientRect().right))"
SMALLEST_TEXT_SCRIPT = """Math.min(...[...document.querySelectorAll('p,td,th,dt,dd,small,span,text')].map(node => {
    const matrix = node.getScreenCTM?.() ?? new DOMMatrix();
    return Math.round(100 * parseFloat(getComputedStyle(node).fontSize) * Math.hypot(matrix.a, matrix.b)) / 100;
}))"""


def make_zone_row(count, dwell_seconds, peak):
    durations = {"dwell_seconds": dwell_seconds, "occupied_seconds": dwell_seconds}
    return {"kind": "zone", "name": "bay", "class": "car", "count": count, "peak": peak, **durations}


def make_conflict_event(offset_seconds, pet_seconds, **fields):
    classes = {"class": "car", "second_class": "bicycle"}
    return {"kind": "conflict", "time": format_time(offset_seconds), "pet_seconds": pet_seconds, **classes, **fields}


def make_activity(label, offset_seconds, seconds):
    return {"label": label, "start": format_time(offset_seconds), "seconds": seconds, "confidence": 0.9}


def make_messages_for_all_sections():
    common_fields = {
        "layout": {"arms": ARMS, "corners": CORNERS, "zones": ["bay", "island"], "calibration_error_m": 0.1},
        "cycle": {"period_seconds": 90.2, "confidence": 0.8},
    }
    first_rows = [
        make_movement_row("z1", "z3", "through", 5),
        make_movement_row("z1", None, "incomplete", 2),
        make_zone_row(count=2, dwell_seconds=100, peak=1),
        {"kind": "conflict", "class": "car", "second_class": "bicycle", "count": 2},
    ]
    second_rows = [make_zone_row(count=2, dwell_seconds=200, peak=3), make_line_row(4)]
    third_rows = [make_zone_row(count=6, dwell_seconds=None, peak=2)]
    speeds = [{"class": "car", "n": 9, "mean_kmh": 7, "p85_kmh": 9, "step_kmh": 5, "histogram": [0, 9]}]
    conflicts = [
        make_conflict_event(65, 1.4, place=None),
        make_conflict_event(125, 0.6, place=[0.25, 0.5], lonlat=[2.35, 48.85]),
    ]
    segments = [make_activity("13v+", 0, 30), make_activity("13v", 60, 15), make_activity("12p", 90, 30)]
    return [
        make_counts_message(0, first_rows, speeds=speeds, **common_fields),
        make_counts_message(1, second_rows, **common_fields),
        make_counts_message(2, third_rows, **common_fields),
        make_message("events", events=conflicts),
        make_message("activities", segments=segments, clips=[make_activity("13v", 30, 3)]),
        make_track_message(),
    ]


@pytest.fixture
def full_report(make_report):
    return make_report(make_messages_for_all_sections())


def test_zone_section_averages_only_known_dwell_times(full_report):
    assert full_report.get_section_rows("Zones") == [
        ["bay", "car", "10", "1 min 15 s", "3"],
        ["island", "", "0", "–", "0"],  # noqa: RUF001
    ]


def test_near_miss_section_lists_totals_and_closest_first(full_report):
    assert full_report.get_key_metric("Near misses") == "2 by post-encroachment time"
    assert full_report.get_section_rows("Near misses") == [
        ["Car", "bicycle", "2"],
        ["28 Mar, 00:02:05", "car, bicycle", "0.6 s"],
        ["28 Mar, 00:01:05", "car, bicycle", "1.4 s"],
    ]
    assert [row["pet_seconds"] for row in full_report.tables["near_misses"]] == ["1.4", "0.6"]


def test_near_miss_with_position_is_drawn_and_exported(full_report, output_directory):
    assert re.findall(r'class="conflict" cx="([\d.]+)" cy="([\d.]+)"', full_report.markup) == [("110.0", "123.75")]
    [feature] = json.loads((output_directory / "paths.geojson").read_text())["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [2.35, 48.85]}


def test_activity_section_draws_one_row_per_route(full_report):
    markup = full_report.get_section_markup("Activity")
    assert re.findall("<span><b>(.+?)</b> (.+?)</span>", markup) == [("13v", "z1 → z3"), ("12p", "c1 → c2")]
    spans = re.findall(r'<rect class="(\w+)" x="([\d.]+)%" width="([\d.]+)%".*?opacity="([\d.]+)"', markup)
    assert spans == [
        ("car", "50.0", "12.5", "0.5"),
        ("car", "0.0", "25.0", "1"),
        ("car", "25.0", "2.5", "0.5"),
        ("pedestrian", "75.0", "25.0", "1"),
    ]
    assert "repeats every 90 s" in full_report.get_section_text("Activity")
    assert [row["label"] for row in full_report.tables["activities"]] == ["13v+", "13v", "12p"]
    assert [(row["label"], row["seconds"]) for row in full_report.tables["activity_clips"]] == [("13v", "3.0")]


def test_arm_totals_include_incomplete_movements(full_report):
    diagram_text = full_report.get_section_text("Turning movements")
    assert "z1 E · 7 in · 0 out" in diagram_text
    assert "z3 W · 0 in · 5 out" in diagram_text
    assert [row for row in full_report.get_section_rows("Movements") if row[3] != "0"] == [
        ["z1", "z3", "through", "5", "5"],
        ["z1", "unknown", "incomplete", "2", "2"],
    ]


def test_mostly_incomplete_movements_are_in_headline_and_warning(make_report):
    rows = [make_movement_row("a", "c", "through", 8), make_movement_row("a", None, "incomplete", 30)]
    report = make_report([make_junction_bin(0, rows)])
    assert report.get_key_metric("Road users") == "38 through the junction, 30 of them incomplete"
    assert report.warnings[0].startswith("30 of 38 movements are incomplete")


def test_near_misses_are_zero_without_calibration(make_report):
    assert make_report([make_counts_message()]).get_key_metric("Near misses") == "0 by post-encroachment time"


@pytest.mark.parametrize(("traffic_side", "is_east_of_center"), [("right", True), ("left", False)])
def test_northbound_approach_is_drawn_on_traffic_side(make_report, traffic_side, is_east_of_center):
    layout = make_junction_layout(site={"traffic_side": traffic_side})
    report = make_report([make_junction_bin(0, [make_movement_row("c", "a", "through", 8)], layout=layout)])
    [label_x] = re.findall(r'class="movement-count" transform="translate\(([\d.]+)', report.markup)
    assert (float(label_x) > 220) == is_east_of_center


def test_six_arms_have_table_instead_of_count_labels(make_report):
    layout = {"arms": make_places({f"z{index}": 60 * index for index in range(6)})}
    report = make_report([make_junction_bin(0, [make_movement_row("z0", "z3", "through", 8)], layout=layout)])
    assert 'class="movement-count"' not in report.markup
    assert report.get_section_rows("Turning movements")[0] == ["N", "0", "0", "0", "8", "0", "0"]


def test_line_has_map_and_direction_names_without_tracks(make_report):
    line = {"name": "kerb", "ends": [[0.5, 0.1], [0.5, 0.9]], "forward_name": "Westbound"}
    report = make_report([make_counts_message(layout={"lines": [line]})])
    assert [row[1] for row in report.get_section_rows("Lines")] == ["Westbound", "backward (rightward)"]
    assert "Westbound at kerb" in report.get_section_text("Line positions")


def test_title_is_text_in_page_and_in_print_header(make_report):
    report = make_report([make_counts_message(layout={"site": {"title": '</style><b>"'}})])
    assert report.markup.count("</style>") == 1
    assert r'@top-left { content: "\00003c\00002fstyle' in report.markup
    assert '</style><b>" pole/north' in report.text


def test_uptime_section_lists_longest_gap_first(make_report):
    report = make_report(map(make_counts_message, [0, 2, 7]))
    assert report.get_key_metric("Observed") == "45 min 37.5% of the period"
    assert [row[-1] for row in report.get_section_rows("Uptime")] == ["1 h", "15 min"]


@pytest.mark.parametrize("viewport_width", [390, 1366])
def test_page_loads_no_resources_and_fits_viewport(make_report, output_directory, browser, viewport_width):
    make_report([*make_messages_for_all_sections(), *map(make_counts_message, range(3, 400))])
    page_url = (output_directory / "index.html").as_uri()
    requested_urls = []
    with browser.new_page(viewport={"width": viewport_width, "height": 800}) as page:
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(page_url)
        assert requested_urls == [page_url]
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport_width
        assert page.evaluate(CELL_RIGHT_SCRIPT) <= viewport_width
        page.emulate_media(media="print")
        page.set_viewport_size({"width": PRINTED_WIDTH_PIXELS, "height": 800})
        assert page.evaluate(SMALLEST_TEXT_SCRIPT) >= MIN_PRINTED_FONT_PIXELS
