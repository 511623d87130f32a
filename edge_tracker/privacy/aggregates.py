"""Builds the fields of a `counts` message, suppressing values that describe too few road users."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from edge_tracker.analytics.bins import BOUNDARY_TOLERANCE_SECONDS, SPEED_RESOLUTION_KMH, CountBin, VisitKey
from edge_tracker.analytics.camera_setup import CameraLayout, RegionLayout
from edge_tracker.analytics.output import BinReport
from edge_tracker.analytics.signal_cycle import SignalCycle
from edge_tracker.config import CameraConfig
from edge_tracker.config.privacy import PrivacyConfig
from edge_tracker.datatypes.classes import CLASS_NAMES, PEDESTRIAN
from edge_tracker.privacy.coarsening import quantize_time
from edge_tracker.privacy.run_identity import RunIdentity

MIN_GROUP_SIZE = 3  # at the privacy level `counts`, for speeds and dwell times
PEDESTRIAN_HISTOGRAM_STEP_KMH = 1
VEHICLE_HISTOGRAM_STEP_KMH = 5
ROUNDING_TOLERANCE_STEPS = 1e-9  # so that a speed on a bucket boundary falls in the upper bucket
RUN_TIME_STEP_SECONDS = 0.001

Fields = dict[str, Any]  # the input of a model in protocol.schema, which validates it


def get_direction_name(is_forward: bool) -> str:
    return "forward" if is_forward else "backward"


def build_counts_fields(report: BinReport, privacy: PrivacyConfig, run: RunIdentity | None) -> Fields:
    count_bin = report.count_bin
    return {
        "start": quantize_time(count_bin.start_utc, step_seconds=1),
        "seconds": count_bin.bin_seconds,
        "observed_seconds": min(round(count_bin.observed_seconds, 1), count_bin.bin_seconds),
        "partial": bool(count_bin.elapsed_seconds < count_bin.bin_seconds - 2 * BOUNDARY_TOLERANCE_SECONDS),
        "clock_synced": count_bin.is_clock_synced,
        "clock_stepped": count_bin.has_clock_step,
        "camera_turned": count_bin.has_camera_shift,
        "setup": report.setup_digest,
        "suppressed_below": privacy.min_count if privacy.min_count > 1 else 0,
        "rows": build_rows(count_bin, list(report.camera.zones), privacy),
        "speeds": build_speeds(count_bin, privacy),
        "line_speeds": build_line_speeds(count_bin, privacy),
        "cycle": build_cycle(report.signal_cycle, privacy) if report.signal_cycle else None,
        "layout": build_layout(report.layout, report.camera),
        "run": _build_run(report, run) if run else None,
        "input": _build_input_quality(report, run),
    }


def build_rows(count_bin: CountBin, zone_names: Sequence[str], privacy: PrivacyConfig) -> list[Fields]:
    rows = _generate_rows(count_bin, zone_names, _get_min_group_size(privacy))
    # A zone that is occupied but has no finished visit has a count of 0, and describes at least one road user.
    return [row for row in rows if max(row["count"], 1) >= privacy.min_count]


def build_speeds(count_bin: CountBin, privacy: PrivacyConfig) -> list[Fields]:
    return [
        _summarize_speeds(class_id, histogram, privacy)
        for class_id, histogram in sorted(count_bin.speed_histograms.items())
        if histogram.total() >= _get_min_group_size(privacy)
    ]


def build_line_speeds(count_bin: CountBin, privacy: PrivacyConfig) -> list[Fields]:
    return [
        {"name": name, "direction": get_direction_name(is_forward), **_summarize_speeds(class_id, histogram, privacy)}
        for (name, is_forward, class_id), histogram in sorted(count_bin.line_speed_histograms.items())
        if histogram.total() >= _get_min_group_size(privacy)
    ]


def build_cycle(cycle: SignalCycle, privacy: PrivacyConfig) -> Fields:
    phases = [phase for phase in cycle.phases if phase.segment_count >= privacy.min_count]
    return {
        "period_seconds": _round_optional(cycle.period_seconds, 1),
        "confidence": round(cycle.confidence, 2),
        "phases": [{"label": phase.label, "share": round(phase.cycle_fraction, 2)} for phase in phases],
    }


def build_layout(layout: CameraLayout, camera: CameraConfig) -> Fields:
    site = camera.site
    return {
        "aspect": _round_optional(layout.aspect_ratio, 3),
        "lines": [_build_line(name, camera) for name in camera.lines],
        "zones": list(camera.zones),
        "arms": [_build_arm(arm, camera) for arm in layout.arms],
        "corners": [_build_region(corner) for corner in layout.corners],
        "calibration_error_m": _round_optional(layout.calibration_error_m, 2),
        "site": {
            "title": site.title,
            "lonlat": site.latlon[::-1] if site.latlon else None,
            "traffic_side": site.traffic_side,
        },
    }


def _build_run(report: BinReport, run: RunIdentity) -> Fields:
    return {
        "id": run.id,
        "began": quantize_time(run.began, RUN_TIME_STEP_SECONDS),
        "source": "recording" if run.recording_id else "live",
        "recording": run.recording_id,
        "start": quantize_time(report.run_interval_utc.start, RUN_TIME_STEP_SECONDS),
        "end": quantize_time(report.run_interval_utc.end, RUN_TIME_STEP_SECONDS),
    }


def _build_input_quality(report: BinReport, run: RunIdentity | None) -> Fields:
    count_bin = report.count_bin
    return {
        "damaged_frames": count_bin.damaged_frame_count,
        "stray_timestamps": count_bin.stray_timestamp_count,
        "skipped_files": count_bin.skipped_file_count,
        **{f"{cause}_seconds": round(seconds, 1) for cause, seconds in count_bin.skipped_seconds.items()},
        "assumed_fps": report.assumed_fps,
        "start_time_source": run.start_time_source if run else None,
    }


def _summarize_speeds(class_id: int, fine_histogram: Counter[int], privacy: PrivacyConfig) -> Fields:
    speeds_kmh = np.array(list(fine_histogram.elements())) * SPEED_RESOLUTION_KMH
    step_kmh = PEDESTRIAN_HISTOGRAM_STEP_KMH if class_id == PEDESTRIAN else VEHICLE_HISTOGRAM_STEP_KMH
    histogram = np.bincount((speeds_kmh / step_kmh + ROUNDING_TOLERANCE_STEPS).astype(int))
    # The sparse buckets are the tails, so a histogram without them would give wrong percentiles.
    has_sparse_bucket = histogram[histogram > 0].min() < privacy.min_count
    return {
        "class": CLASS_NAMES[class_id],
        "n": len(speeds_kmh),
        "mean_kmh": round(speeds_kmh.mean(), 1),
        "p85_kmh": round(np.percentile(speeds_kmh, 85), 1),
        "step_kmh": step_kmh,
        "histogram": [] if has_sparse_bucket else histogram.tolist(),
    }


def _build_line(name: str, camera: CameraConfig) -> Fields:
    fields: Fields = {"name": name, "ends": camera.lines[name]}
    if directions := camera.line_directions.get(name):
        fields.update(forward_name=directions.forward, backward_name=directions.backward)
    return fields


def _build_arm(arm: RegionLayout, camera: CameraConfig) -> Fields:
    assert camera.intersection
    fields = {**_build_region(arm), "compass": camera.intersection.compass.get(arm.name)}
    if edges := camera.intersection.sumo_edges.get(arm.name):
        fields.update(sumo_in=edges.incoming, sumo_out=edges.outgoing)
    return fields


def _build_region(region: RegionLayout) -> Fields:
    return {"name": region.name, "number": region.label_number, "bearing": round(region.bearing_degrees)}


def _round_optional(value: float | None, decimals: int) -> float | None:
    return None if value is None else round(value, decimals)


def _get_min_group_size(privacy: PrivacyConfig) -> int:
    return max(privacy.min_count, MIN_GROUP_SIZE) if privacy.level == "counts" else privacy.min_count


def _generate_rows(count_bin: CountBin, zone_names: Sequence[str], min_group_size: int) -> Iterator[Fields]:
    """Yield the rows sorted by key, because insertion order would reveal which road user came first."""
    for (line_name, is_forward, class_id), count in sorted(count_bin.crossing_counts.items()):
        yield _build_row("line", class_id, count, name=line_name, direction=get_direction_name(is_forward))
    yield from _generate_zone_rows(count_bin, zone_names, min_group_size)
    # Sorted as text, because an unknown origin or destination is None.
    for (origin, destination, turn, class_id), count in sorted(count_bin.movement_counts.items(), key=repr):
        yield _build_row("movement", class_id, count, from_=origin, to=destination, turn=turn)
    for (class_id, second_class_id), count in sorted(count_bin.conflict_counts.items()):
        yield _build_row("conflict", class_id, count, second_class=CLASS_NAMES[second_class_id])
    for class_id, count in sorted(count_bin.track_counts.items()):
        yield _build_row("track", class_id, count)


def _generate_zone_rows(count_bin: CountBin, zone_names: Sequence[str], min_group_size: int) -> Iterator[Fields]:
    occupied_keys = {
        VisitKey(zone_names[zone_index], class_id)
        for zone_index, class_id in np.argwhere(count_bin.peak_counts).tolist()
    }
    for key in sorted(occupied_keys | count_bin.visit_counts.keys()):
        zone_index = zone_names.index(key.zone_name)
        visit_count = count_bin.visit_counts[key]
        peak_count = int(count_bin.peak_counts[zone_index, key.class_id])
        dwell_seconds = None
        if visit_count == 0 or visit_count >= min_group_size:
            dwell_seconds = round(count_bin.dwell_seconds.get(key, 0), 1)
        occupied_seconds = None
        if max(visit_count, peak_count) >= min_group_size:
            occupied_seconds = round(count_bin.occupied_seconds[zone_index, key.class_id], 1)
        yield _build_row(
            "zone",
            key.class_id,
            visit_count,
            name=key.zone_name,
            dwell_seconds=dwell_seconds,
            occupied_seconds=occupied_seconds,
            peak=peak_count,
        )


def _build_row(row_type: str, class_id: int, count: int, **fields: Any) -> Fields:
    return {"kind": row_type, "class": CLASS_NAMES[class_id], "count": count, **fields}
