"""What identifies one camera's run in its messages, so that a later run over the same time can replace it."""

from __future__ import annotations

from dataclasses import dataclass, field

from edge_tracker.privacy.random_ids import generate_id


@dataclass(frozen=True)
class RunIdentity:
    began: float  # the Unix time at which processing began
    recording_id: str | None = None  # None for a live camera
    start_time_source: str | None = None  # a schema.StartTimeSource; None for a live camera
    id: str = field(default_factory=generate_id)
