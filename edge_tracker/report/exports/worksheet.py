"""Writes typed cells to the sheets of a workbook."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from xlsxwriter import Workbook

from edge_tracker.report.period import ReportPeriod
from edge_tracker.report.tables import Cell, Column, ColumnType, Table
from edge_tracker.report.time_units import SECONDS_PER_DAY

MAX_SHEET_NAME_LENGTH = 31  # Excel's limit
FORBIDDEN_SHEET_NAME_PATTERN = r"[\[\]:*?/\\']"
TEXT_COLUMN_WIDTH = 24  # in characters
NUMBER_COLUMN_WIDTH = 17
TABLE_COLUMN_COUNT = 10
PARAGRAPH_COLUMN_COUNT = 7
PARAGRAPH_LINE_CHARACTERS = 115
LINE_HEIGHT_POINTS = 15
HEADER_STYLE = {"bold": True, "bg_color": "#e8edf2", "text_wrap": True, "valign": "vcenter"}
STYLES: dict[str, dict[str, object]] = {
    "text": {"num_format": "@"},
    "count": {"num_format": "#,##0"},
    "total": {"num_format": "#,##0", "bold": True},
    "decimal": {"num_format": "#,##0.0"},
    "factor": {"num_format": "0.00"},
    "percentage": {"num_format": "0.0%"},
    "change": {"num_format": "+0.0%;-0.0%;0.0%"},
    "time": {"num_format": "yyyy-mm-dd hh:mm", "align": "left"},
    "duration": {"num_format": "[h]:mm:ss"},
    "title": {"bold": True, "font_size": 15},
    "heading": {"bold": True, "font_size": 12},
    "paragraph": {"text_wrap": True, "valign": "top"},
    "text header": HEADER_STYLE,
    "number header": HEADER_STYLE | {"align": "right"},
    "group header": HEADER_STYLE | {"left": 1, "text_wrap": False},
}


def get_header_style(column: Column) -> str:
    """Return the key in STYLES that aligns the title of `column` with its cells."""
    return "text header" if column.type in ("text", "time") else "number header"


class SheetFactory:
    def __init__(self, workbook: Workbook, period: ReportPeriod) -> None:
        self.workbook = workbook
        self.period = period
        self.formats = {name: workbook.add_format(style) for name, style in STYLES.items()}

    def add_sheet(self, name: str) -> SheetWriter:
        return SheetWriter(self, re.sub(FORBIDDEN_SHEET_NAME_PATTERN, " ", name)[:MAX_SHEET_NAME_LENGTH])


class SheetWriter:
    """Appends rows. Text is always written as a string cell, so that a name never becomes a formula or a number."""

    def __init__(self, factory: SheetFactory, name: str) -> None:
        self.formats = factory.formats
        self._period = factory.period
        self.row_index = 0
        self.worksheet = factory.workbook.add_worksheet(name)
        self.worksheet.set_landscape()
        self.worksheet.fit_to_pages(1, 0)
        self.worksheet.set_footer("&L&A&RPage &P of &N")
        self.worksheet.set_column(0, 2, TEXT_COLUMN_WIDTH)
        self.worksheet.set_column(3, TABLE_COLUMN_COUNT, NUMBER_COLUMN_WIDTH)

    def write_title(self, text: str) -> None:
        self.write_texts([text], ["title"])

    def write_heading(self, text: str) -> None:
        self.row_index += 1
        self.write_texts([text], ["heading"])

    def write_paragraph(self, text: str) -> None:
        self.worksheet.set_row(self.row_index, LINE_HEIGHT_POINTS * math.ceil(len(text) / PARAGRAPH_LINE_CHARACTERS))
        last_column_index = PARAGRAPH_COLUMN_COUNT - 1
        self.worksheet.merge_range(self.row_index, 0, self.row_index, last_column_index, "", self.formats["paragraph"])
        self.write_texts([text], ["paragraph"])

    def write_texts(self, texts: Sequence[str], style_names: Sequence[str]) -> None:
        for column_index, (text, style_name) in enumerate(zip(texts, style_names, strict=True)):
            if text:
                self.worksheet.write_string(self.row_index, column_index, text, self.formats[style_name])
            else:
                self.worksheet.write_blank(self.row_index, column_index, None, self.formats[style_name])
        self.row_index += 1

    def write_table(self, heading: str, table: Table) -> None:
        """Write `table` under `heading`, unless it is empty."""
        if not table:
            return
        self.write_heading(heading)
        header_styles = [get_header_style(column) for column in table.columns]
        self.write_texts([column.title for column in table.columns], header_styles)
        column_types = [column.type for column in table.columns]
        for row in table.rows:
            self.write_row(row, column_types)

    def write_row(self, cells: Sequence[Cell], column_types: Sequence[ColumnType]) -> None:
        for column_index, (cell, column_type) in enumerate(zip(cells, column_types, strict=True)):
            if cell is None:
                continue
            cell_format = self.formats[column_type]
            if isinstance(cell, str):
                self.worksheet.write_string(self.row_index, column_index, cell, cell_format)
            elif column_type == "time":
                local_time = self._period.get_local_time(cell).replace(tzinfo=None)
                self.worksheet.write_datetime(self.row_index, column_index, local_time, cell_format)
            else:
                value = cell / SECONDS_PER_DAY if column_type == "duration" else cell
                self.worksheet.write_number(self.row_index, column_index, value, cell_format)
        self.row_index += 1
