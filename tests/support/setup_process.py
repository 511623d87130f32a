"""Runs `edge-tracker setup` in a subprocess, for tests and benchmarks."""

import contextlib
import select
import subprocess

from tests.support.daemon_process import start_command

STARTUP_TIMEOUT_SECONDS = 90


@contextlib.contextmanager
def run_setup_command(*arguments):
    """Start the command on a free port and yield its login URL. The process is killed on exit."""
    with start_command("setup", "--port", 0, *arguments, stdout=subprocess.PIPE) as process:
        readable_files, _, _ = select.select([process.stdout], [], [], STARTUP_TIMEOUT_SECONDS)
        assert readable_files, f"setup printed no URL within {STARTUP_TIMEOUT_SECONDS} s"
        first_line = process.stdout.readline()
        assert first_line, "setup exited without printing a URL"
        yield first_line.split()[-1]
