"""Measures how fast the daemon publishes a backlog of 100,000 messages while it tracks a camera."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.results import print_results
from edge_tracker.protocol import topics
from scripts.sample_clip import fetch_sample_clip
from tests.support.cameras import RtspCamera, encode_h264
from tests.support.daemon_process import COUNTING_LINES, DaemonProcess
from tests.support.message_factory import make_track_message
from tests.support.outboxes import fill_outbox, serialize_pair
from tests.support.servers import Mosquitto, Subscriber

MESSAGE_COUNT = 100_000
BACKLOG_CAMERA = "old"
MEMORY_SAMPLE_INTERVAL_SECONDS = 0.5
MAX_PRINTED_MEMORY_SAMPLES = 6


def measure_drain(work_directory, broker, camera):
    # mosquitto_sub prints the arrival time of each backlog message, and exits after the last one.
    backlog_topic = topics.build_topic("pole", topics.TRACKS, BACKLOG_CAMERA)
    command = ["mosquitto_sub", "-p", str(broker.port), "-t", backlog_topic, "-C", str(MESSAGE_COUNT), "-F", "%U"]
    arrival_times_path = work_directory / "arrival_times.txt"
    settings = {
        "mqtt": {"url": broker.url},
        "privacy": {"level": "live"},
        "cameras": {"north": {"source": camera.url, "lines": COUNTING_LINES}},
    }
    with (
        arrival_times_path.open("w") as arrival_times_file,
        subprocess.Popen(command, stdout=arrival_times_file) as backlog_subscriber,
        Subscriber(broker.port, topics.build_topic_filter(topics.LIVE)) as live_subscriber,
        DaemonProcess(work_directory, **settings) as daemon,
    ):
        daemon.wait_until(lambda: live_subscriber.messages)
        start_time = time.monotonic()
        memory_samples_mb = []
        while backlog_subscriber.poll() is None:
            memory_samples_mb.append(psutil.Process(daemon.process.pid).memory_info().rss // 10**6)
            time.sleep(MEMORY_SAMPLE_INTERVAL_SECONDS)
        # Each inference pass publishes one live message.
        inference_rate = len(live_subscriber.messages) / (time.monotonic() - start_time)

    arrival_times = [float(line) for line in arrival_times_path.read_text().split()]
    sample_stride = len(memory_samples_mb) // MAX_PRINTED_MEMORY_SAMPLES + 1
    return {
        "messages per second": round(MESSAGE_COUNT / (arrival_times[-1] - arrival_times[0])),
        "concurrent inference passes per second": inference_rate,
        "memory, MB": memory_samples_mb[::sample_stride],
    }


def main():
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        clip_path = encode_h264(fetch_sample_clip(), work_directory / "clip.mp4")
        tracks = [serialize_pair(make_track_message(camera=BACKLOG_CAMERA)) for _ in range(MESSAGE_COUNT)]
        fill_outbox(work_directory / "state", tracks)
        with Mosquitto() as broker, RtspCamera(clip_path) as camera:
            print_results(measure_drain(work_directory, broker, camera))


if __name__ == "__main__":
    main()
