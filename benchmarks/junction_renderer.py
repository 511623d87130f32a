"""Renders the simulated intersection from above, in the projection of `benchmarks.sumo`."""

from collections import defaultdict

import cv2
import numpy as np

from benchmarks.sumo import FRAME_SIZE, PIXELS_PER_METER
from benchmarks.sumo_simulation import LANE_WIDTH_M

MARGIN_PIXELS = 64  # around FRAME_SIZE, for the camera's drift
CANVAS_SIZE = (FRAME_SIZE[0] + 2 * MARGIN_PIXELS, FRAME_SIZE[1] + 2 * MARGIN_PIXELS)
TEXTURE_PIXELS_PER_METER = 8

SIDEWALK_WIDTH_M = 3
CURB_RADIUS_M = 4
MARKING_COLOR_BGR = (205, 205, 205)
MARKING_WIDTH_M = 0.15
STOP_LINE_WIDTH_M = 0.4
DASH_LENGTH_M = 3
DASH_PERIOD_M = 8
CROSSWALK_WIDTH_M = 3.4
CROSSWALK_STRIPE_WIDTH_M = 0.5
ARM_LENGTH_M = 70

BOX_TO_VEHICLE_RATIO = 1.1  # a labeled box includes some road
PEDESTRIAN_SIZE_M = (0.65, 1.2)  # as projected into the image


def project_to_canvas(positions_m):
    return np.asarray(positions_m) * (PIXELS_PER_METER, -PIXELS_PER_METER) + np.divide(CANVAS_SIZE, 2)


def render_background(textures, curb_m, stop_line_m):
    width, height = CANVAS_SIZE
    x_m = (np.arange(width) - width / 2) / PIXELS_PER_METER
    y_m = (np.arange(height)[:, None] - height / 2) / PIXELS_PER_METER
    # The signed distance from the curb, which is rounded at each corner of the intersection.
    x_offset_m, y_offset_m = np.broadcast_arrays(curb_m + CURB_RADIUS_M - abs(x_m), curb_m + CURB_RADIUS_M - abs(y_m))
    curb_distance_m = CURB_RADIUS_M - np.hypot(x_offset_m.clip(0), y_offset_m.clip(0))

    canvas = np.where((x_m * y_m > 0)[..., None], _tile_texture(textures["roofs"]), _tile_texture(textures["trees"]))
    for name, max_distance_m in (("sidewalk", SIDEWALK_WIDTH_M), ("asphalt", 0)):
        is_covered = curb_distance_m < max_distance_m
        canvas[is_covered] = _tile_texture(textures[name])[is_covered]
    for left, bottom, right, top in _generate_arm_markings(curb_m, stop_line_m):
        vertices_m = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
        for _ in range(4):
            vertices_m = vertices_m[:, ::-1] * (-1, 1)
            cv2.fillConvexPoly(canvas, project_to_canvas(vertices_m).round().astype(np.int32), MARKING_COLOR_BGR)
    return cv2.GaussianBlur(canvas, (3, 3), 0)


def render_frames(background, trajectories, sprites, step_count, rng):
    """Yield a BGR image of CANVAS_SIZE for each simulation step."""
    placements_by_step = defaultdict(list)
    for trajectory in trajectories:
        sprite, centers_m, angles_degrees = _choose_sprite(trajectory, sprites, rng)
        for step, center, angle in zip(trajectory.steps, project_to_canvas(centers_m), angles_degrees, strict=True):
            placements_by_step[step].append((sprite, center, angle))
    for step in range(step_count):
        canvas = background.copy()
        for placement in placements_by_step[step]:
            _draw_sprite(canvas, *placement)
        yield canvas


def _tile_texture(texture):
    scale = PIXELS_PER_METER / TEXTURE_PIXELS_PER_METER
    tile = cv2.resize(texture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    padding = ((0, CANVAS_SIZE[1] - tile.shape[0]), (0, CANVAS_SIZE[0] - tile.shape[1]), (0, 0))
    return np.pad(tile, padding, mode="symmetric")


def _generate_arm_markings(curb_m, stop_line_m):
    """Yield the (left, bottom, right, top) in meters of each marking of the south arm."""
    half_width_m = MARKING_WIDTH_M / 2
    yield -half_width_m, -ARM_LENGTH_M, half_width_m, -stop_line_m
    yield 0, -stop_line_m - STOP_LINE_WIDTH_M, curb_m, -stop_line_m
    for x_m in (-LANE_WIDTH_M, LANE_WIDTH_M):
        for distance_m in np.arange(stop_line_m, ARM_LENGTH_M, DASH_PERIOD_M):
            yield x_m - half_width_m, -distance_m - DASH_LENGTH_M, x_m + half_width_m, -distance_m
    crosswalk_start_m = STOP_LINE_WIDTH_M - stop_line_m
    for x_m in np.arange(-curb_m, curb_m, 2 * CROSSWALK_STRIPE_WIDTH_M):
        yield x_m, crosswalk_start_m, x_m + CROSSWALK_STRIPE_WIDTH_M, crosswalk_start_m + CROSSWALK_WIDTH_M


def _choose_sprite(trajectory, sprites, rng):
    """Return a scaled BGRA sprite, and its center in meters and counterclockwise rotation at each step."""
    vehicle_type = trajectory.vehicle_type
    if vehicle_type is None:
        candidates = sprites.pedestrians
        size_m = np.array(PEDESTRIAN_SIZE_M)
        centers_m = trajectory.positions_m
        angles_degrees = np.zeros(len(centers_m))
    else:
        candidates = sprites.vehicles
        size_m = BOX_TO_VEHICLE_RATIO * np.array([vehicle_type.length_m, vehicle_type.width_m])
        headings = np.radians(trajectory.headings_degrees)
        directions = np.column_stack([np.sin(headings), np.cos(headings)])
        centers_m = trajectory.positions_m - directions * vehicle_type.length_m / 2
        angles_degrees = 90 - trajectory.headings_degrees
    size = (size_m * PIXELS_PER_METER).round().astype(int).tolist()
    source = candidates[rng.integers(len(candidates))]
    interpolation = cv2.INTER_AREA if source.shape[0] > size[1] else cv2.INTER_CUBIC
    return cv2.resize(source, size, interpolation=interpolation), centers_m, angles_degrees


def _draw_sprite(canvas, sprite, center, angle_degrees):
    radius = np.hypot(*sprite.shape[:2]) / 2
    left, top = np.clip(center - radius, 0, CANVAS_SIZE).astype(int)
    right, bottom = np.clip(center + radius + 1, 0, CANVAS_SIZE).astype(int)
    region = canvas[top:bottom, left:right]
    if region.size == 0:
        return
    sprite_center = np.divide(sprite.shape[1::-1], 2)
    matrix = cv2.getRotationMatrix2D(sprite_center, angle_degrees, 1)
    matrix[:, 2] += center - (left, top) - sprite_center
    rotated = cv2.warpAffine(sprite, matrix, region.shape[1::-1])
    alpha = rotated[..., 3:] / np.float32(255)
    region[:] = alpha * rotated[..., :3] + (1 - alpha) * region
