"""The records that TrackAggregator returns. They are unfiltered and exact: only the anonymizer may publish them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from edge_tracker.analytics.bins import CountBin
from edge_tracker.analytics.camera_setup import CameraLayout
from edge_tracker.analytics.events import ActivityInterval, IndividualEvent, LineCrossing
from edge_tracker.analytics.shift_history import ShiftHistory
from edge_tracker.analytics.signal_cycle import SignalCycle
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import CameraConfig
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.geometry.ground_plane import GroundPlane


@dataclass(frozen=True)
class BinReport:
    """A count bin with its context. The aggregator keeps no reference to `count_bin`."""

    count_bin: CountBin
    setup_digest: str
    signal_cycle: SignalCycle | None  # None without an intersection
    layout: CameraLayout
    camera: CameraConfig  # the settings with which the bin was counted
    run_interval_utc: TimeInterval  # from the start of the run to the end of what the bin has counted
    assumed_fps: float | None


@dataclass(frozen=True)
class LiveSnapshot:
    time: float
    predictions: TrackPredictions
    frame_size: tuple[int, int]
    view_index: int  # `predictions.keys` are unique only within one view


@dataclass(frozen=True)
class AnalyticsOutput:
    """Results, with everything that the anonymizer needs to filter them. Times are on the source clock."""

    utc_offset: float  # added to a time, it gives seconds since 1970
    shift_history: ShiftHistory
    ground_plane: GroundPlane | None
    events: tuple[IndividualEvent, ...] = ()  # as they were counted
    announced_crossings: tuple[LineCrossing, ...] = ()
    activity_segments: tuple[ActivityInterval, ...] = ()
    activity_clips: tuple[ActivityInterval, ...] = ()
    closed_bins: tuple[BinReport, ...] = ()
    live_snapshot: LiveSnapshot | None = None
    time: float = math.inf  # up to which tracks have been analyzed; infinity at the end of the stream
    shift_suspected_since: float | None = None
