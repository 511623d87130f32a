import pytest

from edge_tracker.protocol import topics


@pytest.mark.parametrize(
    ("topic", "parts"),
    [
        ("edge-tracker/pole/status", topics.TopicParts("pole", None, "status")),
        ("edge-tracker/pole/north/counts", topics.TopicParts("pole", "north", "counts")),
        ("edge-tracker/health/status/tracks", topics.TopicParts("health", "status", "tracks")),
    ],
)
def test_parse_topic_inverts_build_topic(topic, parts):
    assert topics.build_topic(parts.sensor, parts.message_type, parts.camera) == topic
    assert topics.parse_topic(topic) == parts
    assert topics.get_message_type(topic) == parts.message_type


@pytest.mark.parametrize("topic", ["", "edge-tracker/pole", "other/pole/status", "edge-tracker/a/b/c/counts"])
def test_parse_topic_returns_none_for_foreign_topic(topic):
    assert topics.parse_topic(topic) is None


@pytest.mark.parametrize(
    ("message_type", "expected_filter"),
    [("status", "edge-tracker/+/status"), ("health", "edge-tracker/+/health"), ("counts", "edge-tracker/+/+/counts")],
)
def test_topic_filter_has_camera_level_only_for_camera_messages(message_type, expected_filter):
    assert topics.build_topic_filter(message_type) == expected_filter
