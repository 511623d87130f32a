"""Identifies the arms of a junction that were renamed during a period."""

from __future__ import annotations

from collections.abc import Iterable

from edge_tracker.protocol import schema

MAX_BEARING_DIFFERENCE_DEGREES = 20


def find_renamed_arms(layouts: Iterable[schema.Layout], last_layout: schema.Layout) -> dict[str | None, str]:
    """Map the name of each arm that `last_layout` lacks to that of the only new arm with a similar bearing."""
    last_names = {arm.name for arm in last_layout.arms}
    new_names: dict[str | None, str] = {}
    for layout in layouts:
        names = {arm.name for arm in layout.arms}
        for arm in layout.arms:
            if arm.name in last_names:
                continue
            candidate_names = [
                new_arm.name
                for new_arm in last_layout.arms
                if new_arm.name not in names
                and abs((new_arm.bearing - arm.bearing + 180) % 360 - 180) <= MAX_BEARING_DIFFERENCE_DEGREES
            ]
            if len(candidate_names) == 1:
                new_names[arm.name] = candidate_names[0]
    return new_names
