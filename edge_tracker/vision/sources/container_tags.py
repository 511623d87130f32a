"""Reads the creation time from the container of a video file: MP4, QuickTime, Matroska or AVI."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

from edge_tracker.vision.sources.mp4_header import read_mp4_creation
from edge_tracker.vision.sources.start_times import StartTimeOrigin, StatedTime

# A camera whose clock was never set counts from 1904, 1970 or 2000.
MIN_CREATION_TIME = datetime(2002, 1, 1, tzinfo=timezone.utc)
MAX_CREATION_TIME = datetime(2100, 1, 1, tzinfo=timezone.utc)
HEADER_SEARCH_BYTES = 16_384

GOPRO_FIRMWARE_KEY = b"FIRM"
GOPRO_TIME_ZONE_KEY = b"TZON"
ANDROID_VERSION_KEY = b"com.android.version"

MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
MATROSKA_CLUSTER_ID = b"\x1f\x43\xb6\x75"
MATROSKA_DATE_PATTERN = rb"(?s)\x44\x61\x88(.{8})"  # the id of DateUTC, its size, and nanoseconds since the epoch
MATROSKA_EPOCH = datetime(2001, 1, 1, tzinfo=timezone.utc)
NANOSECONDS_PER_SECOND = 1e9

AVI_MAGIC = b"RIFF"
AVI_DATE_PATTERN = rb"(?s)IDIT.{4}([ -~]+)"
AVI_DATE_FORMATS = ("%a %b %d %H:%M:%S %Y", "%Y:%m:%d %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S")


def read_tag_time(path: Path) -> StatedTime | None:
    """Return None if the container has no creation time, or an implausible one."""
    with path.open("rb") as file:
        header = file.read(HEADER_SEARCH_BYTES)
    if header.startswith(MATROSKA_MAGIC):
        stated_time = _parse_matroska_time(header)
    elif header.startswith(AVI_MAGIC):
        stated_time = _parse_avi_time(header)
    else:
        stated_time = _read_mp4_time(path)
    if stated_time and MIN_CREATION_TIME.year <= stated_time.value.year < MAX_CREATION_TIME.year:
        return stated_time
    return None


def _read_mp4_time(path: Path) -> StatedTime | None:
    creation = read_mp4_creation(path)
    if creation is None or not 0 <= creation.unix_time <= MAX_CREATION_TIME.timestamp():
        return None
    value = datetime.fromtimestamp(creation.unix_time, timezone.utc)
    # The standard requires UTC, but a GoPro that does not know its time zone stores local time.
    if GOPRO_FIRMWARE_KEY in creation.metadata and GOPRO_TIME_ZONE_KEY not in creation.metadata:
        value = value.replace(tzinfo=None)
    # Android stores the time at which it finished the file.
    return StatedTime(value, StartTimeOrigin.TAG, is_end_time=ANDROID_VERSION_KEY in creation.metadata)


def _parse_matroska_time(header: bytes) -> StatedTime | None:
    match = re.search(MATROSKA_DATE_PATTERN, header.partition(MATROSKA_CLUSTER_ID)[0])
    if not match:
        return None
    seconds = int.from_bytes(match[1], "big", signed=True) / NANOSECONDS_PER_SECOND
    return StatedTime(MATROSKA_EPOCH + timedelta(seconds=seconds), StartTimeOrigin.TAG)


def _parse_avi_time(header: bytes) -> StatedTime | None:
    match = re.search(AVI_DATE_PATTERN, header)
    if not match:
        return None
    for date_format in AVI_DATE_FORMATS:
        try:
            return StatedTime(datetime.strptime(match[1].decode().strip(), date_format), StartTimeOrigin.TAG)
        except ValueError:
            continue
    return None
