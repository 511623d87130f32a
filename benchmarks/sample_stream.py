"""Prepares the sample clip for an RTSP camera."""

from pathlib import Path

from scripts.sample_clip import fetch_sample_clip
from tests.support.cameras import encode_h264

SAMPLE_CLIP_SECONDS = 79


def encode_sample_stream(directory):
    """Encode the whole sample clip as H.264 in `directory`, and return the file's path."""
    return encode_h264(fetch_sample_clip(), Path(directory, "clip.mp4"), duration_seconds=SAMPLE_CLIP_SECONDS)
