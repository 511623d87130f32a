"""Starts the worker processes, and passes jobs to them."""

from __future__ import annotations

import os
import subprocess
from multiprocessing.connection import Connection, Pipe, wait

from edge_tracker.errors import UserError
from edge_tracker.pipeline.module_command import build_module_command
from edge_tracker.pipeline.segments.jobs import JOB_DONE, SegmentJob, WorkerSetup
from edge_tracker.pipeline.track_readers import ReadProgress

WORKER_MODULE = "edge_tracker.pipeline.segments.worker"
POLL_TIMEOUT_SECONDS = 0.2
MEMORY_BYTES_PER_WORKER = 512 * 2**20
MAX_GPU_WORKER_COUNT = 2  # each has its own copy of the GPU runtime


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_default_worker_count(provider: str, thread_count: int) -> int:
    """Return as many workers as there are cores and memory for. Each runs the detector on `thread_count` threads."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    worker_count = max(min(count_usable_cores() // thread_count, memory_bytes // MEMORY_BYTES_PER_WORKER), 1)
    return worker_count if provider == "cpu" else min(worker_count, MAX_GPU_WORKER_COUNT)


class WorkerPool:
    """`progress_by_index` has the latest progress of each segment that was submitted."""

    def __init__(self, setup: WorkerSetup, max_worker_count: int) -> None:
        self._setup = setup
        self._max_worker_count = max_worker_count
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}
        self._running_jobs: dict[Connection, SegmentJob] = {}
        self.progress_by_index: dict[int, ReadProgress] = {}

    @property
    def has_idle_worker(self) -> bool:
        return len(self._running_jobs) < self._max_worker_count

    def submit_job(self, job: SegmentJob) -> None:
        idle_connections = [connection for connection in self._processes if connection not in self._running_jobs]
        connection = idle_connections[0] if idle_connections else self._start_worker()
        self._running_jobs[connection] = job
        try:
            connection.send(job)
        except ConnectionError:
            raise self._create_exit_error(connection) from None

    def poll_finished_jobs(self, *, can_block: bool) -> list[int]:
        """Return the indices of the segments that have finished since the last call. Raise the error of a worker."""
        finished_indices = []
        ready_connections = wait(list(self._running_jobs), POLL_TIMEOUT_SECONDS if can_block else 0)
        for connection, job in list(self._running_jobs.items()):
            if connection not in ready_connections:
                continue
            try:
                message = connection.recv()
            except (EOFError, ConnectionError):
                raise self._create_exit_error(connection) from None
            if isinstance(message, Exception):
                raise message
            if message == JOB_DONE:
                del self._running_jobs[connection]
                finished_indices.append(job.index)
            else:
                self.progress_by_index[job.index] = message
        return finished_indices

    def close(self) -> None:
        for connection, process in self._processes.items():
            process.kill()
            process.wait()
            connection.close()
        self._processes.clear()

    def _start_worker(self) -> Connection:
        connection, worker_connection = Pipe()
        with worker_connection:
            descriptor = worker_connection.fileno()
            self._processes[connection] = subprocess.Popen(
                [*build_module_command(WORKER_MODULE), str(descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,  # Ctrl-C reaches only this process, which then ends the workers.
            )
        connection.send(self._setup)
        return connection

    def _create_exit_error(self, connection: Connection) -> UserError:
        status = self._processes[connection].wait()
        return UserError(f"a worker process ended with status {status}; if memory ran out, repeat with fewer --jobs")
