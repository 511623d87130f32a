import csv

import pytest

from tests.compatibility.commands import parse_json_lines
from tests.compatibility.references import RECORDINGS, get_reference_path, remove_added_fields, run_recording
from tests.compatibility.scenarios import RELEASE_DIRECTORY

ROW_FIELDS = ("kind", "name", "direction", "from", "to", "turn", "class", "second_class", "count")


@pytest.mark.parametrize("name", RECORDINGS)
def test_run_reproduces_reference_messages(name, tmp_path):
    expected_messages = parse_json_lines(get_reference_path(name).read_text())

    messages = remove_added_fields(run_recording(name, tmp_path), expected_messages)

    assert messages == expected_messages, f"if intended, run: python -m tests.compatibility.references {name}"


@pytest.mark.parametrize(
    ("value", "is_match"),
    [
        ({"rows": [{"count": 1, "added": 2}], "added": 3}, True),
        ({"rows": [{"count": 2}]}, False),
        ({"rows": [{"renamed": 1}]}, False),
        ({"rows": [{"count": 1}, {"count": 1}]}, False),
        ({"rows": []}, False),
    ],
)
def test_comparison_ignores_only_added_fields(value, is_match):
    reference = {"rows": [{"count": 1}]}

    assert (remove_added_fields(value, reference) == reference) == is_match


def test_intersection_reference_has_every_message_row_and_event_type():
    messages = parse_json_lines(get_reference_path("intersection").read_text())
    payloads = [message["payload"] for message in messages]

    message_types = {message["topic"].rsplit("/", 1)[-1] for message in messages}
    row_types = {row["kind"] for payload in payloads for row in payload.get("rows", ())}
    event_types = {event["kind"] for payload in payloads for event in payload.get("events", ())}
    assert message_types >= {"counts", "tracks", "events", "activities", "live"}
    assert row_types >= {"line", "zone", "movement", "conflict", "track"}
    assert event_types >= {"crossing", "visit", "movement", "conflict"}


def test_intersection_reference_has_released_counts():
    """Regenerating the reference must not change what release 0.1.0 counted from the same detections."""
    with (RELEASE_DIRECTORY / "report" / "counts.csv").open(encoding="utf-8", newline="") as file:
        released_records = [record for record in csv.DictReader(file) if record["camera"] == "mast"]
    expected_rows = [[record["start"], *(record[field] for field in ROW_FIELDS)] for record in released_records]
    payloads = [message["payload"] for message in parse_json_lines(get_reference_path("intersection").read_text())]

    rows = [
        [payload["start"].replace("Z", "+00:00"), *(str(row.get(field) or "") for field in ROW_FIELDS)]
        for payload in payloads
        for row in payload.get("rows", ())
    ]

    assert sorted(rows) == sorted(expected_rows)
