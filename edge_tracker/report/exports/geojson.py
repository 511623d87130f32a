"""paths.geojson: the tracks and near misses that have geographic coordinates."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from edge_tracker.protocol import schema

FILE_NAME = "paths.geojson"


def serialize_track(track: schema.Track, iso_time: str) -> str:
    geometry = {"type": "LineString", "coordinates": track.path_lonlat}
    properties = {"kind": "track", "class": track.class_, "speed_kmh": track.speed_kmh}
    return _serialize_feature(track, iso_time, geometry, properties)


def serialize_conflict(message: schema.Events, conflict: schema.ConflictEvent, iso_time: str) -> str:
    geometry = {"type": "Point", "coordinates": conflict.lonlat}
    properties = {
        "kind": "near miss",
        "class": conflict.class_,
        "second_class": conflict.second_class,
        "pet_seconds": conflict.pet_seconds,
    }
    return _serialize_feature(message, iso_time, geometry, properties)


def write_geojson(features: Sequence[str], output_directory: Path) -> None:
    """Write the serialized `features`. If there are none, delete the file that a previous report may have left."""
    path = output_directory / FILE_NAME
    if features:
        path.write_text('{"type": "FeatureCollection", "features": [\n' + ",\n".join(features) + "\n]}\n")
    else:
        path.unlink(missing_ok=True)


def _serialize_feature(
    message: schema.CameraMessage, iso_time: str, geometry: Mapping[str, object], properties: Mapping[str, object]
) -> str:
    all_properties = {"sensor": message.sensor, "camera": message.camera, "time": iso_time, **properties}
    return json.dumps({"type": "Feature", "geometry": geometry, "properties": all_properties})
