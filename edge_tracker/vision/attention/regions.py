"""Merges candidate regions of interest (ROIs) into regions, each with the scale factor that its objects need.

The *size* of an object is the square root of its box's area.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_tracker.geometry import boxes
from edge_tracker.vision.frame import Size

# Object sizes at the detector's input. An object above the target size is not reduced all the way to it, but keeps
# this power of its excess: there are few large objects, and they overlap.
TARGET_OBJECT_SIZE_PIXELS = 32.0
LARGE_OBJECT_SIZE_EXPONENT = 0.4
MAX_OBJECT_SIZE_PIXELS = 125.0
MAX_SCALE_FACTOR = 3.5
MIN_SOURCE_OBJECT_SIZE_PIXELS = TARGET_OBJECT_SIZE_PIXELS / MAX_SCALE_FACTOR  # in the frame
OBJECT_SIZE_QUANTILE = 0.25  # a region's scale factor suits this quantile of its objects' sizes

NEAR_OBJECT_SIZE_RATIO = 1.7  # to the size at OBJECT_SIZE_QUANTILE
MAX_SPLIT_PIXEL_FRACTION = 0.7  # near and far objects are split only if that needs less than this fraction of pixels
DOWNSCALED_COPY_MARGIN_OBJECT_SIZES = 0.5

OUTWARD_XYXY = (-1, -1, 1, 1)  # the direction in which each coordinate enlarges a box


@dataclass(frozen=True)
class CandidateRois:
    """Boxes that need inference. They may overlap each other and the frame's edges."""

    xyxy: np.ndarray  # (n, 4)
    object_sizes: np.ndarray  # (n,) the size of the object that is expected in each box, in frame pixels

    def __len__(self) -> int:
        return len(self.object_sizes)

    def __getitem__(self, mask: np.ndarray) -> CandidateRois:
        return CandidateRois(self.xyxy[mask], self.object_sizes[mask])

    @staticmethod
    def from_objects(xyxy: np.ndarray, object_sizes: np.ndarray, margin_object_sizes: float) -> CandidateRois:
        """Return an ROI around each of the boxes `xyxy`, with a margin that is proportional to the object's size."""
        return CandidateRois(boxes.expand_boxes(xyxy, margin_object_sizes * object_sizes[:, None]), object_sizes)

    @staticmethod
    def concatenate_rois(groups: Sequence[CandidateRois]) -> CandidateRois:
        xyxy = np.concatenate([rois.xyxy for rois in groups])
        return CandidateRois(xyxy, np.concatenate([rois.object_sizes for rois in groups]))


@dataclass(frozen=True)
class ScaledRegions:
    """The parts of a frame that one inference pass covers."""

    xyxy: np.ndarray  # (n, 4) integer pixels within the frame
    scale_factors: np.ndarray  # (n,)
    downscaled_copy_count: int = 0  # this many regions at the end repeat parts of the others, at a smaller scale

    def __len__(self) -> int:
        return len(self.scale_factors)

    @property
    def pixel_count(self) -> float:
        """The total area after scaling."""
        return float(boxes.compute_area(self.xyxy) @ self.scale_factors**2)


class _Cluster(NamedTuple):
    """The bounding box of overlapping ROIs."""

    left: float
    top: float
    right: float
    bottom: float
    object_sizes: list[float]


NO_ROIS = CandidateRois(np.empty((0, 4)), np.empty(0))
NO_REGIONS = ScaledRegions(np.empty((0, 4), int), np.empty(0))


def compute_object_sizes(xyxy: np.ndarray) -> np.ndarray:
    return np.sqrt(boxes.compute_area(xyxy))


def merge_rois(rois: CandidateRois, frame_size: Size) -> ScaledRegions:
    """Merge `rois` into regions that do not overlap. ROIs outside the frame are dropped."""
    # A pass has few ROIs and fewer clusters, for which Python's loops are several times faster than NumPy calls.
    frame_width, frame_height = frame_size
    clusters: list[_Cluster] = []
    for (left, top, right, bottom), size in zip(rois.xyxy.round().tolist(), rois.object_sizes.tolist(), strict=True):
        cluster = _Cluster(max(left, 0), max(top, 0), min(right, frame_width), min(bottom, frame_height), [size])
        if cluster.left < cluster.right and cluster.top < cluster.bottom:
            _add_cluster(clusters, cluster)
    xyxy = np.array([cluster[:4] for cluster in clusters], int).reshape(-1, 4)
    return ScaledRegions(xyxy, np.array([_compute_scale_factor(cluster.object_sizes) for cluster in clusters]))


def merge_rois_by_depth(rois: CandidateRois, frame_size: Size) -> ScaledRegions:
    """Like `merge_rois`, but keep near and far objects in separate regions if that saves enough pixels.

    Merged, a whole street gets the upscaling that its far end needs.
    """
    merged_regions = merge_rois(rois, frame_size)
    small_object_size = np.sort(rois.object_sizes)[int(OBJECT_SIZE_QUANTILE * len(rois))]
    is_near = rois.object_sizes > NEAR_OBJECT_SIZE_RATIO * small_object_size
    if not is_near.any():
        return merged_regions
    split_regions = _concatenate_regions(merge_rois(rois[~is_near], frame_size), merge_rois(rois[is_near], frame_size))
    saves_enough = split_regions.pixel_count < MAX_SPLIT_PIXEL_FRACTION * merged_regions.pixel_count
    return split_regions if saves_enough else merged_regions


def add_downscaled_copies(regions: ScaledRegions, object_xyxy: np.ndarray, frame_size: Size) -> ScaledRegions:
    """Append a smaller copy of each object that `regions` would show too large, such as a bus among far cars."""
    object_sizes = compute_object_sizes(object_xyxy)
    overlaps_region = boxes.compute_intersection_area(object_xyxy[:, None], regions.xyxy) > 0
    scale_factors = (overlaps_region * regions.scale_factors).max(axis=1, initial=0)
    is_too_large = object_sizes * scale_factors > MAX_OBJECT_SIZE_PIXELS
    if not is_too_large.any():
        return regions
    rois = CandidateRois.from_objects(
        object_xyxy[is_too_large], object_sizes[is_too_large], DOWNSCALED_COPY_MARGIN_OBJECT_SIZES
    )
    copies = merge_rois(rois, frame_size)
    return _concatenate_regions(regions, copies, downscaled_copy_count=len(copies))


def _concatenate_regions(first: ScaledRegions, second: ScaledRegions, downscaled_copy_count: int = 0) -> ScaledRegions:
    xyxy = np.concatenate([first.xyxy, second.xyxy])
    return ScaledRegions(xyxy, np.concatenate([first.scale_factors, second.scale_factors]), downscaled_copy_count)


def _add_cluster(clusters: list[_Cluster], cluster: _Cluster) -> None:
    """Append `cluster`, merged with every one that it overlaps. `clusters` must not overlap each other."""
    left, top, right, bottom, object_sizes = cluster
    index = 0
    while index < len(clusters):
        other = clusters[index]
        if other.left < right and left < other.right and other.top < bottom and top < other.bottom:
            left = min(left, other.left)
            top = min(top, other.top)
            right = max(right, other.right)
            bottom = max(bottom, other.bottom)
            object_sizes = object_sizes + other.object_sizes
            del clusters[index]
            index = 0  # the larger box may overlap a cluster that was already checked
        else:
            index += 1
    clusters.append(_Cluster(left, top, right, bottom, object_sizes))


def _compute_scale_factor(object_sizes: list[float]) -> float:
    size_ratio = sorted(object_sizes)[int(OBJECT_SIZE_QUANTILE * len(object_sizes))] / TARGET_OBJECT_SIZE_PIXELS
    return min(max(size_ratio, 1) ** LARGE_OBJECT_SIZE_EXPONENT / size_ratio, MAX_SCALE_FACTOR)
