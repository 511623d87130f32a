"""Matches verification files to the counts that they verify."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_tracker.formats.verification import Accuracy, Verification
from edge_tracker.report.camera_data import CameraData

UNVERIFIED_STATEMENT = "These counts are unverified: they have not been compared with a manual tally."


@dataclass(frozen=True)
class AccuracyStatement:
    text: str
    accuracy: Accuracy | None = None  # None if `text` says that the counts are unverified


def has_recording(data: CameraData, verification: Verification) -> bool:
    return bool(_get_recording_setups(data, verification))


def build_accuracy_statements(data: CameraData, verifications: Mapping[Path, Verification]) -> list[AccuracyStatement]:
    """Return one statement for each verified recording in `data`, or else one that it is unverified."""
    statements = [
        _build_statement(data, path, verification)
        for path, verification in verifications.items()
        if verification.accuracy and has_recording(data, verification)
    ]
    return statements or [AccuracyStatement(UNVERIFIED_STATEMENT)]


def _get_recording_setups(data: CameraData, verification: Verification) -> list[str]:
    """Return the setup digest of each bin of the verified recording."""
    return [header.setup for header in data.headers if header.run and header.run.recording == verification.recording_id]


def _build_statement(data: CameraData, path: Path, verification: Verification) -> AccuracyStatement:
    assert verification.accuracy is not None
    verified_bin_count = _get_recording_setups(data, verification).count(verification.setup)
    if not verified_bin_count:
        return AccuracyStatement(
            f"These counts are unverified: the geometry or the detector differs from that in {path.name}. "
            "Run review again to compare its tallies with these counts."
        )
    text = verification.accuracy.statement
    if verified_bin_count < len(data.headers):
        start_time = data.period.format_display_time(verification.start_time)
        end_time = data.period.format_display_time(verification.end_time)
        text += f" This statement covers only the recording from {start_time} to {end_time}."
    return AccuracyStatement(text, verification.accuracy)
