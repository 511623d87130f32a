"""The checkpoint of the open bins of a live sensor that has no broker, and therefore no outbox."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path

import msgspec

from edge_tracker.errors import UserError
from edge_tracker.protocol import topics
from edge_tracker.protocol.serialization import SerializedMessage

OPEN_BINS_FILE_NAME = "open-bins.json"
FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    format: int


class _Contents(_Header):
    bins: list[tuple[str, str]]  # the topic and the payload


class OpenBinsFile:
    """A disk error is logged and never raised."""

    def __init__(self, state_directory: Path) -> None:
        self._path = state_directory / OPEN_BINS_FILE_NAME

    def read_bins(self) -> list[SerializedMessage]:
        try:
            data = self._path.read_bytes()
            format_version = msgspec.json.decode(data, type=_Header).format
            if format_version > FORMAT_VERSION:
                problem = f"written by a newer edge-tracker (format {format_version})"
                raise UserError(f"{self._path}: {problem}; upgrade, or move the file")
            contents = msgspec.json.decode(data, type=_Contents)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (OSError, UnicodeError, msgspec.DecodeError) as error:
            logger.error("%s: %s; the bins that were open at the last exit are lost", self._path, error)
            return []
        return [SerializedMessage(topics.COUNTS, topic, payload) for topic, payload in contents.bins]

    def write_bins(self, open_bins: list[SerializedMessage]) -> None:
        """Replace the file atomically, or delete it if `open_bins` is empty. No fsync blocks the frame loop."""
        if not open_bins:
            with contextlib.suppress(OSError):
                self._path.unlink()
            return
        contents = _Contents(FORMAT_VERSION, [(message.topic, message.payload) for message in open_bins])
        temporary_path = self._path.with_suffix(".partial")
        try:
            temporary_path.write_bytes(msgspec.json.encode(contents))
            temporary_path.replace(self._path)
        except OSError as error:
            logger.warning("%s: %s; a crash would lose the open bins", self._path, error.strerror)
