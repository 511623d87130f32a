"""Derives the id that tells two devices with one `sensor_id` apart."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

DEVICE_ID_CHARS = 32
# The serial number of a Raspberry Pi or Jetson comes first, because a disk image may include the machine id.
HARDWARE_ID_PATHS = (Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id"))


def derive_device_id(outbox_token: str) -> str:
    """Return an id that differs between clones of one disk image. The random token hides the hardware id."""
    return hashlib.sha256(outbox_token.encode() + _read_hardware_id()).hexdigest()[:DEVICE_ID_CHARS]


def _read_hardware_id() -> bytes:
    for path in HARDWARE_ID_PATHS:
        with contextlib.suppress(OSError):
            return path.read_bytes()
    return b""
