"""Finds the header row of a tally, and the role of each column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.tally_import.sheets import Row
from edge_tracker.evaluation.verification.tally_import.vocabulary import (
    ClassTerm,
    TargetVocabulary,
    normalize_phrase,
    split_class_term,
)

MAX_HEADER_ROW_INDEX = 50
MAX_COLUMN_COUNT = 1000
HEADINGS_BY_ROLE = {
    "date": ("date", "start date"),
    "start": ("start", "start time", "time", "from", "time from", "begin", "interval start", "interval", "period"),
    "end": ("end", "end time", "to", "time to", "until", "finish", "stop", "interval end"),
    "start_seconds": ("start seconds", "start sec", "start s"),
    "end_seconds": ("end seconds", "end sec", "end s"),
    "minutes": ("minutes", "duration minutes", "duration min"),
    "seconds": ("seconds", "duration seconds", "duration s"),
    "line": ("line", "line name", "movement", "crosswalk", "name"),
    "origin": ("origin", "from arm", "approach", "entry", "arm"),
    "direction": ("direction", "dir"),
    "destination": ("destination", "to arm", "exit"),
    "turn": ("turn",),
    "class": ("class", "vehicle class", "vehicle type", "type", "category", "mode", "road user"),
    "count": ("count", "counts", "manual", "manual count", "tally", "volume", "n"),
}
ROLE_BY_HEADING = {heading: role for role, headings in HEADINGS_BY_ROLE.items() for heading in headings}
# "From" and "To" head either times or arms.
REGION_ROLE_BY_HEADING = {"from": "origin", "to": "destination"}
TOTAL_PATTERN = re.compile(r"\b(sub ?)?totals?\b|\bsum\b")
ANNOTATION_PATTERN = re.compile(r"(notes?|comments?|remarks?|observer|weather|site|id|no|row|index|unnamed \d+|)")
# A trailing unit or format, such as "(veh)" or "[hh:mm]".
UNIT_SUFFIX_PATTERN = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


class CountColumn(NamedTuple):
    """A column of counts. Its heading may name the class, and the target or the end of its name."""

    column_index: int
    heading: str
    target_phrase: str
    class_term: ClassTerm | None


@dataclass
class Header:
    row_index: int
    column_by_role: dict[str, int] = field(default_factory=dict)
    count_columns: list[CountColumn] = field(default_factory=list)


def find_header(rows: Sequence[Row], vocabulary: TargetVocabulary) -> Header | None:
    """Return the first row that has a start column and a count column, or None."""
    for row_index, row in enumerate(rows[:MAX_HEADER_ROW_INDEX]):
        if len(row.cells) <= MAX_COLUMN_COUNT:
            header = _parse_header(rows, row_index, vocabulary)
            if header:
                return header
    return None


def _parse_header(rows: Sequence[Row], row_index: int, vocabulary: TargetVocabulary) -> Header | None:
    row = rows[row_index]
    upper_row = rows[row_index - 1] if row_index else Row(0, [])
    first_data_row = rows[row_index + 1] if row_index + 1 < len(rows) else Row(0, [])
    header = Header(row_index)
    total_columns = []
    unknown_indices = []
    repeated_headings = []
    group_heading = ""  # A cell that is merged over several columns has its text in the first.
    for index in range(max(len(row.cells), len(upper_row.cells))):
        group_heading = upper_row.get_cell(index) or group_heading
        heading = row.get_cell(index)
        role = _find_role(heading or upper_row.get_cell(index), first_data_row.get_cell(index), vocabulary)
        if role:
            if header.column_by_role.setdefault(role, index) != index:
                repeated_headings.append(heading)
        elif heading and (count_column := _parse_count_heading(index, heading, group_heading, vocabulary)):
            header.count_columns.append(count_column)
        elif TOTAL_PATTERN.search(normalize_phrase(heading)):
            total_columns.append(CountColumn(index, heading, "", None))
        elif not ANNOTATION_PATTERN.fullmatch(normalize_phrase(heading)):
            unknown_indices.append(index)

    if "count" in header.column_by_role:
        count_index = header.column_by_role.pop("count")
        header.count_columns = [CountColumn(count_index, row.get_cell(count_index), "", None)]
        unknown_indices = []
    elif not header.count_columns and len(total_columns) == 1:
        header.count_columns = total_columns
    if not header.count_columns or header.column_by_role.keys().isdisjoint(("start", "start_seconds")):
        return None
    if repeated_headings:
        raise UserError(f"row {row.number}: column {repeated_headings[0]!r} has the same meaning as an earlier column")
    for index in unknown_indices:
        if any(data_row.get_cell(index).isdecimal() for data_row in rows[row_index + 1 :]):
            raise UserError(
                f"row {row.number}: column {row.cells[index]!r} has numbers, but is not a class, line direction or "
                "movement; rename or remove it"
            )
    return header


def _find_role(heading: str, first_value: str, vocabulary: TargetVocabulary) -> str | None:
    phrase = normalize_phrase(heading)
    if phrase not in ROLE_BY_HEADING:
        phrase = normalize_phrase(UNIT_SUFFIX_PATTERN.sub("", heading))
    if phrase in REGION_ROLE_BY_HEADING and not re.search(r"\d[:.h]?\d\d", first_value):
        return REGION_ROLE_BY_HEADING[phrase]
    if phrase in REGION_ROLE_BY_HEADING and vocabulary.is_region_name(normalize_phrase(first_value)):
        return REGION_ROLE_BY_HEADING[phrase]
    return ROLE_BY_HEADING.get(phrase)


def _parse_count_heading(
    index: int, heading: str, group_heading: str, vocabulary: TargetVocabulary
) -> CountColumn | None:
    """Parse a heading such as `Trucks`, `Left` or `Main St forward cars`, with the heading above it if that fits."""
    full_heading = f"{group_heading} {heading}"
    for text, is_valid in (
        (full_heading, vocabulary.is_target),
        (heading, vocabulary.can_complete_target),
        (UNIT_SUFFIX_PATTERN.sub("", heading), vocabulary.can_complete_target),
    ):
        phrase = normalize_phrase(text)
        if phrase and is_valid(phrase):
            return CountColumn(index, text.strip(), phrase, None)
        for target_phrase, class_term in split_class_term(phrase):
            if not target_phrase or is_valid(target_phrase):
                return CountColumn(index, text.strip(), target_phrase, class_term)
    return None
