"""From one camera's frames to finalized tracks, and to observed and skipped intervals. It reads no clock.

- Each frame is warped into the reference view before it is masked, so all boxes are in that view's pixels.
- The time between two inference passes on a live image is observed, unless the source has a gap between them.
- While the image may be frozen, tracks and observed time are buffered until the frozen video detector decides.
- At a gap, and when the camera leaves the OK state, all tracks end. See `camera_state` for the states.
- When the camera shifts or shifts back, tracking restarts with an empty scene model.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from edge_tracker.config import CameraConfig, Config
from edge_tracker.datatypes.detections import TrackPredictions
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.geometry import boxes
from edge_tracker.pipeline.camera_state import CameraEvent, CameraState, get_next_state
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput, TrackerReset
from edge_tracker.pipeline.skipped_time import IntervalRecorder, SkipCause
from edge_tracker.pipeline.stages import Stage, StageTimer
from edge_tracker.tracking import Tracker
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import Frame, Size
from edge_tracker.vision.frame_processor import FrameProcessor
from edge_tracker.vision.monitoring.blank_image import BlankImageDetector
from edge_tracker.vision.monitoring.frozen_video import FrozenVideoDetector, Liveness
from edge_tracker.vision.stabilization.stabilizer import Stabilizer, remove_reference_view
from edge_tracker.vision.stabilization.transforms import transform_boxes
from edge_tracker.vision.stabilization.warping import warp_to_reference
from edge_tracker.vision.thumbnail import Thumbnail

MAX_FRAME_GAP_SECONDS = 2.5  # also for a source that does not mark its gaps
TIME_TOLERANCE_SECONDS = 1e-6
UNUSABLE_IMAGE_POLL_INTERVAL_SECONDS = 0.4
MIN_MOVING_SPEED_BOX_SIZES_PER_SECOND = 0.1
MIN_FAST_SPEED_BOX_SIZES_PER_SECOND = 0.3  # such a track cannot stop between two passes
MAX_TRACKER_RESTART_DELAY_SECONDS = 300.0  # new tracker settings wait this long for a pass without moving tracks

VIEW_FIELD_NAMES = ("lines", "zones", "intersection", "calibration", "masks", "exclude")  # drawn on the reference view

# The arrays of the scene model, the stabilizer and the anonymizer, by name. Each ignores the keys of the others.
LearnedState = Mapping[str, Any]


class TrackingPipeline:
    """Tracks the road users of one camera. All times are in seconds on the clock of the frames.

    `detector` is used only for frames that have pixels, and may be None if there are none. `learned_state` is the
    result of `export_learned_state` in an earlier run.
    """

    def __init__(
        self,
        config: Config,
        camera: CameraConfig,
        detector: Detector | None,
        learned_state: LearnedState | None = None,
        stage_timer: StageTimer = nullcontext,
    ) -> None:
        self._config = config
        self._camera = camera
        self._detector = detector
        self._initial_learned_state = learned_state or {}
        self._time_stage = stage_timer
        self._blank_detector = BlankImageDetector(camera.masks)
        self._frozen_detector = FrozenVideoDetector()
        self._stabilizer = Stabilizer(camera, self._initial_learned_state)
        self._interval_recorder = IntervalRecorder()

        self.state = CameraState.STARTING
        self.current_time = -math.inf  # The latest time that was passed to any method.
        self.due_time = -math.inf  # The earliest time of the next frame that is needed.
        self.inference_count = 0
        # Whether the camera points away from the reference view. It changes only together with a TrackerReset.
        self.is_shifted = self._stabilizer.shift_detector.is_shifted

        # These three are set at the first frame, because they depend on the frame size.
        self._frame_size: Size | None = None
        self._frame_processor: FrameProcessor | None = None
        self._tracker: Tracker | None = None

        self._last_inference_time = -math.inf
        self._tracker_restart_deadline = math.inf
        self._buffered_tracks: list[Tracks] = []
        self._finalized_until = -math.inf  # Of the last batch that was returned.

    @property
    def shift_suspected_since(self) -> float | None:
        """The time of the last frame in the reference view, while a shift is neither confirmed nor dismissed."""
        return self._stabilizer.shift_detector.suspected_since

    @property
    def skipped_seconds(self) -> Mapping[SkipCause, float]:
        """The total length of all SkippedIntervals so far."""
        return self._interval_recorder.skipped_seconds

    def process_frame(self, frame: Frame, budget_fraction: float = 1.0) -> list[PipelineOutput]:
        """Process a frame, using at most `budget_fraction` of the pixel budget. It is warped and masked in place.

        A frame that is not later than the previous one is ignored.
        """
        if frame.time <= self.current_time:
            return []
        outputs: list[PipelineOutput] = []
        if frame.gap_start is not None or frame.time > self.current_time + MAX_FRAME_GAP_SECONDS:
            outputs += self._handle_gap(frame)
        if not frame.has_pixels:
            self._detector = None  # Its score threshold does not apply to recorded detections.
        if frame.size != self._frame_size or self._is_tracker_restart_due(frame.time):
            outputs.append(self._reset_tracker(frame.size, frame.time, self.export_learned_state()))
        self.current_time = frame.time

        with self._time_stage(Stage.ATTENTION):
            predictions = self.predict_tracks(frame.time)
            liveness = self._prepare_image(frame, predictions) if frame.has_pixels else Liveness.LIVE
        if liveness is None:
            return outputs + self._skip_frame(frame.time, CameraEvent.IMAGE_BLANK)
        if liveness is Liveness.FROZEN:
            return outputs + self._skip_frame(frame.time, CameraEvent.IMAGE_FROZEN)

        outputs += self._interval_recorder.skip_until(frame.time)
        self._interval_recorder.skip_cause = None
        if resets := self._apply_shift_change():
            outputs += resets
            predictions = self.predict_tracks(frame.time)
        outputs.append(self._run_inference(frame, predictions, budget_fraction))
        if liveness is Liveness.LIVE:
            outputs += [self._interval_recorder.observe_until(frame.time), *self._flush_tracks()]
        return outputs

    def mark_down(self, time: float) -> list[PipelineOutput]:
        """Record that the source has delivered no frame up to `time`."""
        outputs = self._close_observation(self.current_time, SkipCause.GAP)
        return outputs + self._stop_observing(time, CameraEvent.SOURCE_TIMED_OUT)

    def finish_stream(self, end_time: float) -> list[PipelineOutput]:
        """End all tracks. The time from the last frame to `end_time` is observed, if it is short enough."""
        outputs = self._close_observation(end_time, SkipCause.GAP)
        self.current_time = max(end_time, self.current_time)
        outputs += self._interval_recorder.skip_until(self.current_time)
        self.state = get_next_state(self.state, CameraEvent.STREAM_ENDED)
        self._stabilizer.shift_detector.finish_stream()
        return [*outputs, *self._apply_shift_change(), *self._end_tracks()]

    def reconfigure(self, config: Config, camera: CameraConfig, detector: Detector | None) -> None:
        """Apply new settings from the next frame on, and keep the open tracks.

        Changed geometry or masks make the current view the reference, as at a restart. Settings that need a new tracker
        take effect once no track is moving.
        """
        if any(getattr(camera, name) != getattr(self._camera, name) for name in VIEW_FIELD_NAMES):
            self._blank_detector = BlankImageDetector(camera.masks)
            self._stabilizer = Stabilizer(camera, learned_state={})
        else:
            self._stabilizer.update_camera(camera)
        has_new_threshold = detector and self._detector and detector.threshold != self._detector.threshold
        if config.tracking != self._config.tracking or has_new_threshold:
            deadline = self.current_time + MAX_TRACKER_RESTART_DELAY_SECONDS
            self._tracker_restart_deadline = min(deadline, self._tracker_restart_deadline)
        excluded_polygons = (camera.masks, camera.exclude)
        needs_new_processor = (
            detector is not self._detector
            or config.attention != self._config.attention
            or excluded_polygons != (self._camera.masks, self._camera.exclude)
        )
        self._config = config
        self._camera = camera
        self._detector = detector
        if self._frame_size and needs_new_processor:
            self._frame_processor = FrameProcessor(camera, self._frame_size, detector, config.attention.budget)

    def predict_tracks(self, time: float) -> TrackPredictions:
        """Return the online estimates of the current tracks at `time`. A frame must have been processed."""
        assert self._tracker
        return self._tracker.predict_tracks(time)

    def export_learned_state(self) -> LearnedState:
        scene_arrays = self._tracker.scene_model.get_state_arrays() if self._tracker else self._initial_learned_state
        return {**remove_reference_view(scene_arrays), **self._stabilizer.export_state()}

    def _prepare_image(self, frame: Frame, predictions: TrackPredictions) -> Liveness | None:
        """Register, warp and mask the image of `frame`. Return its liveness, or None if it is blank."""
        assert self._frame_processor
        thumbnail = Thumbnail.from_image(frame.image)
        liveness = None
        if not self._blank_detector.is_blank(thumbnail):
            previous_transform = self._stabilizer.reference_to_frame
            object_xyxy = predictions.xyxy
            if previous_transform is not None:
                object_xyxy = transform_boxes(object_xyxy, previous_transform)
            liveness = self._assess_liveness(thumbnail, frame.time, predictions, object_xyxy)
            if liveness is not Liveness.FROZEN:
                self._stabilizer.register_frame(thumbnail, frame.time, object_xyxy)
        warp_to_reference(frame.image, self._stabilizer.reference_to_frame)
        self._frame_processor.apply_masks(frame)
        return liveness

    def _assess_liveness(
        self, thumbnail: Thumbnail, time: float, predictions: TrackPredictions, object_xyxy: np.ndarray
    ) -> Liveness:
        if self._interval_recorder.skip_cause:
            self._frozen_detector.restart_timeout(time)
        speeds = _compute_relative_speeds(predictions)
        seconds_since_inference = time - self._last_inference_time
        was_just_detected = predictions.seconds_since_detection <= seconds_since_inference + TIME_TOLERANCE_SECONDS
        is_fast = (speeds > MIN_FAST_SPEED_BOX_SIZES_PER_SECOND) & predictions.is_confirmed & was_just_detected
        moving_xyxy = object_xyxy[speeds > MIN_MOVING_SPEED_BOX_SIZES_PER_SECOND]
        return self._frozen_detector.assess_frame(thumbnail, time, moving_xyxy, fast_xyxy=object_xyxy[is_fast])

    def _run_inference(self, frame: Frame, predictions: TrackPredictions, budget_fraction: float) -> InferencePass:
        """Detect objects in `frame`, update the tracker, and buffer the tracks that it finalizes."""
        assert self._frame_processor
        assert self._tracker
        with self._time_stage(Stage.ATTENTION):
            observation = self._frame_processor.observe_frame(frame, predictions, budget_fraction)
        with self._time_stage(Stage.TRACKING):
            self._buffered_tracks.append(self._tracker.step(observation))
        self.state = get_next_state(self.state, CameraEvent.INFERENCE_COMPLETED)
        self.due_time = self._frame_processor.due_time
        self.inference_count += 1
        self._last_inference_time = frame.time
        return InferencePass(frame.number, observation, self._stabilizer.reference_to_frame)

    def _handle_gap(self, frame: Frame) -> list[PipelineOutput]:
        """End the observation and all tracks before `frame`, which follows a gap."""
        end_time = self.current_time if frame.gap_start is None else min(frame.gap_start, frame.time)
        outputs = self._close_observation(end_time, SkipCause.GAP)
        if self.state is CameraState.OK:
            outputs += self._end_tracks()
        return [*outputs, *self._interval_recorder.skip_until(frame.time)]

    def _skip_frame(self, time: float, fault: CameraEvent) -> list[PipelineOutput]:
        self.due_time = time + UNUSABLE_IMAGE_POLL_INTERVAL_SECONDS
        if fault is CameraEvent.IMAGE_FROZEN:
            self._interval_recorder.skip_cause = SkipCause.FROZEN  # from the last live frame on
            return self._stop_observing(time, fault)
        outputs = self._close_observation(self._last_inference_time, SkipCause.BLANK)
        if self.state is CameraState.OK and time < self._last_inference_time + MAX_FRAME_GAP_SECONDS:
            return outputs  # Tracks survive a short interruption.
        return outputs + self._stop_observing(time, fault)

    def _close_observation(self, end_time: float, next_cause: SkipCause) -> list[PipelineOutput]:
        """Before an interruption, record the time up to `end_time`, or to a much earlier last frame."""
        recorder = self._interval_recorder
        if end_time > self.current_time + MAX_FRAME_GAP_SECONDS:
            end_time = self.current_time
        outputs: list[PipelineOutput] = []
        if recorder.skip_cause is None and end_time > recorder.end_time:
            if end_time <= recorder.end_time + MAX_FRAME_GAP_SECONDS or self._frozen_detector.is_probably_live:
                batches = self._flush_tracks() or [Tracks(self._finalized_until)]  # One must follow the interval.
                outputs += [recorder.observe_until(end_time), *batches]
            else:
                recorder.skip_cause = SkipCause.FROZEN
        outputs += recorder.skip_until(end_time)
        recorder.skip_cause = next_cause
        return outputs

    def _stop_observing(self, time: float, cause: CameraEvent) -> list[PipelineOutput]:
        """End all tracks, and advance to `time` with an empty batch, so that count bins continue to close."""
        final_tracks = self._end_tracks() if self.state is CameraState.OK else []
        self.state = get_next_state(self.state, cause)
        self.current_time = max(time, self.current_time)
        return [*self._interval_recorder.skip_until(self.current_time), *final_tracks, Tracks(self.current_time)]

    def _apply_shift_change(self) -> list[TrackerReset]:
        shift_detector = self._stabilizer.shift_detector
        if shift_detector.is_shifted == self.is_shifted or self._frame_size is None:
            return []
        self.is_shifted = shift_detector.is_shifted
        reset_time = shift_detector.earliest_shift_time if self.is_shifted else self.current_time
        return [self._reset_tracker(self._frame_size, reset_time, learned_state={})]

    def _is_tracker_restart_due(self, time: float) -> bool:
        if self._tracker_restart_deadline == math.inf:
            return False
        predictions = self.predict_tracks(time)
        is_moving = _compute_relative_speeds(predictions) > MIN_MOVING_SPEED_BOX_SIZES_PER_SECOND
        return time > self._tracker_restart_deadline or not (is_moving | ~predictions.is_confirmed).any()

    def _reset_tracker(self, frame_size: Size, reset_time: float, learned_state: LearnedState) -> TrackerReset:
        final_tracks = tuple(self._end_tracks())
        self._frame_size = frame_size
        self._frame_processor = FrameProcessor(self._camera, frame_size, self._detector, self._config.attention.budget)
        self._tracker = Tracker(
            frame_size,
            delay=self._config.tracking.delay,
            solver=self._config.tracking.solver,
            threshold=self._frame_processor.score_threshold,
            extend_past_edges=self._detector is not None,
        )
        self._tracker_restart_deadline = math.inf
        if self._tracker.scene_model.can_restore_state(learned_state):
            self._tracker.scene_model.restore_state(learned_state)
        return TrackerReset(frame_size, reset_time, self.is_shifted, final_tracks)

    def _end_tracks(self) -> list[Tracks]:
        if self._tracker:
            with self._time_stage(Stage.TRACKING):
                self._buffered_tracks.append(self._tracker.finish())
        return self._flush_tracks()

    def _flush_tracks(self) -> list[Tracks]:
        batches = self._buffered_tracks
        self._buffered_tracks = []
        if batches:
            self._finalized_until = batches[-1].finalized_until
        return batches


def _compute_relative_speeds(predictions: TrackPredictions) -> np.ndarray:
    """Return each track's speed in box sizes per second."""
    return np.hypot(*predictions.velocity.T) / np.sqrt(np.maximum(boxes.compute_area(predictions.xyxy), 1))
