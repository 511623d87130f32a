import pytest

from edge_tracker.config import Config


@pytest.fixture
def make_config(tmp_path):
    """Return a function that builds the configuration of the sensor `pole` from settings."""

    def build_config(**settings):
        return Config.model_validate({"sensor_id": "pole", "state_dir": tmp_path, **settings})

    return build_config
