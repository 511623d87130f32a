"""From a TrackSource to messages: the counterpart of CameraPipeline for a recording or a track file."""

from __future__ import annotations

from edge_tracker.analytics.output import AnalyticsOutput
from edge_tracker.config import Config
from edge_tracker.formats.track_file import TrackFileWriter
from edge_tracker.pipeline.camera_pipeline import log_shift_change, warn_of_withheld_positions
from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.pipeline.output_aggregation import aggregate_outputs
from edge_tracker.pipeline.output_records import encode_output
from edge_tracker.pipeline.outputs import PipelineOutput, TrackerReset
from edge_tracker.pipeline.recording_events import create_aggregator
from edge_tracker.pipeline.track_readers import FrameTrackReader
from edge_tracker.pipeline.track_source import TrackSource
from edge_tracker.privacy.anonymizer import Anonymizer
from edge_tracker.privacy.run_identity import RunIdentity
from edge_tracker.protocol.schema import Counts, Message
from edge_tracker.vision.detection.detector import Detector


class RecordingPipeline:
    """`began` is the Unix time at which the run began. `writer` gets all tracks, and is committed at their end."""

    def __init__(
        self, config: Config, camera_name: str, source: TrackSource, began: float, writer: TrackFileWriter | None
    ) -> None:
        self.name = camera_name
        self._reader = source.reader
        self._writer = writer
        self._model_digest = source.info.model_digest
        # The pipeline that tracks the frames, if it runs in this process.
        self._tracking = source.reader.pipeline if isinstance(source.reader, FrameTrackReader) else None
        self._aggregator = create_aggregator(config, camera_name, source.info)
        run = RunIdentity(began, source.info.recording_id, source.info.start_time_source)
        self._anonymizer = Anonymizer(config, camera_name, run)
        self._has_ended = False
        warn_of_withheld_positions(config, camera_name, self._anonymizer)

    @property
    def state(self) -> CameraState:
        if self._has_ended:
            return CameraState.ENDED
        return self._tracking.state if self._tracking else CameraState.OK

    @property
    def is_shifted(self) -> bool:
        return self._aggregator.is_camera_shifted

    @property
    def inference_count(self) -> int:
        return self._reader.progress.inference_count

    def process_next_outputs(self) -> list[Message]:
        """Do a fraction of a second of work. At the end of the source, close all bins."""
        results = self._aggregate_outputs(self._reader.read_outputs())
        if self._reader.is_finished:
            if self._writer:
                self._writer.commit_file()
            return self._close_bins(results)
        tracking = self._tracking
        if self._anonymizer.publishes_live_positions and tracking and tracking.state is CameraState.OK:
            time = tracking.current_time
            results += self._aggregator.capture_live_positions(tracking.predict_tracks(time), time)
        return self._anonymizer.build_messages(results)

    def finish_stream(self) -> list[Message]:
        """Stop before the end of the source, and close all bins."""
        self._writer = None
        outputs = [] if self._reader.is_finished else self._reader.stop_reading()
        return self._close_bins(self._aggregate_outputs(outputs))

    def reconfigure(self, config: Config, detector: Detector) -> list[Message]:
        """See CameraPipeline.reconfigure."""
        time = self._reader.progress.position_seconds
        if self._tracking:
            has_pixels = self._model_digest is not None
            self._tracking.reconfigure(config, config.cameras[self.name], detector if has_pixels else None)
            self._model_digest = detector.digest if has_pixels else None
        self._anonymizer.reconfigure(config)
        return self._anonymizer.build_messages(self._aggregator.reconfigure(config, self._model_digest, time))

    def build_checkpoint_messages(self) -> list[Counts]:
        return self._anonymizer.build_checkpoints(self._aggregator.snapshot_open_bins())

    def _aggregate_outputs(self, outputs: list[PipelineOutput]) -> list[AnalyticsOutput]:
        if self._writer:
            for output in outputs:
                self._writer.write_record(encode_output(output))
        was_shifted = self.is_shifted
        for output in outputs:
            if isinstance(output, TrackerReset) and output.is_shifted != was_shifted:
                was_shifted = output.is_shifted
                log_shift_change(self.name, output.is_shifted)
        return aggregate_outputs(self._aggregator, outputs)

    def _close_bins(self, results: list[AnalyticsOutput]) -> list[Message]:
        self._has_ended = True
        # The last batch of tracks has advanced the aggregator to the end.
        return self._anonymizer.build_messages([*results, *self._aggregator.finish_stream(0.0)])
