"""Creates TLS client contexts."""

from __future__ import annotations

import ssl
from pathlib import Path

from edge_tracker.config.mqtt import MqttConfig
from edge_tracker.errors import ConfigError


def create_tls_context(ca_file: Path | str | None) -> ssl.SSLContext:
    """Return a context that verifies the chain and the host name, against `ca_file` or else the system's CAs."""
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        # Python 3.13 added this flag. It rejects a CA without the keyUsage extension, which the recipe in
        # mosquitto-tls(7) produces and other clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def create_broker_tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Return the context for the broker, or raise ConfigError."""
    try:
        context = create_tls_context(config.ca_file)
    except OSError as error:
        raise ConfigError(f"mqtt.ca_file: {_describe_certificate_error(error)}") from None
    if config.cert_file:
        try:
            # Without a password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(config.cert_file, config.key_file, password="")
        except OSError as error:
            raise ConfigError(f"mqtt.cert_file and key_file: {_describe_certificate_error(error)}") from None
    return context


def _describe_certificate_error(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return "the file is not PEM, is encrypted, or holds a key that does not match the certificate"
    return error.strerror or str(error)
