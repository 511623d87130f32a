"""Measures the CPU time, wall time and peak memory of an edge-tracker command, including its worker processes."""

import contextlib
import resource
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil

from tests.support.daemon_process import build_command

# The interval doubles from the minimum to the maximum, so that short commands are sampled too.
MIN_SAMPLE_INTERVAL_SECONDS = 0.01
MAX_SAMPLE_INTERVAL_SECONDS = 0.1


class CommandCost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_memory_mb: float  # sampled, so it can miss a peak that is shorter than MAX_SAMPLE_INTERVAL_SECONDS


def get_child_cpu_seconds():
    """Return the user and system time of all descendant processes that have exited and been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_tree_memory_bytes(process):
    """Return the resident memory of `process` and its descendants, counting the libraries that they share once."""
    memories = [member.memory_info() for member in (process, *process.children(recursive=True))]
    return sum(memory.rss - memory.shared for memory in memories) + max(memory.shared for memory in memories)


def sample_peak_memory_bytes(process, exit_event):
    peak_bytes = 0
    interval_seconds = MIN_SAMPLE_INTERVAL_SECONDS
    while not exit_event.wait(interval_seconds):
        interval_seconds = min(2 * interval_seconds, MAX_SAMPLE_INTERVAL_SECONDS)
        with contextlib.suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, read_tree_memory_bytes(process))
    return peak_bytes


def measure_command(*arguments):
    """Run an edge-tracker command, discard its standard output, and return its cost, start-up included."""
    exit_event = threading.Event()
    start_cpu_seconds = get_child_cpu_seconds()
    start_time = time.monotonic()
    process = psutil.Popen(build_command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with process, ThreadPoolExecutor() as executor:
        peak_bytes_future = executor.submit(sample_peak_memory_bytes, process, exit_event)
        try:
            _, error_text = process.communicate()
        finally:
            exit_event.set()
        wall_seconds = time.monotonic() - start_time
    if process.returncode != 0:
        raise RuntimeError(f"edge-tracker {arguments[0]} exited with status {process.returncode}:\n{error_text}")
    return CommandCost(get_child_cpu_seconds() - start_cpu_seconds, wall_seconds, peak_bytes_future.result() / 1e6)
