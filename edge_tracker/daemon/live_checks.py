"""The checks of `check --live`. They do not disturb a daemon that is running with the same configuration."""

from __future__ import annotations

import functools
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from edge_tracker.config import Config
from edge_tracker.daemon.camera_check import check_camera
from edge_tracker.daemon.check_results import Check, CheckResult, CheckStatus, make_failure, run_check
from edge_tracker.daemon.clock import is_clock_synchronized
from edge_tracker.daemon.health import BYTES_PER_MEGABYTE
from edge_tracker.daemon.model_loading import load_detector
from edge_tracker.daemon.profiling import LOOP_TO_DETECTOR_TIME_RATIO
from edge_tracker.daemon.swap import keep_frames_out_of_swap
from edge_tracker.errors import UserError
from edge_tracker.transport.broker_probe import probe_broker
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.detection.timing import measure_seconds_per_megapixel


def run_live_checks(config: Config) -> Iterator[tuple[str, CheckResult]]:
    """Yield the subject and result of each check."""
    if swap_warning := keep_frames_out_of_swap(config):
        yield "swap", CheckResult(CheckStatus.WARNING, swap_warning)
    parallel_checks: dict[str, Check] = {
        f"camera {name}": functools.partial(check_camera, name, camera) for name, camera in config.cameras.items()
    }
    parallel_checks["broker"] = functools.partial(_check_broker, config)
    parallel_checks["state"] = functools.partial(_check_state_directory, config)
    parallel_checks["clock"] = _check_clock
    with ThreadPoolExecutor(len(parallel_checks)) as executor:
        yield from zip(parallel_checks, executor.map(run_check, parallel_checks.values()), strict=True)

    # The detector is timed last, so that the other checks do not compete with it for CPU.
    try:
        detector = load_detector(config.detector, config.state_dir)
    except (UserError, OSError) as error:
        yield "model", make_failure(error)
        return
    yield "model", CheckResult(CheckStatus.OK, f"{detector.digest} on {detector.provider}")
    yield "compute", run_check(functools.partial(_check_compute_budget, config, detector))


def _check_broker(config: Config) -> CheckResult:
    if config.mqtt is None:
        return CheckResult(CheckStatus.OK, "none configured, so messages go to stdout")
    result = probe_broker(config)
    status = CheckStatus.WARNING if result.warnings else CheckStatus.OK
    return CheckResult(status, "; ".join([result.detail, *result.warnings]))


def _check_state_directory(config: Config) -> CheckResult:
    """Test `state_dir`, or the nearest existing parent, in which the daemon would create it."""
    directory = next(path for path in (config.state_dir, *config.state_dir.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise UserError(f"{directory}: {error.strerror}") from None
    free_megabytes = shutil.disk_usage(directory).free / BYTES_PER_MEGABYTE
    detail = f"{config.state_dir}, {free_megabytes:.0f} MB free for an outbox of {config.outbox.megabytes:g} MB"
    return CheckResult(CheckStatus.OK if free_megabytes > config.outbox.megabytes else CheckStatus.WARNING, detail)


def _check_clock() -> CheckResult:
    if is_clock_synchronized():
        return CheckResult(CheckStatus.OK, "synchronized")
    return CheckResult(
        CheckStatus.WARNING,
        f"not synchronized, so bins will have clock_synced: false; the time is {time.strftime('%F %T %Z')}",
    )


def _check_compute_budget(config: Config, detector: Detector) -> CheckResult:
    """Compare the device's throughput with the cameras' total budget, both in megapixels per second."""
    throughput = 1 / (LOOP_TO_DETECTOR_TIME_RATIO * measure_seconds_per_megapixel(detector))
    camera_count = max(len(config.cameras), 1)
    total_budget = camera_count * config.attention.budget
    detail = f"this device processes {throughput:.1f} megapixels per second"
    if total_budget <= throughput:
        return CheckResult(CheckStatus.OK, f"{detail}, and the cameras need at most {total_budget:.1f}")
    advice = (
        f"set attention.budget to {throughput / camera_count:.2f}, or heavy traffic will get fewer inference passes"
    )
    return CheckResult(CheckStatus.WARNING, f"{detail}; {advice}")
