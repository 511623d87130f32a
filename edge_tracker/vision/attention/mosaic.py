"""Packs regions into one image, so that a pass runs the detector once, and maps the detections back to the frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from edge_tracker.datatypes.detections import Detections
from edge_tracker.geometry import boxes
from edge_tracker.vision.attention.rectangle_packing import STRIDE_PIXELS, pack_rectangles
from edge_tracker.vision.attention.regions import OUTWARD_XYXY, ScaledRegions
from edge_tracker.vision.detection.model_adapter import PADDING_GRAY
from edge_tracker.vision.frame import Size
from edge_tracker.vision.resizing import resize_image

# All in pixels of the mosaic.
MIN_REGION_SIDE_PIXELS = 8
BORDER_TOLERANCE_PIXELS = 1.5
MIN_DOWNSCALED_COPY_OBJECT_SIZE_PIXELS = 32  # a smaller object is detected better in its own region

MAX_STRETCH_FRACTION = 0.09


class RegionMosaic:
    """`image` holds the scaled `regions` of the BGR `frame_image`, on a gray background."""

    def __init__(self, frame_image: np.ndarray, regions: ScaledRegions, preferred_sizes: Sequence[Size] = ()) -> None:
        frame_height, frame_width, channel_count = frame_image.shape
        self._frame_bounds = (0, 0, frame_width, frame_height)
        self._source_xyxy = regions.xyxy
        self._min_detection_areas = np.zeros(len(regions))
        first_copy_index = len(regions) - regions.downscaled_copy_count
        self._min_detection_areas[first_copy_index:] = MIN_DOWNSCALED_COPY_OBJECT_SIZE_PIXELS**2

        source_sides = regions.xyxy[:, 2:] - regions.xyxy[:, :2]
        scaled_sides = _compute_scaled_sides(source_sides, regions.scale_factors)
        packing = pack_rectangles(scaled_sides.tolist(), preferred_sizes)
        self._mosaic_xyxy = np.concatenate([packing.corners, packing.corners + scaled_sides], axis=1)
        self._frame_to_mosaic = np.tile(scaled_sides / source_sides, 2)  # (n, 4): a factor for each of xyxy

        self.image = np.full((packing.height, packing.width, channel_count), PADDING_GRAY, np.uint8)
        for source_box, mosaic_box in zip(regions.xyxy.tolist(), self._mosaic_xyxy.tolist(), strict=True):
            left, top, right, bottom = source_box
            crop = frame_image[top:bottom, left:right]
            left, top, right, bottom = mosaic_box
            resize_image(crop, (right - left, bottom - top), self.image[top:bottom, left:right])

    def map_to_frame(self, detections: Detections) -> tuple[Detections, np.ndarray]:
        """Return `detections` in frame pixels, and a mask of those that a region's border truncated.

        A detection belongs to the region that holds its center, and is dropped if there is none. A border on the
        frame's edge does not count as truncating.
        """
        centers = boxes.compute_centers(detections.xyxy)[:, None]
        is_in_region = ((centers >= self._mosaic_xyxy[:, :2]) & (centers < self._mosaic_xyxy[:, 2:])).all(axis=2)
        is_large_enough = boxes.compute_area(detections.xyxy)[:, None] >= self._min_detection_areas
        detection_indices, region_indices = (is_in_region & is_large_enough).nonzero()
        detections = detections[detection_indices]
        mosaic_xyxy = self._mosaic_xyxy[region_indices]
        source_xyxy = self._source_xyxy[region_indices]

        reaches_border = (detections.xyxy - mosaic_xyxy) * OUTWARD_XYXY > -BORDER_TOLERANCE_PIXELS
        clipped_xyxy = np.where(reaches_border, mosaic_xyxy, detections.xyxy)
        frame_xyxy = (clipped_xyxy - mosaic_xyxy) / self._frame_to_mosaic[region_indices] + source_xyxy
        is_truncated = (reaches_border & (source_xyxy != self._frame_bounds)).any(axis=1)
        return Detections(frame_xyxy, detections.scores, detections.classes), is_truncated


def _compute_scaled_sides(source_sides: np.ndarray, scale_factors: np.ndarray) -> np.ndarray:
    """Return the (n, 2) integer width and height of each region in the mosaic."""
    sides = np.maximum(source_sides * scale_factors[:, None], MIN_REGION_SIDE_PIXELS)
    # The largest region usually determines a side of the mosaic. Stretching it a little to a multiple of the stride
    # spends those pixels on content instead of padding.
    largest_index = sides.prod(axis=1).argmax()
    largest_sides = sides[largest_index]
    aligned_sides = np.maximum((largest_sides / STRIDE_PIXELS).round(), 1) * STRIDE_PIXELS
    can_stretch = abs(aligned_sides / largest_sides - 1) < MAX_STRETCH_FRACTION
    sides[largest_index] = np.where(can_stretch, aligned_sides, largest_sides)
    return sides.astype(int)
