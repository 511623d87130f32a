import pytest

from edge_tracker.protocol import parsing, schema
from tests.support.message_factory import make_counts_message


@pytest.mark.parametrize(
    ("payload", "expected_error"),
    [
        pytest.param(b"\xff\x00", "not valid UTF-8 JSON", id="binary"),
        pytest.param(b'{"id": ', "not valid UTF-8 JSON", id="truncated"),
        pytest.param(b"[]", "unexpected JSON structure", id="array"),
        pytest.param(b" " * (schema.MAX_PAYLOAD_BYTES + 1), "exceeds the limit of 2 MB", id="oversized"),
    ],
)
def test_decode_json_names_the_error(payload, expected_error):
    with pytest.raises(parsing.InvalidMessageError, match=expected_error):
        parsing.decode_json(payload)


@pytest.mark.parametrize(
    ("invalid_fields", "expected_error"),
    [
        ({"schema": 2}, "schema version is newer"),
        ({"sensor": "other"}, "does not match the topic"),
        ({"camera": "south"}, "does not match the topic"),
        ({"start": "2300-01-01T00:00:00Z"}, "timestamp is outside"),
        ({"seconds": 0}, "^seconds: "),
        ({"rows": [{"kind": "secret"}]}, r"^rows\.0: unknown kind$"),
        ({"line\nbreak": 1}, r"^line\\nbreak: "),
    ],
)
def test_validate_message_names_the_error(invalid_fields, expected_error):
    topic, payload = make_counts_message()
    with pytest.raises(parsing.InvalidMessageError, match=expected_error):
        parsing.validate_message(topic, payload | invalid_fields)


@pytest.mark.parametrize("status", ["online", "stopped", "offline"])
def test_parse_status_returns_sensor_and_status(status):
    assert parsing.parse_status("edge-tracker/pole/status", status.encode()) == ("pole", status)


@pytest.mark.parametrize(
    ("sensor", "payload"), [("pole", b"online and more"), ("pole", b"\xff"), ("a\tb", b"online"), ("a" * 65, b"online")]
)
def test_parse_status_rejects_invalid_sensor_or_payload(sensor, payload):
    with pytest.raises(parsing.InvalidMessageError):
        parsing.parse_status(f"edge-tracker/{sensor}/status", payload)
