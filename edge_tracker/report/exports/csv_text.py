"""Formats and writes CSV text. A year has millions of rows, so repeated cells are formatted once and concatenated.

A spreadsheet cannot interpret any cell as a formula: the only user text is names, and the message schema rejects a
name that starts with =, +, - or @.
"""

from __future__ import annotations

import codecs
import csv
import io
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from edge_tracker.report.period import ReportPeriod

CsvRow = Sequence[object]

LINE_END = "\r\n"
CAMERA_COLUMNS = ("sensor", "camera")
LOCAL_TIME_COLUMN = "local_time"
LOCAL_TIME_LENGTH = len("YYYY-MM-DD HH:MM:SS")


def format_lines(rows: Iterable[CsvRow]) -> list[str]:
    """Return one CSV line per row, without its terminator."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().split(LINE_END)[:-1]


def format_times(period: ReportPeriod, timestamp: float) -> tuple[str, str]:
    """Return the ISO 8601 time, and the local time without an offset, which spreadsheets load as a date."""
    iso_time = period.format_iso_time(timestamp)
    return iso_time, iso_time[:LOCAL_TIME_LENGTH].replace("T", " ")


def format_distinct_values(values: np.ndarray, template: str) -> np.ndarray:
    """Return an object array of `template.format(value)` with the shape of `values`, formatting each value once."""
    distinct_values = np.unique(values)
    texts = np.array([template.format(value) for value in distinct_values.tolist()], object)
    return texts[np.searchsorted(distinct_values, values)]


def write_csv_file(path: Path, columns: Sequence[str], text_chunks: Iterable[str]) -> None:
    """Write UTF-8. Excel needs a byte order mark to read other characters than ASCII, so only such a file has one."""
    is_ascii = True
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join((*CAMERA_COLUMNS, *columns)) + LINE_END)
        for text in text_chunks:
            is_ascii &= text.isascii()
            file.write(text)
    if not is_ascii:
        _prepend_byte_order_mark(path)


def _prepend_byte_order_mark(path: Path) -> None:
    with path.open("r+b") as file, tempfile.TemporaryFile(dir=path.parent) as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        file.seek(0)
        file.write(codecs.BOM_UTF8)
        shutil.copyfileobj(copy, file)
