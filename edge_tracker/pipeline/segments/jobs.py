"""The messages between a SegmentedTrackReader and its worker processes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.config import Config
from edge_tracker.formats.track_file import RecordingInfo
from edge_tracker.pipeline.tracking_pipeline import LearnedState
from edge_tracker.vision.sources.recording_plan import RecordingPlan

JOB_DONE = "done"


@dataclass(frozen=True)
class WorkerSetup:
    config: Config
    camera_name: str
    plan: RecordingPlan
    info: RecordingInfo
    engine_directory: Path


@dataclass(frozen=True)
class SegmentJob:
    index: int
    interval: TimeInterval
    path: Path  # of the track file to write
    reference_view: LearnedState | None  # None for the view at the start of the recording
