"""Readers of a recording's batched outputs: from its frames, or from a track file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from edge_tracker.config import Config
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.formats.track_file import Polygons
from edge_tracker.geometry import boxes
from edge_tracker.geometry.polygons import is_inside_any_polygon
from edge_tracker.pipeline.output_annotator import OutputAnnotator
from edge_tracker.pipeline.output_batcher import OutputBatcher
from edge_tracker.pipeline.output_records import read_stored_outputs
from edge_tracker.pipeline.outputs import PipelineOutput, TrackerReset
from edge_tracker.pipeline.tracking_pipeline import LearnedState, TrackingPipeline
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.sources.recording_plan import RecordingPlan
from edge_tracker.vision.sources.recordings import open_planned_recording


@dataclass
class ReadProgress:
    position_seconds: float = 0.0  # the recording time that has been processed
    resumed_seconds: float = 0.0  # the part of that which an earlier run processed
    frame_count: int = 0
    inference_count: int = 0


class TrackReader(Protocol):
    progress: ReadProgress
    is_finished: bool

    def read_outputs(self) -> list[PipelineOutput]:
        """Do a fraction of a second of work, and return the outputs that it completes."""

    def stop_reading(self) -> list[PipelineOutput]:
        """Return the outputs that are still buffered, and finish."""

    def close(self) -> None: ...


class FrameTrackReader:
    """Tracks the frames of `plan` in this process, from `seek_seconds` on. `recording_seconds` is its duration."""

    def __init__(
        self,
        config: Config,
        camera_name: str,
        detector: Detector | None,
        plan: RecordingPlan,
        recording_seconds: float,
        *,
        seek_seconds: float = 0.0,
        decode_ahead_seconds: float = 0.0,
        learned_state: LearnedState | None = None,
    ) -> None:
        self.progress = ReadProgress(position_seconds=seek_seconds)
        self.is_finished = False
        self.pipeline = TrackingPipeline(config, config.cameras[camera_name], detector, learned_state)
        self._annotator = OutputAnnotator(self.pipeline, plan.fps)
        self._batcher = OutputBatcher(recording_seconds)
        self._recording = open_planned_recording(
            plan, seek_seconds=seek_seconds, skip_non_reference_frames=True, decode_ahead_seconds=decode_ahead_seconds
        )

    def read_outputs(self) -> list[PipelineOutput]:
        frame = self._recording.read_frame(self.pipeline.due_time)
        if frame is None:
            return self.stop_reading()
        outputs = self._annotator.annotate_outputs(self.pipeline.process_frame(frame), frame.input_quality)
        self.progress.position_seconds = frame.time
        self.progress.frame_count = self._recording.frame_count
        self.progress.inference_count = self.pipeline.inference_count
        return self._batcher.add_outputs(outputs)

    def stop_reading(self) -> list[PipelineOutput]:
        self.is_finished = True
        outputs = self.pipeline.finish_stream(self._recording.duration_seconds)
        outputs = self._annotator.annotate_outputs(outputs, self._recording.input_quality)
        return [
            *self._batcher.add_outputs([*outputs, Tracks(self.pipeline.current_time)]),
            *self._batcher.flush_batch(),
        ]

    def close(self) -> None:
        self._recording.close()


class FileTrackReader:
    """Reads a track file. Rows whose box is centered in one of `excluded_polygons` are dropped."""

    def __init__(self, path: Path, excluded_polygons: Polygons) -> None:
        self.progress = ReadProgress()
        self.is_finished = False
        self._outputs = read_stored_outputs(path)
        self._excluded_polygons = excluded_polygons
        self._frame_size = (1, 1)

    def read_outputs(self) -> list[PipelineOutput]:
        outputs: list[PipelineOutput] = []
        for output in self._outputs:
            if isinstance(output, TrackerReset):
                self._frame_size = output.frame_size
            if isinstance(output, Tracks):
                self.progress.position_seconds = output.finalized_until
                return [*outputs, self._drop_excluded_rows(output)]
            outputs.append(output)
        self.is_finished = True
        return outputs

    def stop_reading(self) -> list[PipelineOutput]:
        self.is_finished = True
        return []

    def close(self) -> None:
        self._outputs.close()

    def _drop_excluded_rows(self, tracks: Tracks) -> Tracks:
        if not self._excluded_polygons:
            return tracks
        centers = boxes.compute_centers(tracks.xyxy) / self._frame_size
        return tracks.select_rows(~is_inside_any_polygon(centers, self._excluded_polygons))
