"""Converts tracks from the pixels of the reference view to the pixels of the frames that they were seen in."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edge_tracker.datatypes.tracks import Tracks
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput, get_track_batches
from edge_tracker.vision.stabilization.transforms import transform_boxes


class FrameCoordinateMapper:
    """Pass every list of outputs of one TrackingPipeline to `map_outputs`, in order."""

    def __init__(self) -> None:
        # (time, reference_to_frame) of the passes that were warped, and whose tracks are not finalized yet.
        self._pending_transforms: deque[tuple[float, np.ndarray]] = deque()

    def map_outputs(self, outputs: Sequence[PipelineOutput]) -> list[Tracks]:
        """Return every batch of finalized tracks in `outputs`, with its boxes in frame pixels."""
        for output in outputs:
            if isinstance(output, InferencePass) and output.reference_to_frame is not None:
                self._pending_transforms.append((output.observation.time, output.reference_to_frame))
        return [self._map_batch(tracks) for tracks in get_track_batches(outputs)]

    def _map_batch(self, tracks: Tracks) -> Tracks:
        if not self._pending_transforms or len(tracks.observation_times) == 0:
            return tracks
        xyxy = tracks.xyxy.copy()
        while self._pending_transforms and self._pending_transforms[0][0] <= tracks.observation_times[-1]:
            time, reference_to_frame = self._pending_transforms.popleft()
            is_in_frame = tracks.times == time
            xyxy[is_in_frame] = transform_boxes(xyxy[is_in_frame], reference_to_frame)
        return replace(tracks, xyxy=xyxy)
