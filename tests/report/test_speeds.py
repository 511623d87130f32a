import msgspec
import pytest

from edge_tracker.protocol import schema
from edge_tracker.report.speed_samples import LineSpeedSample
from tests.support.message_factory import make_counts_message

LINE = {"name": "kerb", "ends": [[0.1, 0.5], [0.9, 0.5]], "forward_name": "Southbound"}
UNKNOWN = "\N{EN DASH}"


def make_speeds(counts_by_kmh, p85_kmh, class_name="car", **fields):
    """Return an element of `speeds`. Each key of `counts_by_kmh` is the lower bound of a 5 km/h bucket."""
    sample_count = sum(counts_by_kmh.values())
    return {
        "class": class_name,
        "n": sample_count,
        "mean_kmh": sum((kmh + 2.5) * count for kmh, count in counts_by_kmh.items()) / max(sample_count, 1),
        "p85_kmh": p85_kmh,
        "step_kmh": 5,
        "histogram": [counts_by_kmh.get(kmh, 0) for kmh in range(0, 100, 5)],
    } | fields


def make_speed_bins(*speeds_by_bin, **fields):
    return [make_counts_message(index, speeds=speeds, **fields) for index, speeds in enumerate(speeds_by_bin)]


def test_fast_decoder_has_fields_of_schema():
    field_names = {field.encode_name for field in msgspec.structs.fields(LineSpeedSample)}
    assert field_names == {field.alias for field in schema.LineSpeeds.model_fields.values()}


@pytest.mark.parametrize(
    "fields",
    [{"name": "=1+1"}, {"n": -1}, {"p85_kmh": 301}, {"step_kmh": 2}, {"histogram": [1] * 302}, {"class": "tram"}],
)
def test_speeds_that_schema_rejects_are_skipped(make_report, fields):
    line_speeds = make_speeds({30: 1}, 31, name="kerb", direction="forward") | fields
    with pytest.raises(ValueError, match="validation error"):
        schema.LineSpeeds.model_validate(line_speeds)
    report = make_report([make_counts_message(0), make_counts_message(1, line_speeds=[line_speeds])])
    assert "1 invalid and skipped" in report.text


def test_histograms_of_all_bins_are_combined(make_report):
    report = make_report(make_speed_bins([make_speeds({30: 10}, 34)], [make_speeds({50: 30}, 54)]))
    assert report.get_key_metric("85th percentile") == "54.0 km/h motor vehicles"
    assert report.get_section_rows("Speed") == [["Whole view", "", "car", "40", "47.5", "51.7", "54.0"]]
    assert "30 to 35 km/h: 10 car" in report.get_section_text("Speed")
    buckets = [(row["from_kmh"], row["to_kmh"], row["count"]) for row in report.tables["speeds"]]
    assert buckets == [("30", "35", "10"), ("50", "55", "30")]


def test_most_frequent_class_is_shown_if_motor_vehicles_are_rare(make_report):
    report = make_report(make_speed_bins([make_speeds({30: 1}, 31), make_speeds({15: 100}, 16.7, "bicycle")]))
    assert report.get_key_metric("85th percentile") == "16.7 km/h bicycles"


def test_speeds_are_listed_by_line_and_direction_in_either_unit(make_report):
    line_speeds = [
        make_speeds({30: 126}, 32.7, name="kerb", direction="forward"),
        make_speeds({55: 64}, 57.4, name="kerb", direction="backward"),
    ]
    messages = [make_counts_message(line_speeds=line_speeds, layout={"lines": [LINE]})]
    for unit, expected_speeds in (("kmh", ["32.7", "57.4"]), ("mph", ["20.3", "35.7"])):
        rows = make_report(messages, "--speed-unit", unit).get_section_rows("Speed")
        assert [row[1] for row in rows] == ["Southbound", "backward (upward)"]
        assert [row[-1] for row in rows] == expected_speeds


def test_suppressed_buckets_give_true_percentile_or_none(make_report):
    speeds = [make_speeds({30: 10}, 64.8, n=16)]
    report = make_report(make_speed_bins(speeds, suppressed_below=5))
    assert report.get_key_metric("85th percentile") == "64.8 km/h motor vehicles"

    report = make_report(make_speed_bins(speeds, speeds, suppressed_below=5))
    assert report.get_key_metric("85th percentile") == f"{UNKNOWN} the sensor suppressed some speeds"
    assert sum(int(row["count"]) for row in report.tables["speeds"]) == 32


def test_few_suppressed_speeds_leave_percentile(make_report):
    speeds = [make_speeds({30: 200}, 34, n=201)]
    report = make_report(make_speed_bins(speeds, speeds, suppressed_below=5))
    assert report.get_key_metric("85th percentile") == "34.3 km/h motor vehicles"


def test_section_remains_if_every_bucket_is_suppressed(make_report):
    report = make_report(make_speed_bins([make_speeds({}, 61, n=5, mean_kmh=48)], suppressed_below=5))
    assert report.get_section_rows("Speed") == [["Whole view", "", "car", "5", "48.0", UNKNOWN, "61.0"]]
