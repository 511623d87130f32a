"""Builds an ImportedTally from a spreadsheet, and rejects one that would give a wrong comparison."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from edge_tracker.analytics.time_interval import TimeInterval
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.accuracy import CountedRecording
from edge_tracker.evaluation.verification.automatic_counts import split_directions
from edge_tracker.evaluation.verification.intervals import measure_overlap_seconds
from edge_tracker.evaluation.verification.tally_import.header import find_header
from edge_tracker.evaluation.verification.tally_import.records import RecordParser, TallyRecord
from edge_tracker.evaluation.verification.tally_import.sheets import SAVE_AS_HINT, read_sheets
from edge_tracker.evaluation.verification.tally_import.times import BOUNDARY_TOLERANCE_SECONDS, RecordingClock
from edge_tracker.evaluation.verification.tally_import.vocabulary import Classes, TargetVocabulary
from edge_tracker.evaluation.verification.targets import ALL_CLASSES, MOTOR_VEHICLE_CLASSES, describe_classes
from edge_tracker.formats.verification import CountTarget, ImportedTally, IntervalTally, ManualCount

MAX_INFERRED_INTERVAL_SECONDS = 900  # rows further apart may each cover only a part of the time between them
MIN_OBSERVED_FRACTION = 0.99
MAX_MANUAL_COUNTS = 200_000  # keeps the verification file within its size limit


class _CountKey(NamedTuple):
    interval: TimeInterval
    target: CountTarget
    classes: Classes


def import_tally(file_name: str, content: bytes, recording: CountedRecording, clock: RecordingClock) -> ImportedTally:
    """Parse the CSV or xlsx `content`, or raise a UserError that names the row, the value and the correction."""
    try:
        records = _read_records(content, TargetVocabulary(recording.catalog), clock)
        records_by_key = _group_records(records, recording)
        _reject_unobserved_intervals(records_by_key, recording)
        _reject_double_counts(records_by_key, recording)
        return ImportedTally(file_name, _build_tallies(records_by_key, recording))
    except UserError as error:
        raise UserError(f"{file_name}: {error}") from None


def _read_records(content: bytes, vocabulary: TargetVocabulary, clock: RecordingClock) -> list[TallyRecord]:
    records: list[TallyRecord] = []
    has_header = False
    for sheet in read_sheets(content):
        header = find_header(sheet.rows, vocabulary)
        if header is None:
            continue
        has_header = True
        sheet_records = RecordParser(header, vocabulary, clock).parse_rows(sheet.rows, sheet.name)
        records += itertools.islice(sheet_records, MAX_MANUAL_COUNTS + 1)
        _check_count_limit(len(records))
        if sheet.name is None:
            break  # The remaining sheets are the same CSV file, split at other delimiters.
    if not has_header:
        raise UserError(
            "no header row was found: it needs a `start` column, and a `count` column or one for each class, "
            f"line direction or movement. If the file has them, {SAVE_AS_HINT}"
        )
    if not records:
        raise UserError("there is no count under the header")
    return records


def _check_count_limit(count: int) -> None:
    if count > MAX_MANUAL_COUNTS:
        raise UserError(f"the tally has more than the limit of {MAX_MANUAL_COUNTS:,} counts")


def _group_records(records: Sequence[TallyRecord], recording: CountedRecording) -> dict[_CountKey, list[TallyRecord]]:
    infer_interval_seconds = functools.cache(lambda: _infer_interval_seconds(records))
    records_by_key = defaultdict(list)
    for record in records:
        end_seconds = record.end_seconds
        if end_seconds is None:
            end_seconds = record.start_seconds + infer_interval_seconds()
        interval = TimeInterval(max(record.start_seconds, 0.0), end_seconds)
        if interval.end <= interval.start:
            raise UserError(f"{record.location}: the interval must end after its start")
        classes = _resolve_classes(record, interval, recording)
        if classes:
            records_by_key[_CountKey(interval, record.target, classes)].append(record)
    if not records_by_key:
        raise UserError("no count is of a class that its line or movement counts")
    return records_by_key


def _infer_interval_seconds(records: Sequence[TallyRecord]) -> float:
    """Return the step between start times, if most rows are consecutive intervals of a usual length."""
    start_times = sorted({record.start_seconds for record in records})
    steps = [round(later - earlier) for earlier, later in itertools.pairwise(start_times)]
    if steps and min(steps) <= MAX_INFERRED_INTERVAL_SECONDS and 2 * steps.count(min(steps)) > len(steps):
        return min(steps)
    location = next(record.location for record in records if record.end_seconds is None)
    raise UserError(f"{location}: the length of the interval is unknown; add an `end` or `minutes` column")


def _resolve_classes(record: TallyRecord, interval: TimeInterval, recording: CountedRecording) -> Classes:
    """Return the classes of `record` that its target counts. There may be none if `record.count` is 0."""
    description = recording.catalog[record.target]
    stated_classes = record.class_term.classes if record.class_term else ALL_CLASSES
    classes = tuple(name for name in stated_classes if name in description.classes)
    if not classes and record.count:
        raise UserError(
            f"{record.location}: {description.label!r} counts only {describe_classes(description.classes)}, "
            f"got {record.count} of {describe_classes(stated_classes)}"
        )
    if record.class_term is None:
        count_events = functools.partial(recording.counts.count_events, start=interval.start, end=interval.end)
        if 0 < count_events(record.target, MOTOR_VEHICLE_CLASSES) < count_events(record.target, classes):
            raise UserError(
                f"{record.location}: the count has no class, and {description.label!r} has both motor vehicles and "
                "pedestrians or bicycles; add a `class` column with `motor vehicles` or `all`"
            )
    return classes


def _reject_unobserved_intervals(
    records_by_key: dict[_CountKey, list[TallyRecord]], recording: CountedRecording
) -> None:
    # Reversed, so that the first record of each interval overwrites the later ones.
    locations = {key.interval: records[0].location for key, records in reversed(records_by_key.items())}
    for interval in sorted(locations, key=lambda interval: interval.start):
        seconds = interval.end - interval.start
        observed_seconds = measure_overlap_seconds(interval, recording.observed_intervals)
        tolerance_seconds = max((1 - MIN_OBSERVED_FRACTION) * seconds, min(BOUNDARY_TOLERANCE_SECONDS, seconds / 2))
        if observed_seconds < seconds - tolerance_seconds:
            raise UserError(
                f"{locations[interval]}: only {observed_seconds:.0f} s of this {seconds:.0f} s interval were observed, "
                "so the counts cannot be compared; remove or shorten it"
            )


def _reject_double_counts(records_by_key: dict[_CountKey, list[TallyRecord]], recording: CountedRecording) -> None:
    """Raise UserError if two records can include the same road user. Distinct terms for one class are disjoint."""

    def build_error(first: TallyRecord, second: TallyRecord) -> UserError:
        return UserError(
            f"{second.location}: {recording.catalog[second.target].label!r} is already counted for this time and "
            f"class in {first.location}; remove one of the counts"
        )

    entries_by_flow = defaultdict(list)
    for key, records in records_by_key.items():
        record_by_term: dict[object, TallyRecord] = {}
        for record in records:
            first_record = record_by_term.setdefault(record.class_term, record)
            if first_record is not record:
                raise build_error(first_record, record)
        if None in record_by_term and len(records) > 1:
            raise build_error(records[0], records[1])
        for flow in itertools.product(split_directions(key.target), key.classes):
            entries_by_flow[flow].append((key.interval, records[0]))
    for entries in entries_by_flow.values():
        entries.sort(key=lambda entry: entry[0].start)
        for (earlier_interval, earlier_record), (later_interval, later_record) in itertools.pairwise(entries):
            if later_interval.start < earlier_interval.end:
                raise build_error(earlier_record, later_record)


def _build_tallies(
    records_by_key: dict[_CountKey, list[TallyRecord]], recording: CountedRecording
) -> tuple[IntervalTally, ...]:
    """Sum the records, and add the zeros that a tally sheet leaves out.

    Where an interval has a count for a target, every class that the file has anywhere counts as tallied there.
    Otherwise false detections of a rare class would never be compared.
    """
    counts: dict[TimeInterval, dict[CountTarget, Counter[Classes]]] = defaultdict(lambda: defaultdict(Counter))
    for key, records in records_by_key.items():
        counts[key.interval][key.target][key.classes] = sum(record.count for record in records)
    class_groups = sorted({key.classes for key in records_by_key}, key=lambda classes: (len(classes), classes))

    tallies = []
    for interval in sorted(counts, key=lambda interval: (interval.start, interval.end)):
        manual_counts = []
        for target, counts_by_classes in counts[interval].items():
            untallied_classes = set(recording.catalog[target].classes).difference(*counts_by_classes)
            for classes in class_groups:
                if untallied_classes.issuperset(classes):
                    counts_by_classes[classes] = 0
                    untallied_classes.difference_update(classes)
            manual_counts += [ManualCount(target, classes, count) for classes, count in counts_by_classes.items()]
        tallies.append(IntervalTally(interval.start, interval.end, tuple(manual_counts), recording.setup))
    _check_count_limit(sum(len(tally.counts) for tally in tallies))
    return tuple(tallies)
