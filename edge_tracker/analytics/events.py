"""The events that analytics return. Times are seconds on the source clock; `class_id` indexes CLASS_NAMES."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

NO_TRACK_ID = -1


@dataclass(frozen=True)
class LineCrossing:
    time: float
    class_id: int
    line_name: str
    is_forward: bool
    track_id: int = NO_TRACK_ID
    speed_kmh: float | None = None  # at the line
    was_announced: bool = False  # by an earlier CrossingAnnouncement


@dataclass(frozen=True)
class CrossingAnnouncement:
    """A crossing as soon as it is final, with the class voted so far. It is counted later, as a LineCrossing."""

    crossing: LineCrossing


@dataclass(frozen=True)
class ZoneVisit:
    time: float  # the exit time
    class_id: int
    zone_name: str
    dwell_seconds: float
    track_id: int = NO_TRACK_ID


@dataclass(frozen=True)
class TurningMovement:
    time: float
    class_id: int
    origin: str | None  # the name of an arm or a corner; None if unknown
    destination: str | None
    turn: str
    track_id: int = NO_TRACK_ID


@dataclass(frozen=True)
class Conflict:
    """A near miss between two road users."""

    time: float
    class_id: int  # of the road user that passed first
    second_class_id: int
    pet_seconds: float  # post-encroachment time
    position: tuple[float, float]  # fractions of the frame
    track_id: int = NO_TRACK_ID
    second_track_id: int = NO_TRACK_ID


@dataclass(frozen=True)
class FinishedTrack:
    time: float  # of the last sample
    class_id: int
    times: np.ndarray  # (n,)
    points: np.ndarray  # (n, 2) fractions of the frame
    has_moved: bool
    speed_kmh: float | None
    track_id: int = NO_TRACK_ID
    crossings: tuple[LineCrossing, ...] = ()  # in order of time
    movement: TurningMovement | None = None  # the last complete one, else the last


@dataclass(frozen=True)
class ZoneOccupancy:
    """The occupancy of every zone during one batch of tracks."""

    time: float  # of the first observation in the batch
    occupied_seconds: np.ndarray  # (zones, classes)
    peak_counts: np.ndarray  # (zones, classes)


@dataclass(frozen=True)
class ActiveMovement:
    """An interval during which one road user performed a complete turning movement."""

    label: str  # origin number, destination number, and "v" (vehicle) or "p" (pedestrian)
    start: float
    end: float


@dataclass(frozen=True)
class ActivityInterval:
    """A segment or a clip of an atomic activity, merged from the active movements of all road users."""

    label: str  # as in ActiveMovement, with "+" appended for a group
    start: float
    end: float
    confidence: float


# Events of one track. They are deferred until its class has been voted.
DeferredEvent = LineCrossing | ZoneVisit | TurningMovement
# Events that describe individual road users.
IndividualEvent = DeferredEvent | Conflict | FinishedTrack
CountedEvent = IndividualEvent | ZoneOccupancy
Event = CountedEvent | ActiveMovement | CrossingAnnouncement
