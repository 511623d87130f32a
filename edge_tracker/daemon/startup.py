"""Opens the configuration, model, sources, metrics server and uplink, and runs the main loop on them."""

from __future__ import annotations

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edge_tracker.config import Config
from edge_tracker.config.source import ConfigSource
from edge_tracker.daemon.active_config import has_live_camera, load_at_start
from edge_tracker.daemon.camera_set import CameraSet
from edge_tracker.daemon.clock import WallClock
from edge_tracker.daemon.health_reporter import HealthReporter
from edge_tracker.daemon.main_loop import Daemon
from edge_tracker.daemon.reloader import ConfigReloader
from edge_tracker.daemon.signals import ReloadSignal, ShutdownSignal
from edge_tracker.daemon.study.recording_cameras import RecordingCameras
from edge_tracker.daemon.swap import keep_frames_out_of_swap
from edge_tracker.daemon.systemd import SystemdNotifier
from edge_tracker.daemon.watchdog import StallWatchdog
from edge_tracker.errors import UserError
from edge_tracker.pipeline.track_source import RecordingOptions
from edge_tracker.transport.uplink_factory import open_uplink

if TYPE_CHECKING:
    from edge_tracker.daemon.metrics import MetricsServer

logger = logging.getLogger(__name__)


def run_daemon(
    config_source: ConfigSource,
    shutdown_signal: ShutdownSignal,
    reload_signal: ReloadSignal,
    notifier: SystemdNotifier,
    recording_options: RecordingOptions,
    track_path: Path | None,
) -> None:
    """Run until a shutdown is requested, or until every source has ended, which a live camera never does.

    `track_path` is the file to which the tracks of a recording are saved.
    """
    with ExitStack() as resources:
        watchdog = StallWatchdog()
        active = load_at_start(config_source, resources)
        config = active.config
        if has_live_camera(config) and (swap_warning := keep_frames_out_of_swap(config)):
            logger.warning("%s", swap_warning)
        recordings = RecordingCameras(config, recording_options, track_path, active.detector)
        resources.callback(recordings.close)
        active = replace(active, detector=recordings.detector)
        clock = WallClock()
        cameras = resources.enter_context(closing(CameraSet(recordings.runners, clock)))
        cameras.open_live_cameras(active)
        metrics_server = _start_metrics_server(config, resources)
        # The uplink is opened last, because only `Daemon.shut_down` closes it.
        uplink = open_uplink(config, has_live_camera(config))
        daemon = Daemon(
            active,
            cameras=cameras,
            uplink=uplink,
            clock=clock,
            health_reporter=HealthReporter(active, uplink, clock, notifier, metrics_server),
            reloader=resources.enter_context(closing(ConfigReloader(config_source, reload_signal))),
            progress=recordings.progress,
            shutdown_signal=shutdown_signal,
            notifier=notifier,
            watchdog=watchdog,
        )
        del active, recordings.detector  # A reload must be able to free this detector.
        try:
            daemon.run_loop()
        finally:
            delivery_error = daemon.shut_down()
    if delivery_error is None:
        return
    if not shutdown_signal.is_requested:
        raise UserError(delivery_error)
    logger.warning("%s", delivery_error)


def _start_metrics_server(config: Config, resources: ExitStack) -> MetricsServer | None:
    if config.metrics_port is None:
        return None
    from edge_tracker.daemon.metrics import MetricsServer  # Imported here to keep prometheus_client out of start-up.

    return resources.enter_context(closing(MetricsServer(config.metrics_host, config.metrics_port)))
