"""Selects the uplink for a configuration."""

from __future__ import annotations

from edge_tracker.config import Config
from edge_tracker.transport.mqtt_uplink import MqttUplink, open_outbox
from edge_tracker.transport.open_bins_file import OpenBinsFile
from edge_tracker.transport.outbox import OUTBOX_FILE_NAME
from edge_tracker.transport.stdout_uplink import StdoutUplink
from edge_tracker.transport.uplink import Uplink


def open_uplink(config: Config, has_live_camera: bool) -> Uplink:
    """With a broker or a live camera, the caller must hold the lock on `config.state_dir`."""
    if config.mqtt:
        return MqttUplink(config)
    if not has_live_camera:
        return StdoutUplink()
    if config.privacy.level == "counts" and (config.state_dir / OUTBOX_FILE_NAME).exists():
        open_outbox(config).close()  # erases the tracks that were queued while a broker was configured
    return StdoutUplink(OpenBinsFile(config.state_dir))
