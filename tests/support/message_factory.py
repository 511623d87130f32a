"""Synthetic sensor messages as (topic, payload dict) pairs, for tests and benchmarks.

Topics and payloads are built without the package's code, so that they check it independently.
"""

import json
import os
from datetime import datetime, timedelta, timezone

import paho.mqtt.client as mqtt

from tests.support.servers import LOOPBACK_ADDRESS, wait_until

START_TIME = datetime(2026, 3, 28, tzinfo=timezone.utc)
BIN_SECONDS = 900


def make_message(message_type, sensor="pole", camera="north", **fields):
    payload = {"schema": 1, "id": os.urandom(16).hex(), "sensor": sensor, "camera": camera, **fields}
    return f"edge-tracker/{sensor}/{camera}/{message_type}", payload


def make_line_row(count, name="kerb", class_name="car"):
    return {"kind": "line", "name": name, "direction": "forward", "class": class_name, "count": count}


def make_counts_message(bin_index=0, rows=None, **fields):
    """Return the bin that starts `bin_index` bins after START_TIME. By default it has one line crossing."""
    defaults = {
        "start": (START_TIME + timedelta(seconds=BIN_SECONDS * bin_index)).isoformat(),
        "seconds": BIN_SECONDS,
        "observed_seconds": BIN_SECONDS,
        "setup": "0" * 16,
        "rows": [make_line_row(1)] if rows is None else rows,
    }
    return make_message("counts", **(defaults | fields))


def make_track_message(**fields):
    """Return the track of a car that crosses the frame from left to right."""
    defaults = {
        "class": "car",
        "start": START_TIME.isoformat(),
        "end": START_TIME.isoformat(),
        "path": [[0.1 + index / 25, 0.5] for index in range(20)],
    }
    return make_message("tracks", **(defaults | fields))


def format_json_lines(messages):
    """Return `messages` as `edge-tracker run` prints them."""
    lines = (json.dumps({"topic": topic, "payload": payload}, ensure_ascii=False) for topic, payload in messages)
    return "".join(f"{line}\n" for line in lines)


def encode_messages(messages):
    """Return (topic, bytes) pairs, as a subscriber receives them. A payload that is not a dict is unchanged."""
    return [
        (topic, json.dumps(payload).encode() if isinstance(payload, dict) else payload) for topic, payload in messages
    ]


def publish_messages(port, messages, retain=False):
    """Publish `messages` at QoS 1, and wait for the last PUBACK."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.connect(LOOPBACK_ADDRESS, port)
    client.loop_start()
    results = [client.publish(topic, payload, qos=1, retain=retain) for topic, payload in encode_messages(messages)]
    wait_until(results[-1].is_published, description="the last PUBACK")
    client.disconnect()
    client.loop_stop()
