"""Receives FFmpeg's log, which is the only report of the damage that it conceals. No message is stored or shown.

OpenCV prints the log to the C library's `stdout`, which Python does not use. That stream is replaced by one that
calls `_receive_message`, on the thread that logs. An `av_log_set_callback` callback would instead acquire the GIL for
every debug message, several times per packet, and OpenCV resets it whenever a capture opens.
"""

from __future__ import annotations

import atexit
import ctypes
import enum
import os
import re
import threading

LOG_LEVEL_VARIABLE = "OPENCV_FFMPEG_LOGLEVEL"
QUIET_LOG_LEVEL = "-8"
INFO_LOG_LEVEL = "32"  # concealment is logged at this level


class LogEvent(enum.Enum):
    CONCEALED_FRAME = enum.auto()
    CONCEALED_KEY_FRAME = enum.auto()
    CORRUPT_PACKET = enum.auto()  # MPEG-TS: the continuity counter has skipped
    SKIPPED_BYTES = enum.auto()  # Matroska and FLV: reading continues at the next valid header
    REJECTED_PROTOCOL = enum.auto()


DECODER_EVENTS = frozenset({LogEvent.CONCEALED_FRAME, LogEvent.CONCEALED_KEY_FRAME})
# The log level is no evidence of damage: the intact streams of many cameras cause errors about their metadata.
EVENT_PATTERNS = {
    LogEvent.CONCEALED_FRAME: re.compile(rb"^concealing |^error while decoding MB "),
    LogEvent.CONCEALED_KEY_FRAME: re.compile(rb"^concealing .* in I frame"),
    LogEvent.CORRUPT_PACKET: re.compile(rb"^Packet corrupt \(stream = 0,"),  # the other streams are not video
    LogEvent.SKIPPED_BYTES: re.compile(rb"EBML number|exceeds containing master element|^Packet mismatch "),
    LogEvent.REJECTED_PROTOCOL: re.compile(rb"not on whitelist"),
}

_WriteFunction = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


class _StreamFunctions(ctypes.Structure):
    """The C library's `cookie_io_functions_t`."""

    _fields_ = (
        ("read", ctypes.c_void_p),
        ("write", _WriteFunction),
        ("seek", ctypes.c_void_p),
        ("close", ctypes.c_void_p),
    )


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.events: set[LogEvent] = set()


_thread_state = _ThreadState()


def take_events() -> set[LogEvent]:
    """Return the events that the calling thread has logged since its last call."""
    events = _thread_state.events
    _thread_state.events = set()
    return events


def discard_decoder_events() -> None:
    _thread_state.events -= DECODER_EVENTS


def redirect_c_stdout() -> bool:
    """Send the C library's `stdout` to `_receive_message`. Return False unless that library is glibc."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "gnu_get_libc_version"):
        return False
    libc.fopen.restype = ctypes.c_void_p
    libc.fopencookie.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fopencookie(None, b"w", _StreamFunctions(write=_receive_message)))
    libc.setbuf(stream, None)
    stdout_variable = ctypes.c_void_p.in_dll(libc, "stdout")
    stdout_variable.value = stream.value

    @atexit.register
    def detach_stream() -> None:
        """A thread that called Python during finalization would block forever with the stream's lock, and so `exit`."""
        stdout_variable.value = libc.fopen(os.fsencode(os.devnull), b"w")
        libc.fflush(stream)  # waits for a write in progress

    return True


@_WriteFunction
def _receive_message(_cookie: int | None, address: int, byte_count: int) -> int:
    message = ctypes.string_at(address, byte_count)
    _thread_state.events.update(event for event, pattern in EVENT_PATTERNS.items() if pattern.search(message))
    return byte_count
