"""Reads MOTChallenge files: `seqinfo.ini`, and tables of detections, tracks or ground truth."""

from __future__ import annotations

import configparser
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_tracker.datatypes.classes import UNKNOWN_CLASS
from edge_tracker.errors import UserError
from edge_tracker.formats.mot_columns import CLASS_COLUMN, COLUMN_COUNT, FRAME_COLUMN, SCORE_COLUMN

SEQUENCE_INFO_FILENAME = "seqinfo.ini"
MAX_FRAME_COUNT = 50_000_000
MAX_ABSOLUTE_VALUE = 1e9
REQUIRED_COLUMN_COUNT = 6  # the score and the class are optional
DEFAULT_SCORE = 1

_PADDING_CHARACTERS = " \t,"  # spreadsheets pad rows with commas


@dataclass(frozen=True)
class SequenceInfo:
    name: str
    fps: float
    frame_count: int
    frame_size: tuple[int, int]  # (width, height) in pixels
    image_directory: Path


def read_sequence_info(sequence_directory: Path) -> SequenceInfo:
    """Read and validate the `seqinfo.ini` in `sequence_directory`."""
    path = sequence_directory / SEQUENCE_INFO_FILENAME
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig", errors="replace"))
        fps = parser.getfloat("Sequence", "frameRate")
        frame_count = parser.getint("Sequence", "seqLength")
        width = parser.getint("Sequence", "imWidth")
        height = parser.getint("Sequence", "imHeight")
    except (configparser.Error, ValueError) as error:
        raise UserError(f"{path}: {str(error).splitlines()[0]}") from None

    if not 0 < fps < math.inf:
        raise UserError(f"{path}: frameRate must be positive and finite, got {fps}")
    if not 0 < frame_count <= MAX_FRAME_COUNT:
        raise UserError(f"{path}: seqLength must be from 1 to {MAX_FRAME_COUNT}, got {frame_count}")
    if width <= 0 or height <= 0:
        raise UserError(f"{path}: imWidth and imHeight must be positive, got {width} and {height}")
    image_directory = sequence_directory / parser.get("Sequence", "imDir", fallback="img1")
    name = parser.get("Sequence", "name", fallback=sequence_directory.name)
    return SequenceInfo(name, fps, frame_count, (width, height), image_directory)


def read_mot_table(path: Path, frame_count: int) -> np.ndarray:
    """Return the file's rows as an (n, COLUMN_COUNT) array, sorted by frame. Further columns are ignored.

    If the file has no score or class column, these are DEFAULT_SCORE and UNKNOWN_CLASS.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        rows = _parse_rows([line for line in lines if _is_data_line(line)])
    except ValueError as error:
        raise UserError(f"{path}: expected comma-separated frame,id,left,top,width,height,...: {error}") from None

    frame_numbers = rows[:, FRAME_COLUMN]
    has_valid_values = (abs(rows) < MAX_ABSOLUTE_VALUE).all(axis=1)  # False for NaN
    has_valid_frame = (frame_numbers >= 1) & (frame_numbers <= frame_count) & (frame_numbers == frame_numbers.round())
    is_valid = has_valid_values & has_valid_frame
    if not is_valid.all():
        row_number = is_valid.argmin() + 1
        raise UserError(f"{path}: row {row_number}: expected finite numbers and a frame from 1 to {frame_count}")
    return rows[frame_numbers.argsort(kind="stable")]


def _is_data_line(line: str) -> bool:
    content = line.strip(_PADDING_CHARACTERS)
    return content != "" and not content.startswith("#")


def _parse_rows(lines: list[str]) -> np.ndarray:
    rows = np.empty((len(lines), COLUMN_COUNT))
    if not lines:
        return rows
    rows[:, SCORE_COLUMN] = DEFAULT_SCORE
    rows[:, CLASS_COLUMN] = UNKNOWN_CLASS

    file_column_count = max(line.rstrip(_PADDING_CHARACTERS).count(",") for line in lines) + 1
    column_count = min(max(file_column_count, REQUIRED_COLUMN_COUNT), COLUMN_COUNT)
    rows[:, :column_count] = np.loadtxt(lines, delimiter=",", usecols=range(column_count), ndmin=2, quotechar='"')
    return rows
