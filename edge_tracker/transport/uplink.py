"""The interface through which the daemon publishes messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from edge_tracker.config import Config
from edge_tracker.protocol.schema import Message, OutboxHealth


class Uplink(Protocol):
    """A destination for messages. All methods are called from the daemon's main thread."""

    def publish_messages(self, messages: Iterable[Message]) -> None:
        """Accept `messages` for delivery. They may be buffered until the next `write_checkpoint`."""

    def write_checkpoint(self, open_bins: Iterable[Message]) -> None:
        """Persist the buffered messages in one transaction with `open_bins`.

        `open_bins` are the counts so far. They are delivered only if the process dies before the next checkpoint.
        """

    def apply_config(self, config: Config) -> None:
        """Follow a reloaded privacy level and geometry. The broker, outbox and sensor id stay as they are."""

    def get_health(self) -> OutboxHealth:
        """Return the current delivery statistics."""

    def close(self, can_wait: Callable[[], bool]) -> str | None:
        """Deliver the checkpointed messages. Return an error message if some remain undelivered, otherwise None.

        While `can_wait()` is true, delivery continues as long as it makes progress. Then a short timeout applies.
        """
