import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_tracker.config import Config, load_config
from edge_tracker.errors import ConfigError

PROJECT_ROOT = Path(__file__).parents[2]
EXAMPLE_PATHS = [*PROJECT_ROOT.glob("configs/*.yaml"), *PROJECT_ROOT.glob("deploy/config/*.yaml")]

# Each level has nine aliases of the previous level, so the document expands to billions of values.
ALIAS_LEVELS = [f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]" for level in range(9)]
EXPONENTIAL_ALIASES = "\n".join(["a0: &a0 [x, x, x, x, x, x]", *ALIAS_LEVELS])

NON_ASCII_CONFIG = "sensor_id: café\ncameras:\n  église:\n    lines:\n      curb: [[0, 0.7], [1, .7]]\n"
YAML_SYNTAX_CHARACTERS = "[]{}:,-&*!|>'\"#?~ \n\t\0.09e<"
MUTATIONS = st.lists(st.tuples(st.integers(0, 2000), st.text(YAML_SYNTAX_CHARACTERS, max_size=3)), max_size=4)


@pytest.fixture
def write_yaml(tmp_path):
    def write_file(text, name="site.yaml", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


@pytest.mark.parametrize("path", EXAMPLE_PATHS, ids=lambda path: str(path.relative_to(PROJECT_ROOT)))
def test_check_accepts_example_config(run_cli, path):
    result = run_cli("check", "--config", path)
    assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("name", ["0123", "no", "1e3", "12.50", "Straße 5", "दिल्ली"])
def test_loader_keeps_names_and_passwords_as_strings(write_yaml, name):
    config = load_config(write_yaml(f"sensor_id: {name}\ncameras:\n  {name}:\n    password: {name}\n"))
    assert config.sensor_id == name
    assert config.cameras[name].password.get_secret_value() == name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(NON_ASCII_CONFIG.replace("\n", "  \r\n\r\n"), "utf-8-sig", id="bom-crlf-whitespace"),
        pytest.param(NON_ASCII_CONFIG, "utf-16", id="utf-16"),
        pytest.param(unicodedata.normalize("NFD", NON_ASCII_CONFIG), "utf-8", id="decomposed"),
    ],
)
def test_loader_result_is_independent_of_encoding(write_yaml, text, encoding):
    expected = load_config(write_yaml(NON_ASCII_CONFIG))
    assert load_config(write_yaml(text, encoding=encoding)) == expected


def test_loader_rejects_legacy_encoding(write_yaml):
    with pytest.raises(ConfigError, match="not UTF-8"):
        load_config(write_yaml(NON_ASCII_CONFIG, encoding="cp1252"))


def test_later_file_overrides_only_the_keys_that_it_sets(write_yaml):
    shared_path = write_yaml("mqtt: {url: 'mqtts://broker', username: a}\nprivacy: {level: counts}", "shared.yaml")
    site_path = write_yaml("mqtt:\n  username: b\nprivacy:\n  # level: live\n")

    config = load_config(shared_path, site_path)

    assert config.mqtt.port == 8883
    assert config.mqtt.username == "b"
    assert config.privacy.level == "counts"


def test_explicit_keys_override_yaml_merge_key(write_yaml):
    text = "cameras:\n  north: &defaults {timeout: 9, view: overhead}\n  south: {<<: *defaults, timeout: 2}\n"
    camera = load_config(write_yaml(text)).cameras["south"]
    assert camera.view == "overhead"
    assert camera.timeout == 2


def test_camera_without_settings_is_kept_even_if_named_like_a_key(write_yaml):
    config = load_config(write_yaml("cameras:\n  north:\n  source:\n"))
    assert list(config.cameras) == ["north", "source"]


def test_relative_paths_resolve_against_the_containing_file(write_yaml, tmp_path):
    shared_path = write_yaml("state_dir: state\ncameras: {a: {source: a.mp4}, usb: {source: 0}}")
    site_path = write_yaml("detector: {model: m, classes: {model: car}}", "site/b.yaml")

    config = load_config(shared_path, site_path)

    assert config.state_dir == tmp_path / "state"
    assert config.cameras["a"].source == str(tmp_path / "a.mp4")
    assert config.cameras["usb"].source == "0"
    assert config.detector.model == tmp_path / "site/m"
    assert config.detector.classes == {"model": "car"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("sensor_di: a", "sensor_di: unknown key (did you mean sensor_id?)"),
        ("latlon: a", "latlon: unknown key in this section"),
        ("sensor_id: a\nsensor_id: b", "line 2: sensor_id: duplicate key"),
        ("sensor_id: a/b", "sensor_id: a name must be"),
        (f"sensor_id: {'a' * 65}", "sensor_id: a name must be 1 to 64"),
        ("cameras: {a+: {}}", "must not contain / + or #"),
        ("cameras: {a: {lines: {k: [[100, 7], [0, 1]]}}}", "cameras.a.lines.k.0.0: points are fractions"),
        ("cameras: {a: {lines: {k: [[1, 1], [1, 1]]}}}", "two different points"),
        ("cameras: {a: {zones: {z: [[0, 0], [0.5, 0.5], [1, 1]]}}}", "on one line"),
        ("tracking: {delay: .nan}", "tracking.delay"),
        ("counts: {bin_seconds: 700}", "divide a day"),
        ("mqtt: {url: 'http://a:hunter2@b'}", "mqtt.url: expected mqtt://"),
        ("mqtt: {url: 'mqtt://b:99999'}", "mqtt.url: expected mqtt://"),
        ("mqtt: {url: 'mqtt://b', ca_file: ca.pem}", "not encrypted"),
        ("mqtt: {url: 'mqtt://b', password: hunter2, password_env: X}", "only one of"),
        ("mqtt: {url: 'mqtt://b', password:hunter2}", "mqtt.password: needs a colon and a space"),
        ("mqtt:\n  password: hunter2: x", "line 2: not valid YAML"),
        ("mqtt:\n  password: *hunter2", "line 2: not valid YAML"),
        ("mqtt:\n  password: !hunter2", "needs quotes"),
        ("mqtt:\n\tpassword: hunter2", "a tab"),
        ("cameras: {a: {command: [ffmpeg, 'rtsp://a:hunter2@b'], size: [64, 64]}}", "every user can read"),
        ("- a", "expected keys and values"),
        pytest.param("#" * 300_000, "larger than 256 kB", id="large"),
        pytest.param("a: " + "[" * 50_000, "nested more than 12 levels deep", id="deep"),
        pytest.param(EXPONENTIAL_ALIASES, "after its aliases are expanded", id="aliases"),
    ],
)
def test_check_reports_invalid_file_in_one_line_without_password(run_cli, write_yaml, text, expected_message):
    result = run_cli("check", "--config", write_yaml(text))
    assert result.exit_code == 2
    assert "site.yaml" in result.stderr
    assert expected_message in result.stderr
    assert "hunter2" not in result.stderr
    assert result.stderr.count("\n") == 1


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(MUTATIONS)
def test_mutated_file_gives_a_valid_config_or_a_config_error(tmp_path_factory, mutations):
    text = (PROJECT_ROOT / "configs/junction.yaml").read_text()
    for index, replacement in mutations:
        text = text[:index] + replacement + text[index + 1 :]
    path = tmp_path_factory.getbasetemp() / "mutated.yaml"
    path.write_text(text)

    try:
        config = load_config(path)
    except ConfigError as error:
        assert str(error).startswith(str(path))
    else:
        assert Config.model_validate(config.model_dump()) == config


@pytest.mark.parametrize("site_keys", ["password_file: null, password_env: X", "password_env: X"])
def test_later_file_replaces_the_password_method(write_yaml, site_keys):
    shared_path = write_yaml("mqtt: {url: 'mqtts://broker', password_file: secret}", "shared.yaml")
    mqtt_config = load_config(shared_path, write_yaml(f"mqtt: {{{site_keys}}}")).mqtt
    assert (mqtt_config.password_file, mqtt_config.password_env) == (None, "X")


@pytest.mark.parametrize("null", ["null", "~"])
def test_explicit_null_unsets_a_key_a_section_or_a_name(write_yaml, null):
    line = "[[0, 0], [1, 1]]"
    shared_text = f"mqtt: {{url: 'mqtt://b'}}\ncameras: {{a: {{timeout: 9, lines: {{x: {line}, y: {line}}}}}, b: }}"
    site_text = f"mqtt: {null}\ncameras: {{a: {{timeout: {null}, lines: {{x: {null}}}}}, b: {null}, c: {null}}}"

    config = load_config(write_yaml(shared_text, "shared.yaml"), write_yaml(site_text))

    assert config.mqtt is None
    assert list(config.cameras) == ["a", "c"]
    assert config.cameras["a"].timeout == 5
    assert list(config.cameras["a"].lines) == ["y"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("timezon: UTC", "timezon: unknown key (the keys of this section are attention, cameras, "),
        ("privacy: {levl: counts}", "privacy.levl: unknown key (did you mean level?)"),
        ("privacy: {Level: counts}", "privacy.Level: unknown key (did you mean level?)"),
        ("sensor: a", "sensor: unknown key (did you mean sensor_id?)"),
        ("level: counts", "level: unknown key in this section (it belongs in privacy)"),
        ("counts: {usernam: a}", "counts.usernam: unknown key (the keys of this section are bin_seconds"),
        ("cameras: {a: {sorce: 0}}", "cameras.a.sorce: unknown key (did you mean source?)"),
        ("cameras: {a: {masks: [[[0, 0], [1, 1], [7, 0]]]}}", "cameras.a.masks.0.2.0: points are fractions"),
    ],
)
def test_error_names_only_the_file_that_holds_the_key(write_yaml, text, expected_message):
    invalid_path = write_yaml(text, "invalid.yaml")
    valid_path = write_yaml("privacy: {grid: 0.1}\ncameras: {a: {timeout: 3}}", "valid.yaml")

    for paths in ([invalid_path, valid_path], [valid_path, invalid_path]):
        with pytest.raises(ConfigError) as error_info:
            load_config(*paths)
        assert str(error_info.value).startswith(f"{invalid_path}: {expected_message}")


def test_names_that_equal_keys_do_not_affect_path_resolution(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(
        """
        cameras:
          classes:
            source: street.mp4
            intersection:
              arms:
                source: [[0, 0], [1, 0], [0, 1]]
                east: [[0, 0], [1, 0], [1, 1]]
                south: [[0, 0], [1, 1], [0, 1]]
              compass: {source: N}
        """
    )

    camera = load_config(path).cameras["classes"]

    assert camera.source == str(tmp_path / "street.mp4")
    assert camera.intersection.compass == {"source": "N"}
