"""The targets that a camera's geometry counts: the directions of its lines, and its movements."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from edge_tracker.analytics.analyzer import TrafficAnalyzer
from edge_tracker.analytics.intersection import IntersectionArms, IntersectionCorners
from edge_tracker.config.geometry import GeometryConfig
from edge_tracker.datatypes.classes import ClassName
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.automatic_counts import split_directions
from edge_tracker.formats.verification import CountTarget, LineDirection, Movement

MOTOR_VEHICLE_CLASSES: tuple[ClassName, ...] = ("motorcycle", "car", "bus", "truck")
VEHICLE_CLASSES: tuple[ClassName, ...] = ("bicycle", *MOTOR_VEHICLE_CLASSES)
PEDESTRIAN_CLASSES: tuple[ClassName, ...] = ("pedestrian",)
ALL_CLASSES = PEDESTRIAN_CLASSES + VEHICLE_CLASSES
CLASS_GROUP_NAMES = {
    ALL_CLASSES: "all road users",
    VEHICLE_CLASSES: "motor vehicles and bicycles",
    MOTOR_VEHICLE_CLASSES: "motor vehicles",
}
TURN_ORDER = ("left", "through", "right", "u-turn", "crossing", "diagonal")
MAX_LISTED_NAME_COUNT = 12


@dataclass(frozen=True)
class TargetDescription:
    index: int
    label: str
    group: str  # the line or the approach
    short_label: str  # within the group
    classes: tuple[ClassName, ...]  # those that can be counted here
    turn: str | None = None
    can_be_sampled: bool = True  # False for both directions of a line, which only an imported tally may combine


def format_target_key(target: CountTarget) -> str:
    """Return an identifier that, unlike the index, survives a change of the geometry. Names contain no slash."""
    if isinstance(target, LineDirection):
        return f"line/{target.line}/{target.direction}"
    return f"movement/{target.origin}/{target.destination}"


def describe_classes(classes: Collection[str]) -> str:
    ordered_classes = tuple(name for name in ALL_CLASSES if name in classes)
    return CLASS_GROUP_NAMES.get(ordered_classes, ", ".join(ordered_classes))


class TargetCatalog(Mapping[CountTarget, TargetDescription]):
    """Iterates in display order: lines, then vehicle movements, then pedestrian movements."""

    def __init__(self, geometry: GeometryConfig, frame_size: tuple[int, int]) -> None:
        self._geometry = geometry
        self._descriptions: dict[CountTarget, TargetDescription] = {}
        for line_name in geometry.lines:
            self._add_line(line_name)
        movement_detector = TrafficAnalyzer(geometry, frame_size).movement_detector
        if movement_detector:
            self._add_movements(movement_detector.arms, "From", VEHICLE_CLASSES)
            if movement_detector.corners:
                self._add_movements(movement_detector.corners, "Pedestrians from", PEDESTRIAN_CLASSES)

    def __getitem__(self, target: CountTarget) -> TargetDescription:
        return self._descriptions[target]

    def __iter__(self) -> Iterator[CountTarget]:
        return iter(self._descriptions)

    def __len__(self) -> int:
        return len(self._descriptions)

    def find_target(self, key: str) -> CountTarget:
        """Return the target whose `format_target_key` is `key`, or raise UserError."""
        for target in self:
            if format_target_key(target) == key:
                return target
        raise UserError(f"The geometry has no {key!r}. Reload the page.")

    def is_covered_by(self, targets: Collection[CountTarget]) -> bool:
        """Return whether `targets` include every line direction and every movement but the U-turns and diagonals."""
        covered_targets = {direction for target in targets for direction in split_directions(target)}
        return all(
            target in covered_targets
            for target, description in self.items()
            if description.can_be_sampled and description.turn not in ("u-turn", "diagonal")
        )

    def describe_names(self) -> str:
        """List the names that a tally can use, for an error message."""
        intersection = self._geometry.intersection
        names_by_kind: dict[str, Collection[str]] = {
            "lines (forward or backward)": self._geometry.lines,
            "arms": intersection.arms if intersection else {},
            "corners": intersection.corners if intersection else {},
        }
        parts = [
            f"the {kind} {', '.join(map(repr, list(names)[:MAX_LISTED_NAME_COUNT]))}"
            + (", ..." if len(names) > MAX_LISTED_NAME_COUNT else "")
            for kind, names in names_by_kind.items()
            if names
        ]
        return " and ".join(parts) or "no line and no intersection"

    def _add_line(self, line_name: str) -> None:
        names = self._geometry.line_directions.get(line_name)
        for target, direction_name in (
            (LineDirection(line_name, "forward"), (names and names.forward) or "forward"),
            (LineDirection(line_name, "backward"), (names and names.backward) or "backward"),
            (LineDirection(line_name, "both"), "both directions"),
        ):
            self._descriptions[target] = TargetDescription(
                index=len(self._descriptions),
                label=f"{line_name}, {direction_name}",
                group=f"Line {line_name}",
                short_label=direction_name,
                classes=ALL_CLASSES,
                can_be_sampled=target.direction != "both",
            )

    def _add_movements(
        self, regions: IntersectionArms | IntersectionCorners, group_prefix: str, classes: tuple[ClassName, ...]
    ) -> None:
        is_vehicle = isinstance(regions, IntersectionArms)
        for origin_index, origin in enumerate(regions.names):
            turns = {
                destination: regions.get_turn(origin_index, destination_index)
                for destination_index, destination in enumerate(regions.names)
                if is_vehicle or destination != origin
            }
            for destination, turn in sorted(turns.items(), key=lambda item: TURN_ORDER.index(item[1])):
                self._descriptions[Movement(origin, destination)] = TargetDescription(
                    index=len(self._descriptions),
                    label=f"{origin} to {destination} ({turn})",
                    group=f"{group_prefix} {origin}",
                    short_label=f"{turn} to {destination}",
                    classes=classes,
                    turn=turn,
                )
