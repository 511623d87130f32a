"""Aggregates one camera's finalized tracks into events, count bins and activities."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from edge_tracker.analytics.activities import ActivityAggregator
from edge_tracker.analytics.analyzer import TrafficAnalyzer, list_regions
from edge_tracker.analytics.bins import CountBin, OpenBins, round_up_to_bin_length
from edge_tracker.analytics.camera_setup import CameraLayout, compute_setup_digest, describe_layout
from edge_tracker.analytics.events import (
    ActiveMovement,
    ActivityInterval,
    CrossingAnnouncement,
    Event,
    IndividualEvent,
    LineCrossing,
    ZoneOccupancy,
)
from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.output import AnalyticsOutput, BinReport, LiveSnapshot
from edge_tracker.analytics.shift_history import ShiftHistory
from edge_tracker.analytics.signal_cycle import HISTORY_SECONDS, SignalCycle, estimate_signal_cycle
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.datatypes.tracks import Tracks

BATCH_INTERVAL_SECONDS = 2.0  # analytics cost far more per batch than per row
CLOCK_STEP_SECONDS = 1.0  # a smaller change of the UTC offset is ignored
ACTIVITY_DELAY_SECONDS = 40.0  # activities are finalized this long before the earliest unfinished movement
MAX_ACTIVITY_DELAY_SECONDS = 240.0  # but at most this long before the current time
CYCLE_UPDATE_INTERVAL_SECONDS = 60.0
MAX_RECENT_SEGMENTS = 10_000
NOMINAL_FRAME_SIZE = (1600, 900)  # for the layout of bins that close before the first frame; never applied to tracks

logger = logging.getLogger(__name__)


class TrackAggregator:
    """Times are seconds on the source clock, from `start_time`. Adding `utc_offset` gives seconds since 1970.

    `model_digest` is a hash of the detector, and `is_clock_synced` is None for a recording. A caller that does not
    know `frame_size` yet passes it to `start_view`.
    """

    def __init__(
        self,
        config: Config,
        camera_name: str,
        *,
        frame_size: tuple[int, int] | None = None,
        model_digest: str | None = None,
        start_time: float = 0.0,
        utc_offset: float = 0.0,
        is_clock_synced: bool | None = None,
        is_camera_shifted: bool = False,
    ) -> None:
        self._camera_name = camera_name
        self._bin_seconds = _select_bin_seconds(config)
        self._start_time = start_time
        self._assumed_fps: float | None = None
        self._shift_suspected_since: float | None = None
        self._camera = config.cameras[camera_name]
        self._setup_digest = compute_setup_digest(self._camera, model_digest)
        self._is_clock_synced = is_clock_synced
        self._bins = OpenBins(self._bin_seconds, len(self._camera.zones), start_time, utc_offset)
        self._finalized_until = start_time
        self._pending_tracks: list[Tracks] = []  # not yet analyzed
        self._pending_events: list[IndividualEvent] = []  # counted in a bin, but not yet returned
        self._announced_crossings: list[LineCrossing] = []  # not yet returned
        self._activities = ActivityAggregator()
        self._recent_segments: deque[ActivityInterval] = deque(maxlen=MAX_RECENT_SEGMENTS)
        self._signal_cycle: SignalCycle | None = None
        self._next_cycle_update_time = -math.inf
        self._shift_history = ShiftHistory().begin_shift(-math.inf) if is_camera_shifted else ShiftHistory()
        self._view_index = 0
        self._layout: CameraLayout
        self._set_view(frame_size, is_camera_shifted)

    @property
    def is_camera_shifted(self) -> bool:
        return self._shift_history.is_shifted

    def start_view(
        self, frame_size: tuple[int, int], *, time: float, is_camera_shifted: bool, final_tracks: Sequence[Tracks] = ()
    ) -> list[AnalyticsOutput]:
        """End all tracks after adding `final_tracks`, and continue with the tracks of a new tracker.

        `time` is when the view changed. For a shift that was detected late, it is the earliest possible time.
        """
        # The shifted interval also covers all tracks that may be of the shifted view, whatever `time` is.
        if is_camera_shifted:
            self._shift_history = self._shift_history.begin_shift(min(time, self._finalized_until))
            self._shift_suspected_since = time  # keeps the bins open until they are flagged
        else:
            last_track_time = max([self._finalized_until, *(tracks.finalized_until for tracks in final_tracks)])
            self._shift_history = self._shift_history.end_shift(max(time, math.nextafter(last_track_time, math.inf)))

        outputs = [output for tracks in final_tracks for output in self.add_tracks(tracks)]
        self._analyze_pending_tracks()
        self._record_events(self._analyzer.end_all_tracks())
        if is_camera_shifted:
            self._bins.mark_camera_shift(time)
            self._shift_suspected_since = None
        self._view_index += 1
        self._set_view(frame_size, is_camera_shifted)
        return outputs

    def add_tracks(self, tracks: Tracks, observed_interval: TimeInterval | None = None) -> list[AnalyticsOutput]:
        """Add `tracks` and advance to `tracks.finalized_until`. Pass empty tracks to close bins during an outage.

        `observed_interval` is the time newly covered by valid frames. All other time counts as unobserved.
        """
        if len(tracks.ids):
            self._require_frame_size()
        if observed_interval is not None:
            self.add_observed_interval(observed_interval)
        if len(tracks.ids) or tracks.ended:
            self._pending_tracks.append(tracks)
        self._finalized_until = max(self._finalized_until, tracks.finalized_until)
        if self._finalized_until < self._bins.current_time + BATCH_INTERVAL_SECONDS:
            return []
        self._analyze_pending_tracks()
        return [self._flush_output(close_all_bins=False)]

    def add_observed_interval(self, interval: TimeInterval) -> None:
        """Record that valid frames cover `interval`. Call it before the tracks that advance past it."""
        self._bins.add_observed_interval(interval)

    def add_skipped_interval(self, interval: TimeInterval, cause: str) -> None:
        """Record why `interval` was not observed. Call it before the tracks that advance past it."""
        self._bins.add_skipped_interval(interval, cause)

    def add_input_faults(self, faults: InputFaults) -> None:
        self._assumed_fps = faults.assumed_fps
        self._bins.add_faults(faults)

    def set_shift_suspicion(self, since: float | None) -> None:
        """Record that the camera may have shifted after the time `since`, or with None that it has not."""
        self._shift_suspected_since = since

    def reconfigure(self, config: Config, model_digest: str | None, time: float) -> list[AnalyticsOutput]:
        """Apply new settings at the frame time `time`. If they affect the counts, the open bins close as partial."""
        camera = config.cameras[self._camera_name]
        setup_digest = compute_setup_digest(camera, model_digest)
        bin_seconds = _select_bin_seconds(config)
        if (setup_digest, bin_seconds) == (self._setup_digest, self._bin_seconds):
            self._camera = camera
            return []

        if self._shift_suspected_since is not None and camera != self._camera and self._frame_size:
            # New geometry makes the current view the reference, so the suspicion can no longer be dismissed.
            self._shift_history = self._shift_history.begin_shift(self._shift_suspected_since).end_shift(time)
        self._analyze_pending_tracks()
        has_new_view = camera.view != self._camera.view  # moves every ground point
        if has_new_view:
            self._record_events(self._analyzer.end_all_tracks())
        outputs = []
        if list_regions(camera) != list_regions(self._camera):
            outputs.append(self._finalize_activities(math.inf))
            self._activities = ActivityAggregator()
            self._recent_segments.clear()
            self._signal_cycle = None
        outputs.append(self._flush_output(close_all_bins=True))

        self._camera = camera
        self._setup_digest = setup_digest
        self._bin_seconds = bin_seconds
        self._bins.restart_with_settings(self._bin_seconds, len(camera.zones))
        if has_new_view:
            self._set_view(self._frame_size, self._is_view_shifted)
        else:
            self._analyzer.set_geometry(camera)
            self._layout = describe_layout(self._analyzer, self._layout.aspect_ratio)
        return outputs

    def update_clock(self, utc_offset: float, is_clock_synced: bool | None) -> list[AnalyticsOutput]:
        """If `utc_offset` has stepped, close the open bins as partial and start a new one on the new clock."""
        outputs = []
        if abs(utc_offset - self._bins.utc_offset) >= CLOCK_STEP_SECONDS:
            self._analyze_pending_tracks()
            self._bins.mark_clock_step()
            outputs.append(self._flush_output(close_all_bins=True))
            self._bins.restart_after_clock_step(utc_offset)
        self._is_clock_synced = is_clock_synced
        return outputs

    def capture_live_positions(self, predictions: TrackPredictions, time: float) -> list[AnalyticsOutput]:
        live_snapshot = LiveSnapshot(time, predictions, self._require_frame_size(), self._view_index)
        return [replace(self._create_empty_output(), live_snapshot=live_snapshot)]

    def snapshot_open_bins(self) -> list[BinReport]:
        """Return copies of the open bins, deferred events included, as a checkpoint to publish after a crash."""
        bin_copies = self._bins.copy_bins(
            self._analyzer.peek_deferred_events(),
            is_clock_synced=self._is_clock_synced,
            is_camera_shifted=self._is_view_shifted,
        )
        return [self._build_bin_report(count_bin) for count_bin in bin_copies]

    def finish_stream(self, time: float) -> list[AnalyticsOutput]:
        """End all tracks and close all bins at `time`."""
        self._finalized_until = max(self._finalized_until, time)
        self._analyze_pending_tracks()
        self._record_events(self._analyzer.end_all_tracks())
        self._next_cycle_update_time = -math.inf
        self._bins.apply_faults(until_time=math.inf)
        activity_output = self._finalize_activities(math.inf)
        return [activity_output, replace(self._flush_output(close_all_bins=True), time=math.inf)]

    def _set_view(self, frame_size: tuple[int, int] | None, is_shifted: bool) -> None:
        self._frame_size = frame_size
        # Flags the bins. Unlike the shift history, it changes only after the previous view's tracks are counted.
        self._is_view_shifted = is_shifted
        self._analyzer = TrafficAnalyzer(self._camera, frame_size or NOMINAL_FRAME_SIZE)
        aspect_ratio = frame_size[0] / frame_size[1] if frame_size else None
        self._layout = describe_layout(self._analyzer, aspect_ratio)

    def _require_frame_size(self) -> tuple[int, int]:
        if self._frame_size is None:
            raise ValueError("frame_size is None: pass it to TrackAggregator or start_view before adding tracks")
        return self._frame_size

    def _analyze_pending_tracks(self) -> None:
        """Analyze the pending tracks, split at bin boundaries so that zone occupancy is added to the right bin."""
        if len(self._bins) == 0:
            raise ValueError("the aggregator accepts no input after finish_stream")
        tracks = Tracks.concatenate_batches(self._pending_tracks, self._finalized_until)
        self._pending_tracks = []
        while not self._bins.advance_time(
            self._finalized_until, is_clock_synced=self._is_clock_synced, is_camera_shifted=self._is_view_shifted
        ):
            boundary_time = self._bins.current_time
            is_before_boundary = tracks.times < boundary_time
            earlier_tracks = replace(tracks.select_rows(is_before_boundary), finalized_until=boundary_time, ended=())
            self._record_events(self._analyzer.process_tracks(earlier_tracks))
            tracks = tracks.select_rows(~is_before_boundary)
        self._record_events(self._analyzer.process_tracks(tracks))

    def _record_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, ActiveMovement):
                self._activities.add_movement(event)
                continue
            if isinstance(event, CrossingAnnouncement):
                self._announced_crossings.append(event.crossing)
                continue
            self._bins.add_event(event)
            if not isinstance(event, ZoneOccupancy):
                self._pending_events.append(event)

    def _flush_output(self, *, close_all_bins: bool) -> AnalyticsOutput:
        """Remove and return the pending events, the activities that are final, and the expired bins or all bins."""
        movement_detector = self._analyzer.movement_detector
        if movement_detector:
            current_time = self._bins.current_time
            earliest_time = min(movement_detector.get_earliest_departure_time(), current_time)
            output = self._finalize_activities(
                max(earliest_time - ACTIVITY_DELAY_SECONDS, current_time - MAX_ACTIVITY_DELAY_SECONDS)
            )
        else:
            output = self._create_empty_output()

        closed_bins = []
        while self._bins.has_expired_bin(self._shift_suspected_since) or (close_all_bins and len(self._bins) > 0):
            self._record_events(self._analyzer.flush_deferred_events())
            closed_bins.append(self._build_bin_report(self._bins.pop_oldest_bin()))
        events = tuple(self._pending_events)
        announced_crossings = tuple(self._announced_crossings)
        self._pending_events = []
        self._announced_crossings = []
        return replace(output, events=events, announced_crossings=announced_crossings, closed_bins=tuple(closed_bins))

    def _finalize_activities(self, until_time: float) -> AnalyticsOutput:
        segments, clips = self._activities.finalize_until(until_time)
        self._recent_segments.extend(segments)
        history_start_time = self._bins.current_time - HISTORY_SECONDS
        while self._recent_segments and self._recent_segments[0].start < history_start_time:
            self._recent_segments.popleft()
        return replace(self._create_empty_output(), activity_segments=tuple(segments), activity_clips=tuple(clips))

    def _create_empty_output(self) -> AnalyticsOutput:
        return AnalyticsOutput(
            self._bins.utc_offset,
            self._shift_history,
            self._analyzer.ground_plane,
            time=self._bins.current_time,
            shift_suspected_since=self._shift_suspected_since,
        )

    def _build_bin_report(self, count_bin: CountBin) -> BinReport:
        current_time = self._bins.current_time
        if self._camera.intersection and current_time >= self._next_cycle_update_time:
            self._signal_cycle = estimate_signal_cycle(
                segment for segment in self._recent_segments if segment.start > current_time - HISTORY_SECONDS
            )
            self._next_cycle_update_time = current_time + CYCLE_UPDATE_INTERVAL_SECONDS
        utc_offset = self._bins.utc_offset
        run_interval_utc = TimeInterval(self._start_time + utc_offset, self._bins.get_end_time(count_bin) + utc_offset)
        return BinReport(
            count_bin,
            self._setup_digest,
            self._signal_cycle,
            self._layout,
            self._camera,
            run_interval_utc,
            self._assumed_fps,
        )


def _select_bin_seconds(config: Config) -> int:
    """Return `counts.bin_seconds`, raised if a bin would reveal a finer time than `privacy.time_step`."""
    if config.counts.bin_seconds >= config.privacy.time_step:
        return config.counts.bin_seconds
    bin_seconds = round_up_to_bin_length(config.privacy.time_step)
    logger.warning("counts.bin_seconds is less than privacy.time_step; using bins of %d s", bin_seconds)
    return bin_seconds
