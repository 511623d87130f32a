"""Runs the daemon on an RTSP camera that periodically disconnects or stalls: leaks, recovery time and live latency.

Run it as root or under `unshare -r`: the daemon is not dumpable, so its own user cannot list its file descriptors.
"""

import argparse
import json
import signal
import tempfile
import time
from datetime import datetime

import numpy as np
import psutil

from benchmarks.sample_stream import encode_sample_stream
from tests.support.cameras import RtspCamera
from tests.support.daemon_process import COUNTING_LINES, DaemonProcess, count_line_crossings
from tests.support.servers import Mosquitto, Subscriber

OUTAGE_COUNT = 10
MIN_OUTAGE_SECONDS = 12
OUTAGE_INCREMENT_SECONDS = 0.5  # so that the outages end at different phases of the reconnect interval
RECOVERY_TIMEOUT_SECONDS = 10
OUTAGE_LEAD_SECONDS = 30  # each outage starts this long before the end of its share of the run


def get_live_messages(subscriber):
    return [message for message in subscriber.messages if message.topic.endswith("/live")]


def measure_recovery_seconds(camera, subscriber, outage_index):
    """Disconnect or stall the camera, alternately. Return the time from its recovery to the next live message."""
    outage_seconds = MIN_OUTAGE_SECONDS + outage_index * OUTAGE_INCREMENT_SECONDS
    if outage_index % 2 == 0:
        camera.stop()
        time.sleep(outage_seconds)
        camera.start()
    else:
        camera.send_signal(signal.SIGSTOP)
        time.sleep(outage_seconds)
        camera.send_signal(signal.SIGCONT)
    recovery_time = time.monotonic()
    time.sleep(RECOVERY_TIMEOUT_SECONDS)
    arrival_times = [message.timestamp for message in get_live_messages(subscriber)]
    return min(arrival_time for arrival_time in arrival_times if arrival_time > recovery_time) - recovery_time


def format_resource_usage(process):
    # The kernel may evict idle library pages, which would hide a leak in resident memory but not in allocated memory.
    memory = process.memory_full_info()
    allocated_bytes = memory.rss - memory.shared + memory.swap
    return f"{memory.rss / 1e6:12.1f} {allocated_bytes / 1e6:13.1f} {process.num_threads():8} {process.num_fds():12}"


def run_outages(daemon, camera, subscriber, duration_seconds):
    """Print the daemon's resource usage after each outage, and return the recovery times in seconds."""
    process = psutil.Process(daemon.process.pid)
    start_time = time.monotonic()
    recovery_times_seconds = []
    print("minute  resident MB  allocated MB  threads  descriptors")
    for outage_index in range(OUTAGE_COUNT):
        outage_time = start_time + duration_seconds * (outage_index + 1) / OUTAGE_COUNT - OUTAGE_LEAD_SECONDS
        time.sleep(max(outage_time - time.monotonic(), 0))
        recovery_times_seconds.append(measure_recovery_seconds(camera, subscriber, outage_index))
        print(f"{(time.monotonic() - start_time) / 60:6.0f} {format_resource_usage(process)}", flush=True)
    return recovery_times_seconds


def compute_live_latencies_seconds(subscriber):
    monotonic_to_unix_seconds = time.time() - time.monotonic()
    latencies_seconds = []
    for message in get_live_messages(subscriber):
        frame_time = datetime.fromisoformat(json.loads(message.payload)["time"].replace("Z", "+00:00"))
        latencies_seconds.append(message.timestamp + monotonic_to_unix_seconds - frame_time.timestamp())
    return latencies_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    duration_seconds = 60 * parser.parse_args().minutes

    with (
        tempfile.TemporaryDirectory() as work_directory,
        Mosquitto() as broker,
        Subscriber(broker.port) as subscriber,
        RtspCamera(encode_sample_stream(work_directory)) as camera,
        DaemonProcess(
            work_directory,
            mqtt={"url": broker.url},
            privacy={"level": "live"},
            cameras={"north": {"source": camera.url, "lines": COUNTING_LINES}},
        ) as daemon,
    ):
        daemon.wait_until(lambda: get_live_messages(subscriber))
        recovery_times_seconds = run_outages(daemon, camera, subscriber, duration_seconds)
        exit_code = daemon.stop_process()
        assert exit_code == 0, daemon.read_log()
        log_line_count = len(daemon.read_log().splitlines())

    print("recovery times, s:", *(f"{seconds:.1f}" for seconds in recovery_times_seconds))
    median_ms, p95_ms = 1000 * np.percentile(compute_live_latencies_seconds(subscriber), (50, 95))
    print(f"live latency, including up to 100 ms of rounding: median {median_ms:.0f} ms, p95 {p95_ms:.0f} ms")
    bins = subscriber.get_payloads("/counts")
    observed_seconds = sum(count_bin["observed_seconds"] for count_bin in bins)
    print(f"{count_line_crossings(bins)} crossings in {observed_seconds:.0f} s observed; {log_line_count} log lines")


if __name__ == "__main__":
    main()
