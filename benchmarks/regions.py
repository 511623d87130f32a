"""Builds the polygons of a camera configuration."""

import numpy as np


def make_polygon(xyxy, frame_size=(1, 1)):
    """Return the corners of a rectangle as fractions of the frame. `xyxy` has the same unit as `frame_size`."""
    left, top, right, bottom = xyxy
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return (corners / frame_size).tolist()


def make_numbered_polygons(name_prefix, rectangles, frame_size=(1, 1)):
    """Return a polygon for each xyxy rectangle, named `name_prefix` followed by 1, 2, ..."""
    return {f"{name_prefix}{number}": make_polygon(xyxy, frame_size) for number, xyxy in enumerate(rectangles, 1)}
