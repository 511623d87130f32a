"""Reads a sequence directory in the MOTChallenge layout, which docs/datasets.md describes."""

import configparser
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_tracker.formats.mot_columns import FRAME_COLUMN


@dataclass(frozen=True)
class Sequence:
    directory: Path
    fps: float
    frame_count: int
    frame_size: tuple[int, int]
    is_fixed_camera: bool
    benchmark_name: str | None  # selects trackeval's preprocessing

    @property
    def result_filename(self):
        return f"{self.directory.name}.txt"

    def compute_frame_stride(self, target_fps):
        """Return the stride that gives the frame rate nearest to `target_fps`. 0 selects every frame."""
        return max(1, round(self.fps / target_fps)) if target_fps else 1

    def list_frame_numbers(self, frame_stride=1):
        return np.arange(1, self.frame_count + 1, frame_stride)

    def load_rows_by_frame(self, path, column_count, frame_stride=1):
        """Return an array of rows for each of `list_frame_numbers(frame_stride)`."""
        rows = load_columns(path, column_count)
        frame_numbers = rows[:, FRAME_COLUMN]
        if ((frame_numbers < 1) | (frame_numbers > self.frame_count)).any():
            raise ValueError(f"{path}: expected frame numbers from 1 to {self.frame_count}")
        return [rows[frame_numbers == frame_number] for frame_number in self.list_frame_numbers(frame_stride)]


def load_columns(path, column_count):
    """Return the first `column_count` columns of a comma-separated file, which may be empty."""
    lines = path.read_text().strip().splitlines()
    if not lines:
        return np.empty((0, column_count))
    return np.loadtxt(lines, delimiter=",", usecols=range(column_count), ndmin=2)


def read_sequence(directory):
    parser = configparser.ConfigParser()
    parser.read_string((directory / "seqinfo.ini").read_text())
    section = parser["Sequence"]
    return Sequence(
        directory=directory,
        fps=section.getfloat("frameRate"),
        frame_count=section.getint("seqLength"),
        frame_size=(section.getint("imWidth"), section.getint("imHeight")),
        is_fixed_camera=section.getboolean("fixedCamera", fallback=True),
        benchmark_name=section.get("benchmark"),
    )


def list_fixed_camera_sequences(set_directory):
    sequences = [read_sequence(path.parent) for path in sorted(set_directory.glob("*/seqinfo.ini"))]
    fixed_sequences = [sequence for sequence in sequences if sequence.is_fixed_camera]
    if not fixed_sequences:
        raise FileNotFoundError(f"{set_directory}: no sequence of a fixed camera; see docs/datasets.md")
    return fixed_sequences
