"""Converts the rows under a header to one record for each count."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge_tracker.datatypes.classes import CLASS_NAMES
from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.tally_import.header import TOTAL_PATTERN, CountColumn, Header
from edge_tracker.evaluation.verification.tally_import.sheets import Row
from edge_tracker.evaluation.verification.tally_import.times import RecordingClock, split_time_range
from edge_tracker.evaluation.verification.tally_import.vocabulary import (
    ClassTerm,
    TargetVocabulary,
    find_class_term,
    normalize_phrase,
)
from edge_tracker.formats.verification import CountTarget

MAX_COUNT = 1_000_000
SECONDS_PER_MINUTE = 60
TIME_ROLES = ("start", "end", "start_seconds", "end_seconds", "minutes", "seconds")
TARGET_ROLES = ("line", "origin", "direction", "destination", "turn")
ZERO_DASHES = ("-", "\N{EN DASH}", "\N{EM DASH}")  # the accounting format's zero
GROUPED_DIGITS_PATTERN = re.compile(r"[1-9]\d{0,2}([,. '\N{RIGHT SINGLE QUOTATION MARK}])(\d{3})")
DECIMAL_PATTERN = re.compile(r"\+?\d+([.,]\d*)?(e[+-]?\d{1,2})?", re.IGNORECASE)


@dataclass(frozen=True)
class TallyRecord:
    location: str  # the sheet and row, for error messages
    start_seconds: float
    end_seconds: float | None  # None if the row gives neither an end nor a duration
    target: CountTarget
    class_term: ClassTerm | None
    count: int


class RecordParser:
    """Parses one sheet. An empty time, date, line or origin cell repeats the one above, as a merged cell does."""

    def __init__(self, header: Header, vocabulary: TargetVocabulary, clock: RecordingClock) -> None:
        self._header = header
        self._vocabulary = vocabulary
        # Most rows repeat the text of earlier ones.
        self._parse_start = functools.cache(clock.parse_start)
        self._parse_end = functools.cache(clock.parse_end)
        self._normalize_phrase = functools.cache(normalize_phrase)
        self._resolve_target = functools.cache(vocabulary.resolve_target)
        self._find_class_term = functools.cache(find_class_term)
        self._previous_cells = dict.fromkeys((*TIME_ROLES, *TARGET_ROLES, "date", "class"), "")

    def parse_rows(self, rows: Sequence[Row], sheet_name: str | None) -> Iterator[TallyRecord]:
        header_row = rows[self._header.row_index]
        data_rows = rows[self._header.row_index + 1 :]
        if data_rows and not any(map(str.isdigit, "".join(data_rows[0].cells))):
            data_rows = data_rows[1:]  # A row without a digit has no time, so it is a row of units.
        for row in data_rows:
            cells = {role: row.get_cell(self._header.column_by_role.get(role)) for role in self._previous_cells}
            if row.cells == header_row.cells or self._is_total_or_comment(row, cells):
                continue
            columns = [column for column in self._header.count_columns if row.get_cell(column.column_index)]
            if len(self._header.count_columns) == 1 and sum(map(bool, cells.values())) > 1:
                columns = self._header.count_columns  # The row exists only for its count, so that is required.
            self._fill_merged_cells(cells)
            location = f"sheet {sheet_name!r}, row {row.number}" if sheet_name else f"row {row.number}"
            try:
                if columns and any(row.cells[len(header_row.cells) :]) and sheet_name is None:
                    raise ValueError(
                        "it has more cells than the header; put text that contains the delimiter in quotes"
                    )
                for column in columns:
                    yield self._parse_record(location, cells, column, row.get_cell(column.column_index))
            except ValueError as error:
                raise UserError(f"{location}: {error}") from None

    def _is_total_or_comment(self, row: Row, cells: dict[str, str]) -> bool:
        if row.cells[0].startswith("#"):
            return True
        phrases = [self._normalize_phrase(text) for text in (row.cells[0], *cells.values())]
        return any(
            TOTAL_PATTERN.search(phrase)
            and not (self._vocabulary.is_target(phrase) or self._vocabulary.is_region_name(phrase))
            for phrase in phrases
        )

    def _fill_merged_cells(self, cells: dict[str, str]) -> None:
        repeated_roles = [] if cells["date"] else ["date"]
        for roles in (TIME_ROLES, TARGET_ROLES):
            if not any(cells[role] for role in roles):
                repeated_roles += roles
        if cells["direction"] and not cells["line"] and not cells["origin"]:
            repeated_roles.append("line")
        if (cells["destination"] or cells["turn"]) and not cells["origin"] and not cells["line"]:
            repeated_roles.append("origin")
        cells.update({role: self._previous_cells[role] for role in repeated_roles})
        self._previous_cells = cells

    def _parse_record(self, location: str, cells: dict[str, str], column: CountColumn, count_text: str) -> TallyRecord:
        start_seconds, end_seconds = self._parse_interval(cells)
        # A destination identifies the movement, so the turn beside it is redundant.
        target_roles = [role for role in TARGET_ROLES if not (role == "turn" and cells["destination"])]
        target_text = " ".join(filter(None, [*(cells[role] for role in target_roles), column.target_phrase]))
        target = self._resolve_target(target_text)
        class_term = column.class_term
        if class_term is None and cells["class"]:
            class_term = self._find_class_term(self._normalize_phrase(cells["class"]))
            if class_term is None:
                raise ValueError(
                    f"class {cells['class']!r} is unknown; expected {', '.join(CLASS_NAMES)}, heavy, "
                    "motor vehicles or all"
                )
        count = _parse_count(count_text, column.heading)
        return TallyRecord(location, start_seconds, end_seconds, target, class_term, count)

    def _parse_interval(self, cells: dict[str, str]) -> tuple[float, float | None]:
        start_text, range_end_text = split_time_range(cells["start"])
        if cells["start_seconds"]:
            start_seconds = _parse_decimal(cells["start_seconds"], "start_seconds")
        else:
            start_seconds = self._parse_start(start_text, cells["date"])

        if cells["end_seconds"]:
            return start_seconds, _parse_decimal(cells["end_seconds"], "end_seconds")
        if cells["end"] or range_end_text:
            return start_seconds, self._parse_end(cells["end"] or range_end_text, start_seconds)
        if cells["minutes"]:
            return start_seconds, start_seconds + SECONDS_PER_MINUTE * _parse_decimal(cells["minutes"], "minutes")
        if cells["seconds"]:
            return start_seconds, start_seconds + _parse_decimal(cells["seconds"], "seconds")
        return start_seconds, None


def _parse_decimal(text: str, heading: str) -> float:
    """Parse a non-negative number with a decimal point or comma."""
    text = unicodedata.normalize("NFKC", text)
    if GROUPED_DIGITS_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} in column {heading!r} is ambiguous; write it without a thousands separator")
    if not DECIMAL_PATTERN.fullmatch(text):
        raise ValueError(f"expected a non-negative number in column {heading!r}, got {text!r}")
    return float(text.replace(",", "."))


def _parse_count(text: str, heading: str) -> int:
    if not text:
        raise ValueError(f"column {heading!r} is empty; enter 0, or remove the row if it was not tallied")
    if text in ZERO_DASHES:
        return 0
    # A count has no fraction, so three digits after a separator are thousands. Only `.000` can also be decimals.
    grouped_digits = GROUPED_DIGITS_PATTERN.fullmatch(text)
    if grouped_digits and not (grouped_digits[1] in ".," and grouped_digits[2] == "000"):
        text = text.replace(grouped_digits[1], "")
    count = _parse_decimal(text, heading)
    if not count.is_integer() or count > MAX_COUNT:
        raise ValueError(f"expected a whole number up to {MAX_COUNT:,} in column {heading!r}, got {text!r}")
    return int(count)
