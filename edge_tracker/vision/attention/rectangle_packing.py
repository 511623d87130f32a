"""Packs rectangles into a small bounding rectangle whose sides suit the detector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

GAP_PIXELS = 8  # between rectangles
STRIDE_PIXELS = 32  # the detector's coarsest stride
EXTRA_WIDTHS_STRIDES = (1, 2)  # beyond the widest rectangle
MAX_ROW_CANDIDATE_COUNT = 6

_UNLIMITED_HEIGHT_PIXELS = 2**30


class Packing(NamedTuple):
    corners: np.ndarray  # (n, 2) left and top of each rectangle
    width: int
    height: int


def pack_rectangles(sizes: list[list[int]], preferred_sizes: Sequence[tuple[int, int]] = ()) -> Packing:
    """Pack rectangles of the given (width, height) within the first of `preferred_sizes` that holds them.

    Otherwise try a few total widths, and return the packing of least area.
    """
    widest = _round_up_to_stride(max(width for width, _ in sizes))
    if len(sizes) == 1:
        return _pack_at_width(sizes, [0], widest)
    heights = [height for _, height in sizes]
    tallest_first = sorted(range(len(sizes)), key=heights.__getitem__, reverse=True)
    for max_width, max_height in preferred_sizes:
        if widest <= max_width:
            packing = _pack_at_width(sizes, tallest_first, max_width)
            if packing.height <= max_height:
                return packing
    total_area = sum((width + GAP_PIXELS) * (height + GAP_PIXELS) for width, height in sizes)
    square_width = _round_up_to_stride(math.isqrt(total_area))
    # Try the widths at which the widest rectangle, or the tallest few, exactly fill a row.
    row_widths = accumulate(sizes[index][0] + GAP_PIXELS for index in tallest_first[:MAX_ROW_CANDIDATE_COUNT])
    widths = {widest, square_width, *(_round_up_to_stride(width - GAP_PIXELS) for width in row_widths)}
    widths.update(widest + STRIDE_PIXELS * stride_count for stride_count in EXTRA_WIDTHS_STRIDES)
    packings = (_pack_at_width(sizes, tallest_first, width) for width in sorted(widths) if width >= widest)
    return min(packings, key=lambda packing: packing.width * packing.height)


def _pack_at_width(sizes: list[list[int]], order: list[int], max_width: int) -> Packing:
    """Guillotine packing: each rectangle takes the topmost free space that fits, and splits the remainder in two."""
    corners = np.zeros((len(sizes), 2), int)
    # Each is (top, left, width, height), so that the minimum is the topmost and then the leftmost.
    free_spaces = [(0, 0, max_width + GAP_PIXELS, _UNLIMITED_HEIGHT_PIXELS)]
    right = 0
    bottom = 0
    for index in order:
        width, height = sizes[index]
        padded_width = width + GAP_PIXELS
        padded_height = height + GAP_PIXELS
        space = min(
            (top, left, free_width, free_height)
            for top, left, free_width, free_height in free_spaces
            if free_width >= padded_width and free_height >= padded_height
        )
        top, left, free_width, free_height = space
        free_spaces.remove(space)
        free_spaces.append((top, left + padded_width, free_width - padded_width, padded_height))
        free_spaces.append((top + padded_height, left, free_width, free_height - padded_height))
        corners[index] = (left, top)
        right = max(right, left + width)
        bottom = max(bottom, top + height)
    return Packing(corners, _round_up_to_stride(right), _round_up_to_stride(bottom))


def _round_up_to_stride(pixels: int) -> int:
    return math.ceil(pixels / STRIDE_PIXELS) * STRIDE_PIXELS
