"""Keeps the verification file and its accuracy up to date, also when several commands have the same file open."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.accuracy import CountedRecording, compute_accuracy
from edge_tracker.formats.verification import (
    FILE_SUFFIX,
    Verification,
    encode_verification,
    find_verification_files,
    read_verification,
)


class VerificationStore:
    """The file at `path` is created by the first change. `empty_verification` describes the recording under review."""

    def __init__(self, path: Path, empty_verification: Verification, recording: CountedRecording) -> None:
        self.path = path.resolve()
        self.revision = ""  # changes whenever the file does
        self._empty_verification = empty_verification
        self._recording = recording
        self._verification = empty_verification

    def load_verification(self) -> Verification:
        with self._lock_directory():
            return self._refresh_verification()

    def update_accuracy(self) -> None:
        """Recompute the accuracy of an existing file, since the geometry or the model may have changed."""
        if self.path.exists():
            self.change_verification(lambda verification: verification)

    def change_verification(
        self, apply_change: Callable[[Verification], Verification], *, affects_accuracy: bool = True
    ) -> Verification:
        """Apply the change to the current file content, and return once the result is on disk."""
        with self._lock_directory():
            verification = apply_change(self._refresh_verification())
            if affects_accuracy:
                verification = replace(verification, accuracy=compute_accuracy(verification, self._recording))
            self._write_file(verification)
            self._verification = verification
            self.revision = self._read_revision()
        return verification

    @contextlib.contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Lock the directory, since each write replaces the file. An OSError in the block becomes a UserError."""
        try:
            descriptor = os.open(self.path.parent, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        except OSError as error:
            raise UserError(f"{self.path}: cannot be read or saved: {error.strerror}") from None

    def _refresh_verification(self) -> Verification:
        """Read the file if another process has changed it. If it was deleted, the next change restores it."""
        revision = self._read_revision()
        if revision and revision != self.revision:
            stored = _read_recording_verification(self.path, self._empty_verification.recording_id)
            verification = replace(self._empty_verification, sample=stored.sample, imported_tally=stored.imported_tally)
            self._verification = replace(verification, accuracy=compute_accuracy(verification, self._recording))
            self.revision = revision
        return self._verification

    def _read_revision(self) -> str:
        """Return an empty string if there is no file."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ""
        return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"

    def _write_file(self, verification: Verification) -> None:
        temporary_path = self.path.with_name(f".{self.path.name}.partial")
        try:
            with temporary_path.open("wb") as file:
                file.write(encode_verification(verification))
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(self.path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _read_recording_verification(path: Path, recording_id: str) -> Verification:
    """Read the file, or raise UserError if it belongs to another recording."""
    verification = read_verification(path)
    if verification.recording_id != recording_id:
        raise UserError(f"{path}: has the tallies of another recording; choose another file with --verification")
    return verification


def choose_verification_path(requested_path: Path | None, source_path: Path, recording_id: str) -> Path:
    """Return the file for the recording's tallies, or raise UserError if they could not be saved there."""
    path = requested_path or _choose_default_path(source_path, recording_id)
    directory = path.resolve().parent
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise UserError(f"{directory}: not a writable directory; choose another file with --verification")
    if path.exists():
        _read_recording_verification(path, recording_id)
    return path


def _choose_default_path(source_path: Path, recording_id: str) -> Path:
    """Return the recording's file in the current directory, whatever its name, or else a name that is free.

    A video and its tracks file thus share their tallies, and two memory cards named DCIM do not.
    """
    for path in find_verification_files(Path()):
        with contextlib.suppress(UserError, OSError):
            if read_verification(path).recording_id == recording_id:
                return path
    source_name = source_path.resolve().stem.lstrip(".") or recording_id
    path = Path(f"{source_name}{FILE_SUFFIX}")
    if not path.exists():
        return path
    read_verification(path)  # A damaged file may hold this recording's tallies, so it is reported.
    return Path(f"{source_name}-{recording_id}{FILE_SUFFIX}")
