"""Schedules the segments of a recording on worker processes, and returns their stitched outputs in order."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Sequence

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.errors import UserError
from edge_tracker.formats.track_file import verify_track_file
from edge_tracker.pipeline.output_records import read_stored_outputs
from edge_tracker.pipeline.outputs import PipelineOutput
from edge_tracker.pipeline.segments.jobs import SegmentJob, WorkerSetup
from edge_tracker.pipeline.segments.journal import SegmentJournal, compute_journal_key, load_reference_view
from edge_tracker.pipeline.segments.stitching import Segment, SegmentStitcher
from edge_tracker.pipeline.segments.worker_pool import WorkerPool
from edge_tracker.pipeline.track_readers import ReadProgress
from edge_tracker.pipeline.tracking_pipeline import LearnedState

logger = logging.getLogger(__name__)


class SegmentedTrackReader:
    """A TrackReader. Segments that an interrupted run has finished are read from the journal.

    A segment starts from the newest reference view that is known, which can be hours older and differently lit. If it
    then disagrees with its predecessor on whether the camera is shifted, it is tracked again from that one's view.
    """

    def __init__(self, setup: WorkerSetup, intervals: Sequence[TimeInterval], worker_count: int) -> None:
        self._intervals = intervals
        self._duration_seconds = setup.info.duration_seconds
        key = compute_journal_key(setup.config, setup.camera_name, setup.plan, setup.info)
        self._journal = SegmentJournal(setup.config.state_dir, key)
        self._pool = WorkerPool(setup, worker_count)
        self._stitcher = SegmentStitcher()

        self._finished_indices = {index for index in range(len(intervals)) if self._has_segment_file(index)}
        self._waiting_indices = deque(index for index in range(len(intervals)) if index not in self._finished_indices)
        self._next_index = 0  # of the segment to load
        self._repeated_index: int | None = None
        self._previous_segment: Segment | None = None  # loaded, and waiting for its successor
        self._reference_view: LearnedState | None = None  # at the end of `_previous_segment`

        self.is_finished = False
        self.progress = ReadProgress()
        self._update_progress()
        self.progress.resumed_seconds = self.progress.position_seconds
        if self._finished_indices:
            logger.info("resuming: %d of %d segments are done", len(self._finished_indices), len(intervals))

    def read_outputs(self) -> list[PipelineOutput]:
        if self._next_index == len(self._intervals):
            self._journal.remove_journal()
            return self._flush_last_segment()
        can_load = self._next_index in self._finished_indices
        outputs = self._load_next_segment() if can_load else []
        if self._next_index not in self._finished_indices:  # otherwise a newer reference view is about to be loaded
            self._submit_jobs()
        self._finished_indices.update(self._pool.poll_finished_jobs(can_block=not can_load))
        self._update_progress()
        return outputs

    def stop_reading(self) -> list[PipelineOutput]:
        self._pool.close()
        self.is_finished = True
        if self._journal.is_persistent:
            logger.warning("the recording is incomplete; repeat the command to resume")
        return []

    def close(self) -> None:
        self._pool.close()
        self._journal.close()

    def _has_segment_file(self, index: int) -> bool:
        try:
            verify_track_file(self._journal.get_segment_path(index))
        except (UserError, OSError):
            return False
        return True

    def _submit_jobs(self) -> None:
        while self._waiting_indices and self._pool.has_idle_worker:
            index = self._waiting_indices.popleft()
            path = self._journal.get_segment_path(index)
            self._pool.submit_job(SegmentJob(index, self._intervals[index], path, self._reference_view))

    def _load_next_segment(self) -> list[PipelineOutput]:
        """Load a finished segment, and return the outputs of the one before it."""
        index = self._next_index
        path = self._journal.get_segment_path(index)
        segment = Segment(self._intervals[index], list(read_stored_outputs(path)))
        previous_segment = self._previous_segment
        if previous_segment and not segment.is_consistent_with(previous_segment) and index != self._repeated_index:
            self._repeated_index = index
            self._finished_indices.remove(index)
            self._waiting_indices.appendleft(index)
            return []
        self._next_index += 1
        self._previous_segment = segment
        self._reference_view = load_reference_view(path)
        return self._stitcher.stitch_segment(previous_segment, segment) if previous_segment else []

    def _flush_last_segment(self) -> list[PipelineOutput]:
        assert self._previous_segment
        self._pool.close()
        self.is_finished = True
        return self._stitcher.stitch_segment(self._previous_segment, None)

    def _update_progress(self) -> None:
        worker_progress = self._pool.progress_by_index
        position_seconds = 0.0
        for index, interval in enumerate(self._intervals):
            end = min(interval.end, self._duration_seconds)
            if index in self._finished_indices:
                position_seconds += end - interval.start
            elif index in worker_progress:
                position_seconds += max(min(worker_progress[index].position_seconds, end) - interval.start, 0)
        self.progress.position_seconds = position_seconds
        # A frame count is the number of the last frame read, from the start of the recording.
        self.progress.frame_count = max((progress.frame_count for progress in worker_progress.values()), default=0)
        self.progress.inference_count = sum(progress.inference_count for progress in worker_progress.values())
