"""The MQTT topic table. No other module spells out the topic format.

Sensor topics:  edge-tracker/<sensor>/{status,health}
Camera topics:  edge-tracker/<sensor>/<camera>/{counts,tracks,events,activities,live}
Receipt topic:  edge-tracker-receipts/<sensor>

Receipts flow from the collector to a sensor. Their root differs, so that a subscriber to edge-tracker/# receives only
what sensors publish, and a sensor's permission to publish does not extend to its receipt.
"""

from __future__ import annotations

from typing import NamedTuple

TOPIC_ROOT = "edge-tracker"
RECEIPT_TOPIC_ROOT = "edge-tracker-receipts"

# Message types. The type is the last level of the topic.
STATUS = "status"
HEALTH = "health"
COUNTS = "counts"
TRACKS = "tracks"
EVENTS = "events"
ACTIVITIES = "activities"
LIVE = "live"

SENSOR_MESSAGE_TYPES = (STATUS, HEALTH)  # their topics have no camera level
INDIVIDUAL_MESSAGE_TYPES = (TRACKS, EVENTS, ACTIVITIES)  # they share one series of sequence numbers

# Payloads of the retained status topic, which are plain text and not JSON.
STATUS_ONLINE = "online"
STATUS_STOPPED = "stopped"  # after a clean shutdown
STATUS_OFFLINE = "offline"  # the last will, published by the broker
SENSOR_STATUSES = (STATUS_ONLINE, STATUS_STOPPED, STATUS_OFFLINE)

_SINGLE_LEVEL_WILDCARD = "+"


class TopicParts(NamedTuple):
    sensor: str
    camera: str | None
    message_type: str


def build_topic(sensor: str, message_type: str, camera: str | None = None) -> str:
    """Return the camera topic for `message_type`, or the sensor topic if `camera` is None."""
    if camera is None:
        return f"{TOPIC_ROOT}/{sensor}/{message_type}"
    return f"{TOPIC_ROOT}/{sensor}/{camera}/{message_type}"


def build_receipt_topic(sensor: str) -> str:
    return f"{RECEIPT_TOPIC_ROOT}/{sensor}"


def build_topic_filter(message_type: str) -> str:
    """Return the subscription filter that matches `message_type` from every sensor and camera."""
    camera = None if message_type in SENSOR_MESSAGE_TYPES else _SINGLE_LEVEL_WILDCARD
    return build_topic(_SINGLE_LEVEL_WILDCARD, message_type, camera)


def get_message_type(topic: str) -> str:
    """Return the last level of `topic`."""
    return topic.rpartition("/")[2]


def parse_topic(topic: str) -> TopicParts | None:
    """Split `topic` into its levels, or return None if it is neither a sensor topic nor a camera topic."""
    match topic.split("/"):
        case [root, sensor, message_type] if root == TOPIC_ROOT:
            return TopicParts(sensor, None, message_type)
        case [root, sensor, camera, message_type] if root == TOPIC_ROOT:
            return TopicParts(sensor, camera, message_type)
        case _:
            return None
