"""The files that release 0.1.0 stored must open without loss."""

import json
from collections import Counter

import numpy as np
import pytest

from edge_tracker.datatypes.classes import CLASS_NAMES
from tests.compatibility.commands import parse_client_ids, query_database, read_csv_rows, run_command
from tests.compatibility.scenarios import RELEASE_DIRECTORY, build_capture_command, make_live_settings
from tests.support.daemon_process import EXIT_TIMEOUT_SECONDS, DaemonProcess, start_command
from tests.support.message_factory import make_counts_message, publish_messages
from tests.support.servers import Mosquitto, Subscriber, wait_until

IDLE_CAMERA_COMMAND = ["sleep", "300"]  # A camera that never delivers a frame.
SHIFT_DETECTOR_KEYS = ["setup", "home", "age", "turned"]
SCENE_MODEL_KEYS = ["motion", "traffic", "heights", "scores"]
COLLECTOR_TABLES = ["messages", "bins", "counts", "sensors", "rejects"]


def load_view_arrays(directory):
    with np.load(directory / "state" / "view-north.npz") as archive:
        return dict(archive)


def test_daemon_delivers_every_message_of_released_outbox(release_copy, broker, released_names):
    outbox_path = release_copy / "state" / "outbox.sqlite"
    queued_messages = query_database(outbox_path, "SELECT topic, payload FROM letters ORDER BY number")
    open_bins = query_database(outbox_path, "SELECT topic, payload FROM drafts")
    expected_messages = queued_messages + open_bins
    message_types = {topic.rsplit("/", 1)[-1] for topic, _ in queued_messages}
    assert message_types == {"counts", "tracks", "events", "activities", "health"}
    assert len(open_bins) == 1

    settings = make_live_settings(IDLE_CAMERA_COMMAND)
    with (
        Subscriber(broker.port, "edge-tracker/#") as subscriber,
        DaemonProcess(release_copy, mqtt={"url": broker.url}, **settings) as daemon,
    ):
        _, last_payload = expected_messages[-1]
        daemon.wait_until(lambda: last_payload in subscriber.get_texts("/counts"))

    received_messages = [
        (message.topic, message.payload.decode())
        for message in subscriber.messages
        if not message.topic.endswith("/status")
    ]
    assert received_messages[: len(expected_messages)] == expected_messages
    assert set(parse_client_ids(broker)) == {released_names["client_id"]}


def test_daemon_keeps_released_view_file_while_camera_is_down(release_copy):
    with DaemonProcess(release_copy, **make_live_settings(IDLE_CAMERA_COMMAND)) as daemon:
        health_payloads = daemon.wait_until(lambda: daemon.read_payloads("/health"))
        assert daemon.stop_process() == 0, daemon.read_log()

    assert health_payloads[0]["cameras"][0]["turned"] is True
    released_arrays = load_view_arrays(RELEASE_DIRECTORY)
    saved_arrays = load_view_arrays(release_copy)
    for key in SHIFT_DETECTOR_KEYS + SCENE_MODEL_KEYS:
        np.testing.assert_array_equal(saved_arrays[key], released_arrays[key], err_msg=key)


def test_daemon_continues_learning_from_released_view_file(release_copy, sample_clip):
    settings = make_live_settings(build_capture_command(sample_clip, shift_seconds=0))
    with DaemonProcess(release_copy, **settings) as daemon:
        daemon.wait_until(
            lambda: any(health["cameras"][0]["state"] == "ok" for health in daemon.read_payloads("/health"))
        )
        assert daemon.stop_process() == 0, daemon.read_log()

    released_arrays = load_view_arrays(RELEASE_DIRECTORY)
    saved_arrays = load_view_arrays(release_copy)
    for key in SHIFT_DETECTOR_KEYS:
        np.testing.assert_array_equal(saved_arrays[key], released_arrays[key], err_msg=key)
    for key in SCENE_MODEL_KEYS:
        # The file holds over 30 s of statistics. A model that had been reset would have only this run's few seconds.
        assert np.abs(saved_arrays[key]).sum() > 0.8 * np.abs(released_arrays[key]).sum(), key


def test_collector_appends_to_released_database(release_copy):
    database_path = release_copy / "collector.sqlite"
    released_id = query_database(database_path, "SELECT id FROM edge_tracker")
    queries = {}
    for table in COLLECTOR_TABLES:
        columns = query_database(database_path, f"SELECT name FROM pragma_table_info('{table}')")
        queries[table] = f"SELECT {', '.join(name for (name,) in columns)} FROM {table}"
    released_rows = {table: set(query_database(database_path, query)) for table, query in queries.items()}
    topic, payload = make_counts_message()

    with (
        Mosquitto("log_type all") as broker,
        start_command("collect", database_path, "--broker", broker.url) as collector,
    ):
        wait_until(lambda: "edge-tracker/+/+/counts" in broker.log_path.read_text(), description="the subscription")
        publish_messages(broker.port, [(topic, payload)])
        wait_until(lambda: (payload["id"],) in query_database(database_path, "SELECT id FROM bins"))
        collector.terminate()
        assert collector.wait(EXIT_TIMEOUT_SECONDS) == 0

    assert query_database(database_path, "SELECT id FROM edge_tracker") == released_id
    for table, query in queries.items():
        assert released_rows[table], table
        assert released_rows[table] <= set(query_database(database_path, query)), table


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    """The current report of the released collector database."""
    directory = tmp_path_factory.mktemp("report")
    database_path = directory / "collector.sqlite"
    database_path.write_bytes((RELEASE_DIRECTORY / "collector.sqlite").read_bytes())
    run_command("report", database_path, "--out", directory / "report", "--timezone", "UTC")
    return directory / "report"


@pytest.mark.parametrize("table", ["bins", "near_misses", "activities"])
def test_report_of_released_database_has_released_csv_columns_and_values(report_directory, table):
    released_rows = read_csv_rows(RELEASE_DIRECTORY / "report" / f"{table}.csv")
    released_column_count = len(released_rows[0])

    rows = read_csv_rows(report_directory / f"{table}.csv")

    assert len(released_rows) > 1
    assert [row[:released_column_count] for row in rows] == released_rows  # New columns may be appended.


def read_released_and_current_records(report_directory, table):
    """Return the rows of both reports as dicts of the released columns, which must come first in the header."""
    released_header, *released_rows = read_csv_rows(RELEASE_DIRECTORY / "report" / f"{table}.csv")
    header, *rows = read_csv_rows(report_directory / f"{table}.csv")
    assert header[: len(released_header)] == released_header
    return [[dict(zip(released_header, row, strict=False)) for row in report] for report in (released_rows, rows)]


def select_camera(records, camera_name):
    return [record for record in records if record["camera"] == camera_name]


def sum_columns(records, key_columns, value_columns):
    totals = Counter()
    for record in records:
        for column in value_columns:
            totals[(column, *(record[key] for key in key_columns))] += float(record[column] or 0)
    return dict(totals)


# The fixture's only bin of the camera `north` has several parts and `camera_turned`. Unlike release 0.1.0, the report
# leaves it out of totals, and lists unlike parts of a bin separately.


def test_report_of_released_database_has_released_counts(report_directory):
    released_records, records = read_released_and_current_records(report_directory, "counts")
    value_columns = ["count", "dwell_seconds", "occupied_seconds"]
    key_columns = [column for column in released_records[0] if column not in value_columns]

    assert select_camera(records, "mast") == select_camera(released_records, "mast")
    assert sum_columns(records, key_columns, value_columns) == pytest.approx(
        sum_columns(released_records, key_columns, value_columns)
    )


def test_report_of_released_database_has_released_movements(report_directory):
    released_records, records = read_released_and_current_records(report_directory, "movements")

    assert records == select_camera(released_records, "mast")


def test_report_of_released_database_has_released_speed_totals(report_directory):
    """Release 0.1.0 split the sensor's histogram buckets into fractions of road users. The totals are the same."""
    released_records, records = read_released_and_current_records(report_directory, "speeds")
    key_columns = ["sensor", "camera", "class"]
    expected_totals = sum_columns(select_camera(released_records, "mast"), key_columns, ["count"])

    assert sum_columns(records, key_columns, ["count"]) == pytest.approx(expected_totals)
    assert all(record["count"].isdigit() for record in records)


def test_report_of_released_database_has_released_days_and_blanks_for_other_days(report_directory):
    released_records, records = read_released_and_current_records(report_directory, "days")
    observed_records = [record for record in records if float(record["observed_seconds"])]
    unobserved_records = [record for record in records if not float(record["observed_seconds"])]

    assert observed_records == select_camera(released_records, "mast")
    assert {record[class_name] for record in unobserved_records for class_name in CLASS_NAMES} == {""}


def test_report_of_released_database_has_released_geojson_properties(report_directory):
    features = json.loads((report_directory / "paths.geojson").read_text())["features"]
    properties_by_kind = {feature["properties"]["kind"]: feature["properties"].keys() for feature in features}

    assert properties_by_kind["track"] >= {"sensor", "camera", "time", "class", "speed_kmh"}
    assert properties_by_kind["near miss"] >= {"sensor", "camera", "time", "class", "second_class", "pet_seconds"}
