"""The events that the page lists, and the filters that select them."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from edge_tracker.analytics.events import Conflict, LineCrossing, TurningMovement
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.evaluation.verification.automatic_counts import get_event_target
from edge_tracker.evaluation.verification.targets import TargetCatalog
from edge_tracker.formats.verification import LineDirection

ListedEvent = LineCrossing | TurningMovement | Conflict
UNKNOWN_REGION_NAME = "unknown"
get_event_time = attrgetter("time")


@dataclass
class EventFilter:
    label: str
    target_index: int | None = None
    has_counter: bool = False  # whether the page shows its running count
    events: list[ListedEvent] = field(default_factory=list)  # sorted by time

    def count_events_until(self, time: float) -> int:
        return bisect_right(self.events, time, key=get_event_time)

    def select_events(self, class_name: str | None) -> Sequence[ListedEvent]:
        if class_name is None:
            return self.events
        class_id = CLASS_NAMES.index(class_name)
        return [
            event
            for event in self.events
            if event.class_id == class_id or (isinstance(event, Conflict) and event.second_class_id == class_id)
        ]


def build_event_filters(events: Iterable[ListedEvent], catalog: TargetCatalog) -> list[EventFilter]:
    """Return the filters by kind of event, followed by one for each line direction and each movement that occurred."""
    all_events = EventFilter("All events")
    crossings = EventFilter("Line crossings")
    movements = EventFilter("Movements")
    incomplete_movements = EventFilter("Incomplete movements")
    near_misses = EventFilter("Near misses")
    events_by_target = defaultdict(list)
    for event in sorted(events, key=get_event_time):
        all_events.events.append(event)
        target = get_event_target(event)
        if target is not None:
            events_by_target[target].append(event)
            (crossings if isinstance(event, LineCrossing) else movements).events.append(event)
        else:
            (near_misses if isinstance(event, Conflict) else incomplete_movements).events.append(event)
    incomplete_movements.has_counter = bool(incomplete_movements.events)
    near_misses.has_counter = bool(near_misses.events)

    target_filters = [
        EventFilter(description.label, description.index, has_counter=True, events=events_by_target[target])
        for target, description in catalog.items()
        if events_by_target[target] or (isinstance(target, LineDirection) and description.can_be_sampled)
    ]
    return [all_events, crossings, movements, incomplete_movements, near_misses, *target_filters]


def describe_event(event: ListedEvent, catalog: TargetCatalog) -> str:
    if isinstance(event, Conflict):
        return f"Near miss with {CLASS_NAMES[event.second_class_id]} {event.second_track_id}, {event.pet_seconds:.1f} s"
    target = get_event_target(event)
    if target is not None:
        return catalog[target].label
    assert isinstance(event, TurningMovement)
    return f"{event.origin or UNKNOWN_REGION_NAME} to {event.destination or UNKNOWN_REGION_NAME} (incomplete)"


def get_track_ids(event: ListedEvent) -> list[int]:
    return [event.track_id, event.second_track_id] if isinstance(event, Conflict) else [event.track_id]
