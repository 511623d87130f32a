"""Registers the routes of the review page, and describes the recording to it. static/api.js is the client."""

from __future__ import annotations

import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np

from edge_tracker.datatypes.class_colors import CLASS_COLORS
from edge_tracker.evaluation.verification import sampling
from edge_tracker.evaluation.verification.intervals import measure_union_seconds, split_observed_time
from edge_tracker.evaluation.verification.tally_import.sheets import MAX_FILE_BYTES
from edge_tracker.evaluation.verification.targets import format_target_key
from edge_tracker.formats.verification import CountTarget, LineDirection
from edge_tracker.web.review.accuracy_api import AccuracyApi
from edge_tracker.web.review.playback_api import PlaybackApi
from edge_tracker.web.review.recording import ReviewedRecording
from edge_tracker.web.review.tally_api import TallyApi
from edge_tracker.web.review.verification_store import VerificationStore
from edge_tracker.web.server import JsonObject, LoopbackServer

STATIC_DIRECTORY = Path(__file__).with_name("static")
VOLUME_BAR_COUNT = 120
DEFAULT_SEED_LIMIT = 100_000
EXAMPLE_INTERVAL_SECONDS = 300


def register_routes(server: LoopbackServer, recording: ReviewedRecording, store: VerificationStore) -> None:
    def get_recording(request: JsonObject) -> JsonObject:
        sample = store.load_verification().sample
        has_unfinished_tally = bool(sample and any(not interval.finished_setup for interval in sample.intervals))
        return {**_describe_recording(recording), "has_unfinished_tally": has_unfinished_tally}

    server.add_static_directory(STATIC_DIRECTORY)
    server.add_json_route("api/get-recording", get_recording)
    PlaybackApi(recording).register_routes(server)
    TallyApi(recording, store).register_routes(server)
    AccuracyApi(recording, store).register_routes(server)


def _describe_recording(recording: ReviewedRecording) -> JsonObject:
    clock = recording.clock
    width, height = recording.frame_size
    event_times = [event.time for event in recording.event_filters[0].events]
    volumes, _ = np.histogram(event_times, VOLUME_BAR_COUNT, (0, clock.duration_seconds))
    return {
        **recording.describe_interval(0, clock.duration_seconds),
        "title": recording.title,
        "source_name": recording.source_name,
        "time_zone_name": clock.get_local_time(0).tzname(),
        "duration_seconds": clock.duration_seconds,
        "first_interval_end_local_time": clock.format_local_time(min(EXAMPLE_INTERVAL_SECONDS, clock.duration_seconds)),
        "aspect_ratio": width / height,
        "has_video": recording.player is not None,
        "class_colors": CLASS_COLORS,
        "shapes": _describe_shapes(recording),
        "targets": [
            {
                **asdict(description),
                "key": format_target_key(target),
                "is_line": isinstance(target, LineDirection),
                "tally_cells": _build_tally_cells(target),
            }
            for target, description in recording.counted.catalog.items()
        ],
        "event_filters": [{"label": entry.label, "target": entry.target_index} for entry in recording.event_filters],
        "counters": [{"label": counter.label, "total": len(counter.events)} for counter in recording.counters],
        "observed_intervals": [asdict(interval) for interval in recording.counted.observed_intervals],
        "volumes": volumes.tolist(),
        "sample_defaults": _choose_sample_defaults(recording),
        "max_tally_bytes": MAX_FILE_BYTES,
    }


def _describe_shapes(recording: ReviewedRecording) -> list[JsonObject]:
    camera = recording.camera
    catalog = recording.counted.catalog
    polygons_by_type = {
        "zone": camera.zones,
        "arm": camera.intersection.arms if camera.intersection else {},
        "corner": camera.intersection.corners if camera.intersection else {},
    }
    shapes: list[JsonObject] = [{"type": "exclude", "name": "excluded", "points": points} for points in camera.exclude]
    for shape_type, polygons in polygons_by_type.items():
        shapes += [{"type": shape_type, "name": name, "points": points} for name, points in polygons.items()]
    for name, points in camera.lines.items():
        shapes.append(
            {
                "type": "line",
                "name": name,
                "points": points,
                "forward_target": catalog[LineDirection(name, "forward")].index,
                "backward_target": catalog[LineDirection(name, "backward")].index,
            }
        )
    return shapes


def _build_tally_cells(target: CountTarget) -> dict[str, str]:
    """Return the columns that name `target` in a spreadsheet."""
    if isinstance(target, LineDirection):
        return {"line": target.line, "direction": target.direction}
    return {"origin": target.origin, "destination": target.destination}


def _choose_sample_defaults(recording: ReviewedRecording) -> JsonObject:
    """The seed depends only on the recording, so discarding a sample and drawing again gives the same intervals."""
    observed_intervals = recording.counted.observed_intervals
    interval_seconds = sampling.choose_interval_seconds(measure_union_seconds(observed_intervals))
    population_size = len(split_observed_time(observed_intervals, interval_seconds))
    return {
        "size": max(min(sampling.DEFAULT_SAMPLE_SIZE, population_size), 1),
        "interval_seconds": interval_seconds,
        "seed": zlib.crc32(recording.recording_id.encode()) % DEFAULT_SEED_LIMIT,
    }
