"""The faults that a sensor's state indicates. Alerts, `watch` and `watch --check` all use these rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from edge_tracker.collector.sensor_state import OFFLINE_STATUSES, CameraSummary, HealthSummary, SensorState
from edge_tracker.protocol import topics

SENSOR_SILENT = "sensor_silent"
DUPLICATE_SENSOR_ID = "duplicate_sensor_id"
CAMERA_MOVED = "camera_moved"
OUTBOX_GROWING = "outbox_growing"
DISK_FAILING = "disk_failing"
CLOCK_UNSYNCHRONIZED = "clock_unsynchronized"
RELOAD_FAILED = "reload_failed"
UNUSUAL_VOLUME = "unusual_volume"
FAULTS_BY_CAMERA_STATE = {"down": "camera_down", "frozen": "camera_frozen", "blank": "camera_blank"}

# A reconnection or a restart within these times raises no alert.
GRACE_SECONDS_BY_STATUS = {topics.STATUS_OFFLINE: 8.0, topics.STATUS_STOPPED: 20.0}

OUTBOX_RAISE_DEPTH_MESSAGES = 100
OUTBOX_CLEAR_DEPTH_MESSAGES = 50
OUTBOX_RAISE_GROWTH_COUNT = 2


class FaultKey(NamedTuple):
    fault: str
    camera: str | None = None


Faults = dict[FaultKey, str]  # the description of each fault


def find_faults(state: SensorState, open_faults: Mapping[FaultKey, str], now: float, listening_time: float) -> Faults:
    """Return the sensor's faults at `now`, except UNUSUAL_VOLUME.

    Those of `open_faults` about which there is no new information stay open. `listening_time` is when the
    uninterrupted subscription began: before it, silence may have been the subscriber's fault.
    """
    if state.is_retired or state.has_finished:
        return {}
    faults: Faults = {}
    silent_key = FaultKey(SENSOR_SILENT)
    if silence := _describe_silence(state, now, 0.0 if silent_key in open_faults else listening_time):
        faults[silent_key] = silence
    elif silent_key in open_faults and state.status in OFFLINE_STATUSES:
        faults[silent_key] = open_faults[silent_key]

    if state.has_duplicate_id(now):
        # The health alternates between the devices, so it can neither raise nor clear a fault.
        faults |= {key: description for key, description in open_faults.items() if key != silent_key}
        faults[FaultKey(DUPLICATE_SENSOR_ID)] = "two devices use this sensor_id, so their counts are added together"
    elif state.health is not None:
        faults |= _find_device_faults(state.health, open_faults)
        if state.health.clock_synced is False and state.has_live_camera:  # a recording has its own times
            faults[FaultKey(CLOCK_UNSYNCHRONIZED)] = "clock not synchronized"
        for camera in state.health.cameras:
            faults |= _find_camera_faults(camera, open_faults)
    return faults


def _describe_silence(state: SensorState, now: float, listening_time: float) -> str | None:
    if state.status in OFFLINE_STATUSES:
        is_overdue = now >= max(state.status_time, listening_time) + GRACE_SECONDS_BY_STATUS[state.status]
        return f"sensor {state.status}" if is_overdue else None
    if now >= max(state.heard_time, listening_time) + state.silence_timeout_seconds:
        return f"sensor silent for over {state.silence_timeout_seconds:.0f} s"
    return None


def _find_device_faults(health: HealthSummary, open_faults: Mapping[FaultKey, str]) -> Faults:
    faults: Faults = {}
    if FaultKey(OUTBOX_GROWING) in open_faults:
        has_backlog = health.outbox_depth >= OUTBOX_CLEAR_DEPTH_MESSAGES
    else:
        is_growing = health.outbox_growth_count >= OUTBOX_RAISE_GROWTH_COUNT
        has_backlog = is_growing and health.outbox_depth >= OUTBOX_RAISE_DEPTH_MESSAGES
    if has_backlog:
        faults[FaultKey(OUTBOX_GROWING)] = f"outbox growing: {health.outbox_depth:,} messages"
    if not health.disk_ok:
        faults[FaultKey(DISK_FAILING)] = "disk failing"
    if health.reload_error:
        faults[FaultKey(RELOAD_FAILED)] = f"configuration not applied: {health.reload_error}"
    return faults


def _find_camera_faults(camera: CameraSummary, open_faults: Mapping[FaultKey, str]) -> Faults:
    faults: Faults = {}
    if camera.turned:
        faults[FaultKey(CAMERA_MOVED, camera.name)] = "camera moved"
    if camera.state == "ok":
        return faults
    # One outage is one fault, although it can pass through several states and a restart before the camera is ok.
    for fault in FAULTS_BY_CAMERA_STATE.values():
        key = FaultKey(fault, camera.name)
        if key in open_faults:
            return faults | {key: open_faults[key]}
    if camera.state in FAULTS_BY_CAMERA_STATE:
        faults[FaultKey(FAULTS_BY_CAMERA_STATE[camera.state], camera.name)] = f"camera {camera.state}"
    return faults
