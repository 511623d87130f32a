from edge_tracker.config import Config
from edge_tracker.config.source import compute_config_hash


def compute_hash(**settings):
    return compute_config_hash(Config.model_validate(settings))


def test_config_hash_depends_on_values_but_not_on_their_format_or_the_environment(monkeypatch):
    expected_hash = compute_hash(sensor_id="a", health_seconds="60")
    monkeypatch.setenv("STATE_DIRECTORY", "/elsewhere")
    assert compute_hash(health_seconds="60.0", sensor_id="a") == expected_hash
    assert compute_hash(sensor_id="a", health_seconds="61") != expected_hash


def test_config_hash_does_not_depend_on_passwords():
    def compute_hash_with_password(password):
        cameras = {
            "a": {"source": f"rtsp://admin:{password}@camera/1"},
            "b": {"source": f"http://camera/video?user=admin&pwd={password}&channel=1"},
        }
        return compute_hash(cameras=cameras, mqtt={"url": "mqtts://broker", "username": "a", "password": password})

    assert compute_hash_with_password("first") == compute_hash_with_password("second-one")
