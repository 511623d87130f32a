"""Finds damage that the decoder does not report, by reading the packets of an H.264 or H.265 file a second time.

Zeroed bytes often decode without an error, and so do the frames after missing packets.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2

from edge_tracker.vision.sources import ffmpeg, ffmpeg_log
from edge_tracker.vision.sources.corruption import MAX_CORRUPTION_SECONDS, Damage
from edge_tracker.vision.sources.ffmpeg_log import LogEvent

LOOKAHEAD_SECONDS = 1.0  # packets are in decoding order
MAX_PACKETS_PER_FRAME = 16  # a stray timestamp must not make the scan run to the end of the file

START_CODE = b"\x00\x00\x01"
# Three zero bytes are illegal in a NAL unit, but some recorders put short headers of their own between the units.
ZERO_RUN = bytes(64)
SLICE_HEADER_BYTES = {  # the values of a NAL unit's first byte that mark picture data
    "h264": frozenset(value for value in range(128) if 1 <= value & 0x1F <= 5),
    "hevc": frozenset(range(64)),
}


class _Packet(NamedTuple):
    timestamp: float
    is_key_frame: bool


class PacketScanner:
    """Reads the raw packets of `capture` slightly ahead of the decoder. `codec_name` is a key of SLICE_HEADER_BYTES.

    `frame_interval_seconds` is None unless the file has no timestamps.
    """

    def __init__(self, capture: cv2.VideoCapture, codec_name: str, frame_interval_seconds: float | None) -> None:
        self._capture = capture
        self._codec_name = codec_name
        self._frame_interval_seconds = frame_interval_seconds
        self._packet_count = 0
        self._packet = _Packet(-math.inf, is_key_frame=False)  # the last one read
        self._is_next_packet_corrupt = False
        self._events: set[LogEvent] = set()  # since the previous packet, including those of failed grabs
        self._damaged_packets: list[_Packet] = []

    def seek_timestamp(self, timestamp: float) -> None:
        """Advance to `timestamp`, and keep the damage since the key frame before it. Call this first, if at all."""
        if timestamp > MAX_CORRUPTION_SECONDS:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * (timestamp - MAX_CORRUPTION_SECONDS))
            ffmpeg_log.take_events()
        while self._packet.timestamp < timestamp and self._grab_packet():
            self._scan_packet()
            if self._packet.is_key_frame and self._packet.timestamp <= timestamp:
                self._damaged_packets = [packet for packet in self._damaged_packets if packet is self._packet]

    def take_damage(self, timestamp: float) -> Damage:
        """Return the worst damage at or before the frame at `timestamp` that no earlier call has returned."""
        for _ in range(MAX_PACKETS_PER_FRAME):
            if self._grab_packet():
                self._scan_packet()
            if self._packet.timestamp > timestamp + LOOKAHEAD_SECONDS:
                break
        if not self._damaged_packets:
            return Damage.NONE
        due_packets = [packet for packet in self._damaged_packets if packet.timestamp <= timestamp]
        self._damaged_packets = [packet for packet in self._damaged_packets if packet.timestamp > timestamp]
        damages = (Damage.KEY_FRAME if packet.is_key_frame else Damage.PREDICTED_FRAME for packet in due_packets)
        return max(damages, default=Damage.NONE)

    def _grab_packet(self) -> bool:
        is_grabbed = self._capture.grab()
        self._events |= ffmpeg_log.take_events()
        return is_grabbed

    def _scan_packet(self) -> None:
        previous_packet = self._packet
        is_key_frame = bool(self._capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME))
        self._packet = _Packet(self._get_packet_timestamp(), is_key_frame)
        self._packet_count += 1

        events = self._events
        self._events = set()
        content = ffmpeg.retrieve_image(self._capture)
        is_damaged = self._is_next_packet_corrupt
        is_damaged |= content is not None and has_zeroed_slice(content.tobytes(), self._codec_name)
        # FFmpeg's parser returns a packet only after it has read the next one.
        self._is_next_packet_corrupt = LogEvent.CORRUPT_PACKET in events
        # Probing has read past the first packet, so the events logged with it have no exact position.
        is_damaged |= self._packet_count == 1 and bool(events & {LogEvent.CORRUPT_PACKET, LogEvent.SKIPPED_BYTES})
        if LogEvent.SKIPPED_BYTES in events:
            self._damaged_packets.append(previous_packet)
            if not is_key_frame:  # the skipped packets may include one
                self._damaged_packets.append(self._packet._replace(is_key_frame=True))
        if is_damaged:
            self._damaged_packets.append(self._packet)

    def _get_packet_timestamp(self) -> float:
        if self._frame_interval_seconds:
            return self._packet_count * self._frame_interval_seconds
        timestamp = ffmpeg.get_timestamp_seconds(self._capture, is_first_frame=self._packet_count == 0)
        return self._packet.timestamp if timestamp is None else timestamp


def build_scanner_options(seek_timestamp: float) -> dict[str, int]:
    """Return FFmpeg options that minimize probing, which logs errors long before their packets are returned."""
    needs_duration = seek_timestamp > MAX_CORRUPTION_SECONDS  # OpenCV cannot seek without it
    return {"analyzeduration": 1, "fpsprobesize": 0, "skip_estimate_duration_from_pts": int(not needs_duration)}


def has_zeroed_slice(packet: bytes, codec_name: str) -> bool:
    """Return whether picture data in the Annex B `packet` contains ZERO_RUN. Zeros after a NAL unit are padding."""
    if ZERO_RUN not in packet:
        return False
    nal_units = (nal_unit.rstrip(b"\x00") for nal_unit in packet.split(START_CODE)[1:])
    return any(ZERO_RUN in nal_unit and nal_unit[0] in SLICE_HEADER_BYTES[codec_name] for nal_unit in nal_units)
