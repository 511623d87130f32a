"""A seeded sequence of crashes and faults against the real daemon, broker and RTSP server."""

import contextlib
import json
import random
import signal
import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support.cameras import RtspCamera
from tests.support.daemon_process import COUNTING_LINES, FAST_CONFIG, DaemonProcess, count_line_crossings
from tests.support.servers import Mosquitto, Subscriber, TcpProxy, wait_until

# Runs in the daemon's process. SIGUSR1 steps its wall clock forward by three weeks, and SIGUSR2 simulates a full disk
# with a file size limit. A second signal undoes the first.
FAULT_PRELUDE = """
import resource, signal, time

CLOCK_STEP_SECONDS = 21 * 86_400
FULL_DISK_LIMIT_BYTES = 1000
read_real_time = time.time
clock_offset_seconds = 0

def toggle_clock_step(*_):
    global clock_offset_seconds
    clock_offset_seconds = 0 if clock_offset_seconds else CLOCK_STEP_SECONDS

def toggle_full_disk(*_):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    new_limit = hard_limit if soft_limit == FULL_DISK_LIMIT_BYTES else FULL_DISK_LIMIT_BYTES
    resource.setrlimit(resource.RLIMIT_FSIZE, (new_limit, hard_limit))

time.time = lambda: read_real_time() + clock_offset_seconds
signal.signal(signal.SIGUSR1, toggle_clock_step)
signal.signal(signal.SIGUSR2, toggle_full_disk)
"""
FAULT_NAMES = ("broker restart", "packet loss", "camera stall", "camera disconnect", "clock step", "full disk")
OBSERVED_TIME_TOLERANCE_SECONDS = 0.1


@dataclass(frozen=True)
class FaultRunResult:
    message_count: int  # distinct ids received
    duplicate_count: int
    conflicting_id_count: int  # ids that were received with two different payloads
    stored_message_count: int  # in the outbox at any kill
    lost_message_count: int  # stored at a kill and never received
    stored_crossing_count: int  # in the bins that were stored at a kill
    received_stored_crossing_count: int  # in those same bins as received
    double_observed_bin_count: int  # bins whose parts add up to more than the bin's length
    binned_crossing_count: int  # in all received bins
    crossing_event_count: int


def read_outbox_payloads(directory):
    """Return the stored payloads by id. It reads a copy, so the next start finds the files as the crash left them."""
    for suffix in ("", "-wal"):
        source_path = Path(directory, f"state/outbox.sqlite{suffix}")
        Path(directory, f"copy{suffix}").write_bytes(source_path.read_bytes() if source_path.exists() else b"")
    with contextlib.closing(sqlite3.connect(Path(directory, "copy"))) as database:
        [format_version] = database.execute("PRAGMA user_version").fetchone()
        if format_version == 0:  # killed before it created the tables
            return {}
        rows = database.execute("SELECT payload FROM messages UNION SELECT payload FROM open_bins")
        payloads = [json.loads(text) for (text,) in rows]
    return {payload["id"]: payload for payload in payloads}


@contextlib.contextmanager
def inject_fault(fault_name, daemon, broker, proxy, camera):
    """Apply the fault for the duration of the block."""
    match fault_name:
        case "broker restart":
            broker.stop()
            yield
            broker.start()
        case "packet loss":
            proxy.is_dropping = True
            yield
            proxy.is_dropping = False
        case "camera stall":
            camera.send_signal(signal.SIGSTOP)
            yield
            camera.send_signal(signal.SIGCONT)
        case "camera disconnect":
            camera.stop()
            yield
            camera.start()
        case "clock step":
            daemon.process.send_signal(signal.SIGUSR1)
            yield
            daemon.process.send_signal(signal.SIGUSR1)
        case "full disk":
            daemon.process.send_signal(signal.SIGUSR2)
            yield
            daemon.process.send_signal(signal.SIGUSR2)


def wait_for_camera(daemon):
    daemon.wait_until(lambda: "north: ok" in daemon.read_log())


def run_fault_scenario(directory, clip, kill_count, fault_interval, seed=0):
    """Kill the daemon `kill_count` times, and inject the next fault before every `fault_interval`-th kill."""
    rng = random.Random(seed)
    stored_payloads = {}
    with (
        Mosquitto() as broker,
        TcpProxy(broker.port) as proxy,
        Subscriber(broker.port) as subscriber,
        RtspCamera(clip) as camera,
    ):
        settings = FAST_CONFIG | {
            "mqtt": {"url": proxy.url, "keepalive": 2},
            "cameras": {"north": {"source": camera.url, "lines": COUNTING_LINES, "timeout": 2}},
        }
        for kill_index in range(kill_count):
            with DaemonProcess(directory, prelude=FAULT_PRELUDE, **settings) as daemon:
                if kill_index % fault_interval == 0:
                    wait_for_camera(daemon)
                    time.sleep(rng.uniform(2, 5))
                    fault_name = FAULT_NAMES[(kill_index // fault_interval) % len(FAULT_NAMES)]
                    with inject_fault(fault_name, daemon, broker, proxy, camera):
                        time.sleep(rng.uniform(1, 4))
                time.sleep(rng.uniform(0.5, 5))
                assert daemon.process.poll() is None, daemon.read_log()
            stored_payloads |= read_outbox_payloads(directory)

        # A last run delivers the remaining messages.
        with DaemonProcess(directory, prelude=FAULT_PRELUDE, **settings) as daemon:
            wait_for_camera(daemon)
            daemon.stop_process()
        wait_until(lambda: subscriber.get_texts("/status")[-1] == "stopped", description="the stopped status")
    return summarize_delivery(subscriber, stored_payloads)


def summarize_delivery(subscriber, stored_payloads):
    received_texts = [message.payload for message in subscriber.messages if not message.topic.endswith("/status")]
    received_ids = {json.loads(text)["id"] for text in received_texts}
    received_bins = subscriber.get_payloads("/counts")
    stored_bins = [payload for payload in stored_payloads.values() if "rows" in payload]
    received_stored_bins = [payload for payload in received_bins if payload["id"] in stored_payloads]

    observed_seconds_by_start = Counter()
    for payload in {payload["id"]: payload for payload in received_bins}.values():
        observed_seconds_by_start[payload["start"]] += payload["observed_seconds"]
    max_observed_seconds = FAST_CONFIG["counts"]["bin_seconds"] + OBSERVED_TIME_TOLERANCE_SECONDS

    return FaultRunResult(
        message_count=len(received_ids),
        duplicate_count=len(received_texts) - len(received_ids),
        conflicting_id_count=len(set(received_texts)) - len(received_ids),
        stored_message_count=len(stored_payloads),
        lost_message_count=len(stored_payloads.keys() - received_ids),
        stored_crossing_count=count_line_crossings(stored_bins),
        received_stored_crossing_count=count_line_crossings(received_stored_bins),
        double_observed_bin_count=sum(seconds > max_observed_seconds for seconds in observed_seconds_by_start.values()),
        binned_crossing_count=count_line_crossings(received_bins),
        crossing_event_count=count_crossing_events(subscriber),
    )


def count_crossing_events(subscriber):
    """Return the number of crossing events that `subscriber` has received, ignoring duplicate messages."""
    payloads_by_id = {payload["id"]: payload for payload in subscriber.get_payloads("/events")}
    return sum(event["kind"] == "crossing" for payload in payloads_by_id.values() for event in payload["events"])
