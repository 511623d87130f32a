import pytest

from edge_tracker.config import Config
from edge_tracker.config.fallback import recover_settings, tighten_privacy

OLD_MASK = [[0, 0], [0.2, 0], [0, 0.2]]
NEW_MASK = [[1, 1], [0.8, 1], [1, 0.8]]
LAST_GOOD_SETTINGS = {"privacy": {"level": "live", "min_count": "3"}, "cameras": {"north": {"masks": [OLD_MASK]}}}


def build_fallback(tmp_path, *texts):
    paths = [tmp_path / f"{index}.yaml" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return Config.model_validate(tighten_privacy(LAST_GOOD_SETTINGS, recover_settings(paths)))


@pytest.mark.parametrize(
    ("texts", "expected_level"),
    [
        pytest.param(["privacy: {level: counts}\nunknown: 1"], "counts", id="unknown-key"),
        pytest.param(["privacy: {level: counts, grid: 7}"], "counts", id="invalid-neighbor"),
        pytest.param(["cameras: [\nprivacy:\n  # comment\n\n  level: counts\nx: ]: :"], "counts", id="syntax-error"),
        pytest.param(["privacy: {level: counts}", "\t{"], "counts", id="other-file-unparsable"),
        pytest.param(["unknown: 1"], "tracks", id="level-removed"),
        pytest.param(["privacy: {level: [x]}"], "live", id="invalid-level"),
        pytest.param(["{"], "live", id="nothing-recoverable"),
        pytest.param(["privacy: 5\ncameras: 5"], "tracks", id="sections-are-scalars"),
    ],
)
def test_fallback_takes_the_stricter_valid_level(tmp_path, texts, expected_level):
    assert build_fallback(tmp_path, *texts).privacy.level == expected_level


def test_fallback_tightens_each_numeric_key_and_loosens_none(tmp_path):
    privacy = build_fallback(tmp_path, "privacy: {grid: 0.1, trim: 0.01, time_step: 900, min_count: 1}\nx: 1").privacy
    assert (privacy.grid, privacy.trim, privacy.time_step, privacy.min_count) == (0.1, 0.05, 900, 3)


def test_every_privacy_key_has_a_known_direction_of_strictness():
    """A new key for which a larger value is not stricter needs a rule in edge_tracker.config.fallback."""
    assert set(Config().privacy.model_dump()) == {"level", "grid", "trim", "time_step", "min_count", "min_path_users"}


def test_fallback_adds_valid_masks_and_removes_none(tmp_path):
    config = build_fallback(tmp_path, f"cameras: {{north: {{masks: [[[9, 9]], {NEW_MASK}, {NEW_MASK}]}}}}")
    assert config.cameras["north"].masks == tuple(tuple(map(tuple, mask)) for mask in (OLD_MASK, NEW_MASK))
