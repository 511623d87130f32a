"""Runs edge-tracker in a subprocess, as its users do, for tests and benchmarks."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from tests.support.servers import wait_until

EXIT_TIMEOUT_SECONDS = 120

# Vertical lines across the street of the sample clip.
COUNTING_LINES = {f"gate-{tenths}": [[tenths / 10, 0.05], [tenths / 10, 0.95]] for tenths in range(3, 9)}

# Short intervals, so that every message type appears within a few seconds.
FAST_CONFIG = {
    "health_seconds": 1,
    "outbox": {"flush_seconds": 0.2},
    "counts": {"bin_seconds": 2},
    "tracking": {"delay": 1},
}


def write_config(directory, **settings):
    """Write `settings` to config.yaml in `directory`, and return the path."""
    path = Path(directory, "config.yaml")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"sensor_id": "pole", "state_dir": "state", **settings}))
    return path


def count_line_crossings(counts_payloads):
    """Return the sum of all line counts. Payloads with the same id are counted once."""
    unique_payloads = {payload["id"]: payload for payload in counts_payloads}.values()
    return sum(row["count"] for payload in unique_payloads for row in payload["rows"] if row["kind"] == "line")


def build_command(*arguments):
    return [sys.executable, "-m", "edge_tracker", *map(str, arguments)]


@contextlib.contextmanager
def start_command(*arguments, **popen_options):
    """Start an edge-tracker command in a subprocess, which is killed when the context exits."""
    with subprocess.Popen(build_command(*arguments), text=True, **popen_options) as process:
        try:
            yield process
        finally:
            process.kill()


class DaemonProcess:
    """A context manager that runs `edge-tracker run` with the configuration `settings`, and kills it on exit.

    `prelude` is Python code that runs first in the daemon's process. `wrapper_command` is prepended to the command.
    """

    def __init__(self, directory, *arguments, prelude="", wrapper_command=(), env=None, **settings):
        config_path = write_config(directory, **settings)
        self._stdout_path = Path(directory, "stdout")
        self._stderr_path = Path(directory, "stderr")
        code = f"{prelude}\nfrom edge_tracker.cli import main\nraise SystemExit(main())"
        command = [*wrapper_command, sys.executable, "-c", code, "run", *arguments, "--config", config_path]
        with self._stdout_path.open("w") as stdout, self._stderr_path.open("w") as stderr:
            self.process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=env)

    def read_log(self):
        return self._stderr_path.read_text()

    def read_payloads(self, topic_suffix):
        """Return the payloads printed so far whose topic ends with `topic_suffix`."""
        complete_lines = self._stdout_path.read_text().split("\n")[:-1]
        messages = [json.loads(line) for line in complete_lines]
        return [message["payload"] for message in messages if message["topic"].endswith(topic_suffix)]

    def wait_until(self, condition, timeout_seconds=60):
        """Return the first truthy result of `condition()`. Fail at once if the daemon exits before that."""

        def check_condition():
            was_running = self.process.poll() is None
            result = condition()
            assert result or was_running, f"the daemon exited:\n{self.read_log()}"
            return result

        return wait_until(check_condition, timeout_seconds)

    def wait_for_exit(self):
        return self.process.wait(EXIT_TIMEOUT_SECONDS)

    def stop_process(self):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.wait_for_exit()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
