"""Which configuration runs after a start or a reload whose files cannot be applied."""

import threading
from contextlib import ExitStack

import pytest

from edge_tracker.config.source import ConfigSource
from edge_tracker.daemon.active_config import load_at_reload, load_at_start
from edge_tracker.errors import ConfigError
from tests.support.daemon_process import write_config

CAMERAS = {"north": {"source": "rtsp://127.0.0.1:1/stream"}}  # No test here opens it.


def load_active_config(*paths, source=None):
    with ExitStack() as resources:
        return load_at_start(ConfigSource(paths, source), resources)


@pytest.fixture
def config_path(tmp_path):
    """A file that has run once."""
    path = write_config(tmp_path, cameras=CAMERAS)
    assert load_active_config(path).reload_error is None
    return path


@pytest.mark.parametrize(
    ("settings", "expected_code"),
    [
        ({"cameras": {}}, "invalid_config"),
        ({"cameras": {"north": {"source": "rtsp:/127.0.0.1/stream"}}}, "invalid_config"),
        ({"cameras": CAMERAS, "mqtt": {"url": "mqtt://localhost", "password_file": "absent"}}, "invalid_config"),
        ({"cameras": {"north": CAMERAS["north"] | {"ca_file": "absent"}}}, "invalid_config"),
        ({"cameras": CAMERAS, "detector": {"model": "absent.onnx"}}, "invalid_model"),
    ],
)
def test_start_falls_back(config_path, settings, expected_code):
    last_good_config = load_active_config(config_path).config
    write_config(config_path.parent, **settings)

    active = load_active_config(config_path)

    assert (active.reload_error, active.config) == (expected_code, last_good_config)


def test_fallback_after_a_deleted_file_uses_the_default_state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    path = write_config(tmp_path, cameras=CAMERAS)
    load_active_config(path)
    path.unlink()
    assert load_active_config(path).reload_error == "invalid_config"


def test_recording_has_no_fallback(config_path):
    write_config(config_path.parent, unknown_key=1)
    with pytest.raises(ConfigError, match="unknown_key"):
        load_active_config(config_path, source="clip.mp4")


def test_other_files_have_no_fallback_in_the_same_state_directory(config_path):
    other_path = write_config(config_path.parent, unknown_key=1).rename(config_path.with_name("other.yaml"))
    with pytest.raises(ConfigError, match="unknown_key"):
        load_active_config(other_path)


@pytest.mark.parametrize("content", ["", "[]", '{"format": 2}'])
def test_unusable_last_good_file_leaves_the_error_of_the_configuration(config_path, content):
    (config_path.parent / "state/last-good.json").write_text(content)
    write_config(config_path.parent, unknown_key=1)
    with pytest.raises(ConfigError, match="unknown_key"):
        load_active_config(config_path)


@pytest.mark.parametrize(("new_level", "expected_level"), [("live", "tracks"), ("counts", "counts")])
def test_reload_with_a_new_broker_does_not_publish_more_to_the_old_destination(config_path, new_level, expected_level):
    running = load_active_config(config_path)
    write_config(config_path.parent, cameras=CAMERAS, mqtt={"url": "mqtt://localhost"}, privacy={"level": new_level})

    active = load_at_reload(ConfigSource((config_path,)), running, threading.Event())

    assert (active.reload_error, active.config.mqtt) == ("restart_required", None)
    assert active.config.privacy.level == expected_level
