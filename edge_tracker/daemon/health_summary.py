"""Describes a health message in words, for /healthz and for `systemctl status`."""

from __future__ import annotations

from edge_tracker.pipeline.camera_state import CameraState
from edge_tracker.protocol.schema import Health

FAULTY_STATES = (CameraState.DOWN.value, CameraState.FROZEN.value, CameraState.BLANK.value)


def list_camera_faults(health: Health) -> list[str]:
    """Return one phrase for each camera whose counts are missing or unreliable."""
    return [
        f"camera {camera.name} is {camera.state if camera.state in FAULTY_STATES else 'turned'}"
        for camera in health.cameras
        if camera.state in FAULTY_STATES or camera.turned
    ]


def summarize_health(health: Health) -> str:
    """Return one line. The installer and the Ansible playbook match its first word, `config` and `reload_error`."""
    faults = list_camera_faults(health)
    if faults:
        condition = f"unhealthy: {', '.join(faults)}"
    elif any(camera.state == CameraState.STARTING.value for camera in health.cameras):
        condition = "starting"
    else:
        condition = "healthy"
    reload_error = f"; reload_error {health.reload_error}" if health.reload_error else ""
    return f"{condition}; provider {health.provider}; config {health.config}{reload_error}"
