"""The verification file: manual tallies of one recording, and the accuracy of its automatic counts.

`review` writes the file and `report` prints it. It is JSON, and contains no image and no position. The tallies are the
user's work; `accuracy` is derived from them, and is recomputed whenever `review` opens or changes the file.
"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from edge_tracker.datatypes.classes import ClassName
from edge_tracker.errors import UserError

FORMAT_NAME = "edge-tracker-verification"
FORMAT_VERSION = 1
FILE_SUFFIX = ".verification.json"
MAX_FILE_BYTES = 64 * 1024 * 1024

Count = Annotated[int, msgspec.Meta(ge=0)]
Seconds = Annotated[float, msgspec.Meta(ge=0)]
RowKind = Literal["total", "line", "movement", "class"]


class LineDirection(msgspec.Struct, frozen=True, tag="line", tag_field="kind"):
    line: str
    direction: Literal["forward", "backward", "both"]


class Movement(msgspec.Struct, frozen=True, tag="movement", tag_field="kind"):
    """From one arm to another, or for pedestrians from one corner to another."""

    origin: str
    destination: str


CountTarget = LineDirection | Movement


class ManualCount(msgspec.Struct, frozen=True):
    """The number of road users of any of `classes` that a person counted at `target`."""

    target: CountTarget
    classes: tuple[ClassName, ...]
    count: Count


class IntervalTally(msgspec.Struct, frozen=True):
    """The finished tally of one interval. A target or class without an entry in `counts` was not tallied."""

    start_seconds: Seconds  # from the start of the recording
    end_seconds: Seconds
    counts: tuple[ManualCount, ...]
    setup: str  # the setup digest at the time of the tally


class TallyMark(msgspec.Struct, frozen=True):
    """One key press. The page chooses `id`, so that a repeated request adds the mark once."""

    id: str
    time_seconds: Seconds
    target: CountTarget
    class_name: ClassName


class SampleInterval(msgspec.Struct, frozen=True):
    start_seconds: Seconds
    end_seconds: Seconds
    marks: tuple[TallyMark, ...] = ()
    finished_setup: str | None = None  # the setup digest when the tally was finished; None while it is unfinished
    is_revised: bool = False  # reopened after it was finished, when its result may have been seen


class Sample(msgspec.Struct, frozen=True):
    """A simple random sample of the observed intervals, in the order in which they were drawn."""

    id: str
    seed: Count
    interval_seconds: Annotated[int, msgspec.Meta(ge=1)]
    targets: tuple[CountTarget, ...]
    classes: tuple[ClassName, ...]
    intervals: tuple[SampleInterval, ...]


class ImportedTally(msgspec.Struct, frozen=True):
    file_name: str
    intervals: tuple[IntervalTally, ...]


class AccuracyRow(msgspec.Struct, frozen=True):
    """The comparison for one line direction, movement or class, or for all lines or all movements.

    Errors are fractions of `manual_count`, positive for an overcount. They are None if `manual_count` is 0.
    """

    kind: RowKind
    label: str  # contains the user's names: treat it as text
    manual_count: Count
    automatic_count: Count
    error: float | None
    error_low: float | None  # the bounds of the confidence interval; also None with fewer than two intervals
    error_high: float | None
    absolute_error: float | None  # the sum over intervals and targets, so that opposite errors do not cancel
    geh: float  # of the hourly flow rates


class Accuracy(msgspec.Struct, frozen=True):
    statement: str  # complete sentences for a report: the method, the result and its limitations
    confidence_level: float
    interval_count: Count
    tallied_seconds: Seconds
    rows: tuple[AccuracyRow, ...]


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT_NAME
    version: int = FORMAT_VERSION
    sensor: str
    camera: str
    setup: str  # as in `counts` messages
    recording_id: str  # as in `counts` messages
    start_time: float  # of the recording, in Unix time
    end_time: float
    sample: Sample | None = None
    imported_tally: ImportedTally | None = None
    accuracy: Accuracy | None = None  # None until an interval has been tallied: the counts are unverified


class _FormatHeader(msgspec.Struct):
    format: str
    version: int


def find_verification_files(directory: Path) -> list[Path]:
    """Return the verification files directly in `directory`, sorted by name."""
    return sorted(path for path in directory.glob(f"*{FILE_SUFFIX}") if not path.name.startswith("."))


def read_verification(path: Path) -> Verification:
    """Read the file, or raise UserError if it is not a verification file of a supported version."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{path}: not a verification file: it is larger than {MAX_FILE_BYTES // 1024**2} MB")
    try:
        header = msgspec.json.decode(content, type=_FormatHeader)
        if header.format != FORMAT_NAME:
            raise UserError(f"{path}: not a verification file: `format` is not {FORMAT_NAME!r}")
        if header.version != FORMAT_VERSION:
            raise UserError(
                f"{path}: verification file version {header.version} is not supported; "
                f"this edge-tracker reads version {FORMAT_VERSION}"
            )
        return msgspec.json.decode(content, type=Verification)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UserError(f"{path}: not a valid verification file: {error}") from None


def encode_verification(verification: Verification) -> bytes:
    return msgspec.json.encode(verification) + b"\n"
