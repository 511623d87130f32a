"""A fleet is upgraded gradually, so programs of release 0.1.0 exchange messages with current ones."""

import json
import subprocess
import sys

from tests.compatibility.commands import query_database
from tests.compatibility.scenarios import (
    INTERSECTION_CAMERA,
    RECORDING_START,
    RELEASE_DIRECTORY,
    write_intersection_sequence,
)
from tests.support.broker_faults import run_collector
from tests.support.daemon_process import DaemonProcess, count_line_crossings
from tests.support.message_factory import publish_messages
from tests.support.servers import LOOPBACK_ADDRESS, Mosquitto, Subscriber, wait_until


def test_released_subscriber_prints_counts_of_current_sensor(tmp_path):
    output_path = tmp_path / "output"
    arguments = [write_intersection_sequence(tmp_path / "sequence"), "--start", RECORDING_START]

    with Mosquitto("log_type all") as broker, output_path.open("w") as output_file:
        command = [sys.executable, RELEASE_DIRECTORY / "subscriber.py.txt", LOOPBACK_ADDRESS, str(broker.port)]
        with subprocess.Popen(command, stdout=output_file) as released_subscriber:
            try:
                wait_until(lambda: "Sending SUBACK" in broker.log_path.read_text(), description="the subscription")
                settings = {"mqtt": {"url": broker.url}, "cameras": {"mast": INTERSECTION_CAMERA}}
                with Subscriber(broker.port) as subscriber, DaemonProcess(tmp_path, *arguments, **settings) as daemon:
                    assert daemon.wait_for_exit() == 0, daemon.read_log()
                    [counts] = wait_until(lambda: subscriber.get_payloads("/counts"))
                expected_lines = [
                    f"pole {RECORDING_START} {row['name']} {row['direction']} {row['class']} {row['count']}"
                    for row in counts["rows"]
                    if row["kind"] == "line"
                ]
                wait_until(lambda: output_path.read_text().count("\n") >= len(expected_lines))
            finally:
                released_subscriber.kill()

    assert len(expected_lines) > 5
    assert output_path.read_text().splitlines() == expected_lines


def test_current_collector_stores_every_message_of_released_sensor(release_copy, tmp_path):
    """The released outbox holds each queued message type exactly as that sensor publishes it."""
    rows = query_database(release_copy / "state" / "outbox.sqlite", "SELECT topic, payload FROM letters")
    payloads = [json.loads(text) for _, text in rows]
    database_path = tmp_path / "collector.sqlite"

    with Mosquitto("log_type all") as broker, run_collector(database_path, broker):
        publish_messages(broker.port, [("edge-tracker/pole/status", b"online"), *rows])
        wait_until(lambda: len(query_database(database_path, "SELECT id FROM messages")) >= len(rows))

    [(crossing_count,)] = query_database(database_path, "SELECT sum(count) FROM counts WHERE kind = 'line'")
    assert set(query_database(database_path, "SELECT id FROM messages")) == {(payload["id"],) for payload in payloads}
    assert crossing_count == count_line_crossings(payload for payload in payloads if "rows" in payload) > 0
    assert query_database(database_path, "SELECT reason FROM rejects") == []
