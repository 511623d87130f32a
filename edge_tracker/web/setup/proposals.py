"""Proposes counting lines and intersection arms from observed paths.

Inputs and results are in fractions of the frame's width and height. Internally, both axes are in fractions of the
frame's longer side, so that angles are preserved. All lengths below use that unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial import ConvexHull

from edge_tracker.geometry.polygons import PolygonVertices, is_inside_polygon
from edge_tracker.vision.frame import Size
from edge_tracker.web.setup.camera_builder import MIN_ARM_COUNT
from edge_tracker.web.setup.track_overlay import COORDINATE_DECIMALS

SAMPLES_PER_PATH = 20
MAX_PATH_COUNT = 400
MAX_PROPOSAL_COUNT = 8
MIN_SUPPORT_COUNT = 3  # paths per line, or path ends per arm
MIN_PATH_DISPLACEMENT = 0.12  # A shorter path has no reliable direction.
SHAPE_MARGIN = 0.03
MIN_VECTOR_LENGTH = 1e-9

MAX_CANDIDATE_LINE_COUNT = 400
HEADING_RADIUS_SAMPLES = 2
MAX_LANE_GAP = 0.07  # Paths further apart than this are on different roads.
MIN_PARALLEL_PATH_SINE = 0.75  # of the crossing angle, for a path to widen a candidate line
MIN_COUNTED_PATH_SINE = 0.5  # of the crossing angle, for a path to be counted by a line
LINE_LENGTH_COST = 0.5  # Of two lines that count the same paths, the shorter is closer to perpendicular.
MIN_LINE_SUPPORT_FRACTION = 0.06

MIN_ARM_PATH_COUNT = 20
MAX_TRAVERSING_FRACTION = 0.2  # of the paths that enter an arm
PATH_END_SAMPLE_COUNT = 5
MIN_OUTWARD_COSINE = 0.5
ARM_CLUSTER_DISTANCE = 0.9  # between pairs of unit vectors
MIN_ARM_SUPPORT_FRACTION = 0.02
ARM_WIDTH_PERCENTILES = (1, 99)
OVERLAP_SAMPLES_PER_AXIS = 40

PointList = list[list[float]]


class _PathCrossings(NamedTuple):
    """The points at which paths cross an infinite line. Each field has shape (crossing_count,)."""

    path_indices: np.ndarray
    offsets: np.ndarray  # along the line, from its origin
    sines: np.ndarray  # of the crossing angle


def propose_lines(
    paths: Sequence[np.ndarray], frame_size: Size, existing_lines: Sequence[PolygonVertices]
) -> list[PointList]:
    """Propose lines perpendicular to the main flows, by greedy set cover of the paths that no line counts yet.

    Each of `paths` has shape (point_count, 2).
    """
    frame_extent = np.array(frame_size) / max(frame_size)
    resampled_paths = _resample_paths(paths, frame_extent)
    if not len(resampled_paths):
        return []
    candidates = _build_candidate_lines(resampled_paths).clip(0, frame_extent)
    is_counted = np.array([_is_counted_by_line(resampled_paths, line) for line in candidates])  # (candidates, paths)
    costs = 1 + LINE_LENGTH_COST * _compute_lengths(candidates[:, 1] - candidates[:, 0])
    is_uncovered = np.ones(len(resampled_paths), bool)
    for line in existing_lines:
        is_uncovered &= ~_is_counted_by_line(resampled_paths, np.array(line) * frame_extent)

    min_support = max(MIN_SUPPORT_COUNT, MIN_LINE_SUPPORT_FRACTION * len(resampled_paths))
    lines: list[PointList] = []
    while len(lines) < MAX_PROPOSAL_COUNT:
        gains = (is_counted & is_uncovered).sum(axis=1)
        best_index = np.argmax(gains / costs)
        if gains[best_index] < min_support:
            break
        lines.append(sorted(_convert_to_frame_fractions(candidates[best_index], frame_extent)))
        is_uncovered &= ~is_counted[best_index]
    return lines


def propose_arms(
    paths: Sequence[np.ndarray], frame_size: Size, existing_arms: Sequence[PolygonVertices]
) -> list[PointList]:
    """Propose a polygon around each cluster of path ends, ordered counterclockwise from the bottom of the frame.

    Each of `paths` has shape (point_count, 2). Nothing is proposed unless they show at least MIN_ARM_COUNT roads.
    """
    frame_extent = np.array(frame_size) / max(frame_size)
    resampled_paths = _resample_paths(paths, frame_extent)
    if len(resampled_paths) < MIN_ARM_PATH_COUNT:
        return []
    center = np.median(resampled_paths[:, SAMPLES_PER_PATH // 2], axis=0)
    # Shape (2 * path_count, PATH_END_SAMPLE_COUNT, 2). Each runs from an endpoint toward the middle of its path.
    path_ends = np.concatenate([resampled_paths, resampled_paths[:, ::-1]])[:, :PATH_END_SAMPLE_COUNT]
    headings = _normalize_vectors(path_ends[:, 0] - path_ends[:, -1])
    radial_directions = _normalize_vectors(path_ends[:, 0] - center)
    # An end that does not point away from the center is a track that was lost within the intersection.
    is_outward = (headings * radial_directions).sum(axis=1) > MIN_OUTWARD_COSINE
    path_ends = path_ends[is_outward]
    headings = headings[is_outward]
    radial_directions = radial_directions[is_outward]
    if len(path_ends) < MIN_SUPPORT_COUNT:
        return []

    # Cluster by direction and not by position, since a queue or a weak detector ends tracks anywhere along an arm.
    features = np.hstack([headings, radial_directions])
    cluster_ids = fclusterdata(features, ARM_CLUSTER_DISTANCE, criterion="distance", method="average")
    cluster_sizes = np.bincount(cluster_ids)
    min_support = max(MIN_SUPPORT_COUNT, MIN_ARM_SUPPORT_FRACTION * len(path_ends))
    existing_polygons = [np.array(arm) * frame_extent for arm in existing_arms]
    polygons: list[np.ndarray] = []
    for cluster_id in np.argsort(-cluster_sizes)[:MAX_PROPOSAL_COUNT]:
        if cluster_sizes[cluster_id] < min_support:
            break
        is_member = cluster_ids == cluster_id
        arm_direction = _normalize_vectors(headings[is_member].mean(axis=0))
        polygon = _fit_arm_polygon(path_ends[is_member], arm_direction, frame_extent)
        has_overlap = any(_has_overlap(polygon, other) for other in existing_polygons + polygons)
        if not has_overlap and not _is_within_intersection(polygon, resampled_paths):
            polygons.append(polygon)
    if len(existing_polygons + polygons) < MIN_ARM_COUNT:
        return []

    polygons.sort(key=lambda polygon: _compute_arm_angle(polygon, center))
    return [_convert_to_frame_fractions(polygon, frame_extent) for polygon in polygons]


def _resample_paths(paths: Sequence[np.ndarray], frame_extent: np.ndarray) -> np.ndarray:
    """Resample the moving paths evenly by arc length, so that waiting at a signal adds no weight.

    Returns shape (path_count, SAMPLES_PER_PATH, 2).
    """
    resampled_paths = []
    for path in paths:
        points = path * frame_extent
        if _compute_lengths(points[-1] - points[0]) >= MIN_PATH_DISPLACEMENT:
            arc_lengths = np.r_[0, _compute_lengths(np.diff(points, axis=0)).cumsum()]
            sample_arc_lengths = np.linspace(0, arc_lengths[-1], SAMPLES_PER_PATH)
            resampled_paths.append([np.interp(sample_arc_lengths, arc_lengths, values) for values in points.T])
    return np.array(resampled_paths[-MAX_PATH_COUNT:]).reshape(-1, 2, SAMPLES_PER_PATH).transpose(0, 2, 1)


def _build_candidate_lines(paths: np.ndarray) -> np.ndarray:
    """Return lines (candidate_count, 2, 2) through a random sample of points from the middle half of `paths`."""
    sample_indices = np.arange(SAMPLES_PER_PATH // 4, SAMPLES_PER_PATH - SAMPLES_PER_PATH // 4)
    points = paths[:, sample_indices].reshape(-1, 2)
    points_ahead = paths[:, sample_indices + HEADING_RADIUS_SAMPLES].reshape(-1, 2)
    points_behind = paths[:, sample_indices - HEADING_RADIUS_SAMPLES].reshape(-1, 2)
    headings = points_ahead - points_behind
    shuffled_indices = np.random.default_rng(0).permutation(np.flatnonzero(headings.any(axis=1)))
    selected_indices = shuffled_indices[:MAX_CANDIDATE_LINE_COUNT]
    return np.array([_fit_line_across_flow(paths, points[index], headings[index]) for index in selected_indices])


def _fit_line_across_flow(paths: np.ndarray, point: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Return the line (2, 2) through `point` that spans the adjacent paths along `heading`, in either direction."""
    line_direction = _normalize_vectors(_get_perpendicular(heading))
    crossings = _find_crossings(paths, point, line_direction)
    parallel_offsets = crossings.offsets[crossings.sines > MIN_PARALLEL_PATH_SINE]
    offsets = np.append(parallel_offsets, 0.0)
    offsets.sort()
    clusters = np.split(offsets, np.flatnonzero(np.diff(offsets) > MAX_LANE_GAP) + 1)
    point_cluster = next(cluster for cluster in clusters if cluster[-1] >= 0)  # `point` has offset 0
    return point + np.outer([point_cluster[0] - SHAPE_MARGIN, point_cluster[-1] + SHAPE_MARGIN], line_direction)


def _find_crossings(paths: np.ndarray, origin: np.ndarray, line_direction: np.ndarray) -> _PathCrossings:
    signed_distances = (paths - origin) @ _get_perpendicular(line_direction)
    offsets = (paths - origin) @ line_direction
    is_positive_side = signed_distances > 0
    path_indices, sample_indices = np.nonzero(is_positive_side[:, 1:] != is_positive_side[:, :-1])
    before = (path_indices, sample_indices)
    after = (path_indices, sample_indices + 1)
    distance_changes = signed_distances[after] - signed_distances[before]
    offset_changes = offsets[after] - offsets[before]
    return _PathCrossings(
        path_indices,
        offsets=offsets[before] - signed_distances[before] * offset_changes / distance_changes,
        sines=abs(distance_changes) / np.hypot(distance_changes, offset_changes),
    )


def _is_counted_by_line(paths: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Return a boolean array (path_count,): whether each path crosses the segment `line` (2, 2) steeply enough."""
    line_vector = line[1] - line[0]
    crossings = _find_crossings(paths, line[0], _normalize_vectors(line_vector))
    is_on_segment = (crossings.offsets >= 0) & (crossings.offsets <= _compute_lengths(line_vector))
    is_counted = is_on_segment & (crossings.sines > MIN_COUNTED_PATH_SINE)
    return np.isin(np.arange(len(paths)), crossings.path_indices[is_counted])


def _fit_arm_polygon(path_ends: np.ndarray, arm_direction: np.ndarray, frame_extent: np.ndarray) -> np.ndarray:
    """Return a rectangle along `arm_direction` around nearly all of `path_ends`, clipped to the frame."""
    basis = np.array([arm_direction, _get_perpendicular(arm_direction)])
    longitudinal, lateral = (path_ends @ basis.T).transpose(2, 0, 1)
    inner = np.median(longitudinal[:, -1])
    outer = longitudinal.max() + SHAPE_MARGIN
    left, right = np.percentile(lateral[longitudinal >= inner], ARM_WIDTH_PERCENTILES)
    left -= SHAPE_MARGIN
    right += SHAPE_MARGIN
    corners = (np.array([[inner, left], [outer, left], [outer, right], [inner, right]]) @ basis).clip(0, frame_extent)
    # Clipping can make corners collinear or coincident. The option QJ (joggle the input) lets Qhull accept that.
    return corners[ConvexHull(corners, qhull_options="QJ").vertices]


def _is_within_intersection(polygon: np.ndarray, paths: np.ndarray) -> bool:
    """Return whether many `paths` traverse `polygon`. On an arm, a path starts or ends instead."""
    is_inside = is_inside_polygon(paths.reshape(-1, 2), polygon).reshape(len(paths), SAMPLES_PER_PATH)
    enters = is_inside.any(axis=1)
    starts_inside = is_inside[:, :PATH_END_SAMPLE_COUNT].any(axis=1)
    ends_inside = is_inside[:, -PATH_END_SAMPLE_COUNT:].any(axis=1)
    traverses = enters & ~starts_inside & ~ends_inside
    return bool(traverses.sum() > MAX_TRAVERSING_FRACTION * enters.sum())


def _has_overlap(polygon: np.ndarray, other: np.ndarray) -> bool:
    """Test for overlap on a grid of sample points over the bounding box of `polygon`."""
    x_values, y_values = np.linspace(polygon.min(axis=0), polygon.max(axis=0), OVERLAP_SAMPLES_PER_AXIS).T
    points = np.stack(np.meshgrid(x_values, y_values), axis=-1).reshape(-1, 2)
    return bool((is_inside_polygon(points, polygon) & is_inside_polygon(points, other)).any())


def _compute_arm_angle(polygon: np.ndarray, center: np.ndarray) -> float:
    """Return the counterclockwise angle in radians from the lower left diagonal, so the bottom arm comes first."""
    x_offset, y_offset = polygon.mean(axis=0) - center
    return (np.arctan2(x_offset, y_offset) + np.pi / 4) % (2 * np.pi)


def _get_perpendicular(vector: np.ndarray) -> np.ndarray:
    x, y = vector.tolist()
    return np.array([-y, x])


def _compute_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), MIN_VECTOR_LENGTH)


def _convert_to_frame_fractions(points: np.ndarray, frame_extent: np.ndarray) -> PointList:
    return np.round(points / frame_extent, COORDINATE_DECIMALS).tolist()
