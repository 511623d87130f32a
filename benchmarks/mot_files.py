"""Loads and saves MOTChallenge tables as arrays, with the columns of `edge_tracker.formats.mot_columns`."""

import numpy as np

from edge_tracker.formats.mot_columns import BOX_COLUMNS

LEFT_COLUMN, TOP_COLUMN, WIDTH_COLUMN, HEIGHT_COLUMN = range(BOX_COLUMNS.start, BOX_COLUMNS.stop)


def load_rows(path):
    """Return all columns in file order, unlike `read_mot_table`."""
    return np.loadtxt(path, delimiter=",", ndmin=2)


def save_rows(path, rows, number_format="%g"):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt=number_format, delimiter=",")


def write_sequence_info(sequence_directory, fps, frame_count, frame_size):
    width, height = frame_size
    text = f"[Sequence]\nframeRate={fps}\nseqLength={frame_count}\nimWidth={width}\nimHeight={height}\n"
    (sequence_directory / "seqinfo.ini").write_text(text)
