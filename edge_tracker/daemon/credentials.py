"""Reads the passwords and certificates that a configuration refers to."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from edge_tracker.config import Config
from edge_tracker.errors import ConfigError


class Secrets(NamedTuple):
    """A reload compares these to detect a changed password file. Never log them."""

    broker: tuple[str | None, str | None] | None  # the username and the password
    camera_sources: dict[str, str | None]  # by camera name, with the credentials inserted


def resolve_secrets(config: Config) -> Secrets:
    """Raise ConfigError if a password or certificate cannot be read, or must not be sent."""
    for name, camera in config.cameras.items():
        if camera.ca_file:
            _verify_ca_file(camera.ca_file, key_path=f"cameras.{name}.ca_file")
    broker_credentials = None
    if config.mqtt:
        from edge_tracker.transport.connection import BrokerConnector  # Keeps paho out of a run without a broker.

        broker_credentials = BrokerConnector(config.mqtt).credentials
    return Secrets(broker_credentials, {name: camera.resolve_source(name) for name, camera in config.cameras.items()})


def _verify_ca_file(path: Path, key_path: str) -> None:
    from edge_tracker.transport.tls import create_tls_context

    try:
        create_tls_context(path)
    except OSError:
        raise ConfigError(f"{key_path}: {path} is missing, unreadable or not a PEM certificate") from None
