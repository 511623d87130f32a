"""Feedback on the drawn shapes: their counts on the previewed tracks, and a metric grid on the ground plane."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_tracker.analytics.analyzer import TrafficAnalyzer
from edge_tracker.analytics.events import Event, FinishedTrack, LineCrossing, TurningMovement, ZoneVisit
from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.geometry.ground_plane import GroundPlane
from edge_tracker.geometry.polygons import is_inside_any_polygon
from edge_tracker.web.setup.camera_builder import MIN_CALIBRATION_POINT_COUNT
from edge_tracker.web.setup.preview import SceneSnapshot
from edge_tracker.web.setup.shapes import Shape, ShapeSet

GRID_SPACING_CHOICES_METERS = (0.5, 1, 2, 5, 10, 20, 50, 100)
TARGET_GRID_CELL_COUNT = 14  # across the calibration points
MAX_GRID_RADIUS_CELLS = 2 * TARGET_GRID_CELL_COUNT
GRID_SAMPLES_PER_CELL = 2  # Lens distortion bends the grid lines.
MAX_GRID_OFFSET_FRAME_FRACTION = 0.7  # from the frame's center, so that the lines extend past its edges
GRID_COORDINATE_DECIMALS = 4
ESTIMATE_NOTE = "The counts are estimates until you save, because masks and excluded areas change what is detected."


class GroundGrid(NamedTuple):
    spacing_meters: float
    polylines: list[list[list[float]]]  # in fractions of the frame


class ShapeEvaluation(NamedTuple):
    summaries: list[str]  # one for each shape
    grid: GroundGrid | None  # None without a valid calibration
    class_counts: dict[str, int]  # of road users, as in a `counts` message
    count_note: str


class _EventCounts:
    def __init__(self, events: Sequence[Event]) -> None:
        self.crossings = Counter(
            (event.line_name, event.is_forward) for event in events if isinstance(event, LineCrossing)
        )
        self.classes = Counter(
            CLASS_NAMES[event.class_id] for event in events if isinstance(event, FinishedTrack) and event.has_moved
        )
        self.visits = Counter(event.zone_name for event in events if isinstance(event, ZoneVisit))
        self.movements = Counter(
            (event.origin, event.turn, event.destination) for event in events if isinstance(event, TurningMovement)
        )


def evaluate_shapes(
    shape_set: ShapeSet, camera: CameraConfig, tracked_camera: CameraConfig, scene: SceneSnapshot
) -> ShapeEvaluation:
    """Run the daemon's analytics on `scene`, which was tracked with the masks of `tracked_camera`.

    `camera` has the valid part of `shape_set`.
    """
    polygons = {*camera.masks, *camera.exclude}
    tracked_polygons = {*tracked_camera.masks, *tracked_camera.exclude}
    count_note = "" if polygons == tracked_polygons else ESTIMATE_NOTE
    centers = (scene.tracks.xyxy[:, :2] + scene.tracks.xyxy[:, 2:]) / 2 / scene.frame_size
    tracks = scene.tracks.select_rows(~is_inside_any_polygon(centers, polygons - tracked_polygons))

    camera_without_conflicts = camera.model_copy(update={"near_miss_seconds": 0})
    analyzer = TrafficAnalyzer(camera_without_conflicts, scene.frame_size)
    event_counts = _EventCounts(analyzer.process_tracks(tracks) + analyzer.end_all_tracks())
    summaries = [_summarize_shape(shape, camera, event_counts) for shape in shape_set.shapes]
    ground_plane = analyzer.ground_plane
    if ground_plane is None:
        return ShapeEvaluation(summaries, None, event_counts.classes, count_note)

    point_indices = [index for index, shape in enumerate(shape_set.shapes) if shape.type == "calibration-point"]
    if len(point_indices) > MIN_CALIBRATION_POINT_COUNT:
        summaries[point_indices[-1]] = f"RMS error of all points: {ground_plane.rms_error_m:.2f} m"
    else:
        summaries[point_indices[-1]] = "Four points always fit exactly. Add a fifth to measure the error."
    image_points = np.array([shape_set.shapes[index].points[0] for index in point_indices])
    return ShapeEvaluation(summaries, _build_ground_grid(ground_plane, image_points), event_counts.classes, count_note)


def _summarize_shape(shape: Shape, camera: CameraConfig, event_counts: _EventCounts) -> str:
    if shape.type == "line" and shape.name in camera.lines:
        forward_count = event_counts.crossings[shape.name, True]
        backward_count = event_counts.crossings[shape.name, False]
        return (
            f"{forward_count} {shape.forward_name or 'forward'}, {backward_count} {shape.backward_name or 'backward'}"
        )
    if shape.type == "zone" and shape.name in camera.zones:
        return f"{event_counts.visits[shape.name]} visits"
    if shape.type in ("arm", "corner"):
        return "\n".join(
            f"{count} {turn} to {destination}" if destination else f"{count} {turn}"
            for (origin, turn, destination), count in event_counts.movements.most_common()
            if origin == shape.name
        )
    return ""


def _build_ground_grid(ground_plane: GroundPlane, image_points: np.ndarray) -> GroundGrid:
    """Project a square grid around the calibration points, `image_points` (n, 2), into the image."""
    ground_points = ground_plane.image_to_ground(image_points)
    extent_meters = float(np.ptp(ground_points, axis=0).max())
    spacing_meters = min(
        GRID_SPACING_CHOICES_METERS,
        key=lambda spacing: abs(math.log(spacing * TARGET_GRID_CELL_COUNT / extent_meters)),
    )
    radius_cells = min(math.ceil(extent_meters / spacing_meters), MAX_GRID_RADIUS_CELLS)
    origin = (ground_points.mean(axis=0) / spacing_meters).round() * spacing_meters

    line_offsets = np.arange(-radius_cells, radius_cells + 1)
    sample_offsets = np.linspace(-radius_cells, radius_cells, 2 * radius_cells * GRID_SAMPLES_PER_CELL + 1)
    # Both have shape (line_count, sample_count, 2), in cells.
    constant_x_lines = np.stack(np.meshgrid(line_offsets, sample_offsets, indexing="ij"), axis=-1)
    constant_y_lines = np.flip(constant_x_lines, axis=-1)

    polylines = []
    for line in (*constant_x_lines, *constant_y_lines):
        points = ground_plane.ground_to_image(origin + spacing_meters * line)
        is_near_frame = (abs(points - 0.5) < MAX_GRID_OFFSET_FRAME_FRACTION).all(axis=1)
        if is_near_frame.sum() > 1:
            polylines.append(points[is_near_frame].round(GRID_COORDINATE_DECIMALS).tolist())
    return GroundGrid(spacing_meters, polylines)
