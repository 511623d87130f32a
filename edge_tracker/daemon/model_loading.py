"""Loads the detector, and tests a new model in a subprocess before a running daemon switches to it.

ONNX Runtime can crash on an invalid model, and can hold the GIL for minutes while it builds a GPU engine. After the
subprocess has succeeded, the engine is cached. This module is also that subprocess's main program.
"""

from __future__ import annotations

import subprocess
import sys
import threading
from pathlib import Path

from edge_tracker.config.detector import BUNDLED_MODEL_NAMES, DetectorConfig
from edge_tracker.errors import ConfigError, UserError
from edge_tracker.pipeline.module_command import build_module_command
from edge_tracker.pipeline.track_source import ENGINE_DIRECTORY_NAME
from edge_tracker.vision.detection import providers
from edge_tracker.vision.detection.bundled_models import resolve_model_path
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.detection.model_adapter import create_gray_image

TEST_IMAGE_SIZE = (320, 256)
TEST_TIMEOUT_SECONDS = 1800.0
CANCEL_POLL_INTERVAL_SECONDS = 0.1

FileVersion = tuple[int, int, int]  # inode, size and change time


def load_detector(config: DetectorConfig, state_directory: Path | None) -> Detector:
    """Load the model and run it once. `state_directory` holds the engine cache."""
    detector = Detector(config, state_directory / ENGINE_DIRECTORY_NAME if state_directory else None)
    try:
        detector.detect_objects(create_gray_image(TEST_IMAGE_SIZE))
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise ConfigError(f"{detector.path}: inference failed: {providers.summarize_error(error)}") from None
    return detector


def is_bundled_model(config: DetectorConfig) -> bool:
    return config.model is None or str(config.model) in BUNDLED_MODEL_NAMES


def list_model_files(config: DetectorConfig) -> list[Path]:
    """Return the model file and its external data files, if they exist."""
    path = resolve_model_path(config.model)
    return [path for path in (path, Path(f"{path}.data"), Path(f"{path}_data")) if path.is_file()]


def get_model_file_versions(config: DetectorConfig) -> list[FileVersion]:
    """Return a value that changes whenever a file of the model is modified or replaced."""
    statuses = [path.stat() for path in list_model_files(config)]
    return [(status.st_ino, status.st_size, status.st_ctime_ns) for status in statuses]


def verify_model_in_subprocess(config: DetectorConfig, state_directory: Path, cancellation: threading.Event) -> None:
    """Raise UserError if `load_detector` fails in a subprocess, or if `cancellation` is set before it ends."""
    command = [*build_module_command(__name__), config.model_dump_json(), str(state_directory)]
    model_path = resolve_model_path(config.model)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(round(TEST_TIMEOUT_SECONDS / CANCEL_POLL_INTERVAL_SECONDS)):
            if process.poll() is not None or cancellation.wait(CANCEL_POLL_INTERVAL_SECONDS):
                break
        process.kill()
        error_message, _ = process.communicate()
    if process.returncode != 0:
        raise UserError(error_message.strip() or f"{model_path}: loading ended with status {process.returncode}")


def _run_verification(config_json: str, state_directory: str) -> int:
    try:
        load_detector(DetectorConfig.model_validate_json(config_json), Path(state_directory))
    except (UserError, OSError) as error:
        print(error)
        return UserError.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(_run_verification(*sys.argv[1:]))
