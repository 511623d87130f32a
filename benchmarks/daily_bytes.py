"""Estimates the daily network and disk traffic of each privacy level, from the sample clip over RTSP.

Run it as root or under `unshare -r`, with TMPDIR on a physical disk.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.sample_stream import encode_sample_stream
from edge_tracker.config.models import SECONDS_PER_DAY
from edge_tracker.protocol import topics
from tests.support.cameras import RtspCamera
from tests.support.daemon_process import COUNTING_LINES, DaemonProcess
from tests.support.servers import Mosquitto, Subscriber, TcpProxy

PRIVACY_LEVELS = ("counts", "tracks", "live")
CENTER_LINES = dict(list(COUNTING_LINES.items())[2:4])
WARM_UP_SECONDS = 10


@contextlib.contextmanager
def start_metered_daemon(work_directory, privacy_level, broker, camera):
    """Yield a function that returns the daemon's total sent, received and written bytes. Its id is its level."""
    with TcpProxy(broker.port) as proxy:
        settings = {
            "sensor_id": privacy_level,
            "privacy": {"level": privacy_level},
            "mqtt": {"url": proxy.url},
            "cameras": {"north": {"source": camera.url, "lines": CENTER_LINES}},
        }
        with DaemonProcess(work_directory / privacy_level, **settings) as daemon:
            daemon.wait_until(lambda: "north: ok" in daemon.read_log())
            process = psutil.Process(daemon.process.pid)
            yield lambda: (proxy.sent_bytes, proxy.received_bytes, process.io_counters().write_bytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="a multiple of the bin length avoids bias")
    duration_seconds = 60 * parser.parse_args().minutes

    with contextlib.ExitStack() as stack:
        work_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto())
        tracks_topic = topics.build_topic(sensor="tracks", message_type=topics.TRACKS, camera="north")
        subscriber = stack.enter_context(Subscriber(broker.port, tracks_topic))
        camera = stack.enter_context(RtspCamera(encode_sample_stream(work_directory)))
        byte_readers = [
            stack.enter_context(start_metered_daemon(work_directory, level, broker, camera)) for level in PRIVACY_LEVELS
        ]

        time.sleep(WARM_UP_SECONDS)
        start_bytes = np.array([read_bytes() for read_bytes in byte_readers])
        start_track_count = len(subscriber.messages)
        time.sleep(duration_seconds)
        end_bytes = np.array([read_bytes() for read_bytes in byte_readers])
        track_count = len(subscriber.messages) - start_track_count

    periods_per_day = SECONDS_PER_DAY / duration_seconds
    daily_mb = (end_bytes - start_bytes) * periods_per_day / 1e6
    print(f"{track_count * periods_per_day:.0f} tracks per day. MB per day, excluding TCP and TLS overhead:")
    for level, (sent_mb, received_mb, written_mb) in zip(PRIVACY_LEVELS, daily_mb, strict=True):
        print(f"{level:7} sent {sent_mb:7.2f}  received {received_mb:5.2f}  written {written_mb:5.0f}")


if __name__ == "__main__":
    main()
