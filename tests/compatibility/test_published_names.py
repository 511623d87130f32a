"""Users' programs depend on these names of release 0.1.0. Additions pass; removals and changes fail."""

import json

import pytest

from edge_tracker.config import load_config
from edge_tracker.daemon.state_directory import compute_view_hash
from edge_tracker.protocol.schema import build_json_schema
from tests.compatibility import commands
from tests.compatibility.json_schema import find_breaking_changes, remove_descriptions
from tests.compatibility.record_release import COMMANDS
from tests.compatibility.scenarios import RELEASE_DIRECTORY, make_live_settings
from tests.support.daemon_process import DaemonProcess
from tests.support.servers import Subscriber, find_free_port

JUNCTION_CONFIG_PATH = RELEASE_DIRECTORY / "junction.yaml"
IDLE_CAMERA_SETTINGS = make_live_settings(["sleep", "300"])


@pytest.mark.parametrize(
    ("camera_name", "expected_hash"), [("north", "06410736866c2109"), ("mast", "bc4cffb5eab5b8d0")]
)
def test_counts_setup_hash_is_unchanged(write_sequence, tmp_path, camera_name, expected_hash):
    """Another hash makes every report that spans the upgrade warn that the geometry changed."""
    camera = load_config(JUNCTION_CONFIG_PATH).cameras[camera_name]
    geometry = camera.model_dump(mode="json", exclude_unset=True, exclude={"source", "username", "password_file"})
    sequence_directory = write_sequence([(1, 100, 100, 40, 40, 0.9, 3)], length=10)

    with DaemonProcess(tmp_path, sequence_directory, cameras={camera_name: geometry}) as daemon:
        assert daemon.wait_for_exit() == 0, daemon.read_log()

    assert {counts["setup"] for counts in daemon.read_payloads("/counts")} == {expected_hash}


@pytest.mark.parametrize(
    ("camera_name", "expected_hash"), [("north", "af0d3019d85c333b"), ("mast", "4e5b782db02116e8")]
)
def test_view_file_setup_hash_is_unchanged(camera_name, expected_hash):
    """Another hash discards the reference view, so a shifted camera would be accepted as correctly aimed."""
    assert compute_view_hash(load_config(JUNCTION_CONFIG_PATH).cameras[camera_name]) == expected_hash


def test_metrics_include_released_series(tmp_path, released_names):
    port = find_free_port()
    with DaemonProcess(tmp_path, metrics_port=port, **IDLE_CAMERA_SETTINGS) as daemon:
        metrics_text = daemon.wait_until(lambda: commands.fetch_metrics(port))
        health_payloads = daemon.wait_until(lambda: daemon.read_payloads("/health"))

    expected_signatures = set(released_names["metrics"]) | {"gauge edge_tracker_clock_synced"}
    if health_payloads[0].get("clock_synced") is None:  # Some kernels and sandboxes do not report it.
        expected_signatures.remove("gauge edge_tracker_clock_synced")
    assert expected_signatures - set(commands.parse_metric_signatures(metrics_text)) == set()


def test_home_assistant_discovery_includes_released_ids(tmp_path, broker, released_names):
    mqtt = {"url": broker.url, "home_assistant": True}
    with (
        Subscriber(broker.port, "homeassistant/#") as subscriber,
        DaemonProcess(tmp_path, mqtt=mqtt, **IDLE_CAMERA_SETTINGS) as daemon,
    ):
        messages = daemon.wait_until(lambda: subscriber.messages)

    assert set(released_names["home_assistant"]) - set(commands.parse_discovery_ids(messages[0])) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_command_accepts_released_options(command, released_names):
    assert set(released_names["options"][command]) - set(commands.list_command_options(command)) == set()


def test_message_schema_has_no_breaking_change():
    released_schema = json.loads((RELEASE_DIRECTORY / "messages.schema.json").read_text())

    assert find_breaking_changes(released_schema, remove_descriptions(build_json_schema())) == []


@pytest.mark.parametrize(
    ("changes", "expected_paths"),
    [
        ({"properties": {"turn": {"enum": ["left", "right"]}, "speed": {"type": "number"}}}, []),
        ({"properties": {"turn": {"enum": ["left", "right", "through"]}}}, []),
        ({"properties": {"turn": {"enum": ["left"]}}}, ["#/properties/turn/enum/1"]),
        ({"properties": {"turn": {"enum": ["left", "right"], "maxLength": 4}}}, ["#/properties/turn/maxLength"]),
        ({"properties": {"direction": {"enum": ["left", "right"]}}}, ["#/properties/turn"]),
        ({"required": ["turn", "speed"]}, ["#/required"]),
    ],
)
def test_find_breaking_changes_allows_only_additions(changes, expected_paths):
    released_schema = {"properties": {"turn": {"enum": ["left", "right"]}}, "required": ["turn"]}

    assert find_breaking_changes(released_schema, released_schema | changes) == expected_paths
