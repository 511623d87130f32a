import json
import os
import sys

import pytest

from edge_tracker.errors import UserError
from edge_tracker.protocol import schema
from edge_tracker.transport.open_bins_file import OpenBinsFile
from edge_tracker.transport.uplink_factory import open_uplink
from tests.support.cameras import HttpCamera
from tests.support.daemon_process import COUNTING_LINES, FAST_CONFIG, DaemonProcess, count_line_crossings
from tests.support.message_factory import make_counts_message, make_track_message
from tests.support.outboxes import fill_outbox, serialize_pair


def make_counts(bin_index=0):
    return schema.Counts.model_validate(make_counts_message(bin_index)[1])


def read_printed_ids(capfd):
    return [json.loads(line)["payload"]["id"] for line in capfd.readouterr().out.splitlines()]


def test_open_bin_is_printed_once_after_a_crash_unless_it_was_closed(make_config, capfd):
    closed_bin = make_counts(0)
    open_bin = make_counts(1)
    uplink = open_uplink(make_config(), has_live_camera=True)
    uplink.write_checkpoint([closed_bin, open_bin])
    uplink.publish_messages([closed_bin])

    for _ in range(2):
        open_uplink(make_config(), has_live_camera=True)

    assert read_printed_ids(capfd) == [closed_bin.id, open_bin.id]


def test_recording_stores_nothing(make_config, tmp_path):
    open_uplink(make_config(), has_live_camera=False).write_checkpoint([make_counts()])

    assert list(tmp_path.iterdir()) == []


def test_corrupt_checkpoint_is_logged_and_newer_one_is_refused(make_config, tmp_path, caplog):
    path = tmp_path / "open-bins.json"
    path.write_text('{"format": 1, "bi')
    open_uplink(make_config(), has_live_camera=True)
    assert "are lost" in caplog.text

    path.write_text('{"format": 2}')
    with pytest.raises(UserError, match="newer edge-tracker"):
        open_uplink(make_config(), has_live_camera=True)


@pytest.mark.parametrize("is_journal", [True, False])
def test_tracks_are_withheld_only_from_the_journal(make_config, capfd, monkeypatch, is_journal):
    status = os.fstat((sys.stdout if is_journal else sys.stderr).fileno())
    monkeypatch.setenv("JOURNAL_STREAM", f"{status.st_dev}:{status.st_ino}")
    counts = make_counts()
    track = schema.Track.model_validate(make_track_message()[1])

    open_uplink(make_config(), has_live_camera=True).publish_messages([counts, track])

    assert read_printed_ids(capfd) == ([counts.id] if is_journal else [counts.id, track.id])


def test_level_counts_erases_tracks_that_were_queued_for_a_removed_broker(make_config, tmp_path):
    fill_outbox(tmp_path, [serialize_pair(make_track_message())])
    assert b'"path"' in (tmp_path / "outbox.sqlite").read_bytes()

    open_uplink(make_config(privacy={"level": "counts"}), has_live_camera=True)

    assert b'"path"' not in (tmp_path / "outbox.sqlite").read_bytes()


def count_checkpoint_crossings(state_directory):
    return count_line_crossings(json.loads(message.payload) for message in OpenBinsFile(state_directory).read_bins())


def test_live_sensor_prints_its_open_bin_after_a_kill(tmp_path, street_images):
    with HttpCamera(street_images) as camera:
        settings = FAST_CONFIG | {
            "counts": {"bin_seconds": 86_400},
            "cameras": {"north": {"source": camera.url, "lines": COUNTING_LINES}},
        }
        with DaemonProcess(tmp_path, **settings) as daemon:
            stored_crossing_count = daemon.wait_until(lambda: count_checkpoint_crossings(tmp_path / "state"))
        with DaemonProcess(tmp_path, **settings) as daemon:
            recovered_bins = daemon.wait_until(lambda: daemon.read_payloads("/counts"))

    assert count_line_crossings(recovered_bins) >= stored_crossing_count
    assert recovered_bins[0]["partial"]
