"""Adds the changes of a camera's condition to its outputs, so that the outputs alone determine the counts."""

from __future__ import annotations

import numpy as np

from edge_tracker.analytics.input_faults import InputFaults
from edge_tracker.pipeline.outputs import InferencePass, PipelineOutput, ShiftSuspicion, ViewTransform
from edge_tracker.pipeline.tracking_pipeline import TrackingPipeline
from edge_tracker.vision.sources.input_quality import InputQuality


class OutputAnnotator:
    """`fallback_fps` is the rate that the source assumes if it has no timestamps."""

    def __init__(self, pipeline: TrackingPipeline, fallback_fps: float | None) -> None:
        self._pipeline = pipeline
        self._fallback_fps = fallback_fps
        self._input_quality = InputQuality()
        self._shift_suspected_since: float | None = None
        self._reference_to_frame: np.ndarray | None = None

    def annotate_outputs(
        self, outputs: list[PipelineOutput], input_quality: InputQuality | None = None
    ) -> list[PipelineOutput]:
        """Annotate the `outputs` that the pipeline has just returned. `input_quality` has the source's totals."""
        annotations: list[PipelineOutput] = []
        if input_quality is not None and input_quality is not self._input_quality:
            annotations += self._collect_new_faults(input_quality)
        for output in outputs:
            if isinstance(output, InferencePass) and output.reference_to_frame is not self._reference_to_frame:
                self._reference_to_frame = output.reference_to_frame
                annotations.append(ViewTransform(output.observation.time, output.reference_to_frame))

        suspected_since = self._pipeline.shift_suspected_since
        if suspected_since == self._shift_suspected_since:
            return [*annotations, *outputs] if annotations else outputs
        self._shift_suspected_since = suspected_since
        # A suspicion covers `outputs` when it begins, and also when it ends, because they may confirm the shift.
        if suspected_since is None:
            return [*annotations, *outputs, ShiftSuspicion(None)]
        return [*annotations, ShiftSuspicion(suspected_since), *outputs]

    def _collect_new_faults(self, totals: InputQuality) -> list[InputFaults]:
        has_changed = totals != self._input_quality
        increase = totals.subtract(self._input_quality)
        self._input_quality = totals
        faults = InputFaults(
            self._pipeline.current_time,
            increase.damaged_frame_count,
            increase.repaired_timestamp_count,
            increase.unreadable_file_count,
            self._fallback_fps if totals.is_frame_rate_assumed else None,
        )
        return [faults] if has_changed else []
