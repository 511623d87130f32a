"""Assigns a distinct compass direction to each arm of a junction."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from edge_tracker.protocol import schema

COMPASS_POINTS: tuple[str, ...] = get_args(schema.Compass)  # clockwise from north
CARDINAL_POINTS = COMPASS_POINTS[::2]
INTERCARDINAL_POINTS = COMPASS_POINTS[1::2]
DEGREES_PER_POINT = 45
COMPASS_WORDS = ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")

CompassSource = Literal["configuration", "name", "image", "other arms"]


class Arm(NamedTuple):
    place: schema.Place
    compass: str  # the side of the junction on which the arm lies
    compass_source: CompassSource

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def compass_degrees(self) -> int:
        return get_compass_degrees(self.compass)

    @property
    def travel_direction(self) -> str:
        """The code of the traffic that enters from this arm: NB for the south arm, NE for the southwest arm."""
        heading = _get_opposite_point(self.compass)
        return f"{heading}B" if heading in CARDINAL_POINTS else heading


def get_compass_degrees(point: str) -> int:
    return COMPASS_POINTS.index(point) * DEGREES_PER_POINT


def assign_compass(places: Sequence[schema.Place]) -> list[Arm]:
    """Return the arms clockwise from north. A direction is configured, else in the name, else from the image."""
    arms: dict[str, Arm] = {}
    for source in ("configuration", "name"):
        points = {
            place: place.compass if source == "configuration" else _parse_compass(place.name)
            for place in places
            if place.name not in arms
        }
        use_counts = Counter([*points.values(), *(arm.compass for arm in arms.values())])
        for place, point in points.items():
            if point and use_counts[point] == 1:
                arms[place.name] = Arm(place, point, source)
    remaining_places = [place for place in places if place.name not in arms]
    all_arms = [*arms.values(), *_fit_to_image(remaining_places, list(arms.values()))]
    return sorted(all_arms, key=lambda arm: arm.compass_degrees)


def _get_opposite_point(point: str) -> str:
    opposite_degrees = (get_compass_degrees(point) + 180) % 360
    return COMPASS_POINTS[opposite_degrees // DEGREES_PER_POINT]


def _parse_compass(name: str) -> str | None:
    """Return the only direction that `name` states. "Northbound" and "NB" denote the approach from the south."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    text = re.sub(r"(north|south)[ _-](east|west)", r"\1\2", text)
    text = re.sub(r"[ _-]bound", "bound", text)
    words = set(re.findall(r"[^\W\d_]+(?:['\N{RIGHT SINGLE QUOTATION MARK}]\w+)?", text))
    points = set()
    for point, word in zip(COMPASS_POINTS, COMPASS_WORDS, strict=True):
        if words & {word, point.lower()}:
            points.add(point)
        if words & {f"{word}bound", f"{point.lower()}b"}:
            points.add(_get_opposite_point(point))
    return points.pop() if len(points) == 1 else None


def _fit_to_image(places: Sequence[schema.Place], known_arms: Sequence[Arm]) -> list[Arm]:
    """Give `places` the unused points nearest to their bearings. `known_arms`, if any, fix the image's rotation."""
    if not places:
        return []
    used_points = {arm.compass for arm in known_arms}
    candidates = COMPASS_POINTS
    if len(places) + len(known_arms) <= len(CARDINAL_POINTS):
        point_sets = (CARDINAL_POINTS, INTERCARDINAL_POINTS, COMPASS_POINTS)
        candidates = next(points for points in point_sets if used_points <= set(points))
    free_points = [point for point in candidates if point not in used_points]

    offsets_radians = np.radians([arm.compass_degrees - arm.place.bearing for arm in known_arms])
    rotation_degrees = np.angle(np.exp(1j * offsets_radians).sum(), deg=True)
    bearings = np.array([place.bearing for place in places]) + rotation_degrees
    assignments = np.array(list(itertools.permutations(map(get_compass_degrees, free_points), len(places))))
    errors_degrees = (assignments - bearings + 180) % 360 - 180
    best_degrees = assignments[np.square(errors_degrees).sum(axis=1).argmin()]
    source: CompassSource = "other arms" if known_arms else "image"
    return [
        Arm(place, COMPASS_POINTS[degrees // DEGREES_PER_POINT], source)
        for place, degrees in zip(places, best_degrees, strict=True)
    ]
