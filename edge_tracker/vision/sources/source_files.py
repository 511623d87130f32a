"""Finds the videos or images of a recording, and puts them in the order of their names."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Without the low-resolution copies that action cameras store beside each video (.lrv and .lrf).
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".asf", ".wmv", ".flv", ".dav", ".mxf", ".ogv", ".y4m"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".ps", ".vob", ".m2v"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg"),
}
HIDDEN_NAME_PREFIXES = (".", "$", "@")  # also $RECYCLE.BIN, and the @eaDir previews of a network drive
NATURAL_SORT_DIGITS = 30
# GH020123.MP4 is chapter 2 of video 123. Older models name the first chapter GOPR0123.MP4.
GOPRO_NAME_PATTERN = r"(?i)G(?:OPR|[HXP](?P<chapter>\d\d))(?P<video>\d{4})"
CONTENT_SAMPLE_COUNT = 3
CONTENT_SAMPLE_BYTES = 16_384


def list_images(directory: Path) -> list[Path]:
    paths = [path for path in directory.iterdir() if _is_visible(path.name) and path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(paths, key=lambda path: _pad_numbers(path.name))


def list_videos(directory: Path) -> list[Path]:
    """Return the videos in `directory` and below it, since a memory card has subdirectories."""
    paths = []
    for parent, directory_names, file_names in os.walk(directory, onerror=_raise_error):
        directory_names[:] = [name for name in directory_names if _is_searchable(Path(parent, name))]
        paths += [Path(parent, name) for name in file_names if _is_visible(name) and _has_video_suffix(name)]
    return sorted(paths, key=_get_video_sort_key)


def order_videos(paths: Sequence[Path]) -> list[Path]:
    """Sort `paths` if they differ only in numbers, because a shell lists 10 before 2. Otherwise keep their order."""
    return sorted(paths, key=_get_video_sort_key) if differ_only_in_numbers(paths) else list(paths)


def differ_only_in_numbers(paths: Sequence[Path]) -> bool:
    templates = {(re.sub(r"\d+", "0", _get_video_sort_key(path)), path.suffix.lower()) for path in paths}
    return len(templates) == 1


def compute_content_digest(path: Path) -> bytes:
    """Return a hash of the size of a file and of samples of its content."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample_index in range(CONTENT_SAMPLE_COUNT):
            file.seek(max(size - CONTENT_SAMPLE_BYTES, 0) * sample_index // (CONTENT_SAMPLE_COUNT - 1))
            digest.update(file.read(CONTENT_SAMPLE_BYTES))
    return digest.digest()


def _raise_error(error: OSError) -> None:
    raise error


def _is_visible(name: str) -> bool:
    return not name.startswith(HIDDEN_NAME_PREFIXES)


def _is_searchable(directory: Path) -> bool:
    return _is_visible(directory.name) and directory.name not in ("lost+found", "System Volume Information")


def _has_video_suffix(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


def _get_video_sort_key(path: Path) -> str:
    gopro_match = re.fullmatch(GOPRO_NAME_PATTERN, path.stem)
    name = f"G{gopro_match['video']}-{gopro_match['chapter'] or 0}" if gopro_match else path.stem
    return _pad_numbers(str(path.parent / name))


def _pad_numbers(text: str) -> str:
    """Zero-pad the numbers in `text`, so that 2 sorts before 10."""
    return re.sub(r"\d+", lambda match: match.group().zfill(NATURAL_SORT_DIGITS), text)
