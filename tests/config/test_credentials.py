import tempfile
from pathlib import Path

import pytest

from edge_tracker.config.camera import SourceConfig
from edge_tracker.config.credentials import MAX_PASSWORD_LENGTH, CredentialsConfig, split_credentials
from edge_tracker.errors import ConfigError

URL_WITH_CREDENTIALS = "mqtt://url-user:url-password@broker"


@pytest.fixture(autouse=True)
def systemd_credential(tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text("systemd-password\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))


def resolve_credentials(url, **settings):
    return CredentialsConfig(**settings).resolve_credentials(url, key_path="mqtt", credential_name="mqtt-password")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://camera/live", ("rtsp://camera/live", None, None)),
        ("rtsp://admin@camera/live", ("rtsp://camera/live", "admin", None)),
        ("rtsp://admin:@camera/live", ("rtsp://camera/live", "admin", "")),
        ("rtsp://admin:secret@camera:554/live", ("rtsp://camera:554/live", "admin", "secret")),
        ("rtsp://a%40b:p%3Aq@camera", ("rtsp://camera", "a@b", "p:q")),
        ("rtsp://admin:p#a/s?s@camera/live", ("rtsp://camera/live", "admin", "p#a/s?s")),
        ("rtsp://admin:p@ss@camera/live", ("rtsp://camera/live", "admin", "p@ss")),
        ("http://camera/live@main", ("http://camera/live@main", None, None)),
        ("http://camera:80/live?user=a@b", ("http://camera:80/live?user=a@b", None, None)),
        ("rtsp://admin@camera/live@main", ("rtsp://camera/live@main", "admin", None)),
        ("rtsp://admin:p@ss/word@192.0.2.10/live", ("rtsp://192.0.2.10/live", "admin", "p@ss/word")),
        ("rtsp://admin:123/4@192.0.2.10/live", ("rtsp://192.0.2.10/live", "admin", "123/4")),
        ("http://admin:secret@192.0.2.10/live?user=a@b", ("http://192.0.2.10/live?user=a@b", "admin", "secret")),
    ],
)
def test_split_credentials_separates_url_username_and_password(url, expected):
    assert split_credentials(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:secret@192.0.2.10/live@main",
        "rtsp://192.0.2.10:554/live@main",
        "rtsp://admin:secret@camera.example/proxy@192.0.2.11",
        "rtsp://admin:secret@[2001:db8::1]:554/live@main",
        "rtsp://admin:secret/" + "@" * 100_000,
    ],
    ids=["path", "port", "two-hosts", "ipv6", "long"],
)
def test_url_with_two_plausible_hosts_is_rejected_without_its_password(url):
    with pytest.raises(ConfigError, match="%40") as error:
        split_credentials(url)

    assert "secret" not in str(error.value)
    with pytest.raises(ValueError, match="ambiguous"):
        SourceConfig(source=url)


def test_password_file_that_every_user_can_read_is_rejected():
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:  # tmp_path is closed to other users
        file.write("secret")
        file.flush()
        assert resolve_credentials("mqtt://broker", username="user", password_file=file.name) == ("user", "secret")

        Path(file.name).chmod(0o644)
        with pytest.raises(ConfigError, match="chmod o-r"):
            resolve_credentials("mqtt://broker", username="user", password_file=file.name)


@pytest.mark.parametrize(
    ("url", "settings", "expected"),
    [
        (URL_WITH_CREDENTIALS, {"username": "user", "password": "password"}, ("user", "password")),
        (URL_WITH_CREDENTIALS, {"password": ""}, ("url-user", "")),
        (URL_WITH_CREDENTIALS, {"password_env": "BROKER_PASSWORD"}, ("url-user", "env-password")),
        (URL_WITH_CREDENTIALS, {}, ("url-user", "url-password")),
        ("mqtt://broker", {"username": "user"}, ("user", "systemd-password")),
        ("mqtt://broker", {}, (None, None)),
    ],
)
def test_resolve_credentials_prefers_keys_then_url_then_systemd(monkeypatch, url, settings, expected):
    monkeypatch.setenv("BROKER_PASSWORD", "env-password")
    assert resolve_credentials(url, **settings) == expected


def test_password_file_may_have_bom_and_crlf(tmp_path):
    path = tmp_path / "password"
    path.write_bytes(" pässword \r\n".encode("utf-8-sig"))
    assert resolve_credentials(URL_WITH_CREDENTIALS, password_file=path) == ("url-user", " pässword ")


@pytest.mark.parametrize("text", ["two\nlines", "x" * (MAX_PASSWORD_LENGTH + 1)], ids=["multiline", "long"])
def test_password_file_with_other_content_is_rejected(tmp_path, text):
    path = tmp_path / "password"
    path.write_text(text)
    with pytest.raises(ConfigError, match=r"mqtt\.password_file: .* only the password"):
        resolve_credentials(URL_WITH_CREDENTIALS, password_file=path)


@pytest.mark.parametrize(
    ("settings", "expected_key"),
    [({"password": "secret"}, "mqtt.username"), ({"password_env": "UNSET_TEST_VARIABLE"}, "mqtt.password_env")],
)
def test_incomplete_credentials_error_names_the_key(settings, expected_key):
    with pytest.raises(ConfigError, match=expected_key):
        resolve_credentials("mqtt://broker", **settings)


def test_resolve_source_percent_encodes_credentials():
    source_config = SourceConfig(source="rtsp://camera/live", username="a@b", password="p/#:")
    assert source_config.resolve_source("north") == "rtsp://a%40b:p%2F%23%3A@camera/live"
