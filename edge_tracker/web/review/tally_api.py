"""The routes that change the sample. No response contains an automatic count, so the tally is blind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec.structs import replace

from edge_tracker.datatypes.classes import CLASS_NAMES, ClassName
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification import sampling
from edge_tracker.evaluation.verification.intervals import split_observed_time
from edge_tracker.evaluation.verification.targets import format_target_key
from edge_tracker.formats.verification import Sample, TallyMark, Verification
from edge_tracker.web.review.recording import ReviewedRecording
from edge_tracker.web.review.requests import Index, RequestSeconds, create_json_handler
from edge_tracker.web.review.verification_store import VerificationStore
from edge_tracker.web.server import JsonObject, LoopbackServer

MIN_INTERVAL_SECONDS = 5
MAX_INTERVAL_SECONDS = 3600
MAX_SEED = 999_999_999
MAX_MARK_ID_LENGTH = 64

SampleSize = Annotated[int, msgspec.Meta(ge=1)]


class StateRequest(msgspec.Struct):
    sample_id: str | None = None
    interval_index: Index | None = None


class DrawRequest(msgspec.Struct):
    size: SampleSize
    interval_seconds: Annotated[int, msgspec.Meta(ge=MIN_INTERVAL_SECONDS, le=MAX_INTERVAL_SECONDS)]
    seed: Annotated[int, msgspec.Meta(ge=0, le=MAX_SEED)]
    targets: set[Index]
    classes: set[ClassName]


class SampleRequest(msgspec.Struct):
    sample_id: str  # A tab that shows a discarded sample must not change its successor.


class ExtendRequest(SampleRequest):
    size: SampleSize


class IntervalRequest(SampleRequest):
    interval_index: Index


class FinishRequest(IntervalRequest):
    mark_count: Index


class MarkRequest(IntervalRequest):
    id: Annotated[str, msgspec.Meta(max_length=MAX_MARK_ID_LENGTH, pattern=r"^[0-9A-Za-z-]+$")]


class NewMarkRequest(MarkRequest):
    target: str
    class_name: ClassName
    time: RequestSeconds


class TallyApi:
    def __init__(self, recording: ReviewedRecording, store: VerificationStore) -> None:
        self._recording = recording
        self._catalog = recording.counted.catalog
        self._observed_intervals = recording.counted.observed_intervals
        self._store = store

    def register_routes(self, server: LoopbackServer) -> None:
        server.add_json_route("api/get-tally", create_json_handler(StateRequest, self.get_tally))
        server.add_json_route("api/draw-sample", create_json_handler(DrawRequest, self.draw_sample))
        server.add_json_route("api/extend-sample", create_json_handler(ExtendRequest, self.extend_sample))
        server.add_json_route("api/discard-sample", create_json_handler(SampleRequest, self.discard_sample))
        server.add_json_route("api/add-mark", create_json_handler(NewMarkRequest, self.add_mark))
        server.add_json_route("api/remove-mark", create_json_handler(MarkRequest, self.remove_mark))
        server.add_json_route("api/finish-interval", create_json_handler(FinishRequest, self.finish_interval))
        server.add_json_route("api/reopen-interval", create_json_handler(IntervalRequest, self.reopen_interval))

    def get_tally(self, request: StateRequest) -> JsonObject:
        """Return the sample, and the marks of the requested interval or else of the first unfinished one."""
        sample = self._store.load_verification().sample
        if sample is None or not sample.intervals:
            return {"revision": self._store.revision, "sample": None, "interval_index": None, "marks": []}
        interval_index = request.interval_index
        if interval_index is None or interval_index >= len(sample.intervals) or request.sample_id != sample.id:
            unfinished_indices = (index for index, other in enumerate(sample.intervals) if not other.finished_setup)
            interval_index = next(unfinished_indices, 0)
        marks = [
            {
                "id": mark.id,
                "time": mark.time_seconds,
                "target": format_target_key(mark.target),
                "class_name": mark.class_name,
            }
            for mark in sample.intervals[interval_index].marks
        ]
        return {
            "revision": self._store.revision,
            "sample": self._describe_sample(sample),
            "interval_index": interval_index,
            "marks": marks,
        }

    def draw_sample(self, request: DrawRequest) -> None:
        if self._recording.player is None:
            raise UserError("This recording has no video to tally. Import a tally in the Accuracy view instead.")
        if not self._catalog:
            raise UserError("The camera has no line and no intersection. Draw them with edge-tracker setup.")
        targets = [
            target
            for target, description in self._catalog.items()
            if description.index in request.targets
            and description.can_be_sampled
            and not request.classes.isdisjoint(description.classes)
        ]
        if not targets:
            raise UserError("Select at least one line or approach, and a class that is counted there.")
        countable_classes = {name for target in targets for name in self._catalog[target].classes}
        sample = sampling.draw_sample(
            self._observed_intervals,
            size=request.size,
            interval_seconds=request.interval_seconds,
            seed=request.seed,
            targets=targets,
            classes=sorted(request.classes & countable_classes, key=CLASS_NAMES.index),
        )

        def set_sample(verification: Verification) -> Verification:
            if verification.sample and verification.sample.intervals:
                raise UserError("A sample has been drawn in another tab, and is shown here.")
            return replace(verification, sample=sample)

        self._store.change_verification(set_sample)

    def extend_sample(self, request: ExtendRequest) -> None:
        self._change_sample(
            request, lambda sample: sampling.extend_sample(sample, self._observed_intervals, request.size)
        )

    def discard_sample(self, request: SampleRequest) -> None:
        self._change_sample(request, lambda sample: None)

    def add_mark(self, request: NewMarkRequest) -> None:
        target = self._catalog.find_target(request.target)
        description = self._catalog[target]
        if request.class_name not in description.classes:
            raise UserError(f"{description.label} does not count the class {request.class_name}.")
        mark = TallyMark(request.id, request.time, target, request.class_name)
        self._change_sample(
            request, lambda sample: sampling.add_mark(sample, request.interval_index, mark), affects_accuracy=False
        )

    def remove_mark(self, request: MarkRequest) -> None:
        self._change_sample(
            request,
            lambda sample: sampling.remove_mark(sample, request.interval_index, request.id),
            affects_accuracy=False,
        )

    def finish_interval(self, request: FinishRequest) -> None:
        setup = self._recording.counted.setup
        self._change_sample(
            request, lambda sample: sampling.finish_interval(sample, request.interval_index, request.mark_count, setup)
        )

    def reopen_interval(self, request: IntervalRequest) -> None:
        self._change_sample(request, lambda sample: sampling.reopen_interval(sample, request.interval_index))

    def _change_sample(
        self, request: SampleRequest, apply_change: Callable[[Sample], Sample | None], *, affects_accuracy: bool = True
    ) -> None:
        def replace_sample(verification: Verification) -> Verification:
            if verification.sample is None or verification.sample.id != request.sample_id:
                raise UserError("This sample has been discarded in another tab.")
            return replace(verification, sample=apply_change(verification.sample))

        self._store.change_verification(replace_sample, affects_accuracy=affects_accuracy)

    def _describe_sample(self, sample: Sample) -> JsonObject:
        population_size = len(split_observed_time(self._observed_intervals, sample.interval_seconds))
        return {
            "id": sample.id,
            "targets": [self._catalog[target].index for target in sample.targets if target in self._catalog],
            "classes": sample.classes,
            "can_be_extended": len(sample.intervals) < min(population_size, sampling.MAX_SAMPLE_SIZE),
            "intervals": [
                {
                    **self._recording.describe_interval(interval.start_seconds, interval.end_seconds),
                    "is_finished": interval.finished_setup is not None,
                }
                for interval in sample.intervals
            ],
        }
