import contextlib
import json
import re
from datetime import timedelta

import pytest

from edge_tracker.collector.alerts import update_health_alerts
from edge_tracker.collector.database import DatabaseError
from edge_tracker.collector.message_store import MessageStore
from edge_tracker.errors import ConfigError, UserError
from tests.collector.support import make_health_message
from tests.support.message_factory import (
    START_TIME,
    encode_messages,
    make_counts_message,
    make_line_row,
    make_message,
    make_track_message,
)

MOVEMENT_ROW = {"kind": "movement", "from": "z1", "to": "z2", "turn": "right", "class": "car", "count": 3}
BINS_PER_DAY = 96


def run_query(store, sql):
    return [tuple(row) for row in store.database.execute(sql)]


def test_store_writes_each_row_field_to_its_column(store):
    conflict_row = {"kind": "conflict", "class": "car", "second_class": "bicycle", "count": 2}
    topic, payload = make_counts_message(rows=[make_line_row(7), MOVEMENT_ROW, conflict_row])

    store.store_messages(encode_messages([(topic, payload)]), START_TIME)

    assert run_query(store, "SELECT * FROM counts ORDER BY number") == [
        (payload["id"], 0, "line", "kerb", "forward", None, None, None, "car", None, 7),
        (payload["id"], 1, "movement", None, None, "z1", "z2", "right", "car", None, 3),
        (payload["id"], 2, "conflict", None, None, None, None, None, "car", "bicycle", 2),
    ]


def test_store_keeps_latest_status_and_ignores_empty_payload(store):
    topic = "edge-tracker/pole/status"

    store.store_messages([(topic, b"online")], START_TIME)
    result = store.store_messages([(topic, b"stopped"), (topic, b"offline"), (topic, b"")], START_TIME)

    assert result.reject_rows == []
    assert run_query(store, "SELECT * FROM sensors") == [("pole", "offline")]


def test_read_camera_messages_filters_by_period_and_sensor(store):
    early_message = make_counts_message(0)
    late_message = make_counts_message(10 * BINS_PER_DAY)
    other_sensor_message = make_counts_message(0, sensor="mast")
    store.store_messages(encode_messages([early_message, late_message, other_sensor_message]), START_TIME)
    middle_time = START_TIME + timedelta(days=5)

    def read_messages(start, end, sensor):
        return [(topic, json.loads(payload)) for topic, payload in store.read_camera_messages(start, end, sensor)]

    assert len(read_messages(None, None, None)) == 3
    assert read_messages(middle_time, None, None) == [late_message]
    assert read_messages(None, middle_time, "pole") == [early_message]


def test_retention_deletes_expired_tracks_and_keeps_counts(store):
    counts_message = make_counts_message()
    recent_track_message = make_track_message()
    store.store_messages(encode_messages([counts_message, make_track_message()]), START_TIME)
    store.store_messages(encode_messages([recent_track_message]), START_TIME + timedelta(days=40))

    is_complete = store.delete_expired_messages(START_TIME + timedelta(days=10))

    assert is_complete
    expected_rows = [(payload["id"],) for _, payload in (counts_message, recent_track_message)]
    assert run_query(store, "SELECT id FROM messages ORDER BY kind") == expected_rows


def test_store_rejects_newer_format(store, database_url):
    store.database.execute("UPDATE edge_tracker SET version = 99")
    with pytest.raises(UserError, match="newer edge-tracker"):
        MessageStore(database_url, create=True)


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("mysql://user@127.0.0.1/counts", "SQLite file or a postgresql:// URL"),
        ("postgresql://127.0.0.1:{port}/counts", "expected postgresql://USER@HOST"),
        ("postgresql://user@127.0.0.1:port/counts", "expected postgresql://USER@HOST"),
        ("postgresql://user@127.0.0.1:{port}/counts?timeout=1", "no options but"),
        ("postgresql://user@127.0.0.1:{port}/counts?sslmode=prefer", "sslmode must be"),
    ],
)
def test_store_rejects_invalid_url(postgres, url, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        MessageStore(url.format(port=postgres.port))


def test_postgres_error_has_server_message_and_no_password(postgres):
    url = postgres.create_database().replace("@", ":secret@") + "_missing"

    with pytest.raises(DatabaseError, match=r'database "test\d+_missing" does not exist$') as error_info:
        MessageStore(url)

    assert "secret" not in str(error_info.value)


def test_every_grafana_query_returns_rows_and_totals_omit_turned_bins(postgres, pytestconfig):
    dashboard = json.loads((pytestconfig.rootpath / "deploy" / "grafana.json").read_text())
    _data_source_variable, *query_variables = dashboard["templating"]["list"]
    queries = [panel["targets"][0]["rawSql"] for panel in dashboard["panels"]]
    queries += [variable["query"] for variable in query_variables]
    rows = [make_line_row(1), MOVEMENT_ROW, {"kind": "track", "class": "car", "count": 2}]
    messages = [
        make_counts_message(rows=rows),
        make_counts_message(1, rows=rows, camera_turned=True),
        make_health_message(state="down"),
    ]

    with contextlib.closing(MessageStore(postgres.create_database(), create=True)) as store:
        store.store_messages(encode_messages(messages), START_TIME)
        update_health_alerts(store.database, START_TIME.timestamp(), listening_time=0)
        results = []
        for query in queries:
            sql = re.sub(r"\$__timeFilter\((.*?)\)", r"\1 BETWEEN '2026-01-01' AND '2027-01-01'", query)
            sql = sql.replace("${sensor:sqlstring}", "'pole'").replace("${camera:sqlstring}", "'north'")
            results.append(run_query(store, sql))
            assert results[-1] != [], sql

    results_by_title = dict(zip((panel["title"] for panel in dashboard["panels"]), results, strict=False))
    assert results_by_title["Lines"] == [("kerb", "forward", "car", 1)]
    assert results_by_title["Camera health"][0][:3] == ("pole", "north", "down")


@pytest.mark.parametrize("time_step_fields", [{"time_step": 900}, {}], ids=["stated", "release 0.1.0"])
def test_received_is_no_finer_than_the_time_step(sqlite_store, time_step_fields):
    track_time = (START_TIME + timedelta(seconds=900)).isoformat()
    message = make_track_message(start=track_time, end=track_time, **time_step_fields)

    sqlite_store.store_messages(encode_messages([message]), START_TIME + timedelta(seconds=1234))

    assert run_query(sqlite_store, "SELECT received FROM messages") == [(track_time,)]
    assert run_query(sqlite_store, "SELECT * FROM sensor_states") == []


def test_store_ignores_permission_probe_and_cleared_health(sqlite_store):
    messages = [make_message("events", events=[]), ("edge-tracker/pole/health", b"")]
    assert sqlite_store.store_messages(encode_messages(messages), START_TIME).reject_rows == []
    assert run_query(sqlite_store, "SELECT * FROM messages") == []
