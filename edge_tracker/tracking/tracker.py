"""The public tracker: the online stage, followed by a sliding window or by immediate output."""

from __future__ import annotations

import math

from edge_tracker.datatypes.detections import Observation, TrackPredictions
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.tracking.immediate_output import ImmediateOutput
from edge_tracker.tracking.online import OnlineTracker
from edge_tracker.tracking.scene_model import SceneModel
from edge_tracker.tracking.sliding_window import SlidingWindowLinker
from edge_tracker.tracking.solvers import SOLVERS
from edge_tracker.tracking.validation import convert_inspected_regions, validate_detections

# The configuration has the same defaults. They are not imported from it, so that using the tracker as a library does
# not load pydantic.
DEFAULT_DELAY_SECONDS = 5.0
DEFAULT_SOLVER = "flow"


class Tracker:
    """Tracks road users in the frames of one fixed camera, whose `size` is (width, height) in pixels.

    Results are at most `delay` seconds late; with 0, each step returns the tracks of its own observation. `threshold`
    is the score at which a detection is equally likely true or false; by default it is learned from the scores.

    Set `extend_past_edges` if the detector's boxes stop at the frame's edge. Tracks then have the boxes of whole
    objects, which may lie partly or wholly outside the frame. It needs a delay.
    """

    def __init__(
        self,
        size: tuple[int, int],
        *,
        delay: float = DEFAULT_DELAY_SECONDS,
        solver: str = DEFAULT_SOLVER,
        threshold: float | None = None,
        extend_past_edges: bool = False,
    ) -> None:
        if solver not in SOLVERS:
            raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, got {solver!r}")
        if not 0 <= delay < math.inf:
            raise ValueError(f"delay must be finite and at least 0 seconds, got {delay}")
        if threshold is not None and not 0 < threshold < 1:
            raise ValueError(f"threshold must be between 0 and 1, exclusive, got {threshold}")
        if min(size) <= 0:
            raise ValueError(f"size must be a positive width and height, got {size}")
        self.scene_model = SceneModel(size, threshold)
        self._online_tracker = OnlineTracker(self.scene_model, has_clipped_boxes=extend_past_edges)
        self._output_stage: SlidingWindowLinker | ImmediateOutput
        if delay > 0:
            self._output_stage = SlidingWindowLinker(self.scene_model, delay, SOLVERS[solver], extend_past_edges)
        else:
            self._output_stage = ImmediateOutput(self.scene_model, self._online_tracker)
        self._previous_time = -math.inf

    def step(self, observation: Observation) -> Tracks:
        """Process one observation, and return the tracks that are newly finalized."""
        time = observation.time
        if not self._previous_time < time < math.inf:
            raise ValueError(f"time must increase and be finite, got {time} after {self._previous_time}")
        validate_detections(observation.detections)
        inspected_xyxy = convert_inspected_regions(observation.inspected)
        self._previous_time = time
        measurements = self._online_tracker.update_tracks(time, observation.detections, inspected_xyxy)
        return self._output_stage.add_measurements(time, measurements)

    def finish(self) -> Tracks:
        """Finalize everything and end every track. The tracker remains usable, and keeps its scene model."""
        self._online_tracker.delete_all_tracks()
        return self._output_stage.finish_tracks()

    def predict_tracks(self, time: float) -> TrackPredictions:
        """Return the online stage's tracks, extrapolated to `time`. They are neither delayed nor relinked."""
        return self._online_tracker.predict_tracks(time)
