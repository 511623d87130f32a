"""The desire line diagram: sampled paths, counting lines and near misses in image coordinates."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.report.camera_data import CameraData
from edge_tracker.report.charts.svg import VIEW_BOX_WIDTH, format_points
from edge_tracker.report.line_directions import DEFAULT_ASPECT_RATIO

MIN_ASPECT_RATIO = 0.4
MAX_ASPECT_RATIO = 4
MAX_CONFLICT_COUNT = 50
MAX_PATH_OPACITY = 0.6
PATH_OPACITY_SCALE = 1.6  # divided by the square root of the path count


class PathGroup(NamedTuple):
    class_name: str
    opacity: float
    paths: list[str]  # SVG path data


class CountingLine(NamedTuple):
    name: str
    forward_name: str | None
    start: complex
    end: complex

    @property
    def midpoint(self) -> complex:
        return (self.start + self.end) / 2

    @property
    def rotation_degrees(self) -> float:
        return math.degrees(np.angle(self.end - self.start))


@dataclass(frozen=True)
class DesireLineDiagram:
    height: float
    path_groups: list[PathGroup]  # the most frequent class first, so that rare classes are drawn on top
    lines: list[CountingLine]
    conflict_positions: list[complex]  # of the conflicts with the lowest post-encroachment time


def build_desire_line_diagram(data: CameraData) -> DesireLineDiagram | None:
    if not data.sampled_tracks and not data.layout.lines:
        return None
    aspect_ratio = data.layout.aspect or DEFAULT_ASPECT_RATIO
    height = VIEW_BOX_WIDTH / min(max(aspect_ratio, MIN_ASPECT_RATIO), MAX_ASPECT_RATIO)

    paths_by_class: dict[str, list[str]] = defaultdict(list)
    for track in data.sampled_tracks:
        paths_by_class[track.class_].append(_format_smooth_path(_scale_points(track.path, height)))
    path_groups = [
        PathGroup(class_name, min(MAX_PATH_OPACITY, PATH_OPACITY_SCALE / math.sqrt(len(paths))), paths)
        for class_name, paths in paths_by_class.items()
    ]
    path_groups.sort(key=lambda group: -len(group.paths))

    lines = [
        CountingLine(line.name, line.forward_name, *_scale_points(line.ends, height)) for line in data.layout.lines
    ]
    conflicts = sorted(data.conflicts, key=lambda conflict: conflict.pet_seconds)
    conflict_points = [conflict.place for conflict in conflicts if conflict.place][:MAX_CONFLICT_COUNT]
    return DesireLineDiagram(height, path_groups, lines, _scale_points(conflict_points, height).tolist())


def _scale_points(normalized_points: Sequence[tuple[float, float]], height: float) -> np.ndarray:
    """Convert (x, y) fractions of the frame to an (n,) array of complex view box coordinates."""
    return np.reshape(normalized_points, (-1, 2)) @ np.array([VIEW_BOX_WIDTH, 1j * height])


def _format_smooth_path(points: np.ndarray) -> str:
    """Format quadratic Bézier curves through the midpoints of the segments, which hides the grid quantization."""
    control_points = points[1:-1]
    end_points = (points[1:-1] + points[2:]) / 2
    curve_points = np.column_stack([control_points, end_points]).ravel()
    curves = f"Q{format_points(*curve_points)}" if len(curve_points) else ""
    return f"M{format_points(points[0], points[:2].mean())}{curves}L{format_points(points[-1])}"
