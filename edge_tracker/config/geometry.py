"""The counting geometry of one camera: lines, zones, the intersection and the ground calibration.

The JSON form of these models is hashed into the `setup` field of `counts` messages and of the stored view file.
Adding, renaming or reordering a field, or changing a default, can change those hashes on deployed sensors.
Both hashes exclude LABEL_FIELDS.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from edge_tracker.config.fields import ConfigModel, Name, Point, Polygon
from edge_tracker.config.labels import Compass, Latitude, LineDirectionsConfig, Longitude, SiteConfig, SumoEdgesConfig
from edge_tracker.geometry.ground_plane import MAX_DISTORTION, MIN_DISTORTION, GroundPlane

MIN_LINE_LENGTH_FRACTION = 1e-3  # of the frame
VALIDATION_ASPECT_RATIO = 16 / 9  # the real frame size is unknown until the source is opened
# The fields that do not affect the counts, in the form of pydantic's `exclude` argument.
LABEL_FIELDS: dict[str, Any] = {"site": True, "line_directions": True, "intersection": {"compass", "sumo_edges"}}


def _validate_line(endpoints: tuple[Point, Point]) -> tuple[Point, Point]:
    if math.dist(*endpoints) < MIN_LINE_LENGTH_FRACTION:
        raise ValueError("a line requires two different points")
    return endpoints


def _require_known_names(key: str, names: Collection[str], shape_key: str, shape_names: Collection[str]) -> None:
    for name in names:
        if name not in shape_names:
            raise ValueError(f"`{key}` has the name {name!r}, which is not in `{shape_key}`")


Line = Annotated[tuple[Point, Point], AfterValidator(_validate_line)]
Meters = Annotated[float, Field(ge=-1e8, le=1e8)]
Distortion = Annotated[float, Field(ge=MIN_DISTORTION, le=MAX_DISTORTION)]


class IntersectionConfig(ConfigModel):
    """The regions between which turning movements (arms) and pedestrian crossings (corners) are counted."""

    arms: dict[Name, Polygon] = Field(min_length=3, max_length=8)
    corners: dict[Name, Polygon] = Field({}, max_length=8)
    compass: dict[Name, Compass] = Field({}, exclude_if=operator.not_)  # by arm: its side of the intersection
    sumo_edges: dict[Name, SumoEdgesConfig] = Field({}, exclude_if=operator.not_)  # by arm

    @model_validator(mode="after")
    def _validate_labels(self) -> IntersectionConfig:
        _require_known_names("compass", self.compass, "arms", self.arms)
        _require_known_names("sumo_edges", self.sumo_edges, "arms", self.arms)
        if len(set(self.compass.values())) < len(self.compass):
            raise ValueError("two arms have the same `compass` direction")
        return self

    @model_validator(mode="after")
    def _validate_regions(self) -> IntersectionConfig:
        if len(self.corners) == 1:
            raise ValueError("`corners` must be empty or have at least two entries, since a crossing connects two")
        if self.arms.keys() & self.corners.keys():
            raise ValueError("an arm and a corner have the same name")
        for regions in (self.arms, self.corners):
            distinct_polygons = {frozenset(polygon) for polygon in regions.values()}
            if len(distinct_polygons) < len(regions):
                raise ValueError("two arms or two corners have the same points")
        return self


class CalibrationPoint(ConfigModel):
    """An image point and its position on the ground, as either `metres` or `latlon`."""

    image: Point
    metres: tuple[Meters, Meters] | None = None
    latlon: tuple[Latitude, Longitude] | None = None


class CalibrationConfig(ConfigModel):
    """The point correspondences and the lens distortion that define the ground plane."""

    points: tuple[CalibrationPoint, ...] = Field(min_length=4, max_length=100)
    distortion: Distortion | Literal["fit"] = 0.0

    @model_validator(mode="after")
    def _validate_points(self) -> CalibrationConfig:
        is_metric = all(point.metres and not point.latlon for point in self.points)
        is_geographic = all(point.latlon and not point.metres for point in self.points)
        if not (is_metric or is_geographic):
            raise ValueError("every point requires either `metres` or `latlon`, and all must use the same key")
        self.fit_ground_plane(VALIDATION_ASPECT_RATIO)  # raises ValueError if no plane fits
        return self

    def fit_ground_plane(self, aspect_ratio: float) -> GroundPlane:
        """Fit the ground plane for a frame whose width divided by its height is `aspect_ratio`."""
        return GroundPlane(
            image_points=[point.image for point in self.points],
            world_points=[point.metres or point.latlon or () for point in self.points],
            is_geographic=self.points[0].latlon is not None,
            aspect_ratio=aspect_ratio,
            distortion=None if self.distortion == "fit" else self.distortion,
        )


class GeometryConfig(ConfigModel):
    """The camera settings that the analytics read."""

    view: Literal["oblique", "overhead"] = "oblique"
    lines: dict[Name, Line] = Field({}, max_length=200)
    zones: dict[Name, Polygon] = Field({}, max_length=200)
    intersection: IntersectionConfig | None = None
    calibration: CalibrationConfig | None = None
    near_miss_seconds: float = Field(2.0, ge=0, le=10)  # the maximum post-encroachment time reported; 0 disables
    line_directions: dict[Name, LineDirectionsConfig] = Field({}, exclude_if=operator.not_)  # by line
    site: SiteConfig = Field(SiteConfig(), exclude_if=lambda site: site == SiteConfig())

    @model_validator(mode="after")
    def _validate_line_directions(self) -> GeometryConfig:
        _require_known_names("line_directions", self.line_directions, "lines", self.lines)
        return self
