"""The automatic counts of a recording, for any target, classes and interval."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from edge_tracker.analytics.events import LineCrossing, TurningMovement
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.formats.verification import CountTarget, LineDirection, Movement


def get_event_target(event: object) -> CountTarget | None:
    """Return the target at which `event` counts, or None unless it is a crossing or a complete movement."""
    if isinstance(event, LineCrossing):
        return LineDirection(event.line_name, "forward" if event.is_forward else "backward")
    if isinstance(event, TurningMovement) and event.origin is not None and event.destination is not None:
        return Movement(event.origin, event.destination)
    return None


def split_directions(target: CountTarget) -> tuple[CountTarget, ...]:
    """Return the two directions of a line that is counted in both, and any other `target` as it is."""
    if isinstance(target, LineDirection) and target.direction == "both":
        return LineDirection(target.line, "forward"), LineDirection(target.line, "backward")
    return (target,)


class AutomaticCounts:
    def __init__(self, events: Iterable[LineCrossing | TurningMovement]) -> None:
        self._event_times: dict[tuple[CountTarget, str], list[float]] = defaultdict(list)
        for event in events:
            target = get_event_target(event)
            if target is not None:
                self._event_times[target, CLASS_NAMES[event.class_id]].append(event.time)
        for event_times in self._event_times.values():
            event_times.sort()

    def count_events(self, target: CountTarget, class_names: Iterable[str], start: float, end: float) -> int:
        """Return the number of events in the half-open interval [`start`, `end`)."""
        event_count = 0
        for class_name in class_names:
            for direction in split_directions(target):
                event_times = self._event_times.get((direction, class_name), [])
                event_count += bisect_left(event_times, end) - bisect_left(event_times, start)
        return event_count
