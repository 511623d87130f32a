import contextlib
import json
import shutil
import sqlite3
import time

import pytest

from edge_tracker.config.models import OutboxConfig
from edge_tracker.errors import UserError
from edge_tracker.protocol.parsing import parse_message
from edge_tracker.protocol.serialization import SerializedMessage
from edge_tracker.transport import device_id
from edge_tracker.transport.outbox import Outbox
from tests.compatibility.commands import query_database
from tests.compatibility.scenarios import RELEASE_DIRECTORY
from tests.support.message_factory import make_counts_message, make_track_message
from tests.support.outboxes import make_serialized_counts, serialize_pair

DAY_SECONDS = 86_400
PAYLOAD_BYTES = 200


@pytest.fixture
def outbox_path(tmp_path):
    return tmp_path / "outbox.sqlite"


def open_outbox(path, allows_individuals=True, **settings):
    return contextlib.closing(Outbox(path, "pole", OutboxConfig(**settings), allows_individuals=allows_individuals))


def make_messages(message_type, message_count):
    """Return messages whose payloads are their indices, padded to PAYLOAD_BYTES."""
    return [
        SerializedMessage(message_type, f"test/{message_type}", str(index).ljust(PAYLOAD_BYTES))
        for index in range(message_count)
    ]


def get_payloads(messages):
    return [message.payload.strip() for message in messages]


def read_payloads_after_restart(path):
    with open_outbox(path) as outbox:
        return get_payloads(outbox.read_pending(max_count=10))


def test_outbox_deletes_only_acknowledged_messages(outbox_path):
    with open_outbox(outbox_path) as outbox:
        outbox.store_messages(make_messages("counts", message_count=3), checkpoint_bins=[])
        _, second_message, _ = outbox.read_pending(max_count=10)
        outbox.mark_acknowledged(second_message)
        outbox.store_messages([], checkpoint_bins=[])

    assert read_payloads_after_restart(outbox_path) == ["0", "2"]


def test_outbox_queues_last_checkpoint_only_after_restart(outbox_path):
    with open_outbox(outbox_path) as outbox:
        for open_bin in make_messages("counts", message_count=3):
            outbox.store_messages([], checkpoint_bins=[open_bin])
        assert outbox.read_pending(max_count=10) == []

    assert read_payloads_after_restart(outbox_path) == ["2"]


def test_full_outbox_drops_oldest_tracks_and_keeps_counts(outbox_path):
    with open_outbox(outbox_path, megabytes=0.2) as outbox:
        outbox.store_messages(make_messages("counts", message_count=300), checkpoint_bins=[])
        outbox.store_messages(make_messages("tracks", message_count=2000), checkpoint_bins=[])
        messages = outbox.read_pending(max_count=10_000)

    dropped_count = 2300 - len(messages)
    assert outbox.size_bytes <= 200_000
    assert outbox.dropped_counts == {"tracks": dropped_count}
    assert 0 < dropped_count < 2000
    assert get_payloads(messages) == [str(index) for index in (*range(300), *range(dropped_count, 2000))]


def test_outbox_quarantines_corrupt_file(outbox_path):
    corrupt_contents = b"invalid" * 1000
    outbox_path.write_bytes(corrupt_contents)

    with open_outbox(outbox_path) as outbox:
        outbox.store_messages(make_messages("counts", message_count=2), checkpoint_bins=[])

    assert read_payloads_after_restart(outbox_path) == ["0", "1"]
    assert outbox.reset_count == 1
    assert outbox_path.with_name("outbox.damaged").read_bytes() == corrupt_contents


def test_outbox_buffers_in_memory_until_directory_exists(tmp_path):
    outbox_path = tmp_path / "missing" / "outbox.sqlite"
    with open_outbox(outbox_path) as outbox:
        outbox.store_messages(make_messages("counts", message_count=2), checkpoint_bins=[])
        assert not outbox.disk_ok
        assert outbox.memory_depth == 2

        outbox_path.parent.mkdir()
        outbox.store_messages([], checkpoint_bins=[])
        assert outbox.disk_ok
        assert outbox.memory_depth == 0
        assert outbox.depth == 2

    assert read_payloads_after_restart(outbox_path) == ["0", "1"]


def test_outbox_rejects_newer_format_without_modifying_it(outbox_path):
    with contextlib.closing(sqlite3.connect(outbox_path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    original_contents = outbox_path.read_bytes()

    with pytest.raises(UserError, match="newer edge-tracker"):
        open_outbox(outbox_path)

    assert outbox_path.read_bytes() == original_contents


def make_health():
    return SerializedMessage("health", "edge-tracker/pole/health", "{}")


def make_track():
    return serialize_pair(make_track_message())


def deliver_messages(outbox, messages=()):
    """Store `messages`, acknowledge everything that is pending, and return its payloads."""
    outbox.store_messages(list(messages), checkpoint_bins=[])
    pending_messages = outbox.read_pending(max_count=10_000)
    for message in pending_messages:
        outbox.mark_acknowledged(message)
    outbox.store_messages([], checkpoint_bins=[])
    return [json.loads(message.payload) for message in pending_messages]


def read_history_sequences(outbox, stream):
    return [message.sequence for message in outbox.read_acknowledged_counts(stream, 1, 10_000, max_count=10_000)]


def read_directory_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


def test_counts_and_individual_messages_are_numbered_separately_across_restarts(outbox_path):
    with open_outbox(outbox_path) as outbox:
        payloads = deliver_messages(outbox, [make_track(), *make_serialized_counts(2), make_track()])
        outbox.store_messages([], checkpoint_bins=make_serialized_counts(1))
    with open_outbox(outbox_path) as outbox:
        *later_payloads, health = deliver_messages(outbox, [make_track(), make_health()])

    payloads += later_payloads
    stream = payloads[0]["stream"]
    assert [payload["sequence"] for payload in payloads] == [1, 1, 2, 2, 3, 3]
    assert {payload["stream"] for payload in payloads} == {stream}
    assert health["streams"] == [{"stream": stream, "last_counts": 3, "first_kept_counts": 1, "last_individual": 3}]
    assert {payload["device"] for payload in payloads if "rows" in payload} == {health["device"]}


def test_each_sensor_id_has_its_own_stream(outbox_path):
    with open_outbox(outbox_path) as outbox:
        messages = [serialize_pair(make_counts_message(sensor=sensor)) for sensor in ("pole", "mast")]
        first, second = deliver_messages(outbox, messages)

    assert (first["sequence"], second["sequence"]) == (1, 1)
    assert first["stream"] != second["stream"]


def test_copy_on_other_hardware_has_its_own_device_id_and_stream(outbox_path, tmp_path, monkeypatch):
    serial_path = tmp_path / "serial-number"
    monkeypatch.setattr(device_id, "HARDWARE_ID_PATHS", [serial_path])
    payloads = []
    for serial_number in ("1", "2"):
        serial_path.write_text(serial_number)
        with open_outbox(outbox_path) as outbox:
            payloads += deliver_messages(outbox, make_serialized_counts(1))

    assert payloads[0]["device"] != payloads[1]["device"]
    assert payloads[0]["stream"] != payloads[1]["stream"]


@pytest.mark.parametrize(
    ("acknowledgement_time", "elapsed_days", "expected_sequences"),
    [(1.8e9, 29.9, [1, 2]), (1.8e9, 30.1, []), (0, 1.8e9 / DAY_SECONDS, [1, 2])],
    ids=["kept", "expired", "clock was unset"],
)
def test_history_keeps_counts_for_30_days(
    outbox_path, monkeypatch, acknowledgement_time, elapsed_days, expected_sequences
):
    monkeypatch.setattr(time, "time", lambda: acknowledgement_time)
    with open_outbox(outbox_path) as outbox:
        payloads = deliver_messages(outbox, [*make_serialized_counts(2), make_track()])

    monkeypatch.setattr(time, "time", lambda: acknowledgement_time + elapsed_days * DAY_SECONDS)
    with open_outbox(outbox_path) as outbox:
        assert read_history_sequences(outbox, payloads[0]["stream"]) == expected_sequences
        assert outbox.stream_states[0].first_kept_counts == (1 if expected_sequences else 3)


def test_full_outbox_trims_history_before_it_drops_queued_messages(outbox_path):
    with open_outbox(outbox_path, megabytes=0.2) as outbox:
        for _ in range(10):
            payloads = deliver_messages(outbox, make_serialized_counts(100))
        outbox.store_messages([make_track() for _ in range(100)], checkpoint_bins=[])
        assert outbox.dropped_counts == {}

        outbox.store_messages([make_track() for _ in range(1000)], checkpoint_bins=[])
        first_kept = outbox.stream_states[0].first_kept_counts
        assert outbox.dropped_counts.keys() == {"tracks"}
        assert outbox.size_bytes <= 200_000
        assert 1 < first_kept < 950
        assert read_history_sequences(outbox, payloads[0]["stream"]) == list(range(first_kept, 1001))


def test_numbers_and_history_of_memory_queue_survive_the_move_to_disk(tmp_path):
    outbox_path = tmp_path / "missing" / "outbox.sqlite"
    with open_outbox(outbox_path) as outbox:
        memory_stream = deliver_messages(outbox, make_serialized_counts(2))[0]["stream"]
        outbox.store_messages(make_serialized_counts(1), checkpoint_bins=[])
        outbox_path.parent.mkdir()
        moved, new = deliver_messages(outbox, make_serialized_counts(1))

    assert (moved["stream"], moved["sequence"]) == (memory_stream, 3)
    assert new["stream"] != memory_stream
    with open_outbox(outbox_path) as outbox:
        assert read_history_sequences(outbox, memory_stream) == [1, 2, 3]
        assert [state.last_counts for state in outbox.stream_states] == [1, 3]


def test_migration_keeps_released_messages_and_makes_their_counts_recoverable(outbox_path):
    shutil.copy(RELEASE_DIRECTORY / "state" / "outbox.sqlite", outbox_path)
    released_texts = query_database(outbox_path, "SELECT payload FROM letters UNION ALL SELECT payload FROM drafts")
    released_payloads = [json.loads(text) for (text,) in released_texts]
    released_counts = [payload for payload in released_payloads if "rows" in payload]
    [(released_token,)] = query_database(outbox_path, "SELECT token FROM identity")

    with open_outbox(outbox_path) as outbox:
        assert deliver_messages(outbox) == released_payloads
        history = outbox.read_acknowledged_counts(outbox.stream_states[0].stream, 1, 10_000, max_count=10_000)

    kept_counts = [parse_message(message.topic, message.payload.encode()) for message in history]
    assert outbox.token == released_token
    assert [(counts.sequence, counts.id) for counts in kept_counts] == [
        (sequence, payload["id"]) for sequence, payload in enumerate(released_counts, start=1)
    ]
    assert query_database(outbox_path, "PRAGMA user_version") == [(2,)]


def test_empty_file_is_logged_and_counted(outbox_path, caplog):
    outbox_path.touch()

    with open_outbox(outbox_path) as outbox:
        assert outbox.reset_count == 1
    with open_outbox(outbox_path) as outbox:
        assert outbox.reset_count == 0

    assert caplog.text.count("the file is empty") == 1


@pytest.mark.parametrize("damage", ["truncated", "zeroed"])
def test_readable_counts_of_damaged_file_are_delivered(outbox_path, damage):
    with open_outbox(outbox_path) as outbox:
        outbox.store_messages(make_serialized_counts(100), checkpoint_bins=[])
    contents = outbox_path.read_bytes()
    offset = len(contents) * 3 // 4
    tail = bytes(2048) + contents[offset + 2048 :] if damage == "zeroed" else b""
    outbox_path.write_bytes(contents[:offset] + tail)

    with open_outbox(outbox_path) as outbox:
        payloads = deliver_messages(outbox) + deliver_messages(outbox)

    assert outbox.reset_count == 1
    assert outbox.disk_ok
    assert len({payload["id"] for payload in payloads}) >= (90 if damage == "zeroed" else 60)


def test_delivered_track_leaves_no_trace_in_open_outbox(outbox_path):
    with open_outbox(outbox_path) as outbox:
        [track] = deliver_messages(outbox, [make_track()])

        assert track["id"].encode() not in read_directory_bytes(outbox_path.parent)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_privacy_level_counts_erases_stored_tracks(outbox_path, is_damaged):
    with open_outbox(outbox_path) as outbox:
        outbox.store_messages([make_track(), *make_serialized_counts(1)], checkpoint_bins=[])
    if is_damaged:
        outbox_path.write_bytes(bytes(100) + outbox_path.read_bytes()[100:])
        with open_outbox(outbox_path):
            pass
    assert b'"path"' in read_directory_bytes(outbox_path.parent)

    with open_outbox(outbox_path, allows_individuals=False) as outbox:
        assert b'"path"' not in read_directory_bytes(outbox_path.parent)
        assert outbox.depth == (0 if is_damaged else 1)


def test_read_after_close_is_not_mistaken_for_corruption(outbox_path):
    with open_outbox(outbox_path) as outbox:
        outbox.store_messages(make_messages("counts", message_count=1), checkpoint_bins=[])

    assert outbox.read_pending(max_count=10) is None
    assert read_payloads_after_restart(outbox_path) == ["0"]
