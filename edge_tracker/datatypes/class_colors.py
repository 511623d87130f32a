"""The display color of each class, shared by all pages. The colors are distinguishable with color blindness."""

from __future__ import annotations

CLASS_COLORS = {
    "pedestrian": "#e69f00",
    "bicycle": "#009e73",
    "motorcycle": "#cc79a7",
    "car": "#2f7fc1",
    "bus": "#d55e00",
    "truck": "#3b3566",
}
