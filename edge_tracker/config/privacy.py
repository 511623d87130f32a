"""The `privacy` section."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from edge_tracker.config.fields import ConfigModel


class PrivacyConfig(ConfigModel):
    """Limits on the data that the device publishes."""

    level: Literal["counts", "tracks", "live"] = "tracks"
    grid: float = Field(0.02, ge=0.005, le=0.25)  # positions are rounded to this fraction of the frame
    trim: float = Field(0.05, ge=0.01, le=0.5)  # the fraction of the frame that is omitted around each end of a path
    time_step: int = Field(1, ge=1, le=3600)  # timestamps are rounded down to a multiple of this many seconds
    min_count: int = Field(1, ge=1, le=1000)  # smaller counts are omitted from a bin
    min_path_users: int = Field(5, ge=0, le=1000)  # other road users that must have used a part of a published path
