"""`edge-tracker watch`, its subscriber and its table."""

import re
import subprocess
import time

import pytest
from rich.console import Console

from edge_tracker.collector.status_table import StatusTable
from edge_tracker.collector.subscriber import receive_batches
from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.errors import UserError
from edge_tracker.transport.connection import BrokerConnector
from tests.collector.support import STREAM_ID, make_health_message, make_run_messages
from tests.support.daemon_process import build_command, start_command
from tests.support.message_factory import (
    encode_messages,
    make_counts_message,
    make_line_row,
    make_message,
    make_track_message,
    publish_messages,
)
from tests.support.servers import PROCESS_EXIT_TIMEOUT_SECONDS, wait_until

SUBSCRIBER_TIMEOUT_SECONDS = 60


def make_crossing_message(minute):
    time_text = f"2026-03-28T00:{minute}:00Z"
    event = {"kind": "crossing", "time": time_text, "class": "car", "name": "kerb", "direction": "forward"}
    return make_message("events", events=[event])


def render_messages(messages):
    """Return the lines of the table, with runs of spaces collapsed."""
    table = StatusTable()
    for topic, payload in encode_messages(messages):
        table.add_message(topic, payload)
    console = Console(width=200, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def receive_statuses(broker, errors):
    deadline = time.monotonic() + SUBSCRIBER_TIMEOUT_SECONDS
    connector = BrokerConnector(MqttConfig(url=broker.url))
    return receive_batches(connector, ["status"], lambda: time.monotonic() > deadline, errors.append)


def test_table_counts_events_until_their_bin_arrives():
    crossing_in_bin = make_crossing_message(minute=10)
    crossing_after_bin = make_crossing_message(minute=20)
    counts_message = make_counts_message(rows=[make_line_row(40)])

    assert "pole north kerb forward 2" in render_messages([crossing_in_bin, crossing_after_bin])
    assert "pole north kerb forward 41" in render_messages([crossing_in_bin, crossing_after_bin, counts_message])


def test_table_ignores_duplicates_and_tracks_without_path():
    track_message = make_track_message()
    lines = render_messages([track_message, track_message, make_track_message(path=[])])
    assert "pole north in the view 1" in lines


def test_table_lists_online_sensors_last_and_counts_invalid_messages():
    statuses = [("a", b"online"), ("[bold]b", b"offline"), ("c", b"invalid")]
    _header, *lines = render_messages([(f"edge-tracker/{sensor}/status", status) for sensor, status in statuses])
    assert [line for line in lines if line] == ["[bold]b offline", "a online", "1 invalid messages"]


def test_subscriber_raises_if_first_connection_fails(broker):
    broker.stop()
    with pytest.raises(UserError, match=f"broker 127.0.0.1:{broker.port}: Connection refused"):
        next(receive_statuses(broker, errors=[]))


def test_subscriber_reconnects_after_broker_restart(broker):
    errors = []
    batches = receive_statuses(broker, errors)
    assert next(batches) == []

    broker.stop()
    broker.start()
    status_message = ("edge-tracker/pole/status", b"online")
    publish_messages(broker.port, [status_message], retain=True)

    assert next(batch for batch in batches if batch) == [status_message]
    assert errors == [f"broker 127.0.0.1:{broker.port}: connection lost; retrying"]
    batches.close()


def test_watch_prints_statuses_and_counts_on_exit(broker):
    publish_messages(broker.port, [("edge-tracker/mast/status", "offline")], retain=True)
    messages = [make_crossing_message(10), make_counts_message(rows=[make_line_row(40)]), make_crossing_message(20)]

    with start_command("watch", "--broker", broker.url, "--seconds", 4, stdout=subprocess.PIPE) as process:

        def publish_and_check_exit():
            publish_messages(broker.port, messages)  # repeatedly, since the time of the subscription is unknown
            return process.poll() is not None

        wait_until(publish_and_check_exit, description="watch to exit")
        output, _ = process.communicate(timeout=PROCESS_EXIT_TIMEOUT_SECONDS)

    assert process.returncode == 0
    assert re.search(r"mast +offline", output)
    assert re.search(r"pole +north +kerb forward +41", output)


def test_table_shows_only_the_later_run_and_reports_a_conflict():
    lines = render_messages([*make_run_messages(1, 0, 100), *make_run_messages(2, 0, 100, bin_seconds=60)])
    assert "pole north kerb forward 100" in lines
    assert "pole online" in lines

    lines = render_messages([*make_run_messages(1, 0, 100), *make_run_messages(2, 0, 50, recording="b")])
    assert "pole north kerb forward 50" in lines
    assert "pole online north: a different recording of the same time was replaced" in lines


def test_table_shows_gaps_from_health_and_receipt():
    stream = {"stream": STREAM_ID, "last_counts": 10, "first_kept_counts": 4, "last_individual": 99}
    receipt = {"streams": [{"stream": STREAM_ID, "stored": [[1, 1]]}], "missing_individual": 6}

    lines = render_messages([("edge-tracker-receipts/pole", receipt), make_health_message(streams=[stream])])

    expected_text = "7 counts messages awaiting resend; 2 counts messages lost; 6 track or event messages lost"
    assert lines[1].endswith(expected_text)


@pytest.mark.parametrize(
    ("status", "health_fields", "expected_is_healthy"),
    [
        (b"online", {}, True),
        (b"stopped", {"state": "ended", "has_live_camera": False}, True),
        (b"stopped", {"state": "ended", "has_live_camera": True}, False),
        (b"offline", {}, False),
        (b"online", {"state": "frozen"}, False),
        (b"online", {"turned": True}, False),
        (b"online", {"unix_time": time.time() - 900}, False),
    ],
)
def test_faults_from_retained_messages_in_either_order(status, health_fields, expected_is_healthy):
    messages = encode_messages([("edge-tracker/pole/status", status), make_health_message(**health_fields)])
    for ordered_messages in (messages, messages[::-1]):
        table = StatusTable()
        for topic, payload in ordered_messages:
            table.add_message(topic, payload)
        assert (not table.get_faults_by_sensor()["pole"]) == expected_is_healthy


def test_check_exits_1_without_sensors_or_with_a_fault(broker):
    def run_check():
        command = build_command("watch", "--check", "--broker", broker.url, "--seconds", 0)
        return subprocess.run(command, capture_output=True, text=True, timeout=PROCESS_EXIT_TIMEOUT_SECONDS)

    assert run_check().returncode == 1
    publish_messages(broker.port, [make_health_message(sensor=f"pole{index}") for index in range(200)], retain=True)
    assert run_check().returncode == 0
    publish_messages(broker.port, [make_health_message(sensor="pole199", state="down")], retain=True)
    result = run_check()
    assert (result.returncode, result.stderr) == (1, "edge-tracker: unhealthy sensors: 1 of 200\n")
    assert "north: camera down" in result.stdout


@pytest.mark.parametrize("seconds", ["nan", "-1"])
def test_watch_rejects_invalid_seconds(run_cli, seconds):
    result = run_cli("watch", f"--seconds={seconds}")
    assert result.exit_code == 2
    assert "expected a number of at least 0" in result.stderr
