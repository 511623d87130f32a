import pytest

from edge_tracker.protocol import parsing
from edge_tracker.protocol.serialization import serialize_message
from tests.support.message_factory import make_track_message


def test_serialized_message_parses_to_the_original():
    message = parsing.validate_message(*make_track_message())

    serialized = serialize_message(message)

    assert serialized.message_type == "tracks"
    assert parsing.parse_message(serialized.topic, serialized.payload.encode()) == message


def test_serialize_message_rejects_object_outside_schema():
    with pytest.raises(TypeError, match="got dict"):
        serialize_message({"topic": "edge-tracker/pole/north/counts", "payload": b"\xff\xd8"})
