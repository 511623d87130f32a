"""Describes how a camera is set up, so that a consumer of its counts can interpret and compare them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from edge_tracker.analytics.analyzer import TrafficAnalyzer
from edge_tracker.analytics.intersection import IntersectionRegions
from edge_tracker.config.camera import CameraConfig
from edge_tracker.config.geometry import LABEL_FIELDS, GeometryConfig

DIGEST_HEX_LENGTH = 16


@dataclass(frozen=True)
class RegionLayout:
    """An arm or a corner of an intersection."""

    name: str
    label_number: int  # its digit in activity labels
    bearing_degrees: float  # from the center, clockwise from up in the image


@dataclass(frozen=True)
class CameraLayout:
    """The properties of the geometry that depend on the frame size."""

    aspect_ratio: float | None  # None until there is a frame
    arms: tuple[RegionLayout, ...]
    corners: tuple[RegionLayout, ...]
    calibration_error_m: float | None


def compute_setup_digest(camera: CameraConfig, model_digest: str | None) -> str:
    """Return a hash of everything that affects the counts. It excludes the source and its credentials."""
    field_names = {*GeometryConfig.model_fields, "masks", "exclude"}
    geometry_json = camera.model_dump_json(include=field_names, exclude=LABEL_FIELDS, exclude_defaults=True)
    return hashlib.sha256(f"{geometry_json} {model_digest}".encode()).hexdigest()[:DIGEST_HEX_LENGTH]


def describe_layout(analyzer: TrafficAnalyzer, aspect_ratio: float | None) -> CameraLayout:
    movement_detector = analyzer.movement_detector
    return CameraLayout(
        aspect_ratio=aspect_ratio,
        arms=_describe_regions(movement_detector.arms if movement_detector else None),
        corners=_describe_regions(movement_detector.corners if movement_detector else None),
        calibration_error_m=analyzer.ground_plane.rms_error_m if analyzer.ground_plane else None,
    )


def _describe_regions(regions: IntersectionRegions | None) -> tuple[RegionLayout, ...]:
    if regions is None:
        return ()
    return tuple(map(RegionLayout, regions.names, regions.label_numbers, regions.compute_bearings()))
