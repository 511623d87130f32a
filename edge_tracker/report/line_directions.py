"""The two directions of a counting line, and their names for a reader."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple, get_args

from edge_tracker.protocol import schema

DIRECTIONS: tuple[str, ...] = get_args(schema.Direction)
IMAGE_DIRECTIONS = ("rightward", "downward", "leftward", "upward")  # by quarter turns from +x to +y
DEFAULT_ASPECT_RATIO = 16 / 9


class LineDirection(NamedTuple):
    name: str | None
    direction: str | None


def describe_direction(layout: schema.Layout, line_name: str | None, direction: str | None) -> str:
    """Return the configured name of `direction`, or else `direction` with its orientation in the image."""
    line = next((line for line in layout.lines if line.name == line_name), None)
    if line is None:
        return direction or ""
    is_forward = direction == "forward"
    configured_name = line.forward_name if is_forward else line.backward_name
    if configured_name:
        return configured_name
    (start_x, start_y), (end_x, end_y) = line.ends
    line_vector = complex((end_x - start_x) * (layout.aspect or DEFAULT_ASPECT_RATIO), end_y - start_y)
    normal = line_vector * (1j if is_forward else -1j)
    quarter_turns = round(cmath.phase(normal) / (math.pi / 2))
    return f"{direction} ({IMAGE_DIRECTIONS[quarter_turns % len(IMAGE_DIRECTIONS)]})"
