"""The arms, turning movements and crosswalks of a junction."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, get_args

from edge_tracker.protocol import schema
from edge_tracker.report.compass import Arm, assign_compass

TURNS = get_args(schema.Turn)
VEHICLE_TURNS = ("left", "through", "right", "u-turn")
PEDESTRIAN_TURNS = ("crossing", "diagonal")
FOUR_ARM_TURNS = ("u-turn", "left", "through", "right")  # by the number of arms clockwise from the origin
UNKNOWN_ARM_SORT_KEY = "~"  # sorts after ASCII letters and digits


class Movement(NamedTuple):
    origin: str | None  # None if that end of the movement was not observed
    destination: str | None
    turn: str | None

    def rename_arms(self, new_names: Mapping[str | None, str]) -> Movement:
        origin = new_names.get(self.origin, self.origin)
        return Movement(origin, new_names.get(self.destination, self.destination), self.turn)


class Junction:
    """`movements` lists each movement that `layout` allows or that was counted, in the order of a turning table."""

    def __init__(self, layout: schema.Layout, counted_movements: Iterable[Movement]) -> None:
        self.arms = assign_compass(layout.arms)
        self.arms_by_name: dict[str | None, Arm] = {arm.name: arm for arm in self.arms}
        self.is_left_hand = layout.site.traffic_side == "left"
        self._corners = sorted(layout.corners, key=lambda corner: corner.bearing)

        movements = set(counted_movements)
        counted_routes = {(movement.origin, movement.destination) for movement in movements}
        for movement in self._generate_possible_movements():
            if (movement.origin, movement.destination) not in counted_routes:
                movements.add(movement)
        self.movements = sorted(movements, key=self._get_sort_key)

    def get_leg(self, movement: Movement) -> Arm | None:
        """Return the arm on which a vehicle approaches, or that a pedestrian crosses."""
        if movement.turn != "crossing":
            return self.arms_by_name.get(movement.origin)
        for corner, next_corner in self._pair_adjacent_corners():
            if {corner.name, next_corner.name} != {movement.origin, movement.destination}:
                continue
            sector_degrees = (next_corner.bearing - corner.bearing) % 360
            if len(self._corners) == 2 and sector_degrees > 180:
                continue
            arms = [arm for arm in self.arms if (arm.place.bearing - corner.bearing) % 360 < sector_degrees]
            return arms[0] if len(arms) == 1 else None
        return None

    def describe_compass(self) -> str:
        """Return sentences that state each assumed compass direction, or "" if all are configured."""
        explanations = {
            "name": "taken from the arm's name",
            "image": "assumed, with the top of the image as north",
            "other arms": "assumed from the position in the image relative to the other arms",
        }
        sentences = []
        for source, explanation in explanations.items():
            directions = [f"{arm.name} is {arm.compass}" for arm in self.arms if arm.compass_source == source]
            if directions:
                sentences.append(f"Compass directions {explanation}: {', '.join(directions)}.")
        return " ".join(sentences)

    def _pair_adjacent_corners(self) -> Iterator[tuple[schema.Place, schema.Place]]:
        if len(self._corners) > 1:
            yield from itertools.pairwise([*self._corners, self._corners[0]])

    def _generate_possible_movements(self) -> Iterator[Movement]:
        for origin, destination in itertools.product(self.arms, repeat=2):
            yield Movement(origin.name, destination.name, self._predict_turn(origin, destination))
        for corner, next_corner in self._pair_adjacent_corners():
            yield Movement(corner.name, next_corner.name, "crossing")
            yield Movement(next_corner.name, corner.name, "crossing")

    def _predict_turn(self, origin: Arm, destination: Arm) -> str:
        """Name a turn that no vehicle made, and that the sensor therefore never named."""
        if len(self.arms) == len(FOUR_ARM_TURNS):
            arms = sorted(self.arms, key=lambda arm: arm.place.bearing)
            clockwise_arm_count = (arms.index(destination) - arms.index(origin)) % len(arms)
            return FOUR_ARM_TURNS[clockwise_arm_count]
        clockwise_degrees = (destination.compass_degrees - origin.compass_degrees) % 360
        if clockwise_degrees in (0, 180):
            return "through" if clockwise_degrees else "u-turn"
        return "left" if clockwise_degrees < 180 else "right"

    def _get_sort_key(self, movement: Movement) -> tuple[bool, bool, int, str, int, str]:
        """Sort vehicle movements first, then pedestrian crossings, then incomplete movements."""
        leg = self.get_leg(movement)
        return (
            movement.turn == "incomplete",
            movement.turn in PEDESTRIAN_TURNS,
            leg.compass_degrees if leg else 360,
            movement.origin or UNKNOWN_ARM_SORT_KEY,
            TURNS.index(movement.turn),
            movement.destination or UNKNOWN_ARM_SORT_KEY,
        )
