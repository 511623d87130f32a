"""Tracks a recording and writes the boxes in the MOTChallenge format, for evaluation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TextIO

from edge_tracker.config import CameraConfig, Config
from edge_tracker.formats.mot_writer import MotWriter
from edge_tracker.pipeline.frame_coordinates import FrameCoordinateMapper
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput
from edge_tracker.pipeline.tracking_pipeline import TrackingPipeline
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.frame import Recording


def write_mot_tracks(
    recording: Recording,
    config: Config,
    camera: CameraConfig,
    detector: Detector | None,
    output_file: TextIO,
    report_progress: Callable[[int], object] | None = None,
) -> None:
    """Track all of `recording`. `report_progress` is called with the number of each frame that was read."""
    pipeline = TrackingPipeline(config, camera, detector)
    writer = MotWriter(output_file, recording.size if recording.has_pixels else None)
    mapper = FrameCoordinateMapper()
    while frame := recording.read_frame(pipeline.due_time):
        _write_outputs(writer, mapper, pipeline.process_frame(frame))
        if report_progress:
            report_progress(frame.number)
    _write_outputs(writer, mapper, pipeline.finish_stream(recording.duration_seconds))


def _write_outputs(writer: MotWriter, mapper: FrameCoordinateMapper, outputs: list[PipelineOutput]) -> None:
    for output in outputs:
        if isinstance(output, InferencePass):
            writer.record_observed_frame(output.frame_number)
    for tracks in mapper.map_outputs(outputs):
        writer.write_tracks(tracks)
