"""The `cameras.NAME` section: the video source, the masked regions and the counting geometry."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import Field, field_validator, model_validator

from edge_tracker.config.credentials import CredentialsConfig, split_credentials
from edge_tracker.config.fields import Polygon
from edge_tracker.config.geometry import GeometryConfig
from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.errors import ConfigError

# Matches a URL with a password, and the password property of GStreamer's rtspsrc.
_PASSWORD_ARGUMENT_PATTERN = r"://[^/]*:.*@|^user-pw="

FrameDimension = Annotated[int, Field(ge=64, le=4320, multiple_of=2)]  # pixels


def is_playlist_url(url: str) -> bool:
    """Return whether `url` is that of an HLS or DASH playlist."""
    return re.match(r"(?i)https?://.*(m3u8|\.mpd)", url) is not None


class SourceConfig(CredentialsConfig):
    """The source of a camera's frames. These keys affect neither `setup` hash."""

    source: str | None = Field(None, min_length=1, repr=False)  # a URL may contain a password
    fps: float | None = Field(None, gt=0, le=1000)  # the frame rate of a recording that states none
    command: tuple[str, ...] | None = Field(None, min_length=1, repr=False)  # a program that writes I420 frames
    size: tuple[FrameDimension, FrameDimension] | None = None  # written by `command`, or requested from a USB camera
    timeout: float = Field(5.0, ge=0.5, le=120)  # seconds without a frame before the source is reopened
    color_range: Literal["limited", "full"] | None = None  # of the frames from `command`; None selects by program
    ca_file: Path | None = None  # the certificate authority of an https:// or rtsps:// source
    tls_verify: bool = True
    default_class: str | None = None  # of recorded detections that have no class
    stabilize: bool = True  # register frames to a reference view

    @field_validator("source")
    @classmethod
    def _reject_ambiguous_url(cls, source: str | None) -> str | None:
        try:
            split_credentials(source or "")
        except ConfigError as error:
            raise ValueError(str(error)) from None
        return source

    @field_validator("default_class")
    @classmethod
    def _validate_class_name(cls, class_name: str | None) -> str | None:
        if class_name is not None and class_name not in CLASS_NAMES:
            raise ValueError(f"expected one of {', '.join(CLASS_NAMES)}")
        return class_name

    @field_validator("command")
    @classmethod
    def _reject_password_in_command(cls, command: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if any(re.search(_PASSWORD_ARGUMENT_PATTERN, argument) for argument in command or ()):
            raise ValueError(
                "must not contain a password, since every user can read process arguments; "
                "set the URL as `source`, which is piped to the command"
            )
        return command

    @model_validator(mode="after")
    def _validate_command_settings(self) -> SourceConfig:
        if self.command and not self.size:
            raise ValueError("`command` requires `size`, the width and height of the frames that it writes")
        if self.command and self.source and "://" not in self.source:
            raise ValueError("with `command`, `source` must be a stream URL, which is piped to the command")
        if self.color_range and not self.command:
            raise ValueError("`color_range` applies only to the frames that a `command` writes")
        return self

    @model_validator(mode="after")
    def _validate_tls_settings(self) -> SourceConfig:
        if self.ca_file and not self.tls_verify:
            raise ValueError("`ca_file` has no effect with `tls_verify: false`")
        if (self.ca_file or not self.tls_verify) and is_playlist_url(self.source or ""):
            raise ValueError(
                "FFmpeg does not apply `ca_file` or `tls_verify` to the segments of a playlist; "
                "install the certificate authority on the system, or name it in the SSL_CERT_FILE variable"
            )
        return self

    def resolve_source(self, camera_name: str) -> str | None:
        """Return `source`, with the percent-encoded credentials inserted if it is a URL. Never log the result."""
        if self.source is None or "://" not in self.source:
            return self.source
        username, password = self.resolve_credentials(
            self.source, key_path=f"cameras.{camera_name}", credential_name=f"camera-{camera_name}-password"
        )
        userinfo = f"{quote(username, safe='')}:{quote(password or '', safe='')}@" if username else ""
        return split_credentials(self.source).url.replace("://", f"://{userinfo}", 1)


# The order of the base classes and of the fields affects the `setup` hashes: see edge_tracker.config.geometry.
class CameraConfig(SourceConfig, GeometryConfig):
    """All settings of one camera."""

    masks: tuple[Polygon, ...] = ()  # overwritten in each frame before detection
    exclude: tuple[Polygon, ...] = ()  # detections centered here are dropped, for example on a poster or a window
