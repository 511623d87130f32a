"""Polygon models of vehicles. Coordinates are meters forward, left and up from the center of the footprint."""

import functools
from typing import NamedTuple

import numpy as np

GLASS_BGR = (62, 50, 40)
TIRE_BGR = (22, 22, 22)
HUB_BGR = (180, 180, 180)
TRIM_BGR = (32, 32, 32)
WHITE_BGR = (240, 240, 240)
TAIL_LIGHT_BGR = (25, 25, 190)
BUS_BGR = (45, 50, 185)
WHEEL_VERTEX_COUNT = 14
HUB_RADIUS_FRACTION = 0.58
WINDOW_FRACTION = 0.82  # of its face


class Face(NamedTuple):
    vertices: np.ndarray  # (n, 3), counterclockwise as seen from outside
    color_bgr: tuple
    normal: np.ndarray | None = None  # the outward unit vector; None for a decal
    decals: tuple = ()  # faces that are painted on this one


def compute_normal(vertices):
    area_vector = np.cross(vertices, np.roll(vertices, -1, axis=0)).sum(axis=0)
    return area_vector / np.linalg.norm(area_vector)


def extrude_profile(profile, color_bgr):
    """Return the left side, the right side and the faces between them.

    `profile` has rows of (forward, half width, up), from the bottom rear over the top to the bottom front.
    """
    left = np.array(profile, float)
    right = left * (1, -1, 1)
    between = [np.array([left[i], right[i], right[i + 1], left[i + 1]]) for i in range(len(left) - 1)]
    return [Face(vertices, color_bgr, compute_normal(vertices)) for vertices in (left, right[::-1], *between)]


def add_decals(face, *decals):
    return face._replace(decals=(*face.decals, *decals))


def add_window(face):
    center = face.vertices.mean(axis=0)
    return add_decals(face, Face(center + WINDOW_FRACTION * (face.vertices - center), GLASS_BGR))


def make_side_panel(rear, front, bottom, top, color_bgr, half_width):
    corners = [(rear, bottom), (rear, top), (front, top), (front, bottom)]
    return Face(np.array([(x, half_width, z) for x, z in corners]), color_bgr)


def make_end_panel(forward, left, right, bottom, top, color_bgr):
    corners = [(left, bottom), (left, top), (right, top), (right, bottom)]
    return Face(np.array([(forward, y, z) for y, z in corners]), color_bgr)


def make_wheels(axle_positions, radius, half_width):
    angles = np.linspace(0, 2 * np.pi, WHEEL_VERTEX_COUNT, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.zeros_like(angles), np.sin(angles)])
    return [
        Face(np.array([axle, half_width, radius]) + circle * radius * scale, color_bgr)
        for axle in axle_positions
        for scale, color_bgr in ((1, TIRE_BGR), (HUB_RADIUS_FRACTION, HUB_BGR))
    ]


def decorate_body(faces, side_decals):
    """Add `side_decals` to both sides of an extruded profile, and lights and plates to its ends."""
    left, right, rear, *top, front = faces
    mirrored_decals = [decal._replace(vertices=decal.vertices * (1, -1, 1)) for decal in side_decals]
    ends = []
    for face, light_bgr in ((rear, TAIL_LIGHT_BGR), (front, WHITE_BGR)):
        forward = face.vertices[:, 0].mean()
        half_width = face.vertices[:, 1].max()
        lights = [
            make_end_panel(forward, side * 0.55 * half_width, side * 0.97 * half_width, 0.56, 0.74, light_bgr)
            for side in (-1, 1)
        ]
        grille = make_end_panel(forward, -0.8 * half_width, 0.8 * half_width, 0.25, 0.5, TRIM_BGR)
        ends.append(add_decals(face, grille, *lights, make_end_panel(forward, -0.26, 0.26, 0.4, 0.52, WHITE_BGR)))
    return [add_decals(left, *side_decals), add_decals(right, *mirrored_decals), *ends, *top]


def build_car(color_bgr):
    body = [(-2.2, 0.8, 0.25), (-2.2, 0.8, 0.8), (-1.9, 0.88, 0.98), (1.05, 0.9, 0.95), (1.9, 0.85, 0.84)]
    body += [(2.2, 0.74, 0.7), (2.2, 0.76, 0.25)]
    cabin = [(-1.85, 0.82, 0.97), (-1.15, 0.62, 1.43), (-0.4, 0.64, 1.48), (0.3, 0.62, 1.43), (1.15, 0.84, 0.95)]
    left, right, rear, rear_roof, front_roof, front = extrude_profile(cabin, color_bgr)
    body_faces = decorate_body(extrude_profile(body, color_bgr), make_wheels((-1.35, 1.35), 0.35, 0.9))
    return [body_faces, [*map(add_window, (left, right, rear, front)), rear_roof, front_roof]]


def build_truck(color_bgr):
    cab = [(1.8, 1.05, 0.35), (1.8, 1.0, 2.4), (3.0, 1.0, 2.4), (3.5, 1.05, 1.4), (3.5, 1.05, 0.35)]
    cargo_box = [(-3.5, 1.15, 0.45), (-3.5, 1.15, 3.1), (1.7, 1.15, 3.1), (1.7, 1.15, 0.45)]
    cab_faces = extrude_profile(cab, color_bgr)
    cab_faces[-2] = add_window(cab_faces[-2])
    cab_decals = [make_side_panel(2.15, 3.0, 1.5, 2.2, GLASS_BGR, 1.02), *make_wheels((2.6,), 0.46, 1.05)]
    cargo_decals = [make_side_panel(-3.5, 1.7, 0.4, 0.95, TRIM_BGR, 1.15), *make_wheels((-2.0,), 0.46, 1.15)]
    return [decorate_body(cab_faces, cab_decals), decorate_body(extrude_profile(cargo_box, WHITE_BGR), cargo_decals)]


def build_bus(color_bgr):
    body = [(-5.25, 1.25, 0.3), (-5.25, 1.25, 2.9), (-5.0, 1.15, 3.1), (5.0, 1.15, 3.1), (5.25, 1.25, 2.9)]
    faces = extrude_profile([*body, (5.25, 1.25, 0.3)], BUS_BGR)
    faces[2] = add_decals(faces[2], make_end_panel(-5.25, -1.0, 1.0, 1.7, 2.6, GLASS_BGR))
    faces[4] = faces[4]._replace(color_bgr=WHITE_BGR)
    faces[-1] = add_decals(faces[-1], make_end_panel(5.25, -1.15, 1.15, 1.1, 2.7, GLASS_BGR))
    windows = [make_side_panel(rear, rear + 1.3, 1.35, 2.55, GLASS_BGR, 1.25) for rear in np.arange(-4.9, 4, 1.42)]
    return [decorate_body(faces, [*windows, *make_wheels((-2.8, 3.1), 0.5, 1.25)])]


@functools.cache
def build_mesh(class_name, color_bgr):
    """Return the vehicle's convex parts, each a list of faces."""
    return {"car": build_car, "truck": build_truck, "bus": build_bus}[class_name](color_bgr)
