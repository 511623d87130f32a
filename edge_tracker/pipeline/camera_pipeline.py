"""From one camera's frames to messages: TrackingPipeline, then TrackAggregator, then Anonymizer.

Every result of the aggregator passes through the anonymizer, which alone decides what is published.
"""

from __future__ import annotations

import logging
from contextlib import nullcontext

from edge_tracker.analytics.aggregator import TrackAggregator
from edge_tracker.analytics.output import AnalyticsOutput
from edge_tracker.config import Config
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.pipeline.output_aggregation import aggregate_outputs
from edge_tracker.pipeline.output_annotator import OutputAnnotator
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput
from edge_tracker.pipeline.stages import Stage, StageTimer
from edge_tracker.pipeline.tracking_pipeline import LearnedState, TrackingPipeline
from edge_tracker.privacy.anonymizer import Anonymizer
from edge_tracker.privacy.path_usage import remove_path_usage
from edge_tracker.privacy.run_identity import RunIdentity
from edge_tracker.protocol.schema import Counts, Message
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import Frame
from edge_tracker.vision.sources.input_quality import InputQuality

logger = logging.getLogger(__name__)


class CameraPipeline:
    """Turns the frames of the live camera `camera_name` into messages. It reads no clock.

    Times are in seconds on the clock of the frames, from `start_time` on. Adding `utc_offset` gives Unix time.
    `is_clock_synced` is None for a recording, and `detector` is None for a source of recorded detections.
    """

    def __init__(
        self,
        config: Config,
        camera_name: str,
        detector: Detector | None,
        *,
        start_time: float = 0.0,
        utc_offset: float = 0.0,
        is_clock_synced: bool | None = None,
        learned_state: LearnedState | None = None,
        stage_timer: StageTimer = nullcontext,
    ) -> None:
        self.name = camera_name
        self._time_stage = stage_timer
        self._tracking = TrackingPipeline(config, config.cameras[camera_name], detector, learned_state, stage_timer)
        self._aggregator = TrackAggregator(
            config,
            camera_name,
            model_digest=detector.digest if detector else None,
            start_time=start_time,
            utc_offset=utc_offset,
            is_clock_synced=is_clock_synced,
            is_camera_shifted=self._tracking.is_shifted,
        )
        self._annotator = OutputAnnotator(self._tracking, config.cameras[camera_name].fps)
        self._anonymizer = Anonymizer(config, camera_name, RunIdentity(began=start_time + utc_offset), learned_state)
        warn_of_withheld_positions(config, self.name, self._anonymizer)

    @property
    def state(self) -> CameraState:
        return self._tracking.state

    @property
    def is_shifted(self) -> bool:
        return self._tracking.is_shifted

    @property
    def due_time(self) -> float:
        """The earliest time of the next frame that is needed."""
        return self._tracking.due_time

    @property
    def inference_count(self) -> int:
        return self._tracking.inference_count

    def process_frame(self, frame: Frame, budget_fraction: float = 1.0) -> list[Message]:
        """Process a frame, using at most `budget_fraction` of the pixel budget. Masks are drawn on it in place."""
        was_shifted = self.is_shifted
        outputs = self._tracking.process_frame(frame, budget_fraction)
        if self.is_shifted != was_shifted:
            log_shift_change(self.name, self.is_shifted)
        with self._time_stage(Stage.ANALYTICS):
            results = self._aggregate_outputs(outputs, frame.input_quality)
            if self._anonymizer.publishes_live_positions and self._has_current_positions(outputs):
                predictions = self._tracking.predict_tracks(frame.time)
                results += self._aggregator.capture_live_positions(predictions, frame.time)
            return self._anonymizer.build_messages(results)

    def mark_down(self, time: float) -> list[Message]:
        """Record that the source has delivered no frame up to `time`."""
        return self._anonymizer.build_messages(self._aggregate_outputs(self._tracking.mark_down(time)))

    def set_clock(self, utc_offset: float, is_clock_synced: bool | None) -> list[Message]:
        """Update the mapping to Unix time. A step of `utc_offset` closes the open bins as partial."""
        return self._anonymizer.build_messages(self._aggregator.update_clock(utc_offset, is_clock_synced))

    def finish_stream(self, end_time: float) -> list[Message]:
        """End all tracks and close all bins."""
        results = self._aggregate_outputs(self._tracking.finish_stream(end_time))
        results += self._aggregator.finish_stream(self._tracking.current_time)
        return self._anonymizer.build_messages(results)

    def build_checkpoint_messages(self) -> list[Counts]:
        """Return the open bins under their final ids, to be published if the process dies before they close."""
        return self._anonymizer.build_checkpoints(self._aggregator.snapshot_open_bins())

    def reconfigure(self, config: Config, detector: Detector | None) -> list[Message]:
        """Apply new settings and a new detector between two frames. Open tracks continue.

        If the settings affect the counts, the open bins close as partial. The source and `sensor_id` must not differ.
        """
        self._tracking.reconfigure(config, config.cameras[self.name], detector)
        self._anonymizer.reconfigure(config)
        warn_of_withheld_positions(config, self.name, self._anonymizer)
        model_digest = detector.digest if detector else None
        results = self._aggregator.reconfigure(config, model_digest, self._tracking.current_time)
        return self._anonymizer.build_messages(results)

    def export_learned_state(self) -> LearnedState:
        return {**remove_path_usage(self._tracking.export_learned_state()), **self._anonymizer.export_state()}

    def _aggregate_outputs(
        self, outputs: list[PipelineOutput], input_quality: InputQuality | None = None
    ) -> list[AnalyticsOutput]:
        return aggregate_outputs(self._aggregator, self._annotator.annotate_outputs(outputs, input_quality))

    def _has_current_positions(self, outputs: list[PipelineOutput]) -> bool:
        """Return whether the frame that produced `outputs` updated the tracks, and they have not ended since."""
        return self.state is CameraState.OK and any(isinstance(output, InferencePass) for output in outputs)


def log_shift_change(camera_name: str, is_shifted: bool) -> None:
    if is_shifted:
        logger.warning("camera %s: shifted from its reference view", camera_name)
    else:
        logger.warning("camera %s: back at its reference view", camera_name)


def warn_of_withheld_positions(config: Config, camera_name: str, anonymizer: Anonymizer) -> None:
    if config.privacy.level == "live" and not anonymizer.publishes_live_positions:
        logger.warning("camera %s: no live positions are published, because privacy.time_step is above 1", camera_name)
