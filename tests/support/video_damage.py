"""Damages the bytes of a video file."""

import json
import random
import subprocess

from tests.support.servers import find_executable

DAMAGE_KINDS = ("zeroed", "overwritten", "missing")


def damage_bytes(path, offset, byte_count, kind):
    replacements = {"zeroed": bytes(byte_count), "overwritten": random.Random(0).randbytes(byte_count), "missing": b""}
    content = path.read_bytes()
    path.write_bytes(content[:offset] + replacements[kind] + content[offset + byte_count :])


def find_packet_offsets(path):
    """Return the byte offset of each video packet, in decoding order."""
    command = [find_executable("ffprobe", "ffmpeg"), "-v", "error", "-show_entries", "packet=pos", "-of", "json", path]
    return [int(packet["pos"]) for packet in json.loads(subprocess.check_output(command))["packets"]]
