"""Prints the errors and warnings of commands."""

import sys


def print_diagnostic(message: str) -> None:
    print(f"edge-tracker: {message}", file=sys.stderr)
