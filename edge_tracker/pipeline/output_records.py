"""Converts pipeline outputs to and from the records of a track file."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.errors import UserError
from edge_tracker.formats.track_file import Record, read_records
from edge_tracker.pipeline.outputs import PipelineOutput, ShiftSuspicion, TrackerReset, ViewTransform
from edge_tracker.pipeline.skipped_time import SkipCause, SkippedInterval


def encode_output(output: PipelineOutput) -> Record:
    """Convert an output of an OutputBatcher. The keys and type names are part of the file format."""
    match output:
        case Tracks():
            return output
        case TimeInterval(start, end):
            return {"type": "observed", "start": start, "end": end}
        case SkippedInterval(start, end, cause):
            return {"type": "skipped", "start": start, "end": end, "cause": cause.value}
        case TrackerReset(frame_size, time, is_shifted, ()):
            return {"type": "reset", "frame_size": frame_size, "time": time, "is_shifted": bool(is_shifted)}
        case ShiftSuspicion(since):
            return {"type": "suspicion", "since": since}
        case ViewTransform(time, matrix):
            return {"type": "transform", "time": time, "matrix": None if matrix is None else matrix.tolist()}
        case InputFaults():
            return {"type": "faults", "fields": asdict(output)}
    raise ValueError(f"output of type {type(output).__name__} cannot be stored")


def read_stored_outputs(path: Path) -> Generator[PipelineOutput]:
    for record in read_records(path):
        yield record if isinstance(record, Tracks) else _decode_record(path, record)


def _decode_record(path: Path, record: dict[str, Any]) -> PipelineOutput:
    match record:
        case {"type": "observed", "start": start, "end": end}:
            return TimeInterval(start, end)
        case {"type": "skipped", "start": start, "end": end, "cause": cause}:
            return SkippedInterval(start, end, SkipCause(cause))
        case {"type": "reset", "frame_size": [width, height], "time": time, "is_shifted": is_shifted}:
            return TrackerReset((width, height), time, is_shifted, final_tracks=())
        case {"type": "suspicion", "since": since}:
            return ShiftSuspicion(since)
        case {"type": "transform", "time": time, "matrix": matrix}:
            return ViewTransform(time, None if matrix is None else np.array(matrix))
        case {"type": "faults", "fields": fields}:
            return InputFaults(**fields)
    raise UserError(f"{path}: has a record of an unknown type")
