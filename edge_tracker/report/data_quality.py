"""Statements about conditions that may make the counts of a camera wrong or incomplete."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from edge_tracker.report.camera_data import CameraData, MergedBin
from edge_tracker.report.formatting import format_duration, format_quantity

OVERLAP_TOLERANCE_SECONDS = 1
MAX_LISTED_RUN_CONFLICTS = 5
PRECISE_TIME_FORMAT = "%d %b %Y, %H:%M:%S"


class BinWarning(NamedTuple):
    is_affected: Callable[[MergedBin], bool]
    template: str


BIN_WARNINGS = (
    BinWarning(
        lambda count_bin: count_bin.is_clock_unsynced,
        "The sensor's clock was not synchronized in {bins}, whose times may be wrong.",
    ),
    BinWarning(
        lambda count_bin: count_bin.is_clock_stepped,
        "The sensor's clock was stepped during {bins}.",
    ),
    BinWarning(
        lambda count_bin: count_bin.observed_seconds > count_bin.seconds + OVERLAP_TOLERANCE_SECONDS,
        "The observed time exceeds the bin length in {bins}: runs overlap, so traffic may be counted twice.",
    ),
)
# By attribute of schema.InputQuality.
SKIPPED_ITEM_NOUNS = {
    "damaged_frames": "damaged frame",
    "stray_timestamps": "implausible timestamp",
    "skipped_files": "unreadable file",
}
SKIPPED_TIME_CAUSES = {
    "gap_seconds": "without frames",
    "frozen_seconds": "of frozen video",
    "blank_seconds": "of black or covered video",
}
START_TIME_NOTES = {
    "file_name": "The recording's start time was read from its file name.",
    "container": "The recording's start time was read from its creation_time tag.",
}


def collect_warnings(data: CameraData) -> list[str]:
    warnings = [*_describe_shifted_bins(data), *_describe_run_conflicts(data), *_describe_input(data)]
    for is_affected, template in BIN_WARNINGS:
        bin_count = sum(map(is_affected, data.bins))
        if bin_count:
            warnings.append(template.format(bins=format_quantity(bin_count, "bin")))
    if len({header.setup for header in data.headers}) > 1:
        warnings.append("The geometry or the detector changed during this period, so its parts may not be comparable.")
    if data.suppressed_below > 1:
        warnings.append(
            f"The sensor suppresses counts below {data.suppressed_below}, so totals are lower bounds "
            "and speeds omit the bins with fewer road users."
        )
    return warnings


def collect_notes(data: CameraData) -> list[str]:
    """Return the facts about the input that need no action."""
    notes = []
    if data.replaced_bin_count:
        notes.append(f"A later run replaced {format_quantity(data.replaced_bin_count, 'bin')} of an earlier run.")
    recording_ids = {header.run.recording for header in data.headers if header.run and header.run.recording}
    if len(recording_ids) > 1:
        notes.append(f"The counts combine {len(recording_ids):,} different recordings, made at different times.")
    start_time_sources = {header.input.start_time_source for header in data.headers if header.input}
    return notes + [note for source, note in START_TIME_NOTES.items() if source in start_time_sources]


def _describe_shifted_bins(data: CameraData) -> Iterator[str]:
    bins = [count_bin for count_bin in data.bins if count_bin.is_camera_shifted]
    if bins:
        first_time = data.period.format_display_time(bins[0].start)
        last_time = data.period.format_display_time(bins[-1].start + bins[-1].seconds)
        duration = format_duration(sum(count_bin.excluded_seconds for count_bin in bins))
        yield (
            f"The camera was shifted in {format_quantity(len(bins), 'bin')}, between {first_time} and {last_time}. "
            f"The counts of that time ({duration}) are excluded from totals and peak hours, and shown as not observed."
        )


def _describe_run_conflicts(data: CameraData) -> Iterator[str]:
    for conflict in data.run_conflicts[:MAX_LISTED_RUN_CONFLICTS]:
        start_time = data.period.format_display_time(conflict.start, PRECISE_TIME_FORMAT)
        end_time = data.period.format_display_time(conflict.end, PRECISE_TIME_FORMAT)
        yield (
            f"Two different recordings, or a recording and live counts, cover {start_time} to {end_time}. "
            "Only the later run is counted. To keep both, correct the start time or use another camera name."
        )
    unlisted_count = len(data.run_conflicts) - MAX_LISTED_RUN_CONFLICTS
    if unlisted_count > 0:
        yield f"Different recordings overlap in {format_quantity(unlisted_count, 'more interval')}."


def _describe_input(data: CameraData) -> Iterator[str]:
    qualities = [header.input for header in data.headers if header.input]
    skipped_items = []
    for attribute, noun in SKIPPED_ITEM_NOUNS.items():
        if item_count := sum(getattr(quality, attribute) for quality in qualities):
            skipped_items.append(format_quantity(item_count, noun))
    for attribute, cause in SKIPPED_TIME_CAUSES.items():
        if seconds := sum(getattr(quality, attribute) for quality in qualities):
            skipped_items.append(f"{format_duration(max(seconds, 1))} {cause}")
    if skipped_items:
        yield f"Skipped input: {', '.join(skipped_items)}."
    if assumed_rates := sorted({quality.assumed_fps for quality in qualities if quality.assumed_fps}):
        rates = " or ".join(f"{fps:g}" for fps in assumed_rates)
        yield f"The video has no timestamps, so times and speeds assume {rates} frames per second."
    if any(quality.start_time_source == "modification_time" for quality in qualities):
        yield (
            "The recording states no start time, so it was assumed from the file's modification time. "
            "If the times are wrong, run again with --start."
        )
