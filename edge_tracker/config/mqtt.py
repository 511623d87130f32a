"""The `mqtt` section: the broker's URL, authentication and TLS."""

from __future__ import annotations

import ipaddress
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator, model_validator

from edge_tracker.config.credentials import CredentialsConfig, split_credentials

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
TLS_SCHEMES = ("mqtts", "wss")


class MqttConfig(CredentialsConfig):
    url: str = Field(repr=False)  # may contain a password
    version: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = Field(None, min_length=1, max_length=128)
    keepalive: int = Field(60, ge=1, le=1200)  # seconds
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_unencrypted_password: bool = False  # to a host other than this one
    home_assistant: bool = False

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        if not _is_valid_broker_url(url):
            raise ValueError("expected mqtt://, mqtts://, ws:// or wss://, followed by a host and an optional port")
        return url

    @model_validator(mode="after")
    def _validate_tls_settings(self) -> MqttConfig:
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("ca_file and cert_file require an mqtts:// or wss:// url; this url is not encrypted")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file requires cert_file")
        return self

    @property
    def url_parts(self) -> SplitResult:
        """The components of `url`, without the credentials."""
        return _parse_url(self.url)

    @property
    def uses_tls(self) -> bool:
        return self.url_parts.scheme in TLS_SCHEMES

    @property
    def is_loopback(self) -> bool:
        hostname = self.url_parts.hostname or ""
        try:
            return ipaddress.ip_address(hostname).is_loopback
        except ValueError:
            return hostname == "localhost"

    @property
    def port(self) -> int:
        return self.url_parts.port or DEFAULT_PORTS[self.url_parts.scheme]


def _parse_url(url: str) -> SplitResult:
    return urlsplit(split_credentials(url).url)


def _is_valid_broker_url(url: str) -> bool:
    try:
        url_parts = _parse_url(url)
        encoded_hostname = (url_parts.hostname or "").encode("idna")  # raises for an empty or overlong DNS label
        port = url_parts.port  # raises unless it is absent or an integer in [0, 65535]
    except ValueError:
        return False
    return url_parts.scheme in DEFAULT_PORTS and len(encoded_hostname) > 0 and port != 0
