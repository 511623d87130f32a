"""Measures two collectors that store the messages of 1,000 sensors in PostgreSQL, and the report of a year."""

import contextlib
import csv
import itertools
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import paho.mqtt.client as mqtt

from benchmarks.results import print_results
from edge_tracker.collector.message_store import MessageStore
from edge_tracker.datatypes.classes import CLASS_NAMES
from tests.collector.support import start_collector
from tests.support.daemon_process import build_command
from tests.support.message_factory import (
    START_TIME,
    encode_messages,
    format_json_lines,
    make_counts_message,
    make_track_message,
)
from tests.support.postgres import Postgres
from tests.support.servers import Mosquitto, wait_until

SENSOR_COUNT = 1000
MESSAGES_PER_SENSOR = 100
COLLECTOR_COUNT = 2
SHARED_SUBSCRIPTION_DELAY_SECONDS = 2  # until the first collector has switched to the shared subscription
KEEPALIVE_SECONDS = 600
STORAGE_TIMEOUT_SECONDS = 300

BINS_PER_YEAR = 365 * 96
INSERT_BATCH_SIZE = 1000
ARM_COUNT = 4
TURN_BY_ARM_OFFSET = {1: "right", 2: "through", 3: "left"}
VEHICLE_CLASS_NAMES = [name for name in CLASS_NAMES if name != "pedestrian"]
MAX_ROW_COUNT_VALUE = 90


def make_intersection_bin(bin_index, rng, **fields):
    """Return a counts message with 80 rows: twelve movements and two lines in both directions, by class."""
    row_keys = []
    for origin, destination in itertools.permutations(range(1, ARM_COUNT + 1), 2):
        turn = TURN_BY_ARM_OFFSET[(destination - origin) % ARM_COUNT]
        row_keys.append({"kind": "movement", "from": f"z{origin}", "to": f"z{destination}", "turn": turn})
    for line_name, direction in itertools.product(("a", "b"), ("forward", "backward")):
        row_keys.append({"kind": "line", "name": line_name, "direction": direction})
    rows = [
        row_key | {"class": class_name, "count": rng.randint(1, MAX_ROW_COUNT_VALUE)}
        for row_key in row_keys
        for class_name in VEHICLE_CLASS_NAMES
    ]
    return make_counts_message(bin_index, rows, **fields)


def make_fleet_messages():
    """Return the messages of all sensors in round-robin order. Each sensor sends one bin, and otherwise tracks."""
    rng = random.Random(0)
    messages = []
    for message_index, sensor_index in itertools.product(range(MESSAGES_PER_SENSOR), range(SENSOR_COUNT)):
        sensor_id = f"s{sensor_index}"
        if sensor_index % MESSAGES_PER_SENSOR == message_index:
            messages.append(make_intersection_bin(0, rng, sensor=sensor_id))
        else:
            messages.append(make_track_message(sensor=sensor_id))
    return messages


def sum_counts(messages):
    return sum(row["count"] for _, payload in messages for row in payload.get("rows", ()))


def connect_client(port):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port, KEEPALIVE_SECONDS)

    def poll_connection():
        client.loop_read()
        return client.is_connected()

    wait_until(poll_connection, poll_interval_seconds=0.001)
    return client


def wait_for_message_count(database, clients, expected_count):
    def poll_database():
        # Reading PUBACKs lets each client send the messages that it has queued.
        for client in clients:
            client.loop_read()
        [(stored_count,)] = database.execute("SELECT count(*) FROM messages")
        return stored_count >= expected_count

    wait_until(poll_database, STORAGE_TIMEOUT_SECONDS, poll_interval_seconds=0.5)


def is_stored_exactly_once(database, messages):
    stored_ids = sorted(message_id for (message_id,) in database.execute("SELECT id FROM messages"))
    expected_ids = sorted(payload["id"] for _, payload in messages)
    [(stored_total,)] = database.execute("SELECT sum(count) FROM counts")
    return stored_ids == expected_ids and stored_total == sum_counts(messages)


def measure_collection(kill_collector):
    """Publish over one connection per sensor. If `kill_collector` is True, kill one collector halfway."""
    messages = make_fleet_messages()
    serialized_messages = [(topic, json.dumps(payload)) for topic, payload in messages]
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto())
        database_url = stack.enter_context(Postgres()).create_database()
        collectors = [stack.enter_context(start_collector(broker, database_url)) for _ in range(COLLECTOR_COUNT)]
        time.sleep(SHARED_SUBSCRIPTION_DELAY_SECONDS)
        database = stack.enter_context(contextlib.closing(MessageStore(database_url))).database
        clients = [connect_client(broker.port) for _ in range(SENSOR_COUNT)]

        start_time = time.monotonic()
        for index, (topic, payload) in enumerate(serialized_messages):
            client = clients[index % SENSOR_COUNT]
            client.loop_read()
            client.publish(topic, payload, qos=1)
            if kill_collector and index == len(messages) // 2:
                collectors[-1].process.kill()
        wait_for_message_count(database, clients, len(messages))
        elapsed_seconds = time.monotonic() - start_time
        return {
            "collectors": "one of two killed" if kill_collector else "two",
            "messages per second": round(len(messages) / elapsed_seconds),
            "each stored exactly once": is_stored_exactly_once(database, messages),
        }


def measure_report(input_path, output_directory, expected_total):
    command = build_command("report", input_path, "--out", output_directory, "--timezone", "Europe/Paris")
    start_time = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    elapsed_seconds = time.monotonic() - start_time
    with (output_directory / "counts.csv").open(encoding="utf-8-sig") as counts_file:
        reported_total = sum(int(row["count"]) for row in csv.DictReader(counts_file))
    return {
        f"report of a year from {input_path.name}, s": elapsed_seconds,
        "totals equal the sensor's": reported_total == expected_total,
    }


def measure_yearly_reports(work_directory):
    rng = random.Random(0)
    messages = [make_intersection_bin(bin_index, rng) for bin_index in range(BINS_PER_YEAR)]
    json_lines_path = work_directory / "messages.jsonl"
    json_lines_path.write_text(format_json_lines(messages))
    sqlite_path = work_directory / "messages.sqlite"
    with contextlib.closing(MessageStore(str(sqlite_path), create=True)) as store:
        for start in range(0, len(messages), INSERT_BATCH_SIZE):
            store.store_messages(encode_messages(messages[start : start + INSERT_BATCH_SIZE]), START_TIME)
    for input_path in (json_lines_path, sqlite_path):
        print_results(measure_report(input_path, work_directory, sum_counts(messages)))


def main():
    print_results(measure_collection(kill_collector=False))
    print_results(measure_collection(kill_collector=True))
    with tempfile.TemporaryDirectory() as work_directory:
        measure_yearly_reports(Path(work_directory))


if __name__ == "__main__":
    main()
