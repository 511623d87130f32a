"""The alert rules, with a simulated clock. `test_webhook` and `test_collect` cover their delivery."""

import time
from datetime import timezone

import pytest

from benchmarks.volume_alerts import make_hourly_message
from edge_tracker.collector import alerts
from edge_tracker.collector.hourly_volumes import floor_to_hour
from tests.collector.support import make_health_message, store_messages
from tests.support.message_factory import make_counts_message

START_TIME = time.time()
STATUS_TOPIC = "edge-tracker/pole/status"
OTHER_DEVICE = {"device": "e" * 32, "start_time": START_TIME - 50}
CLONED_DEVICE = {"start_time": START_TIME - 50}


def play_steps(store, steps, step_seconds=10):
    """Store a step (health fields, a status or None) every `step_seconds`. Return each (fault, is_cleared)."""
    for index, step in enumerate(steps):
        now = START_TIME + index * step_seconds
        if isinstance(step, dict):
            store_messages(store, [make_health_message(now + step.pop("offset", 0), **step)], now)
        elif step is not None:
            store_messages(store, [(STATUS_TOPIC, step)], now)
        alerts.update_health_alerts(store.database, now, listening_time=START_TIME)
    return read_alerts(store)


def read_alerts(store):
    rows = store.database.execute("SELECT fault, cleared FROM alerts ORDER BY began, fault")
    return [(fault, cleared is not None) for fault, cleared in rows]


@pytest.mark.parametrize(
    ("expected_fault", "steps"),
    [
        (
            "camera_down",
            [{"state": "down"}, {"state": "ended"}, b"stopped", b"online", {"state": "starting"}, {"state": "down"}],
        ),
        ("camera_frozen", [{"state": "frozen"}, {"state": "down"}, {"state": "frozen"}]),
        ("camera_blank", [{"state": "blank"}]),
        ("camera_moved", [{"turned": True}, {"turned": True}]),
        ("clock_unsynchronized", [{"clock_synced": False}, {"clock_synced": False}]),
        ("reload_failed", [{"reload_error": "invalid_config"}]),
        ("outbox_growing", [{"depth": depth} for depth in (80, 160, 150, 300, 400, 90)]),
        ("sensor_silent", [None] * 20),
        ("sensor_silent", [b"offline", None, b"offline", b"stopped", b"online"]),
        ("sensor_silent", [{"state": "ended"}, b"stopped", None, None, None, b"online"]),
        (
            "duplicate_sensor_id",
            [OTHER_DEVICE | {"state": "starting"}, {}, OTHER_DEVICE | {"state": "down"}] + [{}] * 22,
        ),
        ("duplicate_sensor_id", [CLONED_DEVICE, {}, CLONED_DEVICE] + [{}] * 22),
    ],
)
def test_fault_raises_one_alert_and_one_recovery(sqlite_store, expected_fault, steps):
    assert play_steps(sqlite_store, [{}, *steps, {}, {}]) == [(expected_fault, True)]
    assert sqlite_store.database.execute("SELECT count(*) FROM notifications") == [(2,)]


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([b"offline", b"online", {}], id="reconnection"),
        pytest.param([b"stopped", b"online", {"start_time": START_TIME + 9, "state": "starting"}], id="restart"),
        pytest.param([{"device": "e" * 32, "start_time": START_TIME + 3}] * 3, id="replaced device"),
        pytest.param([{"depth": depth} for depth in (5000, 3000, 1000, 0)], id="draining backlog"),
        pytest.param([{"offset": -500, "state": "down"}], id="health from a backlog"),
        pytest.param([{"offset": 900, "start_time": START_TIME - 100, "clock_steps": 1}], id="clock step"),
        pytest.param([{"state": "ended", "has_live_camera": False}, b"stopped", *[None] * 9], id="finished recording"),
        pytest.param([{"clock_synced": False, "has_live_camera": False}], id="clock during a recording"),
        pytest.param([b"", *[None] * 50], id="retired sensor"),
    ],
)
def test_normal_operation_raises_no_alert(sqlite_store, steps):
    steps = [dict(step) if isinstance(step, dict) else step for step in steps]
    assert play_steps(sqlite_store, [{}, *steps], step_seconds=5) == []


def test_outage_of_the_collector_is_not_silence_of_a_sensor(store):
    store_messages(store, [make_health_message(START_TIME)], START_TIME)
    alerts.update_health_alerts(store.database, START_TIME + 5000, listening_time=START_TIME + 4990)
    assert read_alerts(store) == []

    alerts.update_health_alerts(store.database, START_TIME + 6000, listening_time=START_TIME + 4990)
    alerts.update_health_alerts(store.database, START_TIME + 7000, listening_time=START_TIME + 7000)
    assert read_alerts(store) == [("sensor_silent", False)]


def test_sensor_stays_online_when_its_duplicate_stops(sqlite_store):
    play_steps(sqlite_store, [{}, dict(OTHER_DEVICE), {}, b"stopped", {}])
    assert sqlite_store.database.execute("SELECT status FROM sensors") == [("online",)]
    assert sqlite_store.read_duplicate_sensor_ids() == ["pole"]
    assert sqlite_store.build_receipts(["pole"])["pole"].duplicate_sensor_id


def test_volume_alert_for_a_covered_line_but_not_for_unobserved_or_turned_bins(store):
    hour_count = 24 * 17
    first_hour = floor_to_hour(START_TIME) - 3600 * hour_count
    messages = []
    for hour_index in range(hour_count):
        is_faulty = 24 * 15 <= hour_index < 24 * 16
        unix_time = first_hour + 3600 * hour_index
        messages.append(make_hourly_message("covered", unix_time, 200, 50 if is_faulty else 100))
        for sensor, fault_fields in [("down", {"observed_seconds": 0}), ("turned", {"camera_turned": True})]:
            topic, payload = make_hourly_message(sensor, unix_time, 200, 100)
            messages.append((topic, payload | {"rows": [], **fault_fields} if is_faulty else payload))
    store_messages(store, [*messages, make_counts_message(sensor="covered", start="2150-01-01T00:00:00Z")])

    while not alerts.update_volume_alerts(store.database, timezone.utc):
        pass

    [(sensor, description, cleared)] = store.database.execute("SELECT sensor, description, cleared FROM alerts")
    assert (sensor, description) == ("covered", "line kerb: 1,150 in 18 h, where 1,800 is usual")
    assert cleared is not None
