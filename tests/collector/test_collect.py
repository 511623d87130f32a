"""End-to-end tests of `edge-tracker collect` against a real broker and real databases."""

import json
import subprocess

from tests.collector.support import STREAM_ID, run_query, start_collector
from tests.compatibility.scenarios import make_live_settings
from tests.support.daemon_process import DaemonProcess, build_command
from tests.support.message_factory import make_counts_message, make_line_row, make_track_message, publish_messages
from tests.support.postgres import Postgres
from tests.support.servers import Mosquitto, Subscriber, wait_until


def wait_for_message_count(database_url, expected_count):
    wait_until(
        lambda: run_query(database_url, "SELECT count(*) FROM messages") == [(expected_count,)],
        description=f"{expected_count} stored messages",
    )


def publish_bins(broker, bin_indices):
    publish_messages(broker.port, map(make_counts_message, bin_indices))


def test_collector_ignores_duplicates_and_quarantines_invalid_messages(broker, database_url):
    counts_message = make_counts_message(rows=[make_line_row(7, "O'Neill's (east)")])
    topic, _ = counts_message
    _, other_sensor_payload = make_counts_message(sensor="other")
    invalid_payloads = [b"\xff\x00", b"[" * 5000, b" " * 3_000_000, {"schema": 2}, other_sensor_payload]
    invalid_messages = [(topic, payload) for payload in invalid_payloads]
    publish_messages(broker.port, [("edge-tracker/pole/status", "online")], retain=True)

    with start_collector(broker, database_url):
        publish_messages(
            broker.port, [counts_message, counts_message, *invalid_messages, counts_message, make_track_message()]
        )
        wait_for_message_count(database_url, 2)

    assert run_query(database_url, "SELECT name, count FROM counts") == [("O'Neill's (east)", 7)]
    assert run_query(database_url, "SELECT * FROM sensors") == [("pole", "online")]
    reasons = [reason for (reason,) in run_query(database_url, "SELECT reason FROM rejects")]
    assert len(reasons) == len(invalid_payloads)
    for expected_reason in ("not valid UTF-8 JSON", "exceeds the limit", "is newer", "does not match the topic"):
        assert expected_reason in "\n".join(reasons)


def test_collector_receives_messages_published_while_it_was_stopped(broker, tmp_path):
    database_url = str(tmp_path / "collector.sqlite")
    with start_collector(broker, database_url) as collector:
        collector.stop_process()

    publish_bins(broker, range(50))

    with start_collector(broker, database_url):
        wait_for_message_count(database_url, 50)


def test_collector_takes_over_session_of_killed_collector(broker, postgres):
    database_url = postgres.create_database()
    with start_collector(broker, database_url), start_collector(broker, database_url) as second_collector:
        publish_bins(broker, range(1500))
        second_collector.process.kill()
        publish_bins(broker, range(1500, 2000))
        wait_for_message_count(database_url, 2000)

    assert run_query(database_url, "SELECT sum(count) FROM counts") == [(2000,)]
    assert run_query(database_url, "SELECT count(*) FROM sessions") == [(2,)]


def test_collector_loses_nothing_during_database_and_broker_outages(broker):
    with Postgres() as server:
        database_url = server.create_database()
        with start_collector(broker, database_url) as collector:
            server.stop()
            publish_bins(broker, range(30))
            collector.wait_for_log("the broker queues the messages")
            server.start()
            wait_for_message_count(database_url, 30)

            broker.stop()
            broker.start()
            publish_bins(broker, range(30, 40))
            wait_for_message_count(database_url, 40)


def test_collector_retains_receipt_and_warns_of_lost_session(broker, tmp_path):
    database_path = tmp_path / "collector.sqlite"
    with start_collector(broker, database_path) as collector:
        publish_messages(broker.port, [make_counts_message(stream=STREAM_ID, sequence=number) for number in (1, 2, 5)])
        wait_for_message_count(database_path, 3)
        assert "lost the session" not in collector.read_log()
        collector.stop_process()

    broker.stop()
    same_address = f"listener {broker.port} 127.0.0.1"
    with Mosquitto(same_address), start_collector(broker, database_path) as collector:
        assert "lost the session" in collector.read_log()
        with Subscriber(broker.port, "edge-tracker-receipts/pole") as subscriber:
            wait_until(lambda: subscriber.messages, description="the receipt")
        with Subscriber(broker.port, "edge-tracker-receipts/pole") as late_subscriber:
            [message] = wait_until(lambda: late_subscriber.messages, description="the retained receipt")
    broker.start()

    assert json.loads(message.payload)["streams"] == [{"stream": STREAM_ID, "stored": [[1, 2], [5, 5]]}]


def test_collector_keeps_collecting_if_receipts_are_denied(tmp_path):
    acl_path = tmp_path / "acl"
    acl_path.write_text("topic readwrite edge-tracker/#\n")
    database_path = tmp_path / "collector.sqlite"
    with Mosquitto(f"acl_file {acl_path}") as broker, start_collector(broker, database_path) as collector:
        publish_messages(broker.port, [make_counts_message(stream=STREAM_ID, sequence=1)])
        collector.wait_for_log("receipt rejected")
        publish_bins(broker, range(1, 5))
        wait_for_message_count(database_path, 5)


def test_database_remembers_retention(broker, tmp_path):
    database_path = tmp_path / "collector.sqlite"
    with start_collector(broker, database_path, "--retention-days", "forever") as collector:
        collector.stop_process()
    with start_collector(broker, database_path):
        assert run_query(database_path, "SELECT retention_days FROM edge_tracker") == [(None,)]


def test_rerun_of_a_recording_is_counted_once_and_only_a_stopped_live_sensor_is_unhealthy(
    broker, tmp_path, write_sequence
):
    def run_check():
        command = build_command("watch", "--check", "--seconds", 0, "--broker", broker.url)
        return subprocess.run(command, capture_output=True).returncode

    rows = [[30 * car + step + 1, 20 * step, 250 + 10 * car, 80, 40, 0.9, 3] for car in range(5) for step in range(45)]
    arguments = [write_sequence(sorted(rows)), "--start", "2026-05-01T08:00Z"]
    mqtt = {"url": broker.url}
    database_path = tmp_path / "collector.sqlite"
    with start_collector(broker, database_path):
        for line_name, bin_seconds in [("first", 900), ("second", 5)]:
            cameras = {"north": {"lines": {line_name: [[0.5, 0], [0.5, 1]]}}}
            settings = {"mqtt": mqtt, "cameras": cameras, "counts": {"bin_seconds": bin_seconds}}
            with DaemonProcess(tmp_path, *arguments, **settings) as daemon:
                assert daemon.wait_for_exit() == 0, daemon.read_log()
        query = "SELECT name, sum(count) FROM counts WHERE kind = 'line' GROUP BY name"
        wait_until(lambda: run_query(database_path, query) == [("second", 5)], description="the second run's total")
    assert run_check() == 0

    prelude = "from edge_tracker.daemon import clock; clock.is_clock_synchronized = lambda: True"
    with DaemonProcess(tmp_path, prelude=prelude, mqtt=mqtt, **make_live_settings(["sleep", "300"])) as daemon:
        daemon.wait_until(lambda: "connected with MQTT" in daemon.read_log())
        assert daemon.stop_process() == 0
    assert run_check() == 1
