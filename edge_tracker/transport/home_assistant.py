"""Builds Home Assistant's MQTT device discovery message (2024.11 and later) from the configuration alone."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, get_args

from edge_tracker.config import CameraConfig, Config
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.protocol import schema, topics

IDENTIFIER_HASH_CHARS = 16
AVAILABILITY_TEMPLATE = "{{ 'online' if value == 'online' else 'offline' }}"


@dataclass(frozen=True)
class _Entity:
    # Hashed into `unique_id`. If these parts or their order change, Home Assistant loses the entity's history.
    id_parts: tuple[str, ...]
    options: dict[str, Any]


@dataclass(frozen=True)
class DiscoveryMessage:
    topic: str
    device_fields: dict[str, Any]
    components: dict[str, dict[str, Any]]  # by unique id

    def build_payload(self, removed_ids: Iterable[str] = ()) -> str:
        """Home Assistant removes a component only if an update lists it with nothing but its platform."""
        removed_components = {unique_id: {"platform": "sensor"} for unique_id in removed_ids}
        return json.dumps({**self.device_fields, "components": self.components | removed_components})


def build_discovery_message(config: Config) -> DiscoveryMessage | None:
    """Return the retained message that registers the sensor as a Home Assistant device, if that is enabled."""
    if not (config.mqtt and config.mqtt.home_assistant):
        return None
    sensor_id = config.sensor_id
    components = {}
    for camera_name, camera in config.cameras.items():
        for entity in _build_camera_entities(sensor_id, camera_name, camera):
            unique_id = _hash_identifier(sensor_id, camera_name, *entity.id_parts)
            components[unique_id] = {"platform": "sensor", "unique_id": unique_id, **entity.options}

    device_id = _hash_identifier(sensor_id)
    status_topic = topics.build_topic(sensor_id, topics.STATUS)
    device_fields = {
        "device": {"identifiers": [device_id], "name": sensor_id, "model": "edge-tracker"},
        "origin": {"name": "edge-tracker", "sw_version": version("edge-tracker")},
        "availability": [{"topic": status_topic, "value_template": AVAILABILITY_TEMPLATE}],
    }
    return DiscoveryMessage(f"homeassistant/device/{device_id}/config", device_fields, components)


def _build_camera_entities(sensor_id: str, camera_name: str, camera: CameraConfig) -> Iterator[_Entity]:
    yield _build_state_entity(sensor_id, camera_name)
    for class_name in CLASS_NAMES:
        yield _build_count_entity(sensor_id, camera_name, "track", {"class": class_name})
    for line_name in camera.lines:
        for direction in get_args(schema.Direction):
            yield _build_count_entity(sensor_id, camera_name, "line", {"name": line_name, "direction": direction})
    for zone_name in camera.zones:
        yield _build_count_entity(sensor_id, camera_name, "zone", {"name": zone_name})


def _build_state_entity(sensor_id: str, camera_name: str) -> _Entity:
    filters = _build_jinja_filters({"name": camera_name})
    options = {
        "name": f"{camera_name} state",
        "state_topic": topics.build_topic(sensor_id, topics.HEALTH),
        "value_template": _wrap_jinja_expression(f"value_json.cameras{filters} | map(attribute='state') | first"),
        "entity_category": "diagnostic",
    }
    return _Entity(("state",), options)


def _build_count_entity(sensor_id: str, camera_name: str, row_type: str, row_fields: dict[str, str]) -> _Entity:
    """Return the entity that sums the rows of `row_type` that match `row_fields`. Their order affects its id."""
    filters = _build_jinja_filters({"kind": row_type, **row_fields})
    total = f"value_json.rows{filters} | sum(attribute='count')"
    options = {
        "name": " ".join((camera_name, *row_fields.values())),
        "state_topic": topics.build_topic(sensor_id, topics.COUNTS, camera_name),
        # The count of an unobserved bin is unknown, not zero.
        "value_template": _wrap_jinja_expression(f"{total} if value_json.observed_seconds else None"),
        "state_class": "measurement",
        "force_update": True,
    }
    return _Entity((row_type, *row_fields.values()), options)


def _build_jinja_filters(fields: dict[str, str]) -> str:
    """Return one `selectattr` filter per field. A JSON string is a valid Jinja literal, so names cannot inject code."""
    return "".join(
        f" | selectattr('{key}', 'eq', {json.dumps(value, ensure_ascii=False)})" for key, value in fields.items()
    )


def _wrap_jinja_expression(expression: str) -> str:
    return "{{ " + expression + " }}"


def _hash_identifier(*names: str) -> str:
    """Return an id for `names`, which may contain characters that Home Assistant does not allow in ids."""
    return "edge-tracker-" + hashlib.sha256("/".join(names).encode()).hexdigest()[:IDENTIFIER_HASH_CHARS]
