"""The directory of a recording's finished segments, from which an interrupted run resumes."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import logging
import os
import shutil
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from edge_tracker.config import Config
from edge_tracker.config.geometry import LABEL_FIELDS
from edge_tracker.formats.track_file import FORMAT_VERSION, SUFFIX, RecordingInfo
from edge_tracker.pipeline.tracking_pipeline import LearnedState
from edge_tracker.vision.sources.recording_plan import RecordingPlan

JOURNALS_DIRECTORY_NAME = "studies"
KEY_HEX_LENGTH = 16
RETENTION_SECONDS = 7 * 86_400  # of the journal of a run that was not resumed

logger = logging.getLogger(__name__)


class SegmentJournal:
    """If `state_directory` is not writable, or another process has the same `key`, a temporary directory is used."""

    def __init__(self, state_directory: Path, key: str) -> None:
        self._resources = contextlib.ExitStack()
        self.is_persistent = True
        self.directory = state_directory / JOURNALS_DIRECTORY_NAME / key
        try:
            for directory in (state_directory, self.directory.parent, self.directory):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.directory, os.O_RDONLY)
            self._resources.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.utime(descriptor)
        except OSError as error:
            logger.warning("%s: %s; this run cannot be resumed if it is interrupted", self.directory, error.strerror)
            self.is_persistent = False
            self.directory = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        else:
            _remove_expired_journals(self.directory.parent)

    def get_segment_path(self, index: int) -> Path:
        return self.directory / f"{index}{SUFFIX}"

    def remove_journal(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)

    def close(self) -> None:
        self._resources.close()


def compute_journal_key(config: Config, camera_name: str, plan: RecordingPlan, info: RecordingInfo) -> str:
    """Hash everything that the tracks depend on."""
    camera_json = config.cameras[camera_name].model_dump_json(exclude={"source": True, **LABEL_FIELDS})
    config_json = config.model_dump_json(include={"detector", "attention", "tracking"})
    offsets = [part.offset_seconds for part in plan.parts]
    inputs = (version("edge-tracker"), FORMAT_VERSION, info.recording_id, info.model_digest, offsets)
    return hashlib.sha256(f"{inputs} {camera_json} {config_json}".encode()).hexdigest()[:KEY_HEX_LENGTH]


def save_reference_view(segment_path: Path, reference_view: LearnedState) -> None:
    """Store the stabilizer's state at the end of a segment. Call it before the segment's file is committed."""
    with segment_path.with_suffix(".npz").open("wb") as file:
        np.savez_compressed(file, **reference_view)
        file.flush()
        os.fsync(file.fileno())


def load_reference_view(segment_path: Path) -> LearnedState:
    with np.load(segment_path.with_suffix(".npz")) as archive:
        return dict(archive)


def _remove_expired_journals(directory: Path) -> None:
    for path in directory.iterdir():
        with contextlib.suppress(OSError):  # such as a journal that another process is removing
            if path.stat().st_mtime < time.time() - RETENTION_SECONDS:
                shutil.rmtree(path)
