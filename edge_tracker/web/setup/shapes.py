"""The state of the page's editor, and its conversion from a camera's configuration."""

from __future__ import annotations

import hashlib
import json
import unicodedata
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from edge_tracker.config import CameraConfig
from edge_tracker.config.labels import LineDirectionsConfig, SumoEdgesConfig
from edge_tracker.web.setup.coordinates import Units, format_position

# The camera keys that the page edits.
GEOMETRY_KEYS = ("site", "view", "lines", "line_directions", "zones", "intersection", "calibration", "masks", "exclude")
MAX_FIELD_LENGTH = 200


def _normalize_field(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


ShapeType = Literal["line", "zone", "arm", "corner", "mask", "exclude", "calibration-point"]
FrameFraction = Annotated[float, Field(ge=0, le=1)]
Points = list[tuple[FrameFraction, FrameFraction]]
FieldText = Annotated[str, Field(max_length=MAX_FIELD_LENGTH), AfterValidator(_normalize_field)]
Geometry = dict[str, Any]  # GEOMETRY_KEYS with their values as in YAML, without those at their default


class Shape(BaseModel):
    """Text fields hold what the user typed. They are empty if not set, or if they do not apply to `type`."""

    type: ShapeType
    points: Points = Field(min_length=1)
    name: FieldText = ""
    saved_name: FieldText = ""  # the name in the file, which differs from `name` after a rename
    forward_name: FieldText = ""
    backward_name: FieldText = ""
    compass: FieldText = ""
    incoming_edge: FieldText = ""
    outgoing_edge: FieldText = ""
    position: tuple[FieldText, FieldText] = ("", "")  # of a calibration point, on the ground


class Site(BaseModel):
    title: FieldText
    position: tuple[FieldText, FieldText]  # latitude and longitude
    traffic_side: Literal["right", "left"]


class ShapeSet(BaseModel):
    """The state of the editor, which may be incomplete or invalid as a configuration."""

    shapes: list[Shape]
    view: Literal["oblique", "overhead"]
    units: Units  # of the position of every calibration point
    site: Site

    @staticmethod
    def from_camera(camera: CameraConfig) -> ShapeSet:
        shapes = _list_lines(camera)
        shapes += [Shape(type="zone", name=name, points=list(points)) for name, points in camera.zones.items()]
        shapes += _list_intersection_regions(camera)
        shapes += [Shape(type="mask", points=list(points)) for points in camera.masks]
        shapes += [Shape(type="exclude", points=list(points)) for points in camera.exclude]
        calibration_points = camera.calibration.points if camera.calibration else ()
        shapes += [
            Shape(
                type="calibration-point", points=[point.image], position=format_position(point.metres or point.latlon)
            )
            for point in calibration_points
        ]
        is_geographic = any(point.latlon for point in calibration_points)
        site = Site(
            title=camera.site.title or "",
            position=format_position(camera.site.latlon),
            traffic_side=camera.site.traffic_side,
        )
        return ShapeSet(shapes=shapes, view=camera.view, units="degrees" if is_geographic else "metres", site=site)

    def select_shapes(self, shape_type: ShapeType) -> list[Shape]:
        return [shape for shape in self.shapes if shape.type == shape_type]


def dump_geometry(camera: CameraConfig) -> Geometry:
    return camera.model_dump(mode="json", include=set(GEOMETRY_KEYS), exclude_defaults=True)


def compute_geometry_version(geometry: Geometry) -> str:
    """Return a digest with which a save detects that the file has changed since the page loaded it."""
    return hashlib.sha256(json.dumps(geometry).encode()).hexdigest()


def _list_lines(camera: CameraConfig) -> list[Shape]:
    shapes = []
    for name, points in camera.lines.items():
        directions = camera.line_directions.get(name, LineDirectionsConfig())
        shape = Shape(type="line", name=name, points=list(points))
        shape.forward_name = directions.forward or ""
        shape.backward_name = directions.backward or ""
        shapes.append(shape)
    return shapes


def _list_intersection_regions(camera: CameraConfig) -> list[Shape]:
    intersection = camera.intersection
    if intersection is None:
        return []
    shapes = []
    for name, points in intersection.arms.items():
        edges = intersection.sumo_edges.get(name, SumoEdgesConfig())
        shape = Shape(type="arm", name=name, points=list(points), compass=intersection.compass.get(name, ""))
        shape.incoming_edge = edges.incoming or ""
        shape.outgoing_edge = edges.outgoing or ""
        shapes.append(shape)
    shapes += [Shape(type="corner", name=name, points=list(points)) for name, points in intersection.corners.items()]
    return shapes
