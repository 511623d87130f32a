"""Renders the intersection as a camera on a mast sees it, with the painter's algorithm."""

import functools

import cv2
import numpy as np

from benchmarks.synthetic_street.meshes import build_mesh
from benchmarks.synthetic_street.traffic import ARM_NAMES, ARM_START_M, ROAD_HALF_WIDTH_M

FRAME_SIZE = (960, 540)
CAMERA_POSITION_M = np.array([17.0, -26.0, 11.0])
CAMERA_TARGET_M = np.array([0.5, -1.0, 0.0])
FOCAL_LENGTH_PIXELS = 900
MIN_DEPTH_M = 8
SUN_DIRECTION = np.array([0.25, -0.35, 0.9])
AMBIENT_LIGHT = 0.55
SHADOW_BRIGHTNESS = 0.45
SUBPIXEL_BITS = 4
GROUND_EXTENT_M = 90
GROUND_PIXELS_PER_M = 16
GRASS_BGR = (82, 128, 104)
SIDEWALK_BGR = (168, 172, 174)
ASPHALT_BGR = (102, 99, 97)
MARKING_BGR = (222, 224, 224)
SIDEWALK_WIDTH_M = 2.5
CORNER_RADIUS_M = 4.0
NOISE_VARIANT_COUNT = 7
NOISE_AMPLITUDE = 4


@functools.cache
def compute_camera_rotation():
    forward = (CAMERA_TARGET_M - CAMERA_POSITION_M) / np.linalg.norm(CAMERA_TARGET_M - CAMERA_POSITION_M)
    right = np.array([forward[1], -forward[0], 0]) / np.hypot(*forward[:2])
    return np.column_stack([right, np.cross(forward, right), forward])


def transform_to_camera(points_m):
    """Convert (n, 3) world points to meters right, down and forward of the camera."""
    return (points_m - CAMERA_POSITION_M) @ compute_camera_rotation()


def project_points(points_m):
    camera_points = transform_to_camera(points_m)
    return FOCAL_LENGTH_PIXELS * camera_points[:, :2] / camera_points[:, 2:] + np.array(FRAME_SIZE) / 2


def project_ground_points(points):
    """Convert (n,) complex ground positions to (n, 2) pixels."""
    return project_points(np.column_stack([points.real, points.imag, np.zeros(len(points))]))


def fill_polygon(image, pixels, color):
    cv2.fillPoly(image, [np.round(pixels * 2**SUBPIXEL_BITS).astype(np.int32)], color, cv2.LINE_AA, SUBPIXEL_BITS)


def make_rectangle(west, east, south, north):
    return np.array([complex(west, south), complex(east, south), complex(east, north), complex(west, north)])


def make_block(inset_m):
    """Return the outline of the south-east block, `inset_m` from the curb."""
    center = (ROAD_HALF_WIDTH_M + CORNER_RADIUS_M) * (1 - 1j)
    arc = center + (CORNER_RADIUS_M - inset_m) * np.exp(1j * np.linspace(np.pi, np.pi / 2, 16))
    return np.array(
        [arc[0] - GROUND_EXTENT_M * 1j, *arc, arc[-1] + GROUND_EXTENT_M, center + GROUND_EXTENT_M * (1 - 1j)]
    )


def render_background(rng):
    side_pixels = 2 * GROUND_EXTENT_M * GROUND_PIXELS_PER_M
    ground = np.full((side_pixels, side_pixels, 3), ASPHALT_BGR, np.uint8)

    def convert_to_ground_pixels(points):
        return (np.column_stack([points.real, points.imag]) + GROUND_EXTENT_M) * GROUND_PIXELS_PER_M

    markings = [make_rectangle(0, ROAD_HALF_WIDTH_M, -ARM_START_M - 1.4, -ARM_START_M - 1)]
    markings += [make_rectangle(-0.08, 0.08, -start - 3, -start) for start in range(9, GROUND_EXTENT_M, 6)]
    markings += [make_rectangle(west, west + 0.5, -ARM_START_M, -ARM_START_M + 2.2) for west in np.arange(-3.75, 4)]
    shapes = [(make_block(0), SIDEWALK_BGR), (make_block(SIDEWALK_WIDTH_M), GRASS_BGR)]
    for outline, color_bgr in [*shapes, *((marking, MARKING_BGR) for marking in markings)]:
        for arm_index in range(len(ARM_NAMES)):
            fill_polygon(ground, convert_to_ground_pixels(outline * 1j**arm_index), color_bgr)
    for cell_count in (60, 400, 1500):
        texture = rng.integers(0, 12, (cell_count, cell_count, 1), np.uint8).repeat(3, axis=2)
        ground = cv2.add(ground, cv2.resize(texture, (side_pixels, side_pixels))) - np.uint8(6)

    square = make_rectangle(-10, 10, -10, 10)
    homography, _ = cv2.findHomography(convert_to_ground_pixels(square), 2 * project_ground_points(square))
    double_size = tuple(2 * side for side in FRAME_SIZE)
    image = cv2.warpPerspective(ground, homography, double_size, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(image, FRAME_SIZE, interpolation=cv2.INTER_AREA)


class StreetRenderer:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        background = render_background(rng)
        # Without sensor noise, an empty street would look like a frozen camera.
        noises = rng.integers(0, NOISE_AMPLITUDE, (NOISE_VARIANT_COUNT, *background.shape), np.uint8)
        self._backgrounds = [cv2.add(background, noise) for noise in noises]
        self._shadow_image = (background * SHADOW_BRIGHTNESS).astype(np.uint8)
        self._frame_count = 0

    def render_frame(self, vehicles, time):
        image = self._backgrounds[self._frame_count % NOISE_VARIANT_COUNT].copy()
        self._frame_count += 1
        poses = []
        for vehicle in vehicles:
            if vehicle.times[0] < time < vehicle.times[-1]:
                heading = vehicle.get_headings(time)
                rotation = np.array([[heading.real, heading.imag, 0], [-heading.imag, heading.real, 0], [0, 0, 1]])
                position = vehicle.get_positions(time)
                translation = np.array([position.real, position.imag, 0])
                if transform_to_camera(translation)[2] > MIN_DEPTH_M:
                    poses.append((build_mesh(vehicle.class_name, vehicle.color_bgr), rotation, translation))
        poses.sort(key=lambda pose: -np.linalg.norm(pose[2] - CAMERA_POSITION_M))

        shadow_mask = np.zeros(image.shape[:2], np.uint8)
        for mesh, rotation, translation in poses:
            points = np.concatenate([face.vertices for part in mesh for face in part]) @ rotation + translation
            pixels = project_points(points - points[:, 2:] * SUN_DIRECTION / SUN_DIRECTION[2])
            fill_polygon(shadow_mask, cv2.convexHull(pixels.astype(np.float32)), 255)
        cv2.copyTo(self._shadow_image, shadow_mask, image)
        for pose in poses:
            draw_vehicle(image, *pose)
        return cv2.GaussianBlur(image, (3, 3), 0.6)


def draw_vehicle(image, mesh, rotation, translation):
    local_camera = (CAMERA_POSITION_M - translation) @ rotation.T
    local_sun = SUN_DIRECTION @ rotation.T

    def get_paint_order(part):
        """Paint a cabin after the body under it, and otherwise the farther part first."""
        forward_m, _, up_m = part[0].vertices.T
        return round(up_m.min()), forward_m.mean() * local_camera[0]

    for part in sorted(mesh, key=get_paint_order):
        for face in part:
            if face.normal @ (local_camera - face.vertices[0]) <= 0:
                continue
            light = AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * max(face.normal @ local_sun, 0)
            for layer in (face, *face.decals):
                pixels = project_points(layer.vertices @ rotation + translation)
                fill_polygon(image, pixels, [light * channel for channel in layer.color_bgr])
