"""Measures the throughput and memory of one daemon with several RTSP cameras of 720p at 15 frames per second."""

import argparse
import contextlib
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.data_paths import DETRAC_DIRECTORY
from tests.support.cameras import RtspCamera, encode_h264
from tests.support.daemon_process import COUNTING_LINES, DaemonProcess

FRAME_SIZE = (1280, 720)
FPS = 15
HEALTH_INTERVAL_SECONDS = 5
WARM_UP_MESSAGE_COUNT = 2


def read_peak_memory_mb(process_id):
    status = Path(f"/proc/{process_id}/status").read_text()
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return peak_kib * 1024 / 1e6


def format_rate_range(camera_histories, field_name):
    """Format the lowest and the highest of the cameras' mean values of one health field."""
    mean_rates = [mean(health[field_name] for health in history) for history in camera_histories]
    return f"{min(mean_rates):.1f} to {max(mean_rates):.1f}"


def measure_daemon(work_directory, camera_urls, duration_seconds):
    cameras = {f"camera-{index}": {"source": url, "lines": COUNTING_LINES} for index, url in enumerate(camera_urls)}
    with DaemonProcess(work_directory, cameras=cameras, health_seconds=HEALTH_INTERVAL_SECONDS) as daemon:
        daemon.wait_until(lambda: len(daemon.read_payloads("/health")) >= WARM_UP_MESSAGE_COUNT)
        time.sleep(duration_seconds)
        health_payloads = daemon.read_payloads("/health")[WARM_UP_MESSAGE_COUNT:]
        peak_memory_mb = read_peak_memory_mb(daemon.process.pid)
        thread_count = psutil.Process(daemon.process.pid).num_threads()

    camera_histories = list(zip(*(payload["cameras"] for payload in health_payloads), strict=True))
    dropped_count = sum(history[-1]["dropped_looks"] - history[0]["dropped_looks"] for history in camera_histories)
    max_lag_seconds = max(health["lag_seconds"] for history in camera_histories for health in history)
    cpu_percent = mean(payload["cpu_percent"] for payload in health_payloads)
    print(
        f"{len(camera_urls)} cameras: {format_rate_range(camera_histories, 'frames_per_second')} frames and"
        f" {format_rate_range(camera_histories, 'looks_per_second')} inference passes per second,"
        f" {dropped_count} passes dropped, lag up to {max_lag_seconds:.2f} s;"
        f" {cpu_percent:.0f}% of a core; peak {peak_memory_mb:.0f} MB in {thread_count} threads"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clip", type=Path, default=DETRAC_DIRECTORY / "video.mp4")
    parser.add_argument("--cameras", type=int, nargs="+", default=[1, 8, 16])
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    print(f"on {len(os.sched_getaffinity(0))} cores, shared with the RTSP servers")
    with tempfile.TemporaryDirectory() as work_directory:
        clip_path = encode_h264(args.clip, Path(work_directory, "clip.mp4"), FRAME_SIZE, FPS)
        for camera_count in args.cameras:
            with contextlib.ExitStack() as stack:
                camera_urls = [stack.enter_context(RtspCamera(clip_path)).url for _ in range(camera_count)]
                measure_daemon(Path(work_directory, str(camera_count)), camera_urls, args.seconds)


if __name__ == "__main__":
    main()
