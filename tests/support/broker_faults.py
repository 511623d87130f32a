"""Scenarios in which a real broker discards acknowledged counts between the real daemon and the real collector."""

import contextlib
import json
import random
import time
from dataclasses import dataclass
from pathlib import Path

from tests.compatibility.commands import query_database
from tests.support.cameras import RtspCamera
from tests.support.daemon_process import (
    COUNTING_LINES,
    EXIT_TIMEOUT_SECONDS,
    FAST_CONFIG,
    DaemonProcess,
    count_line_crossings,
    start_command,
)
from tests.support.servers import Mosquitto, wait_until

BROKER_FAULT_NAMES = ("queue overflow", "restart without persistence", "no collector yet")
FRAMES_PER_SECOND = 5
PEDESTRIAN_INTERVAL_SECONDS = 20
PEDESTRIAN_FRAME_COUNT = 30
IDLE_DATABASE_SECONDS = 1.5
RECOVERY_SECONDS = 30  # covers the reconnect delay and the resender's timeout


@dataclass(frozen=True)
class BrokerFaultResult:
    published_bin_count: int
    discarded_bin_count: int | None  # by the broker; None if they were recovered while the faults continued
    stored_bin_count: int
    published_crossing_count: int
    stored_crossing_count: int


def make_stock_broker():
    """Return a broker with Mosquitto's defaults: no persistence, and a queue of 1,000 messages."""
    return Mosquitto("log_type all", persistent=False, max_queued_messages=None)


@contextlib.contextmanager
def run_collector(database_path, broker):
    """Run `edge-tracker collect` during the block. `broker` must have `log_type all`."""

    def count_subscriptions():
        return broker.log_path.read_text().count("edge-tracker/+/+/counts (QoS")

    previous_count = count_subscriptions()
    with start_command("collect", database_path, "--broker", broker.url) as collector:
        wait_until(lambda: count_subscriptions() > previous_count, description="the collector's subscription")
        yield
        collector.terminate()
        assert collector.wait(EXIT_TIMEOUT_SECONDS) == 0


def write_pedestrian_sequence(directory, duration_seconds):
    """Write a MOTChallenge sequence in which pedestrians cross every line, and return `directory`."""
    frame_count = duration_seconds * FRAMES_PER_SECOND
    first_frames = range(1, frame_count - PEDESTRIAN_FRAME_COUNT, PEDESTRIAN_INTERVAL_SECONDS * FRAMES_PER_SECOND)
    rows = [
        f"{first_frame + step},-1,{200 + 22 * step},200,60,160,0.9,0\n"
        for first_frame in first_frames
        for step in range(PEDESTRIAN_FRAME_COUNT)
    ]
    (directory / "det").mkdir(parents=True)
    (directory / "det" / "det.txt").write_text("".join(rows))
    (directory / "seqinfo.ini").write_text(
        f"[Sequence]\nname=street\nframeRate={FRAMES_PER_SECOND}\nseqLength={frame_count}\nimWidth=1000\nimHeight=600\n"
    )
    return directory


def run_recording(directory, broker, start, bin_count):
    """Count a recording of `bin_count` one-second bins."""
    sequence = write_pedestrian_sequence(directory / f"sequence-{bin_count}", duration_seconds=bin_count)
    settings = {
        "mqtt": {"url": broker.url},
        "counts": {"bin_seconds": 1},
        "cameras": {"north": {"lines": COUNTING_LINES}},
    }
    with DaemonProcess(directory, sequence, "--start", start, **settings) as daemon:
        assert daemon.wait_for_exit() == 0, daemon.read_log()


def count_stored_bins(database_path):
    [(bin_count,)] = query_database(database_path, "SELECT count(*) FROM bins")
    return bin_count


def wait_until_database_is_idle(database_path):
    previous_count = None
    while (bin_count := count_stored_bins(database_path)) != previous_count:
        previous_count = bin_count
        time.sleep(IDLE_DATABASE_SECONDS)
    return bin_count


def read_published_counts(directory):
    """Return the payloads of all acknowledged counts messages. The daemon must have exited."""
    rows = query_database(directory / "state" / "outbox.sqlite", "SELECT payload FROM history")
    return [json.loads(text) for (text,) in rows]


def summarize_counts(directory, database_path, discarded_bin_count):
    published_counts = read_published_counts(directory)
    [(crossing_count,)] = query_database(database_path, "SELECT sum(count) FROM counts WHERE kind = 'line'")
    return BrokerFaultResult(
        published_bin_count=len(published_counts),
        discarded_bin_count=discarded_bin_count,
        stored_bin_count=count_stored_bins(database_path),
        published_crossing_count=count_line_crossings(published_counts),
        stored_crossing_count=crossing_count or 0,
    )


def run_recording_scenario(directory, fault_name, bin_count):
    """Count a recording while the collector is absent, start the collector, and then count a one-second recording."""
    directory = Path(directory)
    database_path = directory / "collector.sqlite"
    with make_stock_broker() as broker:
        if fault_name != "no collector yet":
            with run_collector(database_path, broker):
                pass  # leaves a session, for which the broker queues messages
        run_recording(directory, broker, "2026-05-14T07:00Z", bin_count)
        if fault_name == "restart without persistence":
            broker.stop()
            broker.start()
        with run_collector(database_path, broker):
            discarded_bin_count = len(read_published_counts(directory)) - wait_until_database_is_idle(database_path)
            run_recording(directory, broker, "2026-05-20T07:00Z", bin_count=1)
            wait_until_database_is_idle(database_path)
    return summarize_counts(directory, database_path, discarded_bin_count)


def run_live_scenario(directory, clip, restart_count, seed=0):
    """Under a live sensor, `restart_count` times: stop the collector, restart the broker, and start the collector."""
    directory = Path(directory)
    database_path = directory / "collector.sqlite"
    rng = random.Random(seed)
    with make_stock_broker() as broker, RtspCamera(clip) as camera:
        settings = FAST_CONFIG | {
            "mqtt": {"url": broker.url},
            "cameras": {"north": {"source": camera.url, "lines": COUNTING_LINES}},
        }
        with DaemonProcess(directory, **settings) as daemon:
            for _ in range(restart_count):
                with run_collector(database_path, broker):
                    time.sleep(rng.uniform(2, 10))
                time.sleep(rng.uniform(2, 6))
                broker.stop()
                broker.start()
                time.sleep(rng.uniform(2, 10))
            with run_collector(database_path, broker):
                time.sleep(RECOVERY_SECONDS)
                assert daemon.stop_process() == 0, daemon.read_log()
                wait_until_database_is_idle(database_path)
    return summarize_counts(directory, database_path, discarded_bin_count=None)
