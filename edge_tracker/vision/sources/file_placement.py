"""Places the video files of one camera on one timeline.

- A file starts at the time in its name, else at the time in its container, else where the previous file ends.
- Numbered files that state the same time are chapters of one video, and follow each other.
- A stated time is rounded down, so a file that starts within the rounding error of the previous one's end adjoins it.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from edge_tracker.errors import UserError
from edge_tracker.vision.sources.container_tags import read_tag_time
from edge_tracker.vision.sources.source_files import compute_content_digest, differ_only_in_numbers
from edge_tracker.vision.sources.start_times import (
    StartTimeOrigin,
    StatedTime,
    describe_invalid_local_time,
    list_unix_times,
    parse_name_time,
)
from edge_tracker.vision.sources.timeline import MIN_GAP_SECONDS
from edge_tracker.vision.sources.video_file import UndecodableFileError
from edge_tracker.vision.sources.video_probe import VideoProbe, probe_video, show_same_view

MAX_GAP_DAYS = 366
SECONDS_PER_DAY = 86_400
UNKNOWN_DURATION_SECONDS = 2 * MIN_GAP_SECONDS  # of an unreadable file, so that tracks do not continue across it
MAX_ORDINARY_OVERLAP_FRACTION = 0.5  # of a file; with more, it may be from another camera, or its time may be wrong
MAX_NEIGHBOR_DISTANCE_SECONDS = 120  # between a file in the repeated hour and the file that determines its time
CHANNEL_PATTERN = r"(?i)(?<![a-z])(?:cam(?:era)?|ch(?:annel)?)[-_ ]?(\d\d?)(?!\d)"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordingPart:
    """One file of a recording."""

    path: Path
    offset_seconds: float = 0.0  # the recording's time at the file's first frame
    adjoins_previous: bool = False
    probe: VideoProbe | None = None  # None for a recording's only part, which is opened without a probe


@dataclass(frozen=True)
class Placement:
    """The parts of a recording in time order, and what was left out or assumed."""

    parts: tuple[RecordingPart, ...]
    start_time: float  # Unix time
    start_time_origin: StartTimeOrigin
    has_assumed_file_times: bool = False
    unreadable_file_count: int = 0
    duplicate_seconds: float = 0.0


@dataclass
class _File:
    path: Path
    stated_time: StatedTime | None
    probe: VideoProbe | None  # None if the file is unreadable

    @property
    def duration_seconds(self) -> float:
        return self.probe.duration_seconds if self.probe else UNKNOWN_DURATION_SECONDS


@dataclass
class _Sequence:
    """Files that follow each other directly. The first determines the time."""

    files: list[_File]
    candidate_start_times: list[float] = field(default_factory=list)  # two in the hour that daylight saving repeats

    @property
    def start_time(self) -> float:
        return self.candidate_start_times[0]

    @property
    def duration_seconds(self) -> float:
        return sum(file.duration_seconds for file in self.files)


def place_single_source(path: Path, fps: float | None, start_time: float | None, zone: tzinfo | None) -> Placement:
    """Place one video file, or one directory of images or detections."""
    parts = (RecordingPart(path),)
    if start_time is not None:
        return Placement(parts, start_time, StartTimeOrigin.OPTION)
    stated_time = _read_stated_time(path)
    if stated_time is None:
        return Placement(parts, path.stat().st_mtime, StartTimeOrigin.MODIFIED)
    unix_times = list_unix_times(stated_time.value, zone)
    if len(unix_times) != 1:
        raise UserError(f"{path}: {describe_invalid_local_time(stated_time.value, zone)}; pass --start with its offset")
    elapsed_seconds = probe_video(path, fps).duration_seconds if stated_time.is_end_time else 0.0
    return Placement(parts, unix_times[0] - elapsed_seconds, stated_time.origin)


def place_videos(paths: Sequence[Path], fps: float | None, start_time: float | None, zone: tzinfo | None) -> Placement:
    """Place `paths`, which are in the order of their names. `start_time` moves all of them by the same amount."""
    files, duplicate_seconds = _inspect_files(paths, fps)
    _reject_several_channels(files)
    sequences = _group_into_sequences(files, has_start_time=start_time is not None)
    _assign_start_times(sequences, start_time, zone)
    sequences.sort(key=lambda sequence: (sequence.start_time, -sequence.duration_seconds))
    conflict = _find_conflicting_tags(sequences)
    if conflict and start_time is None:
        raise UserError(
            f"{conflict}: its creation time lies within another file, and may be the time of an export; "
            "put the start times in the file names, or pass --start to read the files one after another"
        )
    if conflict:
        for file in files:
            file.stated_time = None
        sequences = [_Sequence(files)]
        _assign_start_times(sequences, start_time, zone)

    first_stated_time = sequences[0].files[0].stated_time
    origin = first_stated_time.origin if first_stated_time else StartTimeOrigin.MODIFIED
    return Placement(
        _build_parts(sequences),
        sequences[0].start_time if start_time is None else start_time,
        origin if start_time is None else StartTimeOrigin.OPTION,
        has_assumed_file_times=any(file.stated_time is None for file in files[1:]),
        unreadable_file_count=sum(file.probe is None for file in files),
        duplicate_seconds=duplicate_seconds,
    )


def _read_stated_time(path: Path) -> StatedTime | None:
    return parse_name_time(path) or (None if path.is_dir() else read_tag_time(path))


def _inspect_files(paths: Sequence[Path], fps: float | None) -> tuple[list[_File], float]:
    """Return the files without their copies, and the total duration of the copies."""
    files = []
    originals: dict[tuple[bytes, StatedTime | None], _File] = {}
    duplicate_seconds = 0.0
    errors = []
    for path in paths:
        stated_time = _read_stated_time(path)
        key = (compute_content_digest(path), stated_time)
        original = originals.get(key)
        if original:
            logger.warning("%s: skipped, because it is a copy of %s", path, original.path)
            duplicate_seconds += original.duration_seconds
            continue
        try:
            originals[key] = _File(path, stated_time, probe_video(path, fps))
            files.append(originals[key])
        except UndecodableFileError as error:
            errors.append(error)
            files.append(_File(path, stated_time, probe=None))
    if not originals:
        raise errors[0]
    for skipped_error in errors:
        logger.warning("%s; skipped", skipped_error)
    return files, duplicate_seconds


def _is_timed_by(file: _File, origin: StartTimeOrigin) -> bool:
    return file.stated_time is not None and file.stated_time.origin is origin


def _reject_several_channels(files: Sequence[_File]) -> None:
    paths_by_channel = {}
    for file in files:
        channels = re.findall(CHANNEL_PATTERN, str(file.path))
        if channels and _is_timed_by(file, StartTimeOrigin.NAME):
            paths_by_channel[int(channels[-1])] = file.path
    if len(paths_by_channel) > 1:
        raise _make_two_cameras_error(*list(paths_by_channel.values())[:2])


def _make_two_cameras_error(first_path: Path, second_path: Path) -> UserError:
    return UserError(f"{first_path} and {second_path} are from different cameras; pass the files of one camera")


def _group_into_sequences(files: Sequence[_File], *, has_start_time: bool) -> list[_Sequence]:
    has_name_times = any(_is_timed_by(file, StartTimeOrigin.NAME) for file in files)
    has_stated_times = any(file.stated_time and file.probe for file in files)
    sequences: list[_Sequence] = []
    for file in files:
        if file.probe is None and (has_stated_times or not sequences):
            continue  # the next file's own time leaves a gap, or it is the first
        if file.stated_time is None:
            is_time_unknown = has_name_times if sequences else has_stated_times and not has_start_time
            if is_time_unknown:
                raise UserError(f"{file.path}: states no start time, unlike the other files; rename or remove it")
        if sequences and (file.stated_time is None or _is_next_chapter(sequences[-1].files[0], file)):
            sequences[-1].files.append(file)
        else:
            sequences.append(_Sequence([file]))
    return sequences


def _is_next_chapter(first_file: _File, file: _File) -> bool:
    if file.stated_time != first_file.stated_time or not differ_only_in_numbers([first_file.path, file.path]):
        return False
    if not show_same_view(first_file.path, file.path):
        raise _make_two_cameras_error(first_file.path, file.path)
    return True


def _assign_start_times(sequences: Sequence[_Sequence], start_time: float | None, zone: tzinfo | None) -> None:
    for sequence in sequences:
        file = sequence.files[0]
        if file.stated_time is None:
            sequence.candidate_start_times = [file.path.stat().st_mtime if start_time is None else start_time]
            continue
        elapsed_seconds = file.duration_seconds if file.stated_time.is_end_time else 0.0
        unix_times = list_unix_times(file.stated_time.value, zone)
        sequence.candidate_start_times = [unix_time - elapsed_seconds for unix_time in unix_times]
        if start_time in sequence.candidate_start_times:
            sequence.candidate_start_times = [start_time]

    while _resolve_one_ambiguous_time(sequences):
        pass
    for sequence in sequences:
        file = sequence.files[0]
        if file.stated_time and len(sequence.candidate_start_times) != 1:
            raise UserError(
                f"{file.path}: {describe_invalid_local_time(file.stated_time.value, zone)}; "
                "add the UTC offset after the time in its name, such as +0200"
            )


def _resolve_one_ambiguous_time(sequences: Sequence[_Sequence]) -> bool:
    """Select the candidate time that is nearest to adjoining a resolved sequence. Return False if there is none."""
    ambiguous_sequences = [sequence for sequence in sequences if len(sequence.candidate_start_times) > 1]
    if not ambiguous_sequences:
        return False
    spans = [
        (sequence.start_time, sequence.start_time + sequence.duration_seconds)
        for sequence in sequences
        if len(sequence.candidate_start_times) == 1
    ]
    best_distance = float(MAX_NEIGHBOR_DISTANCE_SECONDS)
    best_choice = None
    for sequence in ambiguous_sequences:
        duration_seconds = sequence.duration_seconds
        for candidate in sequence.candidate_start_times:
            distances = (min(abs(candidate - end), abs(candidate + duration_seconds - start)) for start, end in spans)
            distance = min(distances, default=best_distance)
            middle_time = candidate + duration_seconds / 2
            if distance < best_distance and not any(start < middle_time < end for start, end in spans):
                best_distance = distance
                best_choice = (sequence, candidate)
    if best_choice is None:
        return False
    sequence, candidate = best_choice
    sequence.candidate_start_times = [candidate]
    return True


def _find_conflicting_tags(sequences: Sequence[_Sequence]) -> Path | None:
    """Return a file whose container's time puts most of it within another. Raises UserError for two cameras."""
    latest = sequences[0]  # the sequence that ends last so far
    for sequence in sequences[1:]:
        overlap_seconds = latest.start_time + latest.duration_seconds - sequence.start_time
        file = sequence.files[0]
        ordinary_seconds = max(MAX_ORDINARY_OVERLAP_FRACTION * sequence.duration_seconds, _get_resolution(sequence))
        if overlap_seconds > ordinary_seconds:
            if not show_same_view(latest.files[0].path, file.path):
                raise _make_two_cameras_error(latest.files[0].path, file.path)
            if _is_timed_by(file, StartTimeOrigin.TAG):
                return file.path
        if -overlap_seconds > MAX_GAP_DAYS * SECONDS_PER_DAY:
            raise UserError(f"{file.path}: starts more than {MAX_GAP_DAYS} days after {latest.files[-1].path}")
        if overlap_seconds < sequence.duration_seconds:
            latest = sequence
    return None


def _get_resolution(sequence: _Sequence) -> float:
    stated_time = sequence.files[0].stated_time
    return stated_time.resolution_seconds if stated_time else 0.0


def _build_parts(sequences: Sequence[_Sequence]) -> tuple[RecordingPart, ...]:
    parts: list[RecordingPart] = []
    end_seconds = 0.0
    for sequence in sequences:
        offset_seconds = sequence.start_time - sequences[0].start_time
        first_probe = sequence.files[0].probe
        half_frame_seconds = first_probe.frame_interval_seconds / 2 if first_probe else 0.0
        max_error_seconds = _get_resolution(sequence) - half_frame_seconds
        is_adjoining = -max_error_seconds < offset_seconds - end_seconds < max(max_error_seconds, MIN_GAP_SECONDS)
        if is_adjoining:
            offset_seconds = end_seconds
        for file in sequence.files:
            if file.probe:
                parts.append(RecordingPart(file.path, offset_seconds, is_adjoining, file.probe))
            is_adjoining = file.probe is not None
            offset_seconds += file.duration_seconds
        end_seconds = max(end_seconds, offset_seconds)
    return tuple(parts)
