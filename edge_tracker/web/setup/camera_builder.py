"""Converts the editor's state to a camera's configuration, and describes its errors in the terms of the page."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from edge_tracker.config import CameraConfig
from edge_tracker.config.fields import MAX_NAME_LENGTH, Name, Point, Polygon
from edge_tracker.config.geometry import Line
from edge_tracker.config.labels import MAX_TITLE_LENGTH, SumoEdgeId
from edge_tracker.errors import UserError
from edge_tracker.geometry.tangent_plane import LocalTangentPlane
from edge_tracker.web.setup.coordinates import Position, PositionText, Units, parse_position
from edge_tracker.web.setup.shapes import Geometry, Shape, ShapeSet, ShapeType

MIN_ARM_COUNT = 3
MIN_CALIBRATION_POINT_COUNT = 4
MIN_CALIBRATION_EXTENT_METERS = 0.5
MAX_CALIBRATION_EXTENT_METERS = 5000
MAX_SHAPE_COUNTS = {"line": 200, "zone": 200, "arm": 8, "corner": 8, "calibration-point": 100}
NAME_PUNCTUATION = "-.,&()'"

NAME_ADAPTER: TypeAdapter[object] = TypeAdapter(Name)
LINE_ADAPTER: TypeAdapter[object] = TypeAdapter(Line)
POLYGON_ADAPTER: TypeAdapter[object] = TypeAdapter(Polygon)
EDGE_ID_ADAPTER: TypeAdapter[object] = TypeAdapter(SumoEdgeId)


class BuiltCamera(NamedTuple):
    camera: CameraConfig  # with the sections that are valid and complete
    errors: list[str]
    remaining_steps: list[str]  # what the user has yet to add, which also prevents saving


class _IncompleteError(UserError):
    """A section is valid so far, but not finished."""


def build_camera(shape_set: ShapeSet, saved_camera: CameraConfig) -> BuiltCamera:
    """`saved_camera` supplies the lens distortion, which the page does not edit."""
    builder = _SectionBuilder(shape_set, saved_camera)
    sections: dict[str, Callable[[], Geometry]] = {
        "Site": builder.build_site,
        "Lines": builder.build_lines,
        "Zones": lambda: {"zones": builder.get_points_by_name("zone")},
        "Intersection": builder.build_intersection,
        "Calibration": builder.build_calibration,
        "Masks": lambda: {"masks": [shape.points for shape in builder.select_valid_shapes("mask")]},
        "Excluded areas": lambda: {"exclude": [shape.points for shape in builder.select_valid_shapes("exclude")]},
    }
    geometry: Geometry = {"view": shape_set.view}
    errors = []
    remaining_steps = []
    for label, build_section in sections.items():
        try:
            section = build_section()
            CameraConfig.model_validate(section)
            geometry.update(section)
        except _IncompleteError as error:
            remaining_steps.append(str(error))
        except UserError as error:
            errors.append(str(error))
        except ValidationError as error:
            errors.append(f"{label}: {_get_first_message(error)}")
    return BuiltCamera(CameraConfig.model_validate(geometry), errors, remaining_steps)


class _SectionBuilder:
    """Each `build_` method returns camera keys with their values, or raises UserError."""

    def __init__(self, shape_set: ShapeSet, saved_camera: CameraConfig) -> None:
        self._shape_set = shape_set
        self._saved_camera = saved_camera
        self._saved_outlines = [shape.points for shape in ShapeSet.from_camera(saved_camera).shapes]

    def build_site(self) -> Geometry:
        site = self._shape_set.site
        if len(site.title) > MAX_TITLE_LENGTH:
            raise UserError(f"Site: the title is longer than {MAX_TITLE_LENGTH} characters.")
        latlon = _parse_labeled_position("Site", site.position, "degrees")
        if latlon is None and any(site.position):
            raise _IncompleteError("The site needs both its latitude and its longitude, or neither.")
        return {"site": {"title": site.title or None, "latlon": latlon, "traffic_side": site.traffic_side}}

    def build_lines(self) -> Geometry:
        lines = self.get_points_by_name("line")
        line_directions = {}
        for shape in self._shape_set.select_shapes("line"):
            directions = _drop_empty_values(forward=shape.forward_name, backward=shape.backward_name)
            for name in directions.values():
                _validate_name(f"Direction “{name}” of line “{shape.name}”", name)
            if shape.forward_name and shape.forward_name == shape.backward_name:
                raise UserError(f"Line “{shape.name}”: its two directions need different names.")
            if directions:
                line_directions[shape.name] = directions
        return {"lines": lines, "line_directions": line_directions}

    def build_intersection(self) -> Geometry:
        arms = self.get_points_by_name("arm")
        corners = self.get_points_by_name("corner")
        if not arms and not corners:
            return {}
        compass: dict[str, str] = {}
        sumo_edges = {}
        for shape in self._shape_set.select_shapes("arm"):
            if shape.compass in compass.values():
                raise UserError(f"Arm “{shape.name}”: another arm is also on the {shape.compass} side.")
            if shape.compass:
                compass[shape.name] = shape.compass
            edges = _drop_empty_values(incoming=shape.incoming_edge, outgoing=shape.outgoing_edge)
            for edge_id in edges.values():
                _validate_value(f"Arm “{shape.name}”", EDGE_ID_ADAPTER, edge_id)
            if edges:
                sumo_edges[shape.name] = edges
        if len(arms) < MIN_ARM_COUNT:
            raise _IncompleteError(f"An intersection needs at least {MIN_ARM_COUNT} arms, and has {len(arms)} so far.")
        if len(corners) == 1:
            raise _IncompleteError("A crosswalk connects two corners, so draw a second one.")
        return {"intersection": {"arms": arms, "corners": corners, "compass": compass, "sumo_edges": sumo_edges}}

    def build_calibration(self) -> Geometry:
        shapes = self.select_valid_shapes("calibration-point")
        if not shapes:
            return {}
        units = self._shape_set.units
        parsed_positions = [
            _parse_labeled_position(f"Calibration point {number}", shape.position, units)
            for number, shape in enumerate(shapes, start=1)
        ]
        positions = [position for position in parsed_positions if position]
        if len(positions) < max(len(shapes), MIN_CALIBRATION_POINT_COUNT):
            raise _IncompleteError(
                f"Calibration needs at least {MIN_CALIBRATION_POINT_COUNT} points, each with its ground position."
            )
        _validate_extent(positions, units)
        position_key = "metres" if units == "metres" else "latlon"
        points = [
            {"image": shape.points[0], position_key: position}
            for shape, position in zip(shapes, positions, strict=True)
        ]
        saved_calibration = self._saved_camera.calibration
        distortion = saved_calibration.distortion if saved_calibration else 0
        return {"calibration": {"points": points, "distortion": distortion}}

    def get_points_by_name(self, shape_type: ShapeType) -> Geometry:
        points_by_name = {}
        for shape in self.select_valid_shapes(shape_type):
            if not shape.name:
                raise _IncompleteError(f"Each {shape_type} needs a name.")
            _validate_name(f"{shape_type.capitalize()} “{shape.name}”", shape.name)
            if shape.name in points_by_name:
                raise UserError(f"Two {shape_type}s have the same name, “{shape.name}”.")
            points_by_name[shape.name] = shape.points
        return points_by_name

    def select_valid_shapes(self, shape_type: ShapeType) -> list[Shape]:
        """Return the shapes of `shape_type`. Raise UserError if there are too many, or an outline is invalid."""
        shapes = self._shape_set.select_shapes(shape_type)
        type_label = shape_type.replace("-", " ")
        if len(shapes) > MAX_SHAPE_COUNTS.get(shape_type, math.inf):
            raise UserError(f"A camera can have at most {MAX_SHAPE_COUNTS[shape_type]} {type_label}s.")
        for number, shape in enumerate(shapes, start=1):
            # A configuration file may have a self-intersecting polygon, which must not block other changes.
            if shape_type == "calibration-point" or shape.points in self._saved_outlines:
                continue
            label = f"{type_label.capitalize()} " + (f"“{shape.name}”" if shape.name else str(number))
            _validate_value(label, LINE_ADAPTER if shape_type == "line" else POLYGON_ADAPTER, shape.points)
            if _is_self_intersecting(shape.points):
                raise UserError(f"{label}: its outline crosses itself. Move a vertex, so that no two edges cross.")
        return shapes


def _drop_empty_values(**values: str) -> dict[str, str]:
    return {key: value for key, value in values.items() if value}


def _get_first_message(error: ValidationError) -> str:
    message = error.errors(include_input=False)[0]["msg"]
    return message.removeprefix("Value error, ").replace("`", "") + "."


def _validate_value(label: str, adapter: TypeAdapter[object], value: object) -> None:
    try:
        adapter.validate_python(value)
    except ValidationError as error:
        raise UserError(f"{label}: {_get_first_message(error)}") from None


def _validate_name(label: str, name: str) -> None:
    try:
        NAME_ADAPTER.validate_python(name)
    except ValidationError:
        if name[0] in NAME_PUNCTUATION:
            rule = f"cannot start with “{name[0]}”."
        elif name[-1] in NAME_PUNCTUATION and name[-1] != ")":
            rule = f"cannot end with “{name[-1]}”."
        else:
            rule = f"can have only letters, digits, spaces and _{NAME_PUNCTUATION}, {MAX_NAME_LENGTH} at most."
        raise UserError(f"{label}: a name {rule}") from None


def _parse_labeled_position(label: str, texts: PositionText, units: Units) -> Position | None:
    try:
        return parse_position(texts, units)
    except UserError as error:
        raise UserError(f"{label}: {error}") from None


def _validate_extent(positions: Sequence[Position], units: Units) -> None:
    """Reject a scale that no camera's view has, which results from positions in the other unit."""
    points = np.array(positions)
    if units == "degrees":
        lonlat = np.flip(points, axis=1)
        points = LocalTangentPlane(origin_lonlat=lonlat[0]).lonlat_to_meters(lonlat)
    extent_meters = float(np.ptp(points, axis=0).max())
    if MIN_CALIBRATION_EXTENT_METERS <= extent_meters <= MAX_CALIBRATION_EXTENT_METERS:
        return
    extent_text = f"{extent_meters:.2f} m" if extent_meters < 1 else f"{extent_meters / 1000:.0f} km"
    other_units = "latitude and longitude" if units == "metres" else "metres"
    raise UserError(
        f"Calibration: the points span {extent_text}, which is an implausible scale. "
        f"Correct a mistyped position or, if they are in {other_units}, change “Calibrate in”."
    )


def _is_self_intersecting(vertices: Sequence[Point]) -> bool:
    edges = [(vertices[index - 1], vertex) for index, vertex in enumerate(vertices)]
    return any(_straddles_line(*pair) and _straddles_line(*pair[::-1]) for pair in combinations(edges, 2))


def _straddles_line(edge: tuple[Point, Point], line: tuple[Point, Point]) -> bool:
    """Return whether the endpoints of `edge` are strictly on opposite sides of the infinite `line`."""
    (x1, y1), (x2, y2) = line
    start_side, end_side = ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1) for x, y in edge)
    return start_side * end_side < 0
