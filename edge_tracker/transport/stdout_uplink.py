"""The uplink that is used when no broker is configured."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable

from edge_tracker.config import Config
from edge_tracker.protocol import topics
from edge_tracker.protocol.schema import Message, OutboxHealth
from edge_tracker.protocol.serialization import SerializedMessage, serialize_message
from edge_tracker.transport.open_bins_file import OpenBinsFile
from edge_tracker.transport.uplink import Uplink

JOURNAL_MESSAGE_TYPES = (topics.COUNTS, topics.HEALTH)

logger = logging.getLogger(__name__)


class StdoutUplink(Uplink):
    """Prints each message immediately as one JSON line: {"topic": ..., "payload": ...}.

    With an `open_bins_file`, it first prints the bins that a crash left there. If stdout is the systemd journal,
    which would store them on the device, messages about individual road users are withheld.
    """

    def __init__(self, open_bins_file: OpenBinsFile | None = None) -> None:
        self._open_bins_file = open_bins_file
        self._open_bins: dict[str, SerializedMessage] = {}  # by message id
        self._is_journal = _is_stdout_journal()
        if self._is_journal:
            logger.info("stdout is the journal, so only counts and health are printed; configure mqtt for the rest")
        if open_bins_file:
            for message in open_bins_file.read_bins():
                _print_message(message)
            open_bins_file.write_bins([])

    def publish_messages(self, messages: Iterable[Message]) -> None:
        for message in messages:
            serialized_message = serialize_message(message)
            if not self._is_journal or serialized_message.message_type in JOURNAL_MESSAGE_TYPES:
                _print_message(serialized_message)
            if self._open_bins_file and self._open_bins.pop(message.id, None):
                self._open_bins_file.write_bins(list(self._open_bins.values()))

    def write_checkpoint(self, open_bins: Iterable[Message]) -> None:
        if self._open_bins_file:
            self._open_bins = {open_bin.id: serialize_message(open_bin) for open_bin in open_bins}
            self._open_bins_file.write_bins(list(self._open_bins.values()))

    def apply_config(self, config: Config) -> None:
        """Do nothing: no setting affects this uplink."""

    def get_health(self) -> OutboxHealth:
        return OutboxHealth(
            depth=0, bytes=0, disk_ok=True, shed_tracks=0, shed_counts=0, shed_other=0, refused=0, reconnects=0
        )

    def close(self, can_wait: Callable[[], bool]) -> str | None:
        return None


def _print_message(message: SerializedMessage) -> None:
    print(f'{{"topic": {json.dumps(message.topic)}, "payload": {message.payload}}}', flush=True)


def _is_stdout_journal() -> bool:
    """systemd.exec(5): JOURNAL_STREAM holds the device and inode numbers of the connection to the journal."""
    journal_stream = os.environ.get("JOURNAL_STREAM")
    with contextlib.suppress(OSError):
        status = os.fstat(sys.stdout.fileno())
        return journal_stream == f"{status.st_dev}:{status.st_ino}"
    return False
