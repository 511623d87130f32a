"""Reads the cells of a CSV or xlsx file as text."""

from __future__ import annotations

import csv
import io
import itertools
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from edge_tracker.errors import UserError

MAX_FILE_MEGABYTES = 5
MAX_FILE_BYTES = MAX_FILE_MEGABYTES * 1024 * 1024
MAX_UNZIPPED_BYTES = 10 * MAX_FILE_BYTES
MAX_ROW_COUNT = 100_000
MAX_CELL_COUNT = 2_000_000
MAX_CELL_LENGTH = 300  # longer text can only be a note, and is truncated
CSV_DELIMITERS = ",;\t|"
ZIP_SIGNATURE = b"PK\x03\x04"
# A spreadsheet stores a time as a fraction of a day, so 07:15:00 can be read as 07:14:59.999.
TIME_ROUNDING_OFFSET = timedelta(milliseconds=500)
SAVE_AS_HINT = 'save it as an xlsx workbook or as "CSV UTF-8"'


class Row(NamedTuple):
    number: int  # 1-based, as a spreadsheet shows it
    cells: list[str]

    def get_cell(self, index: int | None) -> str:
        return self.cells[index] if index is not None and index < len(self.cells) else ""


class Sheet(NamedTuple):
    name: str | None  # None for a CSV file
    rows: list[Row]  # without the empty ones


def read_sheets(content: bytes) -> Iterator[Sheet]:
    """Yield each visible sheet of a workbook, or a CSV file once for each of CSV_DELIMITERS that it contains."""
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"the file is larger than the limit of {MAX_FILE_MEGABYTES} MB")
    if content.startswith(ZIP_SIGNATURE):
        yield from _read_workbook(content)
        return
    try:
        text = content.decode("utf-8-sig")
        for delimiter in CSV_DELIMITERS:
            if delimiter in text:
                reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
                yield Sheet(None, _collect_rows(reader))
    except UnicodeDecodeError:
        raise UserError(f"not an xlsx workbook or UTF-8 text: {SAVE_AS_HINT}") from None
    except csv.Error as error:
        raise UserError(f"not a valid CSV file ({error}): {SAVE_AS_HINT}") from None


def _read_workbook(content: bytes) -> list[Sheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise UserError(f"the workbook expands to more than {MAX_UNZIPPED_BYTES // 1024**2} MB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles and extensions, which are not read.
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = []
            for worksheet in workbook.worksheets:
                if worksheet.sheet_state == "visible":
                    worksheet.reset_dimensions()  # Some programs declare a wrong range.
                    sheets.append(Sheet(worksheet.title, _collect_rows(worksheet.iter_rows(values_only=True))))
            return sheets
    except (UserError, ImportError):
        raise
    except Exception:  # A damaged archive can raise almost any exception type.
        raise UserError(f"not a readable xlsx workbook: {SAVE_AS_HINT}") from None


def _collect_rows(value_rows: Iterable[Iterable[object]]) -> list[Row]:
    rows = []
    cell_count = 0
    for row_number, values in enumerate(value_rows, start=1):
        cells = list(map(_format_value, itertools.islice(values, MAX_CELL_COUNT + 1)))
        cell_count += len(cells)
        if any(cells):
            rows.append(Row(row_number, cells))
        if len(rows) > MAX_ROW_COUNT or cell_count > MAX_CELL_COUNT:
            raise UserError(f"the table is larger than the limit of {MAX_ROW_COUNT:,} rows or {MAX_CELL_COUNT:,} cells")
    return rows


def _format_value(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime):
        return (value + TIME_ROUNDING_OFFSET).isoformat(" ", "seconds")
    return " ".join(str(value)[:MAX_CELL_LENGTH].split())
