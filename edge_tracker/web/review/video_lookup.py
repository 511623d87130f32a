"""Finds the video that belongs to a source of tracks."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from zoneinfo import ZoneInfo

from edge_tracker.errors import UserError
from edge_tracker.formats.mot_reader import read_sequence_info
from edge_tracker.formats.track_file import RecordingInfo
from edge_tracker.vision.sources.recording_plan import RecordingPlan, plan_recording


def plan_stored_recording(info: RecordingInfo, moved_paths: Sequence[str]) -> RecordingPlan:
    """Plan the recording that a tracks file was made from, at `moved_paths` if there are any."""
    paths = moved_paths or info.source_paths
    missing_paths = [path for path in paths if not Path(path).exists()]
    if missing_paths:
        raise UserError(
            f"{missing_paths[0]}: the video of the tracks file is not there; pass its location with --video"
        )
    time_zone = ZoneInfo(info.timezone) if info.timezone else None
    plan = plan_recording(paths, info.fps, start_time=info.start_time, timezone=time_zone)
    if plan.compute_fingerprint() != info.recording_id:
        raise UserError(f"{paths[0]}: not the recording that the tracks file was made from; pass that with --video")
    return plan


def plan_video(plan: RecordingPlan) -> RecordingPlan | None:
    """Return `plan` if it has pixels. For a sequence of recorded detections, return its images, or None."""
    if plan.has_pixels:
        return plan
    sequence_info = read_sequence_info(plan.parts[0].path)
    if not sequence_info.image_directory.is_dir() or not any(sequence_info.image_directory.iterdir()):
        return None
    return plan_recording([str(sequence_info.image_directory)], sequence_info.fps, start_time=plan.start_time)
