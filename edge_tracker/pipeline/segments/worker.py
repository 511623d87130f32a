"""The main program of a worker process, which tracks one segment after another.

It receives a WorkerSetup and then SegmentJobs on the connection whose descriptor is its argument. It sends a
ReadProgress several times per second, and for each job JOB_DONE or an error. It exits when the connection closes.
"""

from __future__ import annotations

import contextlib
import sys
import time
from multiprocessing.connection import Connection

from edge_tracker.errors import UserError
from edge_tracker.formats.track_file import TrackFileWriter
from edge_tracker.pipeline.output_records import encode_output
from edge_tracker.pipeline.segments.jobs import JOB_DONE, SegmentJob, WorkerSetup
from edge_tracker.pipeline.segments.journal import save_reference_view
from edge_tracker.pipeline.track_readers import FrameTrackReader
from edge_tracker.pipeline.tracking_pipeline import LearnedState
from edge_tracker.vision.detection.detector import Detector
from edge_tracker.vision.stabilization.stabilizer import STATE_KEYS

WARM_UP_SECONDS = 10.0  # before a segment, to find the road users that are already in view
TAIL_SECONDS = 3.0  # after it, to confirm those that enter at its end
MAX_SUSPICION_TAIL_SECONDS = 30.0
REFERENCE_VIEW_SECONDS = 3.0  # at the start of the recording
PROGRESS_INTERVAL_SECONDS = 0.25


class SegmentWorker:
    def __init__(self, connection: Connection, setup: WorkerSetup) -> None:
        self._connection = connection
        self._setup = setup
        self._detector = Detector(setup.config.detector, setup.engine_directory)

    def process_job(self, job: SegmentJob) -> None:
        reference_view = job.reference_view
        if reference_view is None and job.interval.start > 0:
            reference_view = self._learn_reference_view()
        reader = self._open_reader(max(job.interval.start - WARM_UP_SECONDS, 0), reference_view)
        with contextlib.closing(reader), contextlib.closing(TrackFileWriter(job.path, self._setup.info)) as writer:
            next_report_time = 0.0
            while not reader.is_finished:
                outputs = reader.stop_reading() if _is_past_tail(reader, job.interval.end) else reader.read_outputs()
                for output in outputs:
                    writer.write_record(encode_output(output))
                if reader.is_finished or time.monotonic() >= next_report_time:
                    next_report_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS
                    self._connection.send(reader.progress)
            save_reference_view(job.path, _export_reference_view(reader))
            writer.commit_file()

    def _learn_reference_view(self) -> LearnedState:
        """Return the view at the start of the recording, on which the geometry was drawn."""
        with contextlib.closing(self._open_reader(0.0, None)) as reader:
            while not reader.is_finished and reader.progress.position_seconds < REFERENCE_VIEW_SECONDS:
                reader.read_outputs()
            return _export_reference_view(reader)

    def _open_reader(self, seek_seconds: float, reference_view: LearnedState | None) -> FrameTrackReader:
        setup = self._setup
        return FrameTrackReader(
            setup.config,
            setup.camera_name,
            self._detector,
            setup.plan,
            setup.info.duration_seconds,
            seek_seconds=seek_seconds,
            learned_state=reference_view,
        )


def _is_past_tail(reader: FrameTrackReader, end_time: float) -> bool:
    suspected_since = reader.pipeline.shift_suspected_since
    is_shift_suspected = suspected_since is not None and suspected_since < end_time
    tail_seconds = MAX_SUSPICION_TAIL_SECONDS if is_shift_suspected else TAIL_SECONDS
    return reader.progress.position_seconds >= end_time + tail_seconds


def _export_reference_view(reader: FrameTrackReader) -> LearnedState:
    # Without the scene model, which would make the tracks depend on the order in which the segments finish.
    return {key: value for key, value in reader.pipeline.export_learned_state().items() if key in STATE_KEYS}


def run_worker(connection: Connection) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the parent process has ended
        try:
            worker = SegmentWorker(connection, connection.recv())
            while True:
                worker.process_job(connection.recv())
                connection.send(JOB_DONE)
        except (UserError, OSError) as error:
            connection.send(error)


if __name__ == "__main__":
    run_worker(Connection(int(sys.argv[1])))
