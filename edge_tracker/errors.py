"""Errors that the user can correct. The command line prints them as one line, without a traceback."""

from __future__ import annotations


class UserError(Exception):
    """Invalid input, or a resource that is unavailable."""

    exit_code = 1


class ConfigError(UserError):
    """An invalid configuration file or command-line option."""

    exit_code = 2


def describe_os_error(error: OSError) -> str:
    """Return `filename: reason`, or the error's own text if it has no filename."""
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)
